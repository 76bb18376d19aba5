"""One request with ``n`` for a round's samples, though each runs through the chain by itself."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.outputs import ChatResult

from uasef_guard.calling.options import current_options
from uasef_guard.core.storage import digest
from uasef_guard.core.threads import SharedFuture


@dataclass
class SharedRequest:
    """The first sample to arrive sends it. Each takes one choice, or asks again if there are too few."""

    key: str
    count: int
    choices: SharedFuture[list[ChatResult]] = field(default_factory=SharedFuture)
    arrivals: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    def join(cls, server: str, request: dict[str, Any]) -> "tuple[SharedRequest, int] | None":
        """The round's request and this sample's place in it; None if the sample is on its own."""
        round_ = current_options().drawn_in
        if round_ is None or round_.draws < 2:
            return None
        own = cls(digest([server, request]), round_.draws)
        shared: SharedRequest = round_.shared.setdefault("request", own)
        return (shared, next(shared.arrivals)) if shared.key == own.key else None
