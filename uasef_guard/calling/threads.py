"""Threads for calls. A bounded pool would let hung calls starve later ones, and hold up the exit."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import TypeAlias

Inbox: TypeAlias = SimpleQueue[Callable[[], object]]

_IDLE_SECONDS = 30
_idle: list[Inbox] = []
_loop_lock = threading.Lock()


def run_in_thread(work: Callable[[], object]) -> None:
    """At once, on an idle daemon thread or else on a new one. ``work`` must not raise."""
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
