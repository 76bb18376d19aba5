"""Weighted ranks (Tibshirani et al., arXiv:1904.06019). Equal weights give exactly the plain ones."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


def recall_rank(own: float, weights: Numbers, alpha: Fraction) -> int:
    """How many of the ascending cases it takes, with the new one, to outweigh ``alpha``."""
    sums = _running_sums(own, weights)
    rank = int(np.searchsorted(sums * alpha.denominator, sums[-1] * alpha.numerator, "right"))
    return rank if sums[-1] else 0


def budget_rank(own: float, weights: Numbers, alpha: Fraction) -> int:
    """UASEF's weighted quantile, but never beyond the last case."""
    sums = _running_sums(own, weights)
    wanted = sums[-1] * (alpha.denominator - alpha.numerator)
    return min(max(int(np.searchsorted((sums - sums[0]) * alpha.denominator, wanted)), 1), len(weights))


def effective_count(weights: Numbers) -> float:
    """Kish's: how many equal weights would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _running_sums(own: float, weights: Numbers) -> Numbers:
    """From the new case's own weight on. Scaled so, equal weights are whole numbers, which add up exactly."""
    every = np.append(own, weights)
    return np.asarray((every / (every.max() or 1)).cumsum())
