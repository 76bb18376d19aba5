"""Which requests were escalated lately, and which are being decided now. It holds digests and no text."""

import hashlib
import secrets
import threading
import time
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeAlias

from uasef_guard.core.decision import Reason
from uasef_guard.core.threads import PerProcess

# Without a key, a repeat may be another user's question, so it is held back only while clients retry.
SECONDS, SECONDS_WITH_KEY = 600.0, 3600.0
_SLOTS, _DIGEST_BYTES = 2**21, 16

Tries: TypeAlias = dict[Future[None], Any]

_lock = PerProcess(threading.Lock)
_running: PerProcess[dict[bytes, Tries]] = PerProcess(dict)


@dataclass(frozen=True, slots=True)
class Escalated:
    """What is known of an escalation. ``until`` is on the monotonic clock."""

    reason: Reason
    until: float

    @classmethod
    def now(cls, reason: Reason, key: str | None) -> "Escalated":
        return cls(reason, time.monotonic() + (SECONDS_WITH_KEY if key else SECONDS))


class RecentEscalations:
    """Safe across threads, tasks and forks. A forked child keeps what its parent knew.

    Past ``capacity``, the oldest entries move to a Bloom filter of expiry times (16 MB). It can take a new
    request for a repeat, but never a repeat for a new request.
    """

    def __init__(self, capacity: int = 50_000) -> None:
        self._capacity, self._salt = capacity, secrets.token_bytes(16)
        self._entries: OrderedDict[bytes, Escalated] = OrderedDict()
        self._overflow: array[float] | None = None

    def digest(self, *parts: object) -> bytes:
        """Of strings, numbers and containers of them. It means nothing to another instance."""
        return hashlib.blake2b(ascii(parts).encode(), digest_size=_DIGEST_BYTES, key=self._salt).digest()

    def recall(self, request: bytes) -> Escalated | None:
        found = self._entries.get(request)
        if found and found.until > time.monotonic():
            return found
        if self._overflow is None:
            return None
        until = min(self._overflow[slot] for slot in _slots_of(request))
        return Escalated(Reason.UNCERTAIN, until) if until > time.monotonic() else None

    def remember(self, request: bytes, escalated: Escalated) -> None:
        with _lock.get():
            known = self._entries.get(request)
            if known is None or known.until <= escalated.until:
                self._entries[request] = escalated
                self._entries.move_to_end(request)
            while self._entries:
                oldest, entry = next(iter(self._entries.items()))
                if entry.until > time.monotonic():
                    if len(self._entries) <= self._capacity:
                        break
                    self._spill(oldest, entry.until)
                del self._entries[oldest]

    def _spill(self, request: bytes, until: float) -> None:
        if self._overflow is None:
            self._overflow = array("d", [0]) * _SLOTS
        for slot in _slots_of(request):
            self._overflow[slot] = max(self._overflow[slot], until)


def _slots_of(request: bytes) -> list[int]:
    return [int.from_bytes(request[at : at + 4]) % _SLOTS for at in range(0, _DIGEST_BYTES, 4)]


@contextmanager
def running(request: bytes, note: Any = None) -> Iterator[tuple[Future[None], Callable[[], Tries]]]:
    """Gives this try's future, and a function that finds the earlier tries that are left, with their notes.

    A try ends when the block does, or sooner by setting its own future's result.
    """
    ended: Future[None] = Future()
    # So that a try that gives up waiting can't cancel it.
    ended.set_running_or_notify_cancel()
    lock, requests = _lock.get(), _running.get()

    def earlier() -> Tries:
        with lock:
            return dict(takewhile(lambda other: other[0] is not ended, tries.items()))

    with lock:
        tries = requests.setdefault(request, {})
        tries[ended] = note
    try:
        yield ended, earlier
    finally:
        with lock:
            del tries[ended]
            if not tries:
                del requests[request]
        if not ended.done():
            ended.set_result(None)
