"""One process's database connections: who gets one, how long they wait, and what happens at a fork."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sqlalchemy as sa

from uasef_guard.core.threads import PerProcess

# During an outage only two connections try: one tests whether the server is slow, and one whether it is back.
_WHILE_FAILING = 2


class Deadline:
    """When a transaction stops waiting. Each answer renews it, so that a long read is not cut short."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._at = time.monotonic() + self.seconds

    @property
    def left(self) -> float:
        return max(self._at - time.monotonic(), 0)

    @property
    def missed(self) -> str:
        return f"it gave no answer within {self.seconds:g} seconds"


# SQLAlchemy calls our driver hooks, and has no way to pass them the deadline.
current_deadline: ContextVar[Deadline] = ContextVar("deadline")


class Pool:
    """Limits how many transactions run at once. A forked child makes its own pool.

    Args:
        size: The most transactions at a time; None for no limit.

    Attributes:
        is_failing: The database was unavailable at the last attempt.
    """

    def __init__(self, engine: sa.Engine, size: int | None, timeout: float) -> None:
        self.engine, self._size, self._timeout = engine, size, timeout
        self.is_migrated = self.is_failing = self._is_paused = False
        self._changed, self._busy = threading.Condition(), 0
        self.writer = threading.Lock()

    def _has_room(self) -> bool:
        if self._is_paused or self._size is None:
            return not self._is_paused
        return self._busy < (min(self._size, _WHILE_FAILING) if self.is_failing else self._size)

    @contextmanager
    def turn(self, deadline: Deadline) -> Iterator[None]:
        with self._changed:
            if not self._changed.wait_for(self._has_room, deadline.left):
                raise sa.exc.TimeoutError(deadline.missed)
            self._busy += 1
        token = current_deadline.set(deadline)
        try:
            yield
        finally:
            current_deadline.reset(token)
            with self._changed:
                self._busy -= 1
                # Waking two refills the pool after an outage, without waking every waiter each time.
                self._changed.notify_all() if self._is_paused else self._changed.notify(2)

    def close_before_forks(self) -> None:
        """Close the connections before every fork, as SQLite requires.

        SQLite records its file locks in memory, so a child would think that it holds its parent's. Even on a
        new connection, it would then write to a log that the parent deletes when it closes.
        """
        with _forking.get():
            _closed_for_forks.get().add(self)

    def pause(self) -> None:
        with self._changed:
            self._is_paused = True
            self._changed.wait_for(lambda: not self._busy, self._timeout)
        self.engine.dispose()

    def resume(self) -> None:
        with self._changed:
            self._is_paused = False
            self._changed.notify_all()


@contextmanager
def holding(lock: threading.Lock, deadline: Deadline) -> Iterator[None]:
    if not lock.acquire(timeout=deadline.left):
        raise sa.exc.TimeoutError(deadline.missed)
    try:
        yield
    finally:
        lock.release()


_forking = PerProcess(threading.Lock)
_closed_for_forks: PerProcess[weakref.WeakSet[Pool]] = PerProcess(weakref.WeakSet)


def _before_fork() -> None:
    _forking.get().acquire()
    for pool in _closed_for_forks.get():
        pool.pause()


def _after_fork() -> None:
    for pool in _closed_for_forks.get():
        pool.resume()
    _forking.get().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
