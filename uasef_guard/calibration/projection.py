"""What a calibration of another size would cost in reviews."""

import numpy as np

from uasef_guard.calibration.scored import Mask
from uasef_guard.calibration.thresholds import Rule, Thresholds
from uasef_guard.conformal import SafetyRecall
from uasef_guard.conformal.cutoff import Cutoff
from uasef_guard.conformal.ranks import exact, recall_rank

_DRAWS = 20


def projected_load(thresholds: Thresholds, times: float, among: Mask | None = None) -> float | None:
    """The expected review load, before tiers, of so many times these cases; None if they are too few.

    The k-th of m scores lies at a Beta(k, m + 1 - k) quantile, which is looked up among those at hand.
    """
    from scipy.special import betaincinv

    cases, target = thresholds.cases, thresholds.target
    assert isinstance(target, SafetyRecall)
    chances, drawn = (np.arange(_DRAWS) + 0.5) / _DRAWS, {}
    for hazard in cases.scores:
        rows = cases.needing_human(hazard, among)
        count = round(times * len(rows))
        if not (rank := recall_rank(count, 1 - exact(target.recall), thresholds.delta(target))):
            return None
        drawn[hazard] = rows[(betaincinv(rank, count + 1 - rank, chances) * len(rows)).astype(int)]
    loads = []
    for at in range(_DRAWS):
        rule = Rule({hazard: Cutoff(cases.key(hazard, rows[at])) for hazard, rows in drawn.items()}, None)
        escalated = rule.escalated(cases) | cases.triggered
        loads.append((escalated if among is None else escalated[among]).mean())
    return float(np.mean(loads))
