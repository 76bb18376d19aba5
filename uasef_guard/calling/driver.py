"""Running the procedure: each round of calls goes out at once, blocking or awaiting."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig

from uasef_guard.calling.endpoint import Endpoint
from uasef_guard.calling.options import CallOptions
from uasef_guard.reply import Call, Failure, Reply, Steps

T = TypeVar("T")


class Driver:
    """Makes the calls of one guard. It keeps no state between them.

    Args:
        timeout: Seconds for all the rounds of one decision.
    """

    def __init__(self, model: Any, helpers: Sequence[Any], timeout: float | None) -> None:
        self._guarded = Endpoint(model)
        self._helpers = [(helper, Endpoint(helper)) for helper in helpers]
        self._timeout = timeout

    def run(self, steps: Steps[T], config: RunnableConfig, deadline_per_round: bool = False) -> T:
        clock = self._clock()
        replies: Any = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            clock = self._clock() if deadline_per_round else clock
            pending = [self._start(call, config, clock, alone=len(calls) == 1) for call in calls]
            try:
                futures.wait(pending, clock.seconds_left(), futures.FIRST_EXCEPTION)
                replies = _replies(pending)
            finally:
                _cancel(pending)

    async def arun(self, steps: Steps[T], config: RunnableConfig, deadline_per_round: bool = False) -> T:
        clock = self._clock()
        replies: Any = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            clock = self._clock() if deadline_per_round else clock
            pending = [self._astart(call, config, clock) for call in calls]
            try:
                await asyncio.wait(pending, timeout=clock.seconds_left(), return_when=asyncio.FIRST_EXCEPTION)
                replies = _replies(pending)
            finally:
                _cancel(pending)

    def _clock(self) -> CallOptions:
        return CallOptions(None if self._timeout is None else time.monotonic() + self._timeout)

    def _endpoint(self, call: Call) -> Endpoint:
        if call.model is None:
            return self._guarded
        known = next((endpoint for helper, endpoint in self._helpers if helper is call.model), None)
        return known or Endpoint(call.model, call.is_model)

    def _start(
        self, call: Call, config: RunnableConfig, clock: CallOptions, alone: bool
    ) -> futures.Future[Reply]:
        endpoint, options = self._endpoint(call), CallOptions(clock.deadline, call.top_logprobs)
        if endpoint.only_awaits:
            return asyncio.run_coroutine_threadsafe(
                endpoint.acall(call.input, config, options), _spare_loop()
            )
        work = partial(endpoint.call, call.input, config, options, _spare_loop)
        return _in_thread(work, this_one=alone and clock.deadline is None)

    def _astart(self, call: Call, config: RunnableConfig, clock: CallOptions) -> asyncio.Future[Reply]:
        endpoint, options = self._endpoint(call), CallOptions(clock.deadline, call.top_logprobs)
        if not endpoint.blocks:
            return asyncio.create_task(endpoint.acall(call.input, config, options))
        loop = asyncio.get_running_loop()
        return asyncio.wrap_future(
            _in_thread(partial(endpoint.call, call.input, config, options, lambda: loop))
        )


def _replies(pending: Sequence[futures.Future[Reply] | asyncio.Future[Reply]]) -> list[Reply]:
    """Raises the first call's exception, if there is one. A call that is still running has timed out."""
    done = [future for future in pending if future.done()]
    # Asking each for its exception keeps asyncio from logging it, message and all.
    for error in filter(None, [future.exception() for future in done]):
        raise error
    return [future.result() if future in done else Reply(failure=Failure.TIMEOUT) for future in pending]


def _cancel(pending: Sequence[futures.Future[Reply] | asyncio.Future[Reply]]) -> None:
    for future in pending:
        future.cancel()


def _in_thread(work: Callable[[], Reply], this_one: bool = False) -> futures.Future[Reply]:
    """A daemon thread for each call: a pool would let hung calls starve later ones, and hold up the exit."""
    future: futures.Future[Reply] = futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            # An asyncio future can't hold a StopIteration, and its waiter would hang.
            future.set_exception(
                RuntimeError("The model raised StopIteration.") if isinstance(error, StopIteration) else error
            )

    if this_one:
        run()
    else:
        threading.Thread(target=copy_context().run, args=(run,), name="uasef-call", daemon=True).start()
    return future


_loop_lock = threading.Lock()


def _spare_loop() -> asyncio.AbstractEventLoop:
    """Where sync callers run async models. It lasts, because async clients are tied to their first loop."""
    with _loop_lock:
        return _loop_of_process(os.getpid())


@cache
def _loop_of_process(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="uasef-loop", daemon=True).start()
    return loop
