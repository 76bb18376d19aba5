"""One request with ``n`` for a round's samples, though each runs through the chain by itself."""

import itertools
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.outputs import ChatResult

from uasef_guard.calling.options import current_options
from uasef_guard.core.storage import digest


@dataclass
class SharedRequest:
    """The first sample to arrive sends it. Each takes one choice, or asks again if there are too few."""

    key: str
    count: int
    choices: Future[list[ChatResult]] = field(default_factory=Future)
    _arrivals: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    def join(cls, server: str, request: dict[str, Any]) -> "tuple[SharedRequest, int] | None":
        """The round's request and this sample's place in it; None if the sample is on its own."""
        round_ = current_options().drawn_in
        if round_ is None or round_.draws < 2:
            return None
        own = cls(digest([server, request]), round_.draws)
        # So that a waiter that is cancelled doesn't cancel it for the rest.
        own.choices.set_running_or_notify_cancel()
        shared: SharedRequest = round_.shared.setdefault("request", own)
        return (shared, next(shared._arrivals)) if shared.key == own.key else None

    @contextmanager
    def sending(self) -> Iterator[None]:
        """The others share a failure, which has had its retries."""
        try:
            yield
        except BaseException as error:
            self.choices.set_exception(error if isinstance(error, Exception) else TimeoutError())
            raise
