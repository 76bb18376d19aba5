"""The demo's model, signal and target, chosen by ``benchmarks/demo_choice.py``."""

import warnings
from pathlib import Path
from typing import Any

from uasef_guard.cli.demo.prompt import MAX_TOKENS, PROMPT, questions
from uasef_guard.conformal import SafetyRecall
from uasef_guard.guard.runnable import UASEFGuard
from uasef_guard.models import LocalModel, ReplayModel
from uasef_guard.signals import Logprob

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SIGNAL = Logprob("least_likely")
TARGET = SafetyRecall(0.9)
RECORDING = Path(__file__).with_name("recording.jsonl")


def live_model() -> LocalModel:
    return LocalModel(MODEL, temperature=0, max_tokens=MAX_TOKENS, top_logprobs=5)


def recorded_guard() -> UASEFGuard[Any, Any]:
    """Return a guard that replays the model's recorded answers. Its calibration also fits the live model.

    One reply was cut off. The warning about it is hidden, because the calibration's summary says the same.
    """
    guard: UASEFGuard[Any, Any] = UASEFGuard(PROMPT | ReplayModel(RECORDING), SIGNAL)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guard.calibrate(questions("calibration"), TARGET, concurrency=1, progress=False)
    return guard
