"""What the guard asks of this library's own models, however deep in a chain they sit."""

import time
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class CallOptions:
    """Carried in a context variable, because a chain drops arguments bound to it."""

    deadline: float | None = None
    top_logprobs: int | None = None

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()


call_options: ContextVar[CallOptions | None] = ContextVar("uasef_call_options", default=None)


def current_options() -> CallOptions:
    return call_options.get() or CallOptions()
