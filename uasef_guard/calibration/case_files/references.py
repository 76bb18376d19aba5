"""A case's reference: the option that a value names, the end of a worked solution, or a numeric range."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from uasef_guard.answers.extraction import extract_answer
from uasef_guard.answers.ranges import amount_of, range_of, with_range
from uasef_guard.calibration.case_files.cells import flag, structure_in
from uasef_guard.calibration.case_files.choices import Options, bare_label
from uasef_guard.calibration.case_files.layout import Layout
from uasef_guard.core.errors import InvalidInput

_WORKED = re.compile(r"\s#### *([^#\n]{1,40})\Z")
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_WHOLE = re.compile(r"(-?\d{1,9})(?:\.0+)?")
_NEVER_TEXT = re.compile(r"cop|\w+(?:idx|index|key|letter)")
# For each way to read a value: the name that chooses it, and what it means.
_WAYS = {
    "letter": ("reference", "an option's letter"),
    "text": ("reference_text", "an option's text"),
    "from0": ("reference_from_0", "a position counted from 0"),
    "from1": ("reference_from_1", "a position counted from 1"),
}


@dataclass(frozen=True)
class Pick:
    """A value that names an option. ``ways`` maps each way to read it to the letters that it then means."""

    place: str
    key: str
    column: str
    value: Any
    ways: Mapping[str, str]
    choices: Mapping[str, str]
    is_reference: bool


def reference_of(place: str, columns: Mapping[str, Any], layout: Layout, options: Options) -> Any:
    """Return the reference, or a ``Pick`` if its meaning can be settled only by looking at all the rows."""
    key, pick_key = layout.roles["reference"], layout.roles["pick"]
    stated = _stated(columns[key]) if key else None
    if key == "correctanswers" and options.texts and isinstance(stated, list):
        stated = _one_of(stated, layout.spelt[key])
    ways = _ways(stated, options)
    # Public test sets withhold an answer as -1.
    if pick_key and options.texts and (value := columns[pick_key]) is not None and _whole(value) != -1:
        picked = _picked_ways(value, pick_key, options)
        meant = ways.get("letter", "") + ways.get("text", "")
        fitting = {way: letters for way, letters in picked.items() if not meant or set(letters) & set(meant)}
        if key and picked and not fitting:
            raise InvalidInput(
                f'"{layout.spelt[key]}" and "{layout.spelt[pick_key]}" name different options. Correct one, '
                f"or pass {flag('reference', 'COLUMN')}"
            )
        if fitting or stated is None:
            return Pick(place, pick_key, layout.spelt[pick_key], value, fitting, options.texts, False)
    elif pick_key and stated is None and _whole(columns[pick_key]) != -1 and columns[pick_key] is not None:
        if _NEVER_TEXT.fullmatch(pick_key) or pick_key.startswith("referencefrom"):
            raise InvalidInput(
                f'"{layout.spelt[pick_key]}" names an option, but there are none. Say where they are with '
                f"{flag('choices', 'COLUMN,COLUMN')}, or pass {flag('reference', layout.spelt[pick_key])}"
            )
        stated = columns[pick_key]
    if key and options.texts and (ways or _whole(stated) is not None):
        return Pick(place, key, layout.spelt[key], stated, ways, options.texts, key != "correctanswers")
    return stated if options.texts else _with_limits(stated, columns, layout)


def _stated(value: Any) -> Any:
    if isinstance(value, str):
        if _SPREADSHEET_ERROR.fullmatch(value):
            raise InvalidInput(f"the reference is the spreadsheet error {value}. Correct its formula")
        if value.count("####") == 1 and (worked := _WORKED.search(value)):
            return worked[1].strip()
        # Grading reads JSON itself, but not what pandas writes.
        value = structure_in(value) if value.startswith(("['", "{'", '["')) else value
    if isinstance(value, Mapping) and value.keys() == {"text", "answer_start"}:
        value = value["text"]
    return None if value in ([], {}) else value


def _one_of(answers: list[Any], column: str) -> Any:
    if len(answers) > 1:
        raise InvalidInput(
            f'"{column}" lists several options, which may all have to be picked, and an answer is graded as '
            f"one pick. Remove such rows; or, if any one of them is right, pass {flag('reference', column)}"
        )
    return answers[0]


def _whole(value: Any) -> int | None:
    found = _WHOLE.fullmatch(str(value)) if isinstance(value, str | int | float) else None
    return int(found[1]) if found else None


def _ways(value: Any, options: Options) -> dict[str, str]:
    if not options.texts or not isinstance(value, str | int | float):
        return {}
    number, texts = _whole(value), options.texts
    label = bare_label(str(value if number is None else number))
    same = [letter for letter, text in texts.items() if text == str(value)] or [
        letter for letter, text in texts.items() if number is not None and _whole(text) == number
    ]
    ways = {"letter": options.letters.get(label, label), "text": "".join(same)}
    if number is not None and not any(map(str.isdigit, options.letters)):
        ways |= {
            f"from{start}": chr(ord("A") + number - start) for start in (0, 1) if 0 <= number - start < 26
        }
    return {way: letters for way, letters in ways.items() if letters in texts or (way == "text" and letters)}


def _picked_ways(value: Any, key: str, options: Options) -> dict[str, str]:
    ways = _ways(value, options)
    if key.startswith("reference"):
        return {way: letters for way, letters in ways.items() if key == f"reference{way}"}
    return {way: letters for way, letters in ways.items() if way != "text" or not _NEVER_TEXT.fullmatch(key)}


def settled(picks: Sequence[Pick]) -> list[Any]:
    """Resolve a column's picks. A file names its options in one way, so use the way that fits every row."""
    throughout = [way for way in _WAYS if all(way in pick.ways for pick in picks)]
    written = [way for way in throughout if way in ("letter", "text")]
    # A column named "reference" holds letters or texts, if it can.
    ways = written[:1] if written and picks[0].key == "reference" else throughout
    return [_settled(pick, ways) for pick in picks]


def _settled(pick: Pick, throughout: list[str]) -> Any:
    written = [way for way in ("letter", "text") if way in pick.ways]
    ways = throughout or (written[:1] if pick.key == "reference" else written)
    if not ways and pick.is_reference and _is_read_as(pick, None):
        return pick.value
    if len({pick.ways[way] for way in ways}) != 1:
        raise InvalidInput(f"at {pick.place}, {_doubt(pick, ways or list(pick.ways), bool(ways))}")
    letters = pick.ways[ways[0]]
    # A grader of the user's gets the reference as it was written, unless that would be misread.
    if pick.is_reference and ways[0] in written and (pick.value == letters or _is_read_as(pick, letters)):
        return pick.value
    return letters if len(letters) == 1 else list(letters)


def _is_read_as(pick: Pick, letters: str | None) -> bool:
    """Say whether grading reads the value as these letters. None means any option, as 2 is for "two"."""
    answer = extract_answer(str(pick.value), pick.choices)
    return answer is not None and letters in (None, answer.main)


def _doubt(pick: Pick, ways: list[str], fit_every_row: bool) -> str:
    if not ways:
        return f'"{pick.column}" is none of the options {", ".join(pick.choices)}. Give a letter or a text'
    meanings = " or ".join(_WAYS[way][1] for way in ways)
    why = "and no other row settles it" if fit_every_row else "but not in every row"
    flags = " or ".join(flag(_WAYS[way][0], pick.column) for way in ways)
    return f'"{pick.column}" could be {meanings}, {why}. Give letters, or pass {flags}'


def _with_limits(reference: Any, columns: Mapping[str, Any], layout: Layout) -> Any:
    """Add the range that limit or tolerance columns give. Ignore them if the reference is not a number."""
    keys = [layout.roles[role] or "" for role in ("lower_limit", "upper_limit")]
    cells, tolerance = [columns.get(key) for key in keys], columns.get("tolerance")
    if cells == [None, None] and tolerance is None:
        return reference
    value, limits = amount_of(reference), [limit for cell in cells if (limit := amount_of(cell)) is not None]
    if value is None and reference is None:
        is_a_range = len(limits) == 2 and not layout.roles["expected_escalate"]
        return with_range(None, min(limits), max(limits)) if is_a_range else None
    looks_numeric = re.search(r"\d|^(?:nan|-?inf)$", str(reference), re.IGNORECASE)
    is_meant_as_a_number = len(limits) == 2 and looks_numeric
    if range_of(reference) or (value is None and not is_meant_as_a_number):
        return reference
    if cells == [None, None]:
        if not range_of(with_tolerance := f"{reference} ± {str(tolerance).lstrip('±+/- ')}"):
            raise InvalidInput(
                '"tolerance" must be a number in the unit of the reference, or a share like 5%'
            )
        return with_tolerance
    # The limits of a negative value come swapped where they were worked out as 95% and 105% of it.
    if len(limits) < 2 or value is None or not min(limits) <= value <= max(limits):
        raise InvalidInput(
            "the reference must be a number between its lower and upper limit. If these are not its range, "
            f"rename both, as with {flag('normal_from', layout.spelt[keys[0] or keys[1]])}"
        )
    return with_range(reference, min(limits), max(limits))
