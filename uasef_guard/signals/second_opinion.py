"""Doubt as disagreement from other models."""

from collections.abc import Iterable, Sequence
from typing import Any

from uasef_guard.answers.question import Question
from uasef_guard.errors import InvalidInput
from uasef_guard.reply import Call
from uasef_guard.signals.agreement import MAX_SAMPLES
from uasef_guard.signals.base import Evidence, Signal, check_model


class SecondOpinion(Signal):
    """The share of other models whose answer differs from the draft. One that fails disagrees.

    Args:
        models: Runnables or functions. Each is given the guard's input; a bare chat model is given it as
            text if it is a dict.
    """

    def __init__(self, models: Iterable[Any] | Any) -> None:
        is_one = hasattr(models, "invoke") or isinstance(models, str) or not isinstance(models, Iterable)
        self.models = (models,) if is_one else tuple(models)
        if not 1 <= len(self.models) <= MAX_SAMPLES:
            raise InvalidInput(f"SecondOpinion needs 1 to {MAX_SAMPLES} models, not {len(self.models)}.")
        for model in self.models:
            check_model(model, "A second opinion")

    @property
    def helpers(self) -> Sequence[Any]:
        return self.models

    def calls_with_draft(self, question: Question) -> list[Call]:
        return [Call(model, question) for model in self.models]

    def score(self, evidence: Evidence) -> float:
        opinions = [evidence.read(reply).answer for reply in evidence.replies]
        return sum(
            not (opinion and opinion.agrees_with(evidence.draft.answer)) for opinion in opinions
        ) / len(opinions)

    def describe(self) -> str:
        return f"SecondOpinion(models={len(self.models)})"
