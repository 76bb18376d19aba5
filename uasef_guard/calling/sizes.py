"""A quick check of whether replies are too large to be read on an event loop."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from uasef_guard.core.calls import Reply

# In characters, over all the replies of a round.
_LARGE = 10_000
_PER_ITEM = 10


def are_large(replies: Sequence[Reply]) -> bool:
    size = sum(_PER_ITEM * len(reply.tokens or ()) for reply in replies)
    unseen: list[Any] = [reply.value for reply in replies]
    while unseen and size < _LARGE:
        value = unseen.pop()
        if isinstance(value, str | bytes):
            size += len(value)
        elif value is not None:
            items = _items_in(value)
            size += _PER_ITEM * len(items)
            unseen += items if size < _LARGE else ()
    return size >= _LARGE


def _items_in(value: Any) -> Collection[Any]:
    if isinstance(value, list | tuple | set | frozenset):
        return value
    return (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).values()
