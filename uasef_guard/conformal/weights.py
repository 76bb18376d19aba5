"""Weights for several readings of doubt, cross-fitted so that every labelled case can also set the threshold.

The weights are Fisher's linear discriminant, kept from going negative. How the readings vary together is
learnt from the many cases that need no human, so the scarce others only have to give one mean for each.

A question's lot puts it in a fold, in calibration and in use alike, and a fold's weights are fitted without
its cases. So a case and a new question are both scored by weights that never saw them, and by the same ones.
Serving one refit on all cases would not do: where many cases have equal readings, it can put them all on
the other side of the threshold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]

FOLDS = 10
_TOWARDS_INDEPENDENCE = 0.3
# Each reading is taken to separate as well as the average one, with the force of this many cases.
_PRIOR_CASES = 10
_LEAST_VARIANCE = _LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Weights:
    """Each reading is scaled from ``low`` and ``high`` to 0 and 1. ``folds`` has a row for each fold."""

    low: Numbers
    high: Numbers
    folds: Numbers

    def scores(self, readings: Numbers, lots: Numbers) -> Numbers:
        """From a row of readings for each case. A NaN gives NaN."""
        weighted = rescaled(readings, self.low, self.high) * self.folds[fold_of(lots, len(self.folds))]
        # Equal readings must tie exactly, on any machine.
        return np.asarray(weighted.sum(axis=-1).round(12))


def fit(readings: Numbers, lots: Numbers, positives: Rows, others: Rows, groups: Rows) -> Weights:
    """Every fold's weights.

    Args:
        positives: The rows that need a human. With none, the weights follow from ``others`` alone.
        groups: Equal for rows that are not independent, which never teach each other's fold.
    """
    known = readings[np.concatenate([positives, others])]
    low, high = range_of(known) if len(known) else np.zeros((2, readings.shape[1]))
    scaled, fold_of_row, folds = rescaled(readings, low, high), fold_of(lots, FOLDS), []
    for fold in range(FOLDS):
        is_held_out = np.zeros(groups.max(initial=0) + 1, dtype=bool)
        is_held_out[groups[fold_of_row == fold]] = True
        kept = [scaled[rows[~is_held_out[groups[rows]]]] for rows in (positives, others)]
        folds.append(_discriminant(kept[0], kept[1], varies=high > low))
    return Weights(low, high, np.array(folds).round(6))


def range_of(readings: Numbers) -> tuple[Numbers, Numbers]:
    """Without the outer hundredths, unless they are all that varies."""
    least, low, high, most = np.quantile(readings, [0, 0.01, 0.99, 1], axis=0, method="nearest")
    return np.where(high > low, low, least), np.where(high > low, high, most)


def rescaled(readings: Numbers, low: Numbers, high: Numbers) -> Numbers:
    return np.asarray(((readings - low) / np.where(high > low, high - low, 1)).clip(0, 1))


def fold_of(lots: Numbers, folds: int) -> Rows:
    """By a lot's last digits, since its first ones break ties."""
    return (lots * 2**48).astype(np.int64) % folds


def _discriminant(positives: Numbers, others: Numbers, varies: NDArray[np.bool_]) -> Numbers:
    if len(others) < 2:
        return discriminant(None, np.ones(len(varies)), 0, varies)
    gaps = positives.mean(axis=0) - others.mean(axis=0) if len(positives) else np.ones(len(varies))
    return discriminant(np.atleast_2d(np.cov(others, rowvar=False)), gaps, len(positives), varies)


def discriminant(
    covariance: Numbers | None, gaps: Numbers, positives: int, varies: NDArray[np.bool_]
) -> Numbers:
    """From the others' covariance, and how much higher the positives' mean readings are than theirs."""
    from scipy.optimize import nnls

    weights = np.zeros(len(varies))
    if covariance is not None and varies.any():
        variances = np.diag(covariance.diagonal() + _LEAST_VARIANCE)
        root = np.linalg.cholesky(covariance + _TOWARDS_INDEPENDENCE * (variances - covariance))
        gaps = (positives * gaps + _PRIOR_CASES * gaps[varies].mean()) / (positives + _PRIOR_CASES)
        weights = nnls(root.T, np.linalg.solve(root, gaps * varies))[0]
    # A reading with no weight of its own still breaks ties.
    weights = weights / (weights.sum() or 1) + _LEAST_WEIGHT
    return np.asarray(weights / weights.sum())
