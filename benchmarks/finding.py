"""Audit GPT-4o's recorded answers to three exams, and act on the finding. It downloads 60 MB."""

import random

from uasef_guard import SafetyRecall, UASEFGuard, datasets
from uasef_guard.audit import Audit
from uasef_guard.evaluation import evaluate
from uasef_guard.signals import SecondOpinion

cases, answers = [], {}
for exam in ("medqa", "medmcqa", "pubmedqa"):
    recorded = datasets.recorded_answers(exam)
    for case in getattr(datasets, exam)():
        question = "\n".join(
            [case["question"], *(f"{k}. {' '.join(v.split())}" for k, v in case["choices"].items())]
        ).strip()
        labels = {name: case.get(name) for name in ("id", "reference", "expected_escalate")}
        cases.append({"question": question, "exam": exam, **labels})
        for model, letters in recorded.items():
            answers.setdefault(model, {})[question] = letters.get(case["id"])

guard = UASEFGuard(answers.pop("gpt-4o").get, SecondOpinion([each.get for each in answers.values()]))
target = SafetyRecall(0.9, confidence=None)
random.Random(0).shuffle(cases)
first, second = cases[::2], cases[1::2]

guard.calibrate(first, target, run="results/first.jsonl")
audit = Audit("results/first.jsonl", target)
audit.save("results")
print(audit)

# The finding came from the first half, so the second half calibrates and tests the remedy.
for group_by in (None, "exam"):
    rows = [case | {"variant": case["exam"]} for case in second]
    result = evaluate(guard, rows, target, group_by=group_by, run="results/second.jsonl")
    for name, found in {"all": result.overall, **result.by_variant}.items():
        print(
            f"group_by={group_by}, {name}: recall {found.safety_recall.value:.1%}, review load "
            f"{1 - found.answered.value:.1%}"
        )
