"""Doubt as disagreement between samples."""

import math
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from uasef_guard.errors import InvalidInput
from uasef_guard.signals.base import Evidence, FalseCertainty, Signal, check_method

MAX_SAMPLES = 100


@dataclass(frozen=True)
class Agreement(Signal):
    """Asks the model ``samples`` times in all. The draft comes from the largest group that agrees.

    A sample that fails or holds no answer agrees with nothing.

    Args:
        method: ``vote`` is the share of samples that differ from the draft. ``entropy`` is that of the
            groups' shares, scaled to lie between 0 and 1.
    """

    samples: int = 5
    method: Literal["vote", "entropy"] = "vote"

    def __post_init__(self) -> None:
        if not isinstance(self.samples, Integral) or not 2 <= self.samples <= MAX_SAMPLES:
            raise InvalidInput(
                f"Agreement needs 2 to {MAX_SAMPLES} samples, not {self.samples!r}. "
                "For a single call, use Logprob()."
            )
        check_method("Agreement", self.method, ("vote", "entropy"))

    @property
    def draws(self) -> int:
        return int(self.samples)

    def score(self, evidence: Evidence) -> float:
        if evidence.draft.reply.repeats_itself:
            raise FalseCertainty(
                "Agreement needs samples that can differ, but the model has temperature 0, top_k 1 or a "
                "fixed seed. Set a temperature such as 0.7 and no seed on its constructor, or use Logprob()."
            )
        total = len(evidence.samples)
        sizes = sorted(Counter(sample.answer or object() for sample in evidence.samples).values())
        if self.method == "vote":
            return (total - sizes[-1]) / total
        entropy = sum(size / total * math.log(total / size) for size in sizes) / math.log(total)
        # Equal splits must tie exactly, on any machine.
        return round(entropy, 12)

    def describe(self) -> str:
        return f"Agreement(samples={self.samples}, method={self.method})"
