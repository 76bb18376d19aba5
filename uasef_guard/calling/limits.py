"""One limit on calls in flight and one on their rate, shared by threads and event loops alike."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from numbers import Real

from uasef_guard.errors import InvalidInput


class Limits:
    """Calls wait their turn in order. One whose turn would come after its deadline raises TimeoutError."""

    def __init__(self, max_concurrency: int | None = None, requests_per_second: float | None = None) -> None:
        if max_concurrency is not None and (type(max_concurrency) is not int or max_concurrency < 1):
            raise InvalidInput(f"max_concurrency must be a whole number from 1, not {max_concurrency!r}.")
        rate = requests_per_second
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise InvalidInput(f"requests_per_second must be a positive number, not {rate!r}.")
        self.max_concurrency, self.requests_per_second = max_concurrency, rate
        self._free: float = max_concurrency or math.inf
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._next_start = 0.0
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self.max_concurrency or self.requests_per_second)

    @contextmanager
    def turn(self, deadline: float | None, calls: int = 1) -> Iterator[None]:
        with self._queued(calls) as place:
            place.result(None if deadline is None else deadline - time.monotonic())
            time.sleep(self._book(deadline, calls))
            yield

    @asynccontextmanager
    async def aturn(self, deadline: float | None) -> AsyncIterator[None]:
        with self._queued(1) as place:
            if not place.done():
                await asyncio.wrap_future(place)
            await asyncio.sleep(self._book(deadline, 1))
            yield

    @contextmanager
    def _queued(self, calls: int) -> Iterator[Future[None]]:
        place: Future[None] = Future()
        slots = min(calls, self.max_concurrency or calls)
        with self._lock:
            self._waiting.append((place, slots))
            self._admit()
        try:
            yield place
        finally:
            with self._lock:
                self._free += 0 if place.cancel() else slots
                self._admit()

    def _admit(self) -> None:
        while self._waiting and (self._waiting[0][0].cancelled() or self._waiting[0][1] <= self._free):
            place, slots = self._waiting.popleft()
            if place.set_running_or_notify_cancel():
                self._free -= slots
                place.set_result(None)

    def _book(self, deadline: float | None, calls: int) -> float:
        """Seconds until the call may start. Starts are evenly spaced, so there is no burst after a lull."""
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_start)
            if deadline is not None and start >= deadline:
                raise TimeoutError
            self._next_start = start + calls / (self.requests_per_second or math.inf)
            return start - now
