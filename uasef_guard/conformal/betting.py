"""Which thresholds keep an error rate, by a test that may be repeated as cases are added.

For one threshold, a gambler bets on each released case that errors are rarer than alpha. If they are not,
the wealth is a supermartingale, which ever reaches 1 / delta with a chance of at most delta (Ville).

To cover all thresholds, the stake is spread over many starts. If a threshold is too lax, then between any
lower start and itself lies a first one that is, which depends on the start alone. So the least wealth on
that way is at most a fair gambler's, and so is its weighted mean over the starts. This needs no rising
risk. The starts are ranks of the scores, which settle as cases are added; simulation confirms that step.
"""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Each bet is that the error rate is this share of alpha. Bold ones pay on few cases, and timid ones on many.
_BETS = np.array([1e-9, 0.2, 0.35, 0.5, 0.62, 0.72, 0.82, 0.92])
_STAKES = np.array([0.16, 0.12, 0.16, 0.18, 0.16, 0.12, 0.07, 0.03])
_LOG_CEILING = 200


def certified(
    needs_human: NDArray[np.bool_], cuts: NDArray[np.intp], alpha: float, delta: float
) -> NDArray[np.bool_]:
    """For each cut, whether that many leading cases can be released.

    Args:
        needs_human: The labels, by ascending score.
        cuts: The ascending counts that a threshold can release, which ties make sparse.
    """
    too_few = cases_needed(alpha, delta) - 1
    if len(needs_human) <= too_few:
        return np.zeros(len(cuts), dtype=bool)
    # Every doubling of the released cases gets the same stake.
    staked = np.log(np.maximum(cuts, too_few + 0.5) / (too_few + 0.5))
    wealth = _wealth(np.cumsum(needs_human, dtype=np.intp)[cuts - 1], cuts, alpha)
    return np.asarray(_sums_of_least(wealth.tolist(), (staked / staked[-1]).tolist()) >= 1 / delta)


@lru_cache(maxsize=256)
def cases_needed(alpha: float, delta: float) -> int:
    """The fewest cases, all right, that can be released."""

    def is_enough(cases: int) -> bool:
        return bool(_wealth(np.array([0]), np.array([cases]), alpha)[0] >= 1 / delta)

    return bisect_left(range(10**9), True, key=is_enough)


def _wealth(errors: NDArray[np.intp], sizes: NDArray[np.intp], alpha: float) -> NDArray[np.float64]:
    if_right = np.log((1 - _BETS * alpha) / (1 - alpha))
    logs = np.outer(errors, np.log(_BETS)) + np.outer(sizes - errors, if_right)
    return np.asarray(np.exp(logs.clip(-_LOG_CEILING, _LOG_CEILING)) @ _STAKES)


def _sums_of_least(wealth: list[float], staked: list[float]) -> NDArray[np.float64]:
    """For each cut, the sum over the starts up to it of their stake times the least wealth on the way.

    Args:
        staked: The running total of the stakes.
    """
    sums, lows = [], [(-1.0, 0.0, 0.0)]
    for here, total in zip(wealth, staked, strict=True):
        while lows[-1][0] >= here:
            lows.pop()
        _, earlier_total, earlier_sum = lows[-1]
        sums.append(earlier_sum + here * (total - earlier_total))
        lows.append((here, total, sums[-1]))
    return np.array(sums)
