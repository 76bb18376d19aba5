"""UASEF's weights as a further rule of a trial: a case weighs more for sharing a question's words."""

from collections.abc import Callable, Sequence

import numpy as np

from uasef_guard import RiskPolicy, SafetyRecall
from uasef_guard.calibration.scored import Mask
from uasef_guard.calibration.thresholds import Thresholds
from uasef_guard.calibration.weighting import DEFAULT_SIMILARITY, weighted_cutoffs
from uasef_guard.evaluation.splits import Split
from uasef_guard.shift.similarity import index_of

LABEL = "Ours with Jaccard weights (no guarantee)"


def jaccard(texts: Sequence[str]) -> np.ndarray:
    return np.array(list(map(index_of("jaccard", texts), texts)))


def weighted(similarity: np.ndarray, target: SafetyRecall) -> Callable[[Split], Mask]:
    """The guard's weighted cutoffs for one hazard, from similarities that all splits share."""
    k = DEFAULT_SIMILARITY.k

    def escalated(split: Split) -> Mask:
        ours, test = Thresholds(split.calibration, target, RiskPolicy()), split.test
        (hazard,) = test.scores
        found = ~test.has_score
        for at, row in enumerate(split.test_rows):
            weights = 1 + k, 1 + k * similarity[row, split.calibration_rows]
            cutoff = weighted_cutoffs(ours, ours.pooled, weights)[hazard]
            found[at] |= cutoff is None or cutoff.escalates(test.key(hazard, at))
        return found

    return escalated
