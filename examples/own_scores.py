"""The mathematics alone, on scores from anywhere. These are simulated."""

import numpy as np

from uasef_guard import Calibration, ErrorRate, EscalationBudget, SafetyRecall

random = np.random.default_rng(0)
wrong = random.random(1000) < 0.2
scores = random.normal(2 * wrong, 1)

calibration = Calibration.from_scores(scores, wrong, SafetyRecall(0.95))
for each in (calibration, calibration.retarget(ErrorRate(0.05)), calibration.retarget(EscalationBudget(0.1))):
    print(f"{each.guarantee}\n  Threshold {each.threshold:.2f}, review load {each.review_load:.0%}.")

for score in (-1, 2):
    print("Escalated:" if calibration.should_escalate(score, specialty="oncology") else "Answered:", score)
