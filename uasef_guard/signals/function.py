"""A user's own function as a signal."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

from langchain_core.messages import BaseMessage

from uasef_guard.answers.question import Arguments
from uasef_guard.core.calls import Call, Steps
from uasef_guard.core.errors import InvalidInput
from uasef_guard.signals.base import Evidence, Part, Reading, Signal, Unscorable


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether the function can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions have no signature to ask.
        return True
    return True


def as_given_to_users(draft: Any) -> Any:
    """Scoring and grading functions get a plain message as its text, so that one fits any model."""
    is_text = isinstance(draft, BaseMessage) and not getattr(draft, "tool_calls", None)
    return str(draft.text) if is_text else draft


class FunctionSignal(Part):
    """Calls ``function(question, draft)``, sync or async, for the score."""

    def __init__(self, function: Any) -> None:
        if isinstance(function, type) and issubclass(function, Signal):
            raise InvalidInput(f"Pass an instance as the signal: {function.__name__}(...).")
        if not callable(function) or not takes(function, 2):
            raise InvalidInput(
                "A signal is one from uasef_guard.signals, or a function of (question, draft) "
                "that returns a number, higher for more doubt."
            )
        self.function = function

    def read(self, evidence: Evidence) -> Steps[Reading]:
        arguments = Arguments((evidence.question.text, as_given_to_users(evidence.draft.reply.value)), {})
        (reply,) = yield [Call(self.function, arguments, is_model=False)]
        if reply.failure:
            raise Unscorable(f"The scoring function failed: {reply.failure}.")
        if reply.value is None:
            return Reading(math.nan)
        if isinstance(reply.value, str | Sequence) or not isinstance(reply.value, SupportsFloat):
            raise InvalidInput(
                f"The signal {name_of(self.function)} returned a {type(reply.value).__name__}, not a number."
            )
        return Reading(float(reply.value))

    def describe(self) -> str:
        return f"function {name_of(self.function)}"


def as_signal(signal: Any) -> Signal:
    return signal if isinstance(signal, Signal) else FunctionSignal(signal)
