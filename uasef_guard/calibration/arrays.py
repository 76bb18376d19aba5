"""Scored cases from a user's own arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from uasef_guard.calibration.scored import WRONG, Mask, Names, Numbers, Scored, default_hazard
from uasef_guard.core.errors import InvalidInput


def scored_from_arrays(
    scores: Any,
    needs_human: Any,
    questions: Any,
    specialties: Any,
    scenarios: Any,
    tie_breaks: Any,
    groups: Any,
) -> Scored:
    by_hazard = scores if isinstance(scores, Mapping) else {WRONG: scores}
    columns = {hazard: _numbers(values, "score") for hazard, values in by_hazard.items()}
    if not columns:
        raise InvalidInput("The scores name no hazard.")
    count = len(next(iter(columns.values())))
    texts = _texts(questions, "questions")
    if texts is not None and not all(text and text.strip() for text in texts):
        raise InvalidInput("Every question must be a string that is not empty. Without them, pass None.")
    try:
        return Scored.of(
            columns,
            **_labels(needs_human, list(columns), count),
            questions=texts,
            tie_breaks=None if tie_breaks is None else _numbers(tie_breaks, "tie-break"),
            specialties=_texts(specialties, "specialties"),
            scenarios=_texts(scenarios, "scenarios"),
            groups=_texts(groups, "groups"),
        )
    except InvalidInput:
        raise
    except ValueError as error:
        raise InvalidInput(f"These columns don't make a table: {error}.") from None


def _column(values: Any, name: str) -> Any:
    """A list, or the array that it was."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"Expected a sequence of {name}, one for each case, not {type(values).__name__}.")
    return np.atleast_1d(np.asarray(values)) if hasattr(values, "__array__") else list(values)


def _numbers(values: Any, name: str) -> Numbers:
    column = _column(values, f"{name}s")
    try:
        numbers = np.array(column, dtype=float)
    except (TypeError, ValueError):
        numbers = None
    if numbers is None or numbers.ndim != 1:
        raise InvalidInput(f"Each {name} must be one number.")
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise InvalidInput(
            f"The {name} at index {bad[0]} is {numbers[bad[0]]} ({len(bad)} in all are NaN or infinite). "
            "Leave out cases with no score: in use they always escalate."
        )
    return numbers


def _texts(values: Any, name: str) -> list[Any] | None:
    if values is None:
        return None
    unboxed = (v.item() if isinstance(v, np.generic) else v for v in _column(values, name))
    # pandas writes a missing value as NaN.
    texts = [None if isinstance(v, float) and np.isnan(v) else v for v in unboxed]
    if not all(text is None or isinstance(text, str) for text in texts):
        raise InvalidInput(f"The {name} must be strings.")
    return texts


def _flags(values: Any, count: int) -> Mask:
    column = _column(values, "labels")
    if len(column) != count:
        raise InvalidInput(f"There are {count} scores but {len(column)} labels in needs_human.")
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.ndim == 1
    if not (is_numeric and np.isin(column, (0, 1)).all()):
        for index, flag in enumerate(column):
            if type(flag) is not bool and (not np.isscalar(flag) or flag not in (0, 1)):
                raise InvalidInput(
                    f"needs_human must be True or False for each case, but is not at index {index}."
                )
    return np.array(column, dtype=bool)


def _labels(needs_human: Any, hazards: list[str], count: int) -> dict[str, Any]:
    if needs_human is None:
        return {"needs_human": [None] * count, "counts_for": [None] * count}
    default = default_hazard(hazards)
    given = needs_human if isinstance(needs_human, Mapping) else {default: needs_human}
    if given.keys() != set(hazards):
        raise InvalidInput(f"needs_human must map each hazard to its labels: {', '.join(hazards)}.")
    flags = {hazard: _flags(given[hazard], count) for hazard in hazards}
    codes = np.full(count, hazards.index(default))
    for hazard in reversed([hazard for hazard in hazards if hazard != WRONG]):
        codes[flags[hazard]] = hazards.index(hazard)
    return {
        "needs_human": np.any(list(flags.values()), axis=0),
        "counts_for": Names(tuple(hazards), codes),
    }
