"""What a calibration of another size would cost in reviews."""

import numpy as np

from uasef_guard.calibration.scored import Mask
from uasef_guard.calibration.thresholds import Rule, Thresholds
from uasef_guard.conformal import SafetyRecall
from uasef_guard.conformal.cutoff import Cutoff
from uasef_guard.conformal.ranks import cases_needed, exact, recall_rank

_DRAWS, _STRIDE = 34, 13


def projected_load(thresholds: Thresholds, times: float, among: Mask | None = None) -> float | None:
    """The expected review load, before tiers, of so many times these cases; None if they are too few.

    The k-th of m scores lies at a Beta(k, m + 1 - k) quantile, which is looked up among those at hand.
    """
    from scipy.special import betaincinv, ndtri

    cases, target = thresholds.cases, thresholds.target
    assert isinstance(target, SafetyRecall)
    alpha, delta = 1 - exact(target.recall), thresholds.delta(target)
    chances, needed, drawn = (np.arange(_DRAWS) + 0.5) / _DRAWS, cases_needed(alpha, delta), {}
    # How many of the cases need a human varies too, and in another order than the quantile.
    luck = ndtri(chances[np.arange(_DRAWS) * _STRIDE % _DRAWS])
    for hazard in cases.scores:
        rows = cases.needing_human(hazard, among)
        if (expected := times * len(rows)) < needed:
            return None
        counts = np.maximum(expected + luck * np.sqrt(expected), needed).round().astype(int)
        ranks = np.array([recall_rank(count, alpha, delta) for count in counts.tolist()])
        drawn[hazard] = rows[(betaincinv(ranks, counts + 1 - ranks, chances) * len(rows)).astype(int)]
    loads = []
    for at in range(_DRAWS):
        rule = Rule({hazard: Cutoff(cases.key(hazard, rows[at])) for hazard, rows in drawn.items()}, None)
        escalated = rule.escalated(cases) | cases.triggered
        loads.append((escalated if among is None else escalated[among]).mean())
    return float(np.mean(loads))
