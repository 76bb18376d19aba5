"""Tests that may be looked at after every observation.

Each is a gambler's wealth, from a stake of 1, in a game that is fair if nothing has changed. By Ville's
inequality it then ever reaches 1 / delta with a chance of at most delta.
"""

from bisect import bisect_left
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_MAX_BINS = 20
# Bets on scores that move up or down, and that spread or narrow, by this many standard deviations.
_MOVES, _SPREADS = (0.15, 0.3, 0.6, 1.2), (0.2, 0.5)
_ODDS_RATIOS = np.array([1.5, 2.5, 5, 12, 40])


class _Wealth:
    """The stake is paid in bit by bit, half of it by ``pace``, so that a late change still finds some."""

    def __init__(self, bets: int, pace: int) -> None:
        self._by_bet, self._pace = np.zeros(bets), pace
        self._reserve, self.observations = 1.0, 0

    @property
    def wealth(self) -> float:
        return float(self._by_bet.sum()) + self._reserve

    def _settle(self, payoffs: Numbers) -> None:
        self.observations += 1
        before, self._reserve = self._reserve, self._pace / (self._pace + self.observations)
        self._by_bet = (self._by_bet + (before - self._reserve) / len(payoffs)) * payoffs


class RankMartingale(_Wealth):
    """A conformal test martingale in constant memory: it bets on where a score falls among the earlier ones.

    The bins end at order statistics of the calibration, with ties broken at random. If the scores are
    exchangeable, the next falls in a bin in exact proportion to the ranks and the later scores that it holds,
    as in Pólya's urn. So a calibration that is a little off is never mistaken for a change.
    """

    def __init__(self, scores: Numbers, random: np.random.Generator) -> None:
        bins, self._random = min(_MAX_BINS, len(scores) + 1), random
        ends = np.arange(bins + 1) * (len(scores) + 1) // bins
        ties = random.random(len(scores))
        edges = np.lexsort([ties, scores])[ends[1:-1] - 1]
        self._edges = list(zip(scores[edges].tolist(), ties[edges].tolist(), strict=True))
        self._counts = np.diff(ends).astype(float)
        middles = np.array([NormalDist().inv_cdf(share) for share in (ends[:-1] + ends[1:]) / 2 / ends[-1]])
        tilts = np.vstack([np.outer(_MOVES, middles), np.outer(_SPREADS, middles**2)])
        self._tilts = np.exp(np.vstack([tilts, -tilts]))
        super().__init__(len(self._tilts), pace=500)

    def observe(self, score: float) -> None:
        at = bisect_left(self._edges, (score, self._random.random()))
        self._settle(self._tilts[:, at] * self._counts.sum() / (self._tilts @ self._counts))
        self._counts[at] += 1


class RateMartingale(_Wealth):
    """Bets that an event's chance is above ``rate``."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        super().__init__(len(_ODDS_RATIOS), pace=50)

    def observe(self, happened: bool) -> None:
        self._settle(_ODDS_RATIOS**happened / (1 + self._rate * (_ODDS_RATIOS - 1)))
