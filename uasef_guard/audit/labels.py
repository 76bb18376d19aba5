"""How strongly the answers speak against each reference."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from uasef_guard.answers import extract_answer
from uasef_guard.answers.vectors import Codes, Numbers
from uasef_guard.core.errors import InvalidInput

MISSING = -1
# Each voter's accuracy is shrunk towards the average, by a prior that is worth this many cases.
_PRIOR_CASES = 20


def label_issue_scores(references: Iterable[Any], answers: Iterable[Iterable[Any]]) -> Numbers:
    """Score each reference, from 0 if all the answers back it to 1 if they all agree on another.

    The score is (1 + the strongest rival's share - the reference's share) / 2, so answers that merely
    scatter count for less. A column gets more weight the more often it matches the references.

    Args:
        references: One for each case. A case without one scores 0.
        answers: A row for each case, with a column for each model or sample. None, NaN and "" are no vote.
    """
    wanted = _listed(references, "references")
    rows = [_listed(row, "answers") for row in _listed(answers, "answers")]
    if len(wanted) != len(rows):
        raise InvalidInput(f"There are {len(wanted)} references but {len(rows)} rows of answers.")
    if rows and all(map(_are_chances, rows)):
        raise InvalidInput("These answers look like probabilities. Give each model's chosen answer instead.")
    cached = lru_cache(maxsize=10_000, typed=True)(_key)

    def key(value: Any) -> str | None:
        return cached(value) if isinstance(value, str | int | float) else _key(value)

    return suspicion(*coded(list(map(key, wanted)), [list(map(key, row)) for row in rows]))


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"{name} must be a sequence with an entry for each case, and answers one of rows.")
    return list(np.asarray(values, dtype=object).tolist() if hasattr(values, "__array__") else values)


def _are_chances(row: list[Any]) -> bool:
    return len(row) > 1 and all(isinstance(v, float) and 0 < v < 1 for v in row) and abs(sum(row) - 1) < 1e-3


def is_missing(value: Any) -> bool:
    # pandas has a missing value of its own, which refuses to be compared.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _key(value: Any) -> str | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if is_missing(value):
        return None
    answer = extract_answer(value)
    return answer.main if answer else None


def coded(references: list[str | None], answers: list[list[str | None]]) -> tuple[Codes, Codes]:
    """Encode references and answers as numbers, padding short rows with ``MISSING``."""
    codes: dict[str | None, int] = {None: MISSING}
    votes = np.full((len(answers), max(map(len, answers), default=0)), MISSING)
    for row, keys in enumerate(answers):
        votes[row, : len(keys)] = [codes.setdefault(key, len(codes)) for key in keys]
    return np.array([codes.setdefault(key, len(codes)) for key in references], dtype=np.int64), votes


def suspicion(references: Codes, votes: Codes) -> Numbers:
    if not votes.size:
        return np.where(references == MISSING, 0, 0.5)
    counts = (votes != MISSING) & (references != MISSING)[:, None]
    backs = counts & (votes == references[:, None])
    usual = (backs.sum() + 1) / (counts.sum() + 2)
    accuracy = (backs.sum(axis=0) + _PRIOR_CASES * usual) / (counts.sum(axis=0) + _PRIOR_CASES)
    # About the log odds of a voter who errs evenly among three other answers, but never negative.
    weights = np.log1p(3 * accuracy / (1 - accuracy)) * counts.any(axis=0)
    weights /= weights.sum() or 1
    rival = np.zeros(len(references))
    for column in range(votes.shape[1]):
        share = (votes == votes[:, [column]]) @ weights
        rival = np.maximum(rival, share * (counts[:, column] & ~backs[:, column]))
    return np.where(references == MISSING, 0, (1 + rival - backs @ weights) / 2).round(12)
