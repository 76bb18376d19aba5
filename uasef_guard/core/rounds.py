"""Ways to combine work that yields rounds of calls."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

from uasef_guard.core.calls import Call, Reply, Steps

T = TypeVar("T")


def together(steps: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Do several pieces of work side by side, so that their calls share rounds. The results are in order."""
    results: list[Any] = [None] * len(steps)
    answered: dict[int, Any] = dict.fromkeys(range(len(steps)))
    while True:
        asked = {}
        for at, replies in answered.items():
            try:
                asked[at] = steps[at].send(replies)
            except StopIteration as end:
                results[at] = end.value
        if not asked:
            return results
        calls = [call for own in asked.values() for call in own]
        received = iter((yield calls) if calls else ())
        answered = {at: list(islice(received, len(own))) for at, own in asked.items()}


def with_rounds(steps: Steps[T], ask: Callable[[list[Call]], Steps[list[Reply]]]) -> Steps[T]:
    """The same work, with each round of calls made by ``ask``."""
    replies: Any = None
    while True:
        try:
            calls = steps.send(replies)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        replies = yield from ask(calls)
