"""Threads for calls. A bounded pool would let hung calls starve later ones, and hold up the exit."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import TypeAlias

Inbox: TypeAlias = SimpleQueue[Callable[[], object]]

_IDLE_SECONDS = 30
_idle: list[Inbox] = []
_loop_lock = threading.Lock()


def run_in_threads(jobs: Iterable[Callable[[], object]]) -> None:
    """All at once, as far as any can tell: one that blocks never holds up the next. None may raise."""
    _Relay(deque(jobs)).send_for_help()


class _Relay:
    """A thread that takes a job first sees to it that another is on its way for the rest.

    Quick jobs are then done before that one arrives, which spares waking a thread for each.
    """

    def __init__(self, jobs: deque[Callable[[], object]]) -> None:
        self._jobs = jobs
        self._help_is_coming = threading.Lock()

    def send_for_help(self) -> None:
        if self._jobs and self._help_is_coming.acquire(blocking=False):
            _wake(self._work)

    def _work(self) -> None:
        self._help_is_coming.release()
        with suppress(IndexError):
            while True:
                job = self._jobs.popleft()
                # With no thread to be had, the rest wait for this one.
                with suppress(RuntimeError):
                    self.send_for_help()
                job()


def _wake(work: Callable[[], object]) -> None:
    """On an idle daemon thread, or else on a new one."""
    try:
        inbox = _idle.pop()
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
                return _idle.remove(inbox)
        else:
            _idle.append(inbox)


def spare_loop() -> asyncio.AbstractEventLoop:
    """Where sync callers run async models. It lasts, because async clients are tied to their first loop."""
    with _loop_lock:
        return _running_loop()


@cache
def _running_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="uasef-loop", daemon=True).start()
    return loop


def _forget_threads() -> None:
    _idle.clear()
    _running_loop.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
