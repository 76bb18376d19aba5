"""The guard's measures for each value of each column."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from uasef_guard.audit.significance import LEVEL, chance_of_so_many, holm
from uasef_guard.audit.subject import Subject
from uasef_guard.calibration.scored import Mask, Names, Rows, value_key
from uasef_guard.conformal import SafetyRecall
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import NotEnoughData
from uasef_guard.evaluation.measures import Estimate, estimate

BLANK, OTHER = "(none)", "(other)"
_MOST_VALUES, _MOST_NUMBERS, _FEWEST_CASES = 50, 10, 3


class Slice(Record):
    """The cases that have one value in one column.

    Attributes:
        error: The share that need a human, which is the model's own error rate.
        flagged: The measures that are significantly worse than for the other cases, after Holm's correction.
            Recall is flagged only if it is also below the target.
        p_value: The smallest corrected p-value of its measures.
        can_group: Whether the column can be given as ``group_by``. It can't if the audit put it in bands.
    """

    column: str
    value: str
    cases: int
    need_human: int
    safety_recall: Estimate | None = None
    over_escalation: Estimate | None = None
    error_among_answered: Estimate | None = None
    error: Estimate | None = None
    flagged: list[str]
    p_value: float
    can_group: bool


def columns_of(subject: Subject) -> dict[str, tuple[Names, bool]]:
    """Return each column that divides the cases, and whether its values are as the cases give them."""
    found = {name: _values(values) for name, values in subject.run.columns.items()}
    return {
        name: each for name, each in found.items() if len(set(each[0].codes[subject.judged].tolist())) > 1
    }


def _values(values: Sequence[str | None]) -> tuple[Names, bool]:
    with suppress(ValueError):
        numbers = np.array([float(value or "nan") for value in values])
        known = numbers[np.isfinite(numbers)]
        if len(np.unique(known)) > _MOST_NUMBERS:
            edges = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="nearest"))
            inner = (f"over {a:g}, to {b:g}" for a, b in pairwise(edges))
            names = f"up to {edges[0]:g}", *inner, f"over {edges[-1]:g}", BLANK
            bands = np.where(np.isfinite(numbers), np.searchsorted(edges, numbers), len(names) - 1)
            return Names(names, bands), False
    spelt = Names.of(values).map(lambda value: value_key(value) or BLANK)
    if len(spelt.names) <= _MOST_VALUES:
        counts, first = np.bincount(spelt.codes), dict(zip(spelt.tolist()[::-1], values[::-1], strict=True))
        # A column that names each case, such as a patient's, is no slice.
        if counts.max() > 1:
            return spelt.map(lambda name: first[name] or BLANK), True
    common = {
        name for name, count in Counter(spelt.tolist()).most_common(_MOST_VALUES) if count >= _FEWEST_CASES
    }
    return spelt.map(lambda name: name if name in common else OTHER), False


def _measures(subject: Subject) -> dict[str, tuple[Mask, Mask, Mask]]:
    """For each measure: its denominator's cases, its numerator's, and those that count against a slice."""
    judged, needs = subject.judged, subject.cases.is_positive
    found = {"error": (judged, needs, needs)}
    with suppress(NotEnoughData):
        sent = subject.escalated
        # Reviews that a tier or a group asks for are not held against it.
        pooled = subject.calibration.rules.pooled.escalated(subject.served) | subject.cases.triggered
        found["safety_recall"] = judged & needs, sent, ~sent
        found["over_escalation"] = judged & ~needs, sent, pooled
        found["error_among_answered"] = judged & ~sent, needs, needs
    return found


def slices_of(subject: Subject) -> list[Slice]:
    subject.check_labelled()
    if not (columns := columns_of(subject)):
        raise NotEnoughData("The cases have no column to slice by. Add one such as specialty, sex or source.")
    goal = subject.target.recall if isinstance(subject.target, SafetyRecall) else 1
    measures, rows, tests = _measures(subject), [], []
    for column, (names, can_group) in columns.items():
        tally = _Tally(names, subject.questions)
        sizes, needing = tally(subject.judged), tally(subject.judged & subject.cases.is_positive)
        found: list[dict[str, Any]] = [
            {"column": column, "value": name, "cases": size, "need_human": count, "can_group": can_group}
            for name, size, count in zip(names.names, sizes, needing, strict=True)
        ]
        for measure, (among, counted, against) in measures.items():
            whole, part, questions = tally(among), tally(among & counted), tally.questions(among)
            size, bad = tally(among & subject.independent), tally(among & subject.independent & against)
            chances = chance_of_so_many(bad, size, bad.sum(), size.sum())
            # Don't test a slice that is too small to be significant: it would weaken the other tests.
            at_best = chance_of_so_many(np.minimum(size, bad.sum()), size, bad.sum(), size.sum())
            for at in np.flatnonzero(whole):
                found[at][measure] = estimate([part[at] / whole[at]], questions[at])
                tests += [(found[at], measure, chances[at])] if at_best[at] <= LEVEL else []
        rows += [row for row in found if row["cases"]]
    for row in rows:
        row |= {"flagged": [], "p_value": 1.0}
    for (row, measure, _), chance in zip(tests, holm([test[2] for test in tests]), strict=True):
        if measure != "safety_recall" or row[measure].value < goal:
            row["p_value"] = min(row["p_value"], chance)
            row["flagged"] += [measure] * bool(chance <= LEVEL)
    return sorted((Slice(**row) for row in rows), key=_worst_first)


class _Tally:
    """Counts of cases for each value of a column."""

    def __init__(self, names: Names, groups: Rows) -> None:
        self._codes, self._width, self._groups = names.codes, len(names.names), groups

    def __call__(self, among: Mask) -> Rows:
        return np.bincount(self._codes[among], minlength=self._width)

    def questions(self, among: Mask) -> Rows:
        pairs = np.unique(self._groups[among] * self._width + self._codes[among])
        return np.bincount(pairs % self._width, minlength=self._width)


def _worst_first(each: Slice) -> tuple[bool, bool, float, float]:
    recall = each.safety_recall.value if each.safety_recall else 2
    error = each.error.value if each.error else 0
    return "safety_recall" not in each.flagged, not each.flagged, recall, -error
