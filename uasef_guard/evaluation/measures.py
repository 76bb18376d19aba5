"""Measures over repeated splits, with intervals. One that is undefined is None."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uasef_guard.calibration.scored import Mask, Numbers, Scored
from uasef_guard.conformal import ErrorRate, SafetyRecall, Target
from uasef_guard.conformal.ranks import auroc
from uasef_guard.core.decision import Record
from uasef_guard.evaluation.splits import groups_of

_Z = 1.959964


class Estimate(Record):
    """A mean over splits, and an interval.

    The interval spans both the central 95% of the splits and Wilson's 95% interval for the number of
    distinct questions. Splits alone would show seven errors that are always caught as a certain 100%.
    """

    value: float
    low: float
    high: float


class Confusion(Record):
    """Test cases in an average split. Those with no score always escalate, and count in no other cell."""

    caught: float
    missed: float
    escalated_needlessly: float
    answered_rightly: float
    no_score: float


class Measures(Record):
    """How a method did on some cases.

    Attributes:
        cases: All of them, of which each split tests a part; ``need_human`` likewise.
        over_escalation: The share escalated of the cases that needed no human.
        answered: The share released of all cases; the rest is the review load.
        coverage: The share that the target protects: the recall, the right among the answered, or the
            share not escalated.
        auroc: For each hazard, over all the cases. It needs no threshold.
    """

    cases: int
    need_human: int
    safety_recall: Estimate | None
    over_escalation: Estimate | None
    answered: Estimate | None
    error_among_answered: Estimate | None
    precision: Estimate | None
    f1: Estimate | None
    coverage: Estimate | None
    auroc: dict[str, Estimate | None]
    confusion: Confusion


@dataclass(frozen=True)
class Counts:
    """The cells of the confusion matrix, each with a number for every split."""

    caught: Numbers
    missed: Numbers
    needless: Numbers
    right: Numbers
    no_score: Numbers

    @classmethod
    def of(cls, cases: Scored, tested: Mask, escalated: Mask, among: Mask) -> "Counts":
        """From two matrices with a row for each split and a column for each case."""
        labelled = among & cases.has_score & cases.is_labelled
        cells = []
        for columns in (labelled & cases.is_positive, labelled & ~cases.is_positive):
            sent = np.count_nonzero(escalated[:, columns], axis=1)
            cells += [sent, np.count_nonzero(tested[:, columns], axis=1) - sent]
        return cls(*np.array([*cells, tested[:, among & ~cases.has_score].sum(axis=1)], dtype=float))

    def at_rate(self, rate: Numbers) -> "Counts":
        """What escalating these cases at random would give on average."""
        needing, fine = self.caught + self.missed, self.needless + self.right
        return Counts(rate * needing, (1 - rate) * needing, rate * fine, (1 - rate) * fine, self.no_score)

    @property
    def scored(self) -> Numbers:
        return self.caught + self.missed + self.needless + self.right

    def covered(self, target: Target) -> tuple[Numbers, Numbers]:
        """The numerator and the denominator of the share that the target protects."""
        if isinstance(target, SafetyRecall):
            return self.caught, self.caught + self.missed
        answered = self.missed + self.right
        return (self.right, answered) if isinstance(target, ErrorRate) else (answered, self.scored)


def measure(counts: Counts, cases: Scored, among: Mask, target: Target) -> Measures:
    """``among`` marks the cases behind the counts that were tested in any split."""
    groups, labelled = groups_of(cases), among & cases.has_score & cases.is_labelled
    needing, fine = labelled & cases.is_positive, labelled & ~cases.is_positive

    def questions(mask: Mask) -> int:
        return int(np.count_nonzero(np.bincount(groups[mask])))

    def of_all(part: Numbers, whole: Numbers) -> Estimate | None:
        # The denominator is a part of the scored cases that differs from split to split.
        return _share(part, whole, questions(labelled) * whole.sum() / max(counts.scored.sum(), 1))

    c, answered = counts, counts.missed + counts.right
    recall = _share(c.caught, c.caught + c.missed, questions(needing))
    return Measures(
        cases=int(among.sum()),
        need_human=int(needing.sum()),
        safety_recall=recall,
        over_escalation=_share(c.needless, c.needless + c.right, questions(fine)),
        answered=_share(answered, c.scored + c.no_score, questions(among)),
        error_among_answered=of_all(c.missed, answered),
        precision=of_all(c.caught, c.caught + c.needless),
        f1=_f1(c, of_all(c.caught, c.caught + c.missed + c.needless)) if recall else None,
        coverage=recall if isinstance(target, SafetyRecall) else of_all(*c.covered(target)),
        auroc={
            hazard: separation(cases, hazard, needing & _of_hazard(cases, hazard), fine)
            for hazard in cases.scores
        },
        confusion=Confusion(
            caught=c.caught.mean(),
            missed=c.missed.mean(),
            escalated_needlessly=c.needless.mean(),
            answered_rightly=c.right.mean(),
            no_score=c.no_score.mean(),
        ),
    )


def _of_hazard(cases: Scored, hazard: str) -> Mask:
    return cases.counts_for.where(hazard) | (len(cases.scores) == 1)


def separation(cases: Scored, hazard: str, positives: Mask, negatives: Mask) -> Estimate | None:
    """The AUROC. Its variance is at most that of a share among the fewer of the two kinds of question."""
    scores, groups = cases.scores[hazard], groups_of(cases)
    value = auroc(scores[positives], scores[negatives])
    fewer = min(np.count_nonzero(np.bincount(groups[mask])) for mask in (positives, negatives))
    return None if value is None else estimate([value], int(fewer))


def estimate(values: Sequence[float] | Numbers, questions: float) -> Estimate:
    value, n = float(np.mean(values)), max(questions, 1)
    centre = (value + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * math.sqrt(max(value * (1 - value), 0) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    low, high = np.quantile(values, [0.025, 0.975])
    return Estimate(value=value, low=max(0, min(low, centre - reach)), high=min(1, max(high, centre + reach)))


def _share(part: Numbers, whole: Numbers, questions: float) -> Estimate | None:
    defined = whole > 0
    return estimate(part[defined] / whole[defined], questions) if defined.any() else None


def _f1(counts: Counts, jaccard: Estimate | None) -> Estimate | None:
    """F1 is not a share of cases, but it rises with one that is: caught / (caught + missed + needless)."""
    if jaccard is None:
        return None
    whole = 2 * counts.caught + counts.missed + counts.needless
    value = float(np.mean(2 * counts.caught[whole > 0] / whole[whole > 0]))
    return Estimate(
        value=value, low=2 * jaccard.low / (1 + jaccard.low), high=2 * jaccard.high / (1 + jaccard.high)
    )
