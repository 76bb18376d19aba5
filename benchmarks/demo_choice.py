"""Compare models and signals for `uasef demo` on the questions set aside for that, and record the demo.

    python benchmarks/demo_choice.py [--record]

Replies are recorded under results/, so a run can be stopped and resumed. It needs the `local` extra.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from uasef_guard import Calibration, SafetyRecall, UASEFGuard
from uasef_guard.answers import extract_answer
from uasef_guard.answers.grading import is_right
from uasef_guard.cli.demo.prompt import MAX_TOKENS, PROMPT, questions
from uasef_guard.models import LocalModel, ReplayModel
from uasef_guard.signals import Agreement, Logprob

LOGPROBS = [Logprob("mean"), Logprob("least_likely"), Logprob("entropy")]
CANDIDATES = [
    ("SmolLM2-360M-Instruct", 0, LOGPROBS),
    ("SmolLM2-360M-Instruct", 0.7, [Agreement(5), Agreement(5, "entropy")]),
    ("SmolLM2-1.7B-Instruct", 0, LOGPROBS),
]
# On average, because so few questions can't support a confidence as well.
RECALLS = (0.95, 0.9)


def load(name: str, temperature: float) -> LocalModel:
    return LocalModel(f"HuggingFaceTB/{name}", temperature=temperature, max_tokens=MAX_TOKENS, top_logprobs=5)


def measure(guard: UASEFGuard) -> str:
    """One row of the table. A reply with no score is always escalated, so it adds to the load."""
    cases = questions("choice")
    decisions = [(guard.decide(case["question"]), case) for case in cases]
    scored = [(decision, case) for decision, case in decisions if decision.score is not None]
    scores = np.array([decision.score for decision, _ in scored])
    wrong = np.array([not is_right(extract_answer(d.draft), case["reference"], None) for d, case in scored])
    pairs = np.sign(scores[wrong, None] - scores[None, ~wrong])
    cells = [f"{(~wrong).sum() / len(cases):.0%}", f"{(pairs.mean() + 1) / 2:.2f}"]
    for recall in RECALLS:
        target = SafetyRecall(recall, confidence=None)
        calibration = Calibration.from_scores(scores, wrong, target, [d.question for d, _ in scored])
        cells.append(f"{1 - (1 - calibration.review_load) * len(scored) / len(cases):.0%}")
    return " | ".join(cells)


def compare(folder: Path) -> None:
    print("| Model | Signal | Right | AUROC | Load at recall 0.95 | at 0.90 | Seconds a question |")
    print("| --- " * 7 + "|")
    for name, temperature, signals in CANDIDATES:
        live = load(name, temperature)
        started = time.monotonic()
        (PROMPT | live).batch([case["question"] for case in questions("choice")[:5]], {"max_concurrency": 1})
        seconds = (time.monotonic() - started) / 5
        for signal in signals:
            model = ReplayModel(folder / f"{name}-t{temperature}.jsonl", record=live)
            row = measure(UASEFGuard(PROMPT | model, signal, threshold=1, timeout=None))
            print(f"| {name} | {signal.describe()} | {row} | {seconds * signal.draws:.1f} |", flush=True)


def record() -> None:
    """Ask the live model each question that the demo's recording lacks."""
    from uasef_guard.cli.demo.setup import RECORDING, live_model

    chain = PROMPT | ReplayModel(RECORDING, record=live_model())
    for case in questions("calibration") + questions("unseen"):
        chain.invoke(case["question"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("results"), help="where replies are recorded")
    parser.add_argument("--record", action="store_true", help="fill in the recording that the demo ships")
    options = parser.parse_args()
    record() if options.record else compare(options.out)
