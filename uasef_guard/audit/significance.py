"""Whether a slice is worse than the rest by more than chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uasef_guard.calibration.scored import Mask, Numbers

LEVEL = 0.05


def chance_of_so_many(bad: Any, size: Any, all_bad: Any, total: Any) -> Numbers:
    """Fisher's one-sided exact test: the chance that ``size`` of ``total`` cases hold ``bad`` or more."""
    from scipy.stats import hypergeom

    return np.asarray(np.nan_to_num(hypergeom.sf(np.asarray(bad) - 1, total, all_bad, size), nan=1))


def chance_for(members: Mask, bad: Mask, among: Mask) -> float:
    counts = (members & bad & among).sum(), (members & among).sum(), (bad & among).sum(), among.sum()
    return float(chance_of_so_many(*counts))


def holm(chances: Sequence[float] | Numbers) -> Numbers:
    """Adjust p-values by Holm's method, which bounds the chance of even one false finding."""
    order, adjusted = np.argsort(chances, kind="stable"), np.ones(len(chances))
    adjusted[order] = np.maximum.accumulate(np.asarray(chances)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
