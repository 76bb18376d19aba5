"""UASEF's weighted conformal prediction: a case weighs more the more words it shares with a question."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from uasef_guard import SafetyRecall
from uasef_guard.calibration.scored import Mask
from uasef_guard.conformal.ranks import exact, recall_rank
from uasef_guard.evaluation.splits import Split

LABEL = "Ours with Jaccard weights (no promise)"
STRENGTH = 5


def jaccard(texts: Sequence[str]) -> np.ndarray:
    index: dict[str, int] = {}
    pairs = [
        (row, index.setdefault(word, len(index)))
        for row, text in enumerate(texts)
        for word in set(re.findall(r"\w+", text.lower()))
    ]
    words = csr_array((np.ones(len(pairs), np.float32), tuple(np.transpose(pairs))), (len(texts), len(index)))
    shared, sizes = (words @ words.T).toarray(), words.sum(axis=1)
    return shared / np.maximum(sizes[:, None] + sizes - shared, 1)


def weighted(similarity: np.ndarray, target: SafetyRecall) -> Callable[[Split], Mask]:
    """The rule of Tibshirani et al. (arXiv:1904.06019), with the new case's own weight, for one hazard."""

    def escalated(split: Split) -> Mask:
        known, test = split.calibration, split.test
        (hazard,) = known.scores
        rows = known.needing_human(hazard)
        delta = None if target.confidence is None else 1 - exact(target.confidence)
        # At this level, equal weights give just the unweighted rule.
        alpha = recall_rank(len(rows), 1 - exact(target.recall), delta) / (len(rows) + 1)
        weights = 1 + STRENGTH * similarity[np.ix_(split.test_rows, split.calibration_rows[rows])].astype(
            float
        )
        theirs, ours = known.scores[hazard][rows], test.scores[hazard][:, None]
        at_most = (theirs < ours) | ((theirs == ours) & (known.lots[rows] <= test.lots[:, None]))
        own = 1 + STRENGTH
        share = (own + (weights * at_most).sum(axis=1)) / (own + weights.sum(axis=1))
        return (share > alpha + 1e-12) | ~test.has_score

    return escalated
