"""Which thresholds keep an error rate, for a number of cases that was fixed beforehand.

This is Learn-then-Test (Angelopoulos et al., arXiv:2110.01052). A single search would stop at its first
candidate, which allows no error, whenever one wrong answer looks sure. So it starts from up to three points
and splits delta between them. If every test from one point passes, its part goes to the next.
"""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from uasef_guard.conformal.ranks import binomial_cdf_at_most, cases_needed

_LATER_STARTS = (0.15, 0.4)


def certified(
    needs_human: NDArray[np.bool_], cuts: NDArray[np.intp], alpha: Fraction, delta: Fraction
) -> NDArray[np.bool_]:
    """For each cut, whether it is a candidate that passed, or lies between two such.

    Args:
        needs_human: The labels, by ascending score.
        cuts: The ascending counts that a threshold can release, which ties make sparse.
    """
    errors = np.cumsum(needs_human)
    stretches = stretches_of(cuts, alpha, delta)
    passes, level = np.zeros(len(cuts), dtype=bool), Fraction(0)
    for stretch in stretches:
        level += delta / len(stretches)
        passed = 0
        for size in stretch:
            if not binomial_cdf_at_most(int(errors[size - 1]), size, alpha, level):
                level = Fraction(0)
                break
            passed = size
        passes |= (stretch[0] <= cuts) & (cuts <= passed)
    return passes


def stretches_of(cuts: NDArray[np.intp], alpha: Fraction, delta: Fraction) -> list[list[int]]:
    """The candidates, in order, grouped by start. They don't depend on the labels."""
    total = int(cuts[-1]) if len(cuts) else 0
    smallest = cases_needed(alpha, delta)
    starts = [0, *(round(share * total) for share in _LATER_STARTS if share * total >= 2 * smallest)]
    # A size is worth testing only where it allows one more error than the size before.
    sizes, rank = {total} if total >= smallest else set(), 1
    while (size := cases_needed(alpha, delta / len(starts), rank)) <= total:
        sizes.add(int(cuts[np.searchsorted(cuts, size)]))
        rank += 1 + rank // 100
    bounds = zip(starts, [*starts[1:], total + 1], strict=True)
    stretches = [sorted(size for size in sizes if low <= size < high) for low, high in bounds]
    return [stretch for stretch in stretches if stretch]
