"""The scored cases of a calibration, a column for each property, and which of them count."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uasef_guard.conformal.cutoff import Key
from uasef_guard.conformal.lots import Hashes, hash_questions, lots, salt_of
from uasef_guard.conformal.weights import Weights, fit
from uasef_guard.errors import InvalidInput

WRONG = "wrong"
MAX_COHORTS = 100
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]


def default_hazard(hazards: Iterable[str]) -> str:
    """The hazard of a case that has no true column."""
    names = list(hazards)
    return WRONG if WRONG in names else names[0]


@dataclass(frozen=True, eq=False)
class Names:
    """A column with few distinct values, as each case's index into them."""

    names: tuple[str | None, ...]
    codes: Rows

    @classmethod
    def of(cls, values: Iterable[str | None]) -> Self:
        index: dict[str | None, int] = {}
        codes = np.array([index.setdefault(value, len(index)) for value in values], dtype=np.intp)
        return cls(tuple(index), codes)

    @classmethod
    def of_none(cls, count: int) -> Self:
        return cls((None,), np.zeros(count, dtype=np.intp))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Rows) -> "Names":
        return Names(self.names, self.codes[rows])

    def map(self, rename: Callable[[str | None], str | None]) -> "Names":
        renamed = Names.of(map(rename, self.names))
        return Names(renamed.names, renamed.codes[self.codes])

    def where(self, name: str | None) -> Mask:
        return np.asarray(self.codes == (self.names.index(name) if name in self.names else -1))

    def tolist(self) -> list[str | None]:
        return [self.names[code] for code in self.codes]


@dataclass(frozen=True, eq=False)
class Scored:
    """Columns of equal length. One that is None is unknown for every case.

    Attributes:
        scores: For each hazard; NaN where a case has no score.
        labels: 1 if the case needs a human, 0 if not, NaN if that is unknown.
        counts_for: The hazard that the case counts for if it needs a human; None if it can't need one.
            It follows from the case's own columns, never from what the model said.
        groups: Equal for cases that share an id or a question.
        lots: Each question's lot under the salt, which breaks the last ties.
        readings: For each hazard of a fusion, a row for each case. A stored calibration has none.
        weights: Those that made its scores.
        cohorts: What users call groups: the values of a column, each with a promise of its own.
    """

    scores: dict[str, Numbers]
    labels: Numbers
    counts_for: Names
    triggered: Mask
    specialties: Names
    scenarios: Names
    tie_breaks: Numbers | None
    groups: Rows | None
    salt: int
    lots: Numbers | None
    hashes: Hashes | None
    questions: Sequence[str] | None
    readings: dict[str, Numbers] = field(default_factory=dict)
    weights: dict[str, Weights] = field(default_factory=dict)
    cohorts: Names | None = None

    @classmethod
    def of(
        cls,
        scores: Mapping[str, Any],
        needs_human: Any,
        counts_for: Sequence[str | None] | Names,
        **columns: Any,
    ) -> Self:
        """From lists or arrays, with None for what is unknown. Raises ValueError unless they make a table.

        Args:
            **columns: Other attributes, and ``ids``. Groups, salt and lots follow from the questions and
                the ids unless they are given.
        """
        count = len(needs_human)
        given = {name: column for name, column in columns.items() if column is not None and name != "salt"}
        for name, column in {
            **given,
            "hazards": counts_for,
            **{f"{h} scores": s for h, s in scores.items()},
        }.items():
            if len(column) != count:
                raise ValueError(f"there are {count} labels but {len(column)} {name}")
        hazards = counts_for if isinstance(counts_for, Names) else Names.of(counts_for)
        if not scores or not set(hazards.names) <= {None, *scores}:
            raise ValueError("a hazard has no scores")
        hashes = hash_questions(given["questions"]) if "questions" in given else None
        salt = columns.get("salt", 0)
        if hashes is not None and "lots" not in given:
            salt = salt_of(hashes)
            given |= {"lots": lots(salt, hashes), "groups": _groups(hashes, given.get("ids", [None] * count))}
        return cls(
            scores={hazard: np.array(column, dtype=float) for hazard, column in scores.items()},
            labels=np.array(needs_human, dtype=float),
            counts_for=hazards,
            triggered=np.array(given.get("triggered", np.zeros(count)), dtype=bool),
            specialties=Names.of(given["specialties"]) if "specialties" in given else Names.of_none(count),
            scenarios=Names.of(given["scenarios"]) if "scenarios" in given else Names.of_none(count),
            tie_breaks=np.array(given["tie_breaks"], dtype=float) if "tie_breaks" in given else None,
            groups=np.array(given["groups"], dtype=np.intp) if given.get("groups") else None,
            salt=salt,
            lots=np.array(given["lots"], dtype=float) if "lots" in given else None,
            hashes=hashes,
            questions=given.get("questions"),
            cohorts=cohorts_of(given["cohorts"]) if "cohorts" in given else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Rows, under: "Scored | None" = None) -> "Scored":
        """These cases, as a calibration of them alone would have them, or as another would score them."""
        assert self.hashes is not None
        hashes = self.hashes[rows]
        salt = salt_of(hashes) if under is None else under.salt
        taken = replace(
            self,
            scores={hazard: column[rows] for hazard, column in self.scores.items()},
            labels=self.labels[rows],
            counts_for=self.counts_for.take(rows),
            triggered=self.triggered[rows],
            specialties=self.specialties.take(rows),
            scenarios=self.scenarios.take(rows),
            tie_breaks=None if self.tie_breaks is None else self.tie_breaks[rows],
            groups=None if self.groups is None else self.groups[rows],
            salt=salt,
            lots=lots(salt, hashes),
            hashes=hashes,
            questions=None,
            cohorts=None if self.cohorts is None else self.cohorts.take(rows),
        )
        return taken.fused({hazard: each[rows] for hazard, each in self.readings.items()}, under)

    def fused(self, readings: dict[str, Numbers], under: "Scored | None" = None) -> "Scored":
        """With these hazards' scores made from readings, by weights fitted here or by those of others."""
        if not readings:
            return self
        assert self.lots is not None
        weights = under.weights if under is not None else {h: self._fit(h, r) for h, r in readings.items()}
        scores = {hazard: weights[hazard].scores(each, self.lots) for hazard, each in readings.items()}
        return replace(self, scores=self.scores | scores, readings=readings, weights=weights)

    def _fit(self, hazard: str, readings: Numbers) -> Weights:
        assert self.lots is not None
        everyone = self.one_of_each(np.ones(len(self), dtype=bool))
        groups = np.arange(len(self)) if self.groups is None else self.groups
        positives = np.sort(self.needing_human(hazard))
        return fit(readings, self.lots, positives, everyone[~self.is_positive[everyone]], groups)

    @cached_property
    def has_score(self) -> Mask:
        columns = [*self.scores.values(), *([] if self.tie_breaks is None else [self.tie_breaks])]
        return np.asarray(~np.isnan(columns).any(axis=0))

    @cached_property
    def is_labelled(self) -> Mask:
        return ~np.isnan(self.labels)

    @cached_property
    def is_positive(self) -> Mask:
        return np.asarray(self.labels == 1)

    def keys(self, hazard: str) -> tuple[Numbers, Numbers | None, Numbers | None]:
        """The parts of every case's key."""
        return self.scores[hazard], self.tie_breaks, self.lots

    def key(self, hazard: str, row: int) -> Key:
        score, *rest = self.keys(hazard)
        assert score is not None
        return Key(float(score[row]), *(None if part is None else float(part[row]) for part in rest))

    def one_of_each(self, among: Mask) -> Rows:
        """One case of each group, if it has a score.

        The pick is blind to scores and outcomes. Picking among a group's wrong answers would give a
        question that is seldom wrong, and doubtful when it is, the weight of one that is always wrong.
        """
        rows = np.flatnonzero(among)
        if self.groups is not None:
            shuffled = rows[np.argsort(lots(self.salt, rows.astype(np.uint64)), kind="stable")]
            rows = shuffled[np.unique(self.groups[shuffled], return_index=True)[1]]
        return rows[self.has_score[rows]]

    def needing_human(self, hazard: str, among: Mask | None = None) -> Rows:
        """The cases that count for this hazard's recall, by ascending key."""
        eligible = self.counts_for.where(hazard)
        rows = self.one_of_each(eligible if among is None else eligible & among)
        return self.ascending(hazard, rows[self.is_positive[rows]])

    def releasable(self, hazard: str) -> Rows:
        """The cases that count for an error rate, by ascending key."""
        rows = self.one_of_each(self.is_labelled | ~self.has_score)
        return self.ascending(hazard, rows[~self.triggered[rows]])

    def cuts(self, hazard: str, rows: Rows) -> Rows:
        """The numbers of these ascending rows that a threshold can part from the rest."""
        keys = [part[rows] for part in self.keys(hazard) if part is not None]
        return np.flatnonzero(np.diff(keys, append=np.inf).any(axis=0)) + 1

    def ascending(self, hazard: str, rows: Rows) -> Rows:
        return rows[np.lexsort([part[rows] for part in reversed(self.keys(hazard)) if part is not None])]


def value_key(value: str | None) -> str:
    """One spelling for a column's value. Signs stay, as in "-1" and "A-"."""
    return " ".join((value or "").casefold().replace("_", " ").split())


def cohorts_of(values: Iterable[str | None]) -> Names:
    cohorts = Names.of(values).map(lambda name: value_key(name) or None)
    if len(cohorts.names) > MAX_COHORTS:
        raise InvalidInput(f"There can be {MAX_COHORTS} groups at most. Put numbers such as ages in bands.")
    return cohorts


def _groups(hashes: Hashes, ids: Sequence[str | None]) -> list[int] | None:
    """For each case, the first row that shared questions and ids link it to; None if there are no links."""
    named = [id_ for id_ in ids if id_ is not None]
    if np.diff(np.sort(hashes)).all() and len(set(named)) == len(named):
        return None
    parents = list(range(len(hashes)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    first_row: dict[Hashable, int] = {}
    for row, (question, id_) in enumerate(zip(hashes.tolist(), ids, strict=True)):
        for link in [question] if id_ is None else [question, id_]:
            low, high = sorted((root(first_row.setdefault(link, row)), root(row)))
            parents[high] = low
    groups = [root(row) for row in range(len(hashes))]
    return groups if len(set(groups)) < len(groups) else None
