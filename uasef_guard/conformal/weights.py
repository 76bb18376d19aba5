"""Weights for several readings of doubt: Fisher's linear discriminant, kept from going negative.

They are fitted only on cases that don't set the threshold. To those cases the fused score is then a fixed
function, as it is to a new question, and the guarantee holds as it does for any other signal.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]

_TOWARDS_INDEPENDENCE = 0.3
# Each reading is taken to separate as well as the average one, with the force of this many cases.
_PRIOR_CASES = 10
_LEAST_VARIANCE = _LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Weights:
    """Each reading is scaled from ``low`` and ``high`` to 0 and 1.

    Attributes:
        folds: One row of weights. A file of version 1 has ten, of which a question's hash picks one.
    """

    low: Numbers
    high: Numbers
    folds: Numbers

    def scores(self, readings: Numbers, tie_hashes: Numbers) -> Numbers:
        """From a row of readings for each case. A NaN gives NaN."""
        weighted = rescaled(readings, self.low, self.high) * self.folds[fold_of(tie_hashes, len(self.folds))]
        # Equal readings must tie exactly, on any machine.
        return np.asarray(weighted.sum(axis=-1).round(12))


def fit(others: Numbers, positives: Numbers) -> Weights:
    """From the readings of cases that need no human, and of any that need one and can be spared."""
    known, width = np.concatenate([others, positives]), others.shape[1]
    if len(others) < 2:
        return Weights(np.zeros(width), np.ones(width), np.full((1, width), 1 / width))
    low, high = range_of(known)
    others, positives = rescaled(others, low, high), rescaled(positives, low, high)
    gaps = positives.mean(axis=0) - others.mean(axis=0) if len(positives) else np.ones(width)
    weights = discriminant(np.atleast_2d(np.cov(others, rowvar=False)), high > low, gaps, len(positives))
    return Weights(low, high, weights[None].round(6))


def range_of(readings: Numbers) -> tuple[Numbers, Numbers]:
    """Without the outer hundredths, unless they are all that varies."""
    least, low, high, most = np.quantile(readings, [0, 0.01, 0.99, 1], axis=0, method="nearest")
    return np.where(high > low, low, least), np.where(high > low, high, most)


def rescaled(readings: Numbers, low: Numbers, high: Numbers) -> Numbers:
    return np.asarray(((readings - low) / np.where(high > low, high - low, 1)).clip(0, 1))


def fold_of(tie_hashes: Numbers, folds: int) -> Rows:
    """By the tie-break's last digits, since its first ones break ties."""
    return (tie_hashes * 2**48).astype(np.int64) % folds


def discriminant(covariance: Numbers, varies: NDArray[np.bool_], gaps: Numbers, positives: int) -> Numbers:
    """From the others' covariance, and how much higher the positives' mean readings are than theirs."""
    from scipy.optimize import nnls

    weights = np.zeros(len(varies))
    if varies.any():
        variances = np.diag(covariance.diagonal() + _LEAST_VARIANCE)
        root = np.linalg.cholesky(covariance + _TOWARDS_INDEPENDENCE * (variances - covariance))
        gaps = (positives * gaps + _PRIOR_CASES * gaps[varies].mean()) / (positives + _PRIOR_CASES)
        weights = nnls(root.T, np.linalg.solve(root, gaps * varies))[0]
    # A check that never fired on a right answer costs nothing, and says much when it does fire.
    weights[~varies] = weights.max()
    # A reading with no weight of its own still breaks ties.
    weights = weights / (weights.sum() or 1) + _LEAST_WEIGHT
    return np.asarray(weights / weights.sum())
