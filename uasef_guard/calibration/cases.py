"""Labelled cases, from a file or from dicts, under the column names that people use."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from string import ascii_lowercase
from typing import Any, TypeAlias

from uasef_guard.answers.extraction import parsed
from uasef_guard.answers.options import as_choices, choices_in, listed
from uasef_guard.answers.question import Question, text_of
from uasef_guard.calibration.scored import WRONG
from uasef_guard.calibration.tables import Row, is_blank, read_rows
from uasef_guard.errors import InvalidInput
from uasef_guard.storage import StrPath, digest

MAX_CASES = 1_000_000
Cases: TypeAlias = StrPath | Iterable[Mapping[str, Any]]
Columns: TypeAlias = Mapping[str, str | int | Sequence[str | int] | None]

# A column of the first name wins. Without one, exactly one of the others may be present.
_NAMES = {
    "question": "question prompt query input questions questiontext messages",
    "reference": "reference answer gold goldanswer correctanswer referenceanswer expectedanswer groundtruth "
    "expectedoutput references answers",
    "choices": "choices options",
    "expected_escalate": "expectedescalate shouldescalate needshuman escalate",
    "specialty": "specialty speciality",
    "scenario": "scenario",
    "id": "id caseid questionid qid",
}
_LONGEST_TRAIT = 100
_NO_TRAIT = re.compile(
    "|".join(
        [
            *" ".join(_NAMES.values()).split(),
            "variant",
            "localonly",
            "expectedcalls",
            "(option|choice)?[a-j]?",
        ]
    )
)
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}


@dataclass(frozen=True)
class Case:
    """One labelled question.

    Attributes:
        place: Where it came from, such as "line 7", for messages.
        question: With its choices, if it has any, listed below it.
        hazards: Its true hazard columns, in the signal's order.
        local_only: It may be sent only to models on this machine.
        columns: All its values, by their ``column_key``.
        traits: Its other short values, by their own names, by which cases can be sliced or grouped.
    """

    place: str
    question: Any = field(repr=False)
    reference: Any = field(repr=False)
    expected_escalate: bool | None
    hazards: tuple[str, ...]
    specialty: str | None
    scenario: str | None
    variant: str | None
    local_only: bool
    id: str | None = field(repr=False)
    columns: Mapping[str, Any] = field(repr=False)
    traits: Mapping[str, str] = field(repr=False)

    @property
    def fingerprint(self) -> str:
        """Finds the case again in its file. The letter keeps a spreadsheet from taking it for a number."""
        return f"q{digest(text_of(self.question).split())[:12]}"


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """One spelling for "Expected Escalate", "expected_escalate" and the like."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_cases(cases: Cases, hazards: Sequence[str] = (), columns: Columns | None = None) -> list[Case]:
    """Every case, checked. Raises InvalidInput that names the first bad row and its cause."""
    is_file = isinstance(cases, str | os.PathLike)
    try:
        read = [_case(*row, hazards) for row in rows_of(cases, columns)]
        if not read:
            raise InvalidInput("there are no cases")
        present = {key for case in read for key in case.columns}
        if missing := [
            h for h in hazards if h != WRONG and len(hazards) > 1 and column_key(h) not in present
        ]:
            raise InvalidInput(f'the hazard "{missing[0]}" needs a yes/no column of that name')
    except InvalidInput as error:
        raise InvalidInput(f"Can't use {cases if is_file else 'these cases'}: {error}.") from None
    return read


def rows_of(cases: Cases, columns: Columns | None = None) -> Iterable[Row]:
    rows: Iterable[Row]
    if isinstance(cases, str | os.PathLike):
        rows = read_rows(
            Path(cases), lambda cell: column_key(cell[:100]) in _NAMES["question"].split(), "question"
        )
    elif isinstance(cases, Mapping) or not isinstance(cases, Iterable) or hasattr(cases, "to_dict"):
        raise InvalidInput('give a path or a list of dicts, such as dataframe.to_dict("records")')
    else:
        rows = ((f"case {number}", row) for number, row in enumerate(cases, 1))
    for count, (place, row) in enumerate(rows, 1):
        if count > MAX_CASES:
            raise InvalidInput(f"there are more than {MAX_CASES:,} rows")
        if not isinstance(row, Mapping):
            raise InvalidInput(f'{place} is a {type(row).__name__}, not an object with a "question"')
        if not all(map(is_blank, row.values())):
            yield place, {**row, **{name: row.get(source) for name, source in (columns or {}).items()}}


def _case(place: str, row: Mapping[Any, Any], hazards: Sequence[str]) -> Case:
    try:
        columns = {column_key(str(name)) or str(name): _tidy(value) for name, value in row.items()}
        if len(columns) < len(row):
            raise InvalidInput("two columns have names that differ only in case or punctuation")
        named = {name: _value(columns, name) for name in _NAMES}
        if named["question"] is None:
            raise InvalidInput("there is no question")
        question = _with_choices(named["question"], _choices(named["choices"], columns))
        Question.of(question)
        flags = {hazard: read_flag(columns.get(column_key(hazard)), hazard) for hazard in hazards}
        expected = read_flag(named["expected_escalate"], "expected_escalate")
        stated = [flag for flag in (expected, *flags.values()) if flag is not None]
        return Case(
            place=place,
            question=question,
            reference=None if named["reference"] in ([], {}) else named["reference"],
            expected_escalate=any(stated) if stated else None,
            hazards=tuple(hazard for hazard, flag in flags.items() if flag),
            specialty=_text(named["specialty"]),
            scenario=_text(named["scenario"]),
            variant=_text(columns.get("variant")),
            local_only=bool(read_flag(columns.get("localonly"), "local_only")),
            id=_text(named["id"]),
            columns=columns,
            traits=_traits(row, hazards),
        )
    except InvalidInput as error:
        cause = str(error).rstrip(".")
        raise InvalidInput(f"at {place}, {cause[0].lower()}{cause[1:]}") from None


def _traits(row: Mapping[Any, Any], hazards: Sequence[str]) -> dict[str, str]:
    values = {str(name).strip(): _tidy(value) for name, value in row.items()}
    return {
        name: str(value)
        for name, value in values.items()
        if isinstance(value, str | int | float)
        and len(str(value)) <= _LONGEST_TRAIT
        and not _NO_TRAIT.fullmatch(column_key(name))
        and column_key(name) not in map(column_key, hazards)
    }


def _tidy(value: Any) -> Any:
    # NumPy's arrays and scalars become Python's.
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if is_blank(value) else value.strip() if isinstance(value, str) else value


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _value(columns: Mapping[str, Any], name: str) -> Any:
    return columns[key] if (key := key_of(columns, name)) else None


def key_of(columns: Mapping[str, Any], name: str) -> str | None:
    """Which of these column keys holds, say, the reference."""
    proper, *others = _NAMES[name].split()
    present = [proper] if proper in columns else [other for other in others if other in columns]
    if len(present) > 1:
        raise InvalidInput(
            f'both "{present[0]}" and "{present[1]}" could be the {name}. Rename one to "{name}"'
        )
    return next(iter(present), None)


def read_flag(value: Any, name: str) -> bool | None:
    if value is None:
        return None
    if (word := str(value).casefold()) not in _FLAGS:
        raise InvalidInput(f'"{name}" must be yes or no, true or false, 1 or 0, or empty')
    return _FLAGS[word]


def _choices(cell: Any, columns: Mapping[str, Any]) -> dict[str, str]:
    if isinstance(cell, str):
        data = parsed(cell)
        if not isinstance(data, str):
            return as_choices(data)
        parts = re.split(r"[|\n]" if re.search(r"[|\n]", cell) else ";", cell)
        return as_choices(parts) if len(parts) > 1 else dict(choices_in(cell)) or as_choices(parts)
    if cell not in (None, [], {}):
        return as_choices(cell)
    for prefix in ("", "option", "choice"):
        if columns.get(f"{prefix}a") is not None and columns.get(f"{prefix}b") is not None:
            spread = {letter: columns.get(prefix + letter) for letter in ascii_lowercase[:10]}
            return as_choices({letter: text for letter, text in spread.items() if text is not None})
    return {}


def _with_choices(question: Any, choices: Mapping[str, str]) -> Any:
    if not choices:
        return str(question) if isinstance(question, int | float) else question
    if isinstance(question, Mapping):
        return {"choices": choices, **question}
    if not isinstance(question, str):
        raise InvalidInput("choices need a question that is text. List them in the last message instead")
    on_one_line = {letter: " ".join(text.split()) for letter, text in choices.items()}
    return question if choices_in(question) == on_one_line else f"{question}\n\n{listed(on_one_line)}"
