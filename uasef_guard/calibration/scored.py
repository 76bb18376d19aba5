"""The scored cases of a calibration, a column for each property, and which of them count."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat, NonNegativeInt, model_validator

from uasef_guard.conformal.cutoff import Key, lot, same_question
from uasef_guard.decision import Record
from uasef_guard.storage import digest

WRONG = "wrong"
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


def default_hazard(hazards: Iterable[str]) -> str:
    """The hazard of a case that has no true column."""
    names = list(hazards)
    return WRONG if WRONG in names else names[0]


class Scored(Record):
    """Columns of equal length. One that is None is unknown for every case.

    Attributes:
        scores: For each hazard; None where a case has no score.
        needs_human: None where a case has no label.
        counts_for: The hazard that the case counts for if it needs a human. None if it can't need one.
            It follows from the case's own columns, never from what the model said.
        groups: Equal for cases that share an id or a question.
        lots: The salted hash of each question, which breaks the last ties.
    """

    model_config = Record.model_config | {"extra": "forbid"}

    scores: dict[str, list[FiniteFloat | None]]
    needs_human: list[bool | None]
    counts_for: list[str | None]
    triggered: list[bool] | None = None
    tie_breaks: list[FiniteFloat | None] | None = None
    salt: str = ""
    lots: list[FiniteFloat] | None = None
    groups: list[NonNegativeInt] | None = None
    specialties: list[str | None] | None = None
    scenarios: list[str | None] | None = None
    questions: list[str] | None = None

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        columns = {name: value for name, value in self if isinstance(value, list)}
        for name, column in (columns | {f"{h} scores": s for h, s in self.scores.items()}).items():
            if len(column) != len(self):
                raise ValueError(f"there are {len(self)} labels but {len(column)} {name}")
        if not self.scores or not set(self.counts_for) <= {None, *self.scores}:
            raise ValueError("a hazard has no scores")
        return self

    def __len__(self) -> int:
        return len(self.needs_human)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scored) and dict(self) == dict(other)

    @cached_property
    def has_score(self) -> Mask:
        columns = [*self.scores.values(), *([self.tie_breaks] if self.tie_breaks else [])]
        return np.asarray(~np.isnan(np.array(columns, dtype=float)).any(axis=0))

    @cached_property
    def is_labelled(self) -> Mask:
        return np.array([label is not None for label in self.needs_human], dtype=bool)

    @cached_property
    def is_positive(self) -> Mask:
        return np.array([label is True for label in self.needs_human], dtype=bool)

    @cached_property
    def is_triggered(self) -> Mask:
        return np.array(self.triggered or [False] * len(self), dtype=bool)

    @cached_property
    def _key_columns(self) -> dict[str, NDArray[np.float64]]:
        extra = [column for column in (self.tie_breaks, self.lots) if column is not None]
        return {hazard: np.array([scores, *extra], dtype=float) for hazard, scores in self.scores.items()}

    def keys(self, hazard: str, rows: Rows) -> NDArray[np.float64]:
        """The known parts of these cases' keys, a row for each part."""
        return self._key_columns[hazard][:, rows]

    def key(self, hazard: str, row: int) -> Key:
        return Key(
            float(self._key_columns[hazard][0, row]),
            self.tie_breaks[row] if self.tie_breaks else None,
            self.lots[row] if self.lots else None,
        )

    def one_of_each(self, among: Mask) -> Rows:
        """One case of each group, if it has a score.

        The pick is blind to scores and outcomes. Picking among a group's wrong answers would give a
        question that is seldom wrong, and doubtful when it is, the weight of one that is always wrong.
        """
        rows = np.flatnonzero(among)
        if self.groups is not None:
            shuffled = rows[np.argsort(self._turns[rows])]
            rows = shuffled[np.unique(np.array(self.groups)[shuffled], return_index=True)[1]]
        return rows[self.has_score[rows]]

    def needing_human(self, hazard: str, among: Mask | None = None) -> Rows:
        """The cases that count for this hazard's recall, by ascending key."""
        eligible = np.array([name == hazard for name in self.counts_for], dtype=bool)
        rows = self.one_of_each(eligible if among is None else eligible & among)
        return self.ascending(hazard, rows[self.is_positive[rows]])

    def ascending(self, hazard: str, rows: Rows) -> Rows:
        return rows[np.lexsort(self.keys(hazard, rows)[::-1])]

    @cached_property
    def _turns(self) -> NDArray[np.float64]:
        # Our own hash, since a stored calibration must make the same picks under any NumPy.
        return np.array([lot(f"pick {self.salt}", str(row)) for row in range(len(self))])


def identity_columns(questions: Sequence[str] | None, ids: Sequence[Any] | None = None) -> dict[str, Any]:
    """The columns that follow from the questions and the ids."""
    if questions is None:
        return {}
    spelt = [same_question(question) for question in questions]
    salt = digest(sorted(set(spelt)))
    groups = _groups(spelt, ids or [None] * len(spelt))
    return {
        "salt": salt,
        "lots": [lot(salt, question) for question in questions],
        "groups": groups if len(set(groups)) < len(groups) else None,
        "questions": list(questions),
    }


def _groups(questions: Sequence[str], ids: Sequence[Any]) -> list[int]:
    """For each case, the first row that a chain of shared questions and ids links it to."""
    parents = list(range(len(questions)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    first_row: dict[Hashable, int] = {}
    for row, (question, id_) in enumerate(zip(questions, ids, strict=True)):
        for link in [question] if id_ is None else [question, ("id", str(id_))]:
            low, high = sorted((root(first_row.setdefault(link, row)), root(row)))
            parents[high] = low
    return [root(row) for row in range(len(questions))]
