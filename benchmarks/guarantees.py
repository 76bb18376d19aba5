"""How often each guarantee fails, and its review load, over simulated calibrations with a known risk.

    python benchmarks/guarantees.py

One answer in five is wrong. Scores are normal with unit variance, and 1.5 higher when wrong (AUROC 0.86).
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.stats import norm

from uasef_guard import Calibration, ErrorRate, EscalationBudget, NotEnoughData, SafetyRecall

WRONG, SHIFT, RUNS = 0.2, 1.5, 2000
TARGETS = {
    "SafetyRecall(0.95)": SafetyRecall(0.95),
    "SafetyRecall(0.95, None)": SafetyRecall(0.95, None),
    "ErrorRate(0.05)": ErrorRate(0.05),
    "ErrorRate(0.05, planned_cases=…)": ErrorRate(0.05, planned_cases=1),
    "EscalationBudget(0.1)": EscalationBudget(0.1),
}


def row(name: str, cases: int) -> str:
    target, random, thresholds = TARGETS[name], np.random.default_rng(0), []
    if getattr(target, "planned_cases", None):
        target = replace(target, planned_cases=cases)
    for _ in range(RUNS):
        wrong = random.random(cases) < WRONG
        with suppress(NotEnoughData):
            thresholds.append(Calibration.from_scores(random.normal(SHIFT * wrong), wrong, target).threshold)
    recall = norm.sf(np.array(thresholds) - SHIFT)
    load = WRONG * recall + (1 - WRONG) * norm.sf(thresholds)
    error = WRONG * (1 - recall) / (1 - load)
    short = {SafetyRecall: recall < 0.95, ErrorRate: error > 0.05, EscalationBudget: load > 0.1}[type(target)]
    shares = (recall.mean(), error.mean(), load.mean(), short.sum() / RUNS, 1 - len(thresholds) / RUNS)
    return f"| `{name}` | {cases} | {' | '.join(f'{share:.1%}' for share in shares)} |"


if __name__ == "__main__":
    print("| Target | Cases | Recall | Error among answered | Review load | Fell short | Refused |")
    print("| --- " * 7 + "|")
    for name in TARGETS:
        for cases in (300, 2000):
            print(row(name, cases))
