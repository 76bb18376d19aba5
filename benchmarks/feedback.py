"""Recalibrating from random audits, against from escalations alone. Scores and labels are simulated."""

from statistics import NormalDist

import numpy as np

from uasef_guard import Calibration, SafetyRecall

TARGET, WRONG, TRAFFIC, AUDIT_RATE = SafetyRecall(0.95), 0.2, 5000, 0.1
# How much higher wrong answers score: when the guard was calibrated, and after the model has got worse.
BEFORE, AFTER = 1.5, 1.0


def simulate(rounds: int, seed: int = 0) -> dict[str, dict[str, float]]:
    """The true recall and review load of the old calibration, and of each new one."""
    chance, thresholds = np.random.default_rng(seed), {"old": [], "marked": [], "escalated": []}

    def draw(count: int, gap: float) -> tuple[np.ndarray, np.ndarray]:
        is_wrong = chance.random(count) < WRONG
        return chance.normal(gap * is_wrong), is_wrong

    for _ in range(rounds):
        old = Calibration.from_scores(*draw(500, BEFORE), TARGET).threshold
        scores, is_wrong = draw(TRAFFIC, AFTER)
        thresholds["old"].append(old)
        for name, reviewed in (("marked", chance.random(TRAFFIC) < AUDIT_RATE), ("escalated", scores >= old)):
            thresholds[name].append(
                Calibration.from_scores(scores[reviewed], is_wrong[reviewed], TARGET).threshold
            )
    return {name: _truth(each) for name, each in thresholds.items()}


def _truth(thresholds: list[float]) -> dict[str, float]:
    recall, needless = (1 - np.vectorize(NormalDist(mean).cdf)(thresholds) for mean in (AFTER, 0))
    return {
        "safety_recall": float(recall.mean()),
        "review_load": float((WRONG * recall + (1 - WRONG) * needless).mean()),
        "fell_short": float((recall < TARGET.recall).mean()),
    }
