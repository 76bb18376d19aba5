"""What the procedure needs of a signal. Signals make no calls themselves: they ask for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from uasef_guard.answers import Answer
from uasef_guard.answers.question import Question
from uasef_guard.core.calls import Call, Reply
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.meaning import Meaning
from uasef_guard.meaning.comparisons import Comparisons

Score: TypeAlias = float | list[float]
"""A doubt, or the readings from which a calibration's weights make one."""


@dataclass(frozen=True)
class Sample:
    """A reply, with its answer (None if it failed or gave none) and its content as JSON-like data.

    Attributes:
        group: Equal for samples that agree; None without an answer.
    """

    reply: Reply
    answer: Answer | None
    data: Any
    group: str | None = None


@dataclass(frozen=True)
class Evidence:
    """What a part scores.

    Attributes:
        reply: The reply to the part's own call, if it made one.
        opinion: The answer in that reply, if the part is an opinion.
    """

    question: Question
    draft: Sample
    samples: Sequence[Sample]
    reply: Reply
    opinion: Answer | None
    comparisons: Comparisons


class Unscorable(Exception):
    """This draft has no score, and so escalates. The message quotes no text."""


class MissingSignalInput(Unscorable):
    """The model doesn't supply what the signal reads, which stops a calibration."""


class FalseCertainty(GuardError):
    """Samples that can't differ were about to be taken for agreement."""


class Signal(ABC):
    """A way to score a draft, from the readings of one part or of several."""

    @property
    @abstractmethod
    def parts(self) -> Sequence["Part"]: ...

    @abstractmethod
    def combine(self, readings: Sequence[float]) -> Score:
        """It never falls when a reading rises."""

    @abstractmethod
    def describe(self) -> str:
        """All that shapes the score. Stored calibrations are matched by this text: keep it stable."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest score that it can give."""
        return (0.0, 1.0) if all(part.always_scores for part in self.parts) else (-math.inf, math.inf)

    def simpler(self) -> Sequence["Signal"]:
        """Other signals that need no call beyond this one's."""
        return ()


class Part(Signal):
    """A signal with one reading, and at most one call of its own.

    Attributes:
        judges_the_draft: Whether that call has to wait for the draft.
    """

    match: Meaning | None = None
    judges_the_draft = False

    @property
    def parts(self) -> Sequence["Part"]:
        return (self,)

    def combine(self, readings: Sequence[float]) -> Score:
        return readings[0]

    @property
    def draws(self) -> int:
        """How many samples of the guarded model it needs."""
        return 1

    @property
    def top_logprobs(self) -> int | None:
        """How many alternatives it needs with each token; None for no logprobs."""
        return None

    @property
    def helpers(self) -> Sequence[Any]:
        """The other model that it calls, if any."""
        return ()

    @property
    def always_scores(self) -> bool:
        """Whether its reading is between 0 and 1 whatever happens, so that it can be skipped."""
        return False

    @property
    def caller(self) -> "Part":
        """The part whose call it reads."""
        return self

    def call(self, question: Question, draft: Sample | None) -> Call | None:
        """Its own call. There is a draft only for a part that judges it."""
        return None

    @abstractmethod
    def score(self, evidence: Evidence) -> float:
        """The doubt, or raises Unscorable."""


def smaller_counts(count: int, least: int) -> list[int]:
    """The numbers of samples or opinions that are worth comparing with this one."""
    return [each for each in (1, 2, 3, 5, 7, 10, 15, 20, 30, 50) if least <= each < count]


def check_model(model: Any, role: str) -> None:
    if isinstance(model, type) or not (hasattr(model, "invoke") or callable(model)):
        raise InvalidInput(
            f"{role} must be a LangChain Runnable or a function, not {type(model).__name__}. "
            'For a model by name, use uasef_guard.models.OpenAIModel("name").'
        )


def check_method(signal: str, method: str, methods: Sequence[str]) -> None:
    if method not in methods:
        raise InvalidInput(f"{signal} has no method {method!r}. Choose from: {', '.join(methods)}.")
