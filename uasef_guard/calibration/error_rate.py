"""The highest threshold that keeps an error rate, however the cases are counted."""

from collections.abc import Sequence

import numpy as np

from uasef_guard.calibration.scored import Rows, Scored
from uasef_guard.conformal import ErrorRate, betting, learn_then_test
from uasef_guard.conformal.ranks import cases_needed, exact


def highest_certified(cases: Scored, samples: Sequence[Rows], target: ErrorRate) -> int | None:
    """The row whose key passes the test on each of these ascending sets of rows; None if none does."""
    (hazard,) = cases.scores
    alpha, delta = exact(target.rate), 1 - exact(target.confidence)
    if not all(map(len, samples)):
        return None
    rows = cases.ascending(hazard, np.unique(np.concatenate(samples))) if samples[1:] else samples[0]
    candidates = cases.cuts(hazard, rows)
    passes = np.ones(len(candidates), dtype=bool)
    for sample in samples:
        errors, cuts = cases.may_be_positive[sample], cases.cuts(hazard, sample)
        if target.planned_cases is None:
            passed = betting.certified(errors, cuts, float(alpha), float(delta))
        else:
            passed = learn_then_test.certified(errors, cuts, alpha, delta)
        released = np.isin(rows, sample).cumsum()[candidates - 1]
        passes &= np.isin(released, cuts[passed])
    return int(rows[candidates[passes][-1] - 1]) if passes.any() else None


def fewest_cases(target: ErrorRate) -> int:
    if target.planned_cases is None:
        return betting.cases_needed(float(exact(target.rate)), float(1 - exact(target.confidence)))
    return cases_needed(exact(target.rate), 1 - exact(target.confidence))
