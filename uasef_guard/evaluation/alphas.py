"""Choose an α for each specialty on two thirds of a run, and test the choice on the other third."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from uasef_guard.calibration.scored import Mask, Scored
from uasef_guard.calibration.thresholds import Thresholds
from uasef_guard.calibration.tiers import RiskPolicy, canonical
from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall, Target
from uasef_guard.conformal.ranks import exact
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import NotEnoughData
from uasef_guard.evaluation.measures import Counts, Measures, measure
from uasef_guard.evaluation.splits import Split, random_splits

ALL, UNSPECIFIED = "all", "(none)"
_CHOOSING_SHARE, _CALIBRATION_SHARE = 2 / 3, 0.75


class Limits(Record):
    min_coverage: float
    max_escalation: float
    weight: float


class Point(Record):
    """How one α did in one specialty, on the cases used for choosing. The measures are None if too few.

    Attributes:
        observed_coverage: None if the specialty has no case to measure it on.
        coverage: The lower of that and the guaranteed 1 − α.
    """

    alpha: float
    available: bool = False
    observed_coverage: float | None = None
    coverage: float | None = None
    escalation_rate: float | None = None
    utility: float | None = None


class Recommendation(Record):
    """The α for a specialty; None if none is available.

    Attributes:
        rule: 1 if it meets both limits, 2 if it meets only the coverage limit, and 3 if it misses that.
        held_out: How it did on the cases that were not used to choose it.
    """

    alpha: float | None
    rule: int | None
    meets_constraints: bool
    held_out: Measures | None
    points: list[Point]


def choose(points: Sequence[Point], limits: Limits) -> tuple[Point | None, int | None]:
    """The point to use, and the rule that picked it. A tie goes to the smaller α."""
    available = sorted((point for point in points if point.available), key=lambda point: point.alpha)
    covering = [point for point in available if (point.coverage or 0) >= limits.min_coverage]
    within = [point for point in covering if (point.escalation_rate or 0) <= limits.max_escalation]
    if covering and not within:
        return min(covering, key=lambda point: point.escalation_rate or 0), 2
    best = max(within or available, key=lambda point: point.utility or 0, default=None)
    return best, None if best is None else 1 if within else 3


def recommend(
    cases: Scored,
    finished: Mask,
    target: Target,
    alphas: Sequence[float],
    limits: Limits,
    splits: int,
    seed: int,
) -> dict[str, Recommendation]:
    # Each specialty is a tier of its own with no factor, so that α is the final value.
    specialties = cases.specialties.map(lambda name: canonical(name or "") or None)
    cases = replace(cases, specialties=specialties, scenarios=cases.scenarios.map(lambda name: None))
    named = sorted(filter(None, specialties.names))
    tiers = dict.fromkeys([*named, UNSPECIFIED], 1.0)
    policy = RiskPolicy(tiers=tiers, specialties={name: name for name in named}, default_tier=UNSPECIFIED)
    (final,) = random_splits(cases, 1, _CHOOSING_SHARE, seed)
    inner = list(random_splits(final.calibration, splits, _CALIBRATION_SHARE, seed))
    choosing = {a: _Tally.of(final.calibration, inner, with_alpha(target, a), policy) for a in alphas}
    held_out = {a: _Tally.of(cases, [final], with_alpha(target, a), policy) for a in alphas}
    recommendations = {}
    for name in [ALL, *named, *([UNSPECIFIED] if named and None in specialties.names else [])]:
        among = finished & (True if name == ALL else specialties.where(None if name == UNSPECIFIED else name))
        pooled, points = name == ALL, []
        for alpha in alphas:
            tally = choosing[alpha] if held_out[alpha] else None
            found = tally.measures(among[final.calibration_rows], pooled) if tally else None
            points.append(_point(alpha, found, limits))
        chosen, rule = choose(points, limits)
        report = held_out[chosen.alpha] if chosen else None
        recommendations[name] = Recommendation(
            alpha=chosen.alpha if chosen else None,
            rule=rule,
            meets_constraints=rule == 1,
            held_out=report.measures(among, pooled) if report else None,
            points=points,
        )
    return recommendations


def with_alpha(target: Target, alpha: float) -> Target:
    match target:
        case SafetyRecall():
            return replace(target, recall=float(1 - exact(alpha)))
        case ErrorRate():
            return replace(target, rate=alpha)
        case EscalationBudget():
            return replace(target, budget=alpha)


@dataclass(frozen=True)
class _Tally:
    """Which cases each split escalates: under the pooled threshold, and under each specialty's own."""

    cases: Scored
    target: Target
    tested: Mask
    pooled: Mask
    own: Mask

    @classmethod
    def of(
        cls, cases: Scored, splits: Sequence[Split], target: Target, policy: RiskPolicy
    ) -> "_Tally | None":
        """Return None unless most splits have enough cases."""
        rows = []
        for split in splits:
            with suppress(NotEnoughData):
                thresholds = Thresholds(split.calibration, target, policy)
                test, row = split.test.under(thresholds.cases), np.zeros((3, len(cases)), bool)
                pooled = thresholds.pooled.escalated(test) | thresholds.uncovered(test)
                row[0, split.test_rows] = True
                row[1, split.test_rows] = pooled | test.triggered
                row[2, split.test_rows] = thresholds.escalated(test) | test.triggered
                rows.append(row)
        return cls(cases, target, *np.array(rows).swapaxes(0, 1)) if 2 * len(rows) > len(splits) else None

    def measures(self, among: Mask, pooled: bool) -> Measures:
        among = among & self.tested.any(axis=0)
        counts = Counts.of(self.cases, self.tested, self.pooled if pooled else self.own, among)
        return measure(counts, self.cases, among, self.target)


def _point(alpha: float, measures: Measures | None, limits: Limits) -> Point:
    if measures is None or measures.answered is None:
        return Point(alpha=alpha)
    guaranteed, observed = float(1 - exact(alpha)), measures.coverage.value if measures.coverage else None
    coverage = guaranteed if observed is None else min(guaranteed, observed)
    rate = 1 - measures.answered.value
    return Point(
        alpha=alpha,
        available=True,
        observed_coverage=observed,
        coverage=coverage,
        escalation_rate=rate,
        utility=coverage - limits.weight * rate,
    )
