"""Ranks in exact arithmetic. ``alpha`` is the share allowed, ``delta`` the chance of exceeding it.

The rank with a confidence is the training-conditional bound of Vovk (arXiv:1209.2673).
"""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=256)
def exact(share: float) -> Fraction:
    """The number that was meant: 1/20 for both 0.05 and 1 - 0.95."""
    return Fraction(share).limit_denominator(10**9)


def binomial_cdf_at_most(errors: int, trials: int, alpha: Fraction, delta: Fraction) -> bool:
    """Whether P(Binomial(trials, alpha) <= errors) <= delta."""
    from scipy.special import bdtr

    if errors >= trials:
        return False
    approximate = float(bdtr(errors, trials, float(alpha)))
    if not math.isclose(approximate, delta, rel_tol=1e-9):
        return approximate <= delta
    # Too close for floating point to tell.
    bad, good = alpha.numerator, alpha.denominator - alpha.numerator
    term = total = good**trials
    for count in range(errors):
        term = term * (trials - count) * bad // ((count + 1) * good)
        total += term
    return bool(total * delta.denominator <= delta.numerator * alpha.denominator**trials)


@lru_cache(maxsize=4096)
def recall_rank(cases: int, alpha: Fraction, delta: Fraction | None) -> int:
    """Which of the ascending scores of the cases that need a human is the threshold; 0 if none."""
    if delta is None:
        return math.floor(alpha * (cases + 1))
    return bisect_left(range(cases), True, key=lambda k: not binomial_cdf_at_most(k, cases, alpha, delta))


@lru_cache(maxsize=4096)
def cases_needed(alpha: Fraction, delta: Fraction | None, rank: int = 1) -> int:
    """The fewest cases for which ``recall_rank`` reaches ``rank``."""
    if delta is None:
        return math.ceil(rank / alpha) - 1

    def enough(cases: int) -> bool:
        return binomial_cdf_at_most(rank - 1, cases, alpha, delta)

    ceiling = rank
    while not enough(ceiling):
        ceiling *= 2
    return bisect_left(range(ceiling), True, key=enough)


def budget_rank(cases: int, alpha: Fraction) -> int:
    """Which of all ascending scores is the threshold; more than ``cases`` if there are too few."""
    return math.ceil((cases + 1) * (1 - alpha))


def auroc(positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half; None without both."""
    if not len(positives) or not len(negatives):
        return None
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / 2 / len(negatives))
