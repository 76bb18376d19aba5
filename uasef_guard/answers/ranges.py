"""Numeric references that accept a range: "20 (accept 19 to 21)", "20 ± 1" or "20 mg ± 5%".

They are plain text, so a run stores them, a report shows them and a person can type one.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from uasef_guard.answers.normalise import normalise

_LONGEST = 500
# Unicode normalisation would also turn 10² into 102.
_PLAIN = str.maketrans("−０１２３４５６７８９．％", "-0123456789.%")
_NUMBER = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d{1,2}\b)?"
_UNIT = r"(?:[^\W\d_]|[%°/])[^()±+]*?"
_AMOUNT = re.compile(rf"(?P<number>{_NUMBER}) *(?P<unit>{_UNIT})?")
_RANGE = re.compile(rf"(?:{_AMOUNT.pattern})? *\(accept (?P<low>{_NUMBER}) to (?P<high>{_NUMBER})\)")
_TOLERANCE = re.compile(
    rf"{_AMOUNT.pattern} *(?:±|\+/?-) *(?P<margin>{_NUMBER}) *(?:(?P<relative>%)|(?P<last_unit>{_UNIT}))?"
)
# The digits of "m2", "m^2", "/1.73 m²", "CURB-65" and "10-year" belong to a unit or a name.
_STATED = re.compile(rf"(?<![\w^.,])(?<![^\W\d][-/])(?<!\^[{{-])(?<!per )(?>{_NUMBER})(?!-[^\W\d])")
_NOT_A_VALUE = re.compile(
    r"[<>≤≥≠]|n['’]t\b|\b(?:not|than|above|below|over|under|at least|at most|up to|or (?:more|less)"
    r"|hundred|thousand|million|billion)\b|[x×*] ?10\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Range:
    low: Decimal
    high: Decimal
    unit: str


def amount_of(value: Any) -> Decimal | None:
    """The number of a value such as 20, "20.5" or "20 mg"; None for anything else."""
    found = _AMOUNT.fullmatch(_tidy(str(value))) if len(str(value)) <= _LONGEST else None
    is_one_amount = found and len(_STATED.findall(found[0])) <= 1
    return _decimal(found["number"]) if found and is_one_amount else None


def with_range(reference: Any, low: Decimal, high: Decimal) -> str:
    return f"{'' if reference is None else reference} (accept {low:f} to {high:f})".strip()


def range_of(reference: Any) -> Range | None:
    if not isinstance(reference, str) or len(reference) > _LONGEST:
        return None
    if found := _RANGE.fullmatch(text := _tidy(reference)):
        return Range(_decimal(found["low"]), _decimal(found["high"]), found["unit"] or "")
    if not (found := _TOLERANCE.fullmatch(text)):
        return None
    value, margin = _decimal(found["number"]), abs(_decimal(found["margin"]))
    unit = found["unit"] or found["last_unit"] or ""
    if found["last_unit"] not in (None, unit):
        return None
    # In "20% ± 5%" the margin is in points.
    margin *= abs(value) / 100 if found["relative"] and unit != "%" else 1
    return Range(value - margin, value + margin, unit)


def is_within(text: str, reference: Any) -> bool:
    """Whether the reference has a range, and every amount that the answer states lies in it."""
    accepted = range_of(reference)
    result = _tidy(text.rpartition("=")[2]) if accepted else ""
    if accepted is None or len(result) > _LONGEST or _NOT_A_VALUE.search(result):
        return False
    stated = list(_STATED.finditer(result))
    ends = [found.start() for found in stated[1:]] + [len(result)]
    return bool(stated) and all(
        _fits(_decimal(found[0]), result[found.end() : end], accepted)
        for found, end in zip(stated, ends, strict=True)
    )


def _fits(number: Decimal, unit: str, accepted: Range) -> bool:
    if not accepted.unit or not normalise(unit):
        return accepted.low <= number <= accepted.high
    (size, words), (wanted_size, wanted) = _in_base_units(unit), _in_base_units(accepted.unit)
    is_same_unit = words[: len(wanted)] == wanted and words[len(wanted) :][:1] != ["/"]
    return is_same_unit and accepted.low * wanted_size <= number * size <= accepted.high * wanted_size


def _in_base_units(unit: str) -> tuple[Decimal, list[str]]:
    """1000 and "mg" for "g"."""
    size, *words = normalise(f"1 {unit}").replace("^", " ").split()
    return amount_of(size) or Decimal(1), words


def _tidy(text: str) -> str:
    return " ".join(text.translate(_PLAIN).split())


def _decimal(number: str) -> Decimal:
    has_thousands = re.match(r"[-+]?[1-9]\d{0,2},\d{3}(?!\d)", number)
    return Decimal(number.replace(",", "" if has_thousands else "."))
