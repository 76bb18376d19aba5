"""Work out what each column holds: the question, the reference, the options and so on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

from uasef_guard.calibration.case_files import names
from uasef_guard.calibration.case_files.cells import column_key, flag, structure_in
from uasef_guard.calibration.case_files.choices import option_columns
from uasef_guard.calibration.case_files.names import key_of
from uasef_guard.core.errors import InvalidInput

_NEVER_TRAITS = {"scenario", "variant", "localonly", "expectedcalls", *ascii_lowercase[:10]}
_NEVER_TRAITS |= {name for groups in names.NAMES.values() for group in groups[:2] for name in group}
_RIGHT_ANSWERS = {"correctanswer", "correctanswers", "correct", "label"}
_RIGHT_ANSWERS |= {name for group in names.NAMES["pick"] for name in group}


@dataclass(frozen=True)
class Layout:
    """The key of the column for each role. It is None or empty if the row has no such column.

    Attributes:
        spelt: Each column's own name, by its key.
        roles: The column for each of ``names.NAMES``. A "pick" names the right option.
        options: The columns of options A, B and so on.
        logged: A column that is named like a reference but holds what a model said.
        notes: Text that the question is about.
        others: Columns with no role. A prompt may use them, and an audit slices by them.
    """

    spelt: Mapping[str, str]
    roles: Mapping[str, str | None]
    options: tuple[str | None, ...]
    logged: str | None
    notes: tuple[str, ...]
    others: tuple[str, ...]


def layout_of(row: Mapping[Any, Any]) -> Layout:
    answers = next((value for name, value in row.items() if column_key(str(name)) == "answers"), None)
    data = structure_in(answers)
    is_lettered = isinstance(data, Mapping) and {"a", "b"} <= {column_key(str(name)) for name in data}
    return _layout(tuple(map(str, row)), is_lettered, isinstance(data, list | Mapping))


@lru_cache(maxsize=256)
def _layout(columns: tuple[str, ...], answers_are_lettered: bool, answers_are_several: bool) -> Layout:
    spelt = {column_key(name) or name: name.strip() for name in columns}
    if len(spelt) < len(columns):
        raise InvalidInput("two columns have names that differ only in case or punctuation")
    keys = set(spelt)
    roles = {role: key_of(keys, role) for role in names.NAMES if role not in ("reference", "pick")}
    options = option_columns(keys)
    if not roles["choices"] and (answers_are_lettered or (answers_are_several and keys & _RIGHT_ANSWERS)):
        roles["choices"] = "answers"
    logged = _logged(keys)
    keys -= {roles["choices"], logged}
    is_settled = "reference" in keys or keys & set(names.NAMES["pick"][0])
    roles["pick"] = key_of(keys & set(names.NAMES["pick"][0]) if is_settled else keys, "pick")
    roles["reference"] = key_of(keys & {"reference"} if is_settled else keys, "reference")
    if not (roles["reference"] or roles["pick"] or roles["expected_escalate"]):
        roles["reference"] = next((key for key in names.VAGUE_REFERENCES if key in keys), None)
        if (roles["choices"] or options) and not roles["reference"]:
            roles["pick"] = next((key for key in names.VAGUE_PICKS if key in keys), None)
    unused = [key for key in spelt if key not in {*roles.values(), *options, logged, *names.RETRIEVED}]
    is_a_rag_log = "contexts" in keys and bool(keys & {"groundtruth", "groundtruths"})
    notes = [key for key in unused if names.NOTE.fullmatch(key) and not (is_a_rag_log and key == "contexts")]
    others = [key for key in unused if key not in _NEVER_TRAITS]
    return Layout(spelt, roles, tuple(options), logged, tuple(notes), tuple(others))


def _logged(keys: set[str]) -> str | None:
    """Find an "answer" column that holds what a model said, as in Ragas files and traffic logs."""
    if "answer" not in keys or keys & {"reference", "draft", *names.NAMES["pick"][0]}:
        return None
    if keys & {"contexts", *names.RETRIEVED} and keys & {"groundtruth", "groundtruths"}:
        return "answer"
    has_other_reply = any(names.REPLY.fullmatch(key) for key in keys)
    has_pick = any(key in group for key in keys for group in names.NAMES["pick"])
    return "answer" if keys & names.MARKS_OF_A_LOG and not (has_other_reply or has_pick) else None


def logged_answer_warning(layout: Layout) -> str | None:
    """Warn that "answer" is taken for a model's reply, if that leaves the case without a reference."""
    if not layout.logged or layout.roles["reference"]:
        return None
    mark, name = layout.spelt[min(layout.spelt.keys() & names.MARKS_OF_A_LOG)], layout.spelt[layout.logged]
    return (
        f'Beside "{mark}", "{name}" is taken for what a model said, and not for the reference. '
        f"If it is the right answer, pass {flag('reference', name)}."
    )
