"""Threads for calls. A bounded pool would let hung calls starve later ones, and hold up the exit."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Inbox: TypeAlias = SimpleQueue[Callable[[], object]]

_IDLE_SECONDS = 30


class PerProcess(Generic[T]):
    """A lock, client or other state that a forked child must not inherit: each process makes its own.

    Args:
        make: Called on the first ``get`` in each process.
        first: This process's own, if it is made already.
    """

    def __init__(self, make: Callable[[], T], first: T | None = None) -> None:
        self._make = make
        # A parent's value stays referenced, since collecting it could close connections that the parent uses.
        # Process ids also reveal the forks of servers written in C, which run none of Python's hooks.
        self._values: dict[int, T] = {} if first is None else {os.getpid(): first}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._values:
            with self._locks.setdefault(process, threading.Lock()):
                if process not in self._values:
                    self._values[process] = self._make()
        return self._values[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)


class SharedFuture(Future[T]):
    """A future with several waiters. One that gives up can't cancel it for the others."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """Pass an error in this block on to the waiters. They see a cancellation as a time-out."""
        try:
            yield
        except BaseException as error:
            self.set_exception(error if isinstance(error, Exception) else TimeoutError())
            raise


_idle: PerProcess[list[Inbox]] = PerProcess(list)


async def in_own_thread(function: Callable[..., T], *args: Any) -> T:
    """Like ``asyncio.to_thread``, but it never waits for a free thread, or takes one that others wait for."""
    future, job = job_with_future(partial(function, *args))
    _wake(job)
    return await future


def wait_for_thread(work: Callable[[], T], seconds: float | None) -> T:
    """Run it in another thread, in the caller's context. If it is late, abandon it with a TimeoutError."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    _wake(partial(copy_context().run, run))
    return future.result(seconds)


def job_with_future(work: Callable[[], T]) -> tuple[asyncio.Future[T], Callable[[], None]]:
    """A job for a thread, in the caller's context, and the future that gets its outcome."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def settle(set_outcome: Callable[[Any], None], outcome: Any) -> None:
        if not future.done():
            set_outcome(outcome)

    def run() -> None:
        try:
            report = partial(settle, future.set_result, work())
        except StopIteration:
            # An asyncio future can't hold one, and its waiter would hang.
            report = partial(settle, future.set_exception, RuntimeError("A call raised StopIteration."))
        except BaseException as error:
            report = partial(settle, future.set_exception, error)
        # The loop of a call that was given up may have closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(report)

    return future, partial(copy_context().run, run)


def run_in_threads(jobs: Iterable[Callable[[], object]]) -> None:
    """Start the jobs in other threads. A job that blocks never delays the next. Jobs must not raise."""
    _Relay(deque(jobs)).wake_next()


class _Relay:
    """Before a thread runs a job, it wakes one more thread for the jobs that are left.

    Quick jobs are all done before that thread arrives, which costs far less CPU than a thread for each.
    """

    def __init__(self, jobs: deque[Callable[[], object]]) -> None:
        self._jobs = jobs
        self._next_is_waking = threading.Lock()

    def wake_next(self) -> None:
        if self._jobs and self._next_is_waking.acquire(blocking=False):
            _wake(self._work)

    def _work(self) -> None:
        self._next_is_waking.release()
        with suppress(IndexError):
            while True:
                job = self._jobs.popleft()
                # If no thread can be started, the other jobs wait for this one.
                with suppress(RuntimeError):
                    self.wake_next()
                job()


def _wake(work: Callable[[], object]) -> None:
    """Run it on an idle daemon thread, or else on a new one."""
    try:
        inbox = _idle.get().pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="uasef-call", daemon=True).start()
    inbox.put(work)


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            # If it is no longer listed, someone has just taken it, and work is on its way.
            with suppress(ValueError):
                return _idle.get().remove(inbox)
        else:
            _idle.get().append(inbox)


def spare_loop() -> asyncio.AbstractEventLoop:
    """The loop where sync callers run async models. It is kept, as a client is tied to its first loop."""
    return _spare_loop.get()


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="uasef-loop", daemon=True).start()
    return loop


_spare_loop = PerProcess(_start_loop)
