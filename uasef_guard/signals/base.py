"""What the procedure needs of a signal. Signals make no calls themselves: they ask for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from uasef_guard.answers import Answer
from uasef_guard.answers.question import Question
from uasef_guard.errors import GuardError, InvalidInput
from uasef_guard.reply import Call, Reply


@dataclass(frozen=True)
class Sample:
    """A reply, with its answer (None if it failed or gave none) and its content as JSON-like data."""

    reply: Reply
    answer: Answer | None
    data: Any


@dataclass(frozen=True)
class Evidence:
    """What a signal scores.

    Attributes:
        replies: The replies to the signal's own calls, in the order in which it asked.
        read: Reads one of those as the samples were read.
    """

    question: Question
    draft: Sample
    samples: Sequence[Sample]
    replies: Sequence[Reply]
    read: Callable[[Reply], Sample]


class Unscorable(Exception):
    """This draft has no score, and so escalates. The message quotes no text."""


class MissingSignalInput(Unscorable):
    """The model doesn't supply what the signal reads, which stops a calibration."""


class FalseCertainty(GuardError):
    """Samples that can't differ were about to be taken for agreement."""


class Signal(ABC):
    """A way to score a draft."""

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
        """The other models that it calls, once each."""
        return ()

    def calls_with_draft(self, question: Question) -> list[Call]:
        """Calls that go out in the same round as the samples."""
        return []

    def calls_after_draft(self, question: Question, draft: Sample) -> list[Call]:
        """Calls that have to wait for the draft."""
        return []

    @abstractmethod
    def score(self, evidence: Evidence) -> float:
        """The doubt, or raises Unscorable."""

    @abstractmethod
    def describe(self) -> str:
        """All that shapes the score. Stored calibrations are matched by this text: keep it stable."""


def check_model(model: Any, role: str) -> None:
    if isinstance(model, type) or not (hasattr(model, "invoke") or callable(model)):
        raise InvalidInput(
            f"{role} must be a LangChain Runnable or a function, not {type(model).__name__}. "
            'For a model by name, use uasef_guard.models.OpenAIModel("name").'
        )


def check_method(signal: str, method: str, methods: Sequence[str]) -> None:
    if method not in methods:
        raise InvalidInput(f"{signal} has no method {method!r}. Choose from: {', '.join(methods)}.")
