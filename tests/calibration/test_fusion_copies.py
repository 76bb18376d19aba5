"""A fusion's weights must not learn from a copy of a case that sets the threshold."""

import numpy as np

from uasef_guard import RiskPolicy, SafetyRecall
from uasef_guard.calibration.scored import Scored
from uasef_guard.calibration.thresholds import Thresholds

SIGNALS, CASES, COPIES = 40, 300, 6


def test_the_confidence_holds_when_every_case_is_copied():
    random, kept = np.random.default_rng(0), []

    def draw(count):
        wrong, readings = random.random(count) < 0.3, random.normal(size=(count, SIGNALS))
        readings[:, 0] += wrong / 2
        return readings, wrong

    for _ in range(40):
        readings, wrong = draw(CASES)
        readings, wrong = np.tile(readings, (COPIES, 1)), np.tile(wrong, COPIES)
        questions = [f"Question {number}" for number in range(CASES)] * COPIES
        cases = Scored.of({"wrong": readings[:, 0]}, wrong, ["wrong"] * len(wrong), questions=questions)
        found = Thresholds(cases.fused({"wrong": readings}), SafetyRecall(0.9), RiskPolicy())
        readings, wrong = draw(5000)
        scores = found.cases.weights["wrong"].scores(readings[wrong], np.zeros(wrong.sum()))
        kept.append((scores >= found.pooled.thresholds["wrong"]).mean() >= 0.9)
    assert np.mean(kept) >= 0.85
