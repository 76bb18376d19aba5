"""How far each case moves a fusion's weights."""

from typing import Any

import numpy as np

from uasef_guard.answers.vectors import Numbers
from uasef_guard.conformal.weights import discriminant, range_of, rescaled
from uasef_guard.core.errors import InvalidInput, NotEnoughData


def cooks_distance(readings: Any, needs_human: Any) -> Numbers:
    """Measure how much each case moves a ``Fusion``'s weights.

    For each case, the weights are fitted again without it, and the squared changes in all fused scores are
    summed. As in Cook's distance for a regression, the sum is divided by the number of weights and by the
    scores' variance within the two kinds of case. The refit is exact, and keeps the readings' scale. These
    are the weights for safety recall, so only the cases that need no human move them.

    Args:
        readings: A row for each case, with a column for each part of the ``Fusion``.
        needs_human: True or False for each case.
    """
    try:
        given, labels = np.asarray(readings, dtype=float), np.asarray(needs_human, dtype=float)
    except (TypeError, ValueError):
        raise InvalidInput("readings must be rows of numbers, and needs_human True or False.") from None
    is_aligned = given.ndim == 2 and labels.shape == given.shape[:1]
    if not (is_aligned and np.isfinite(given).all() and np.isin(labels, (0, 1)).all()):
        raise InvalidInput("Give a row of finite readings, and True or False, for each case.")
    if labels.sum() < 2 or (1 - labels).sum() < 3:
        raise NotEnoughData("Cook's distance needs two cases that need a human, and three that don't.")
    low, high = range_of(given[labels == 0])
    scaled, varies, gaps = rescaled(given, low, high), high > low, np.ones(len(low))
    positives, others = scaled[labels == 1], scaled[labels == 0]
    high_mean, low_mean, m, n = positives.mean(axis=0), others.mean(axis=0), len(positives), len(others)
    scatter = (others - low_mean).T @ (others - low_mean)
    weights = discriminant(scatter / (n - 1), varies, gaps, 0)

    def without(row: Numbers, is_positive: bool) -> Numbers:
        rest = scatter - np.outer(row - low_mean, row - low_mean) * n / (n - 1)
        return weights if is_positive else discriminant(rest / (n - 2), varies, gaps, 0)

    kinds, kind_of = np.unique(np.column_stack([scaled, labels]), axis=0, return_inverse=True)
    changes = np.array([without(kind[:-1], kind[-1]) for kind in kinds]) - weights
    residuals = np.concatenate([positives - high_mean, others - low_mean]) @ weights
    moved = ((changes @ (scaled.T @ scaled)) * changes).sum(axis=1)
    variance = max(float(residuals @ residuals) / (m + n - 2), 1e-12)
    return np.asarray(moved[kind_of] / (len(weights) * variance))
