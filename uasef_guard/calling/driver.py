"""Running the procedure: each round of calls goes out at once, blocking or awaiting."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

from langchain_core.runnables import RunnableConfig

from uasef_guard.calling.endpoint import Endpoint
from uasef_guard.calling.limits import Limits
from uasef_guard.calling.options import CallOptions, Round
from uasef_guard.calling.threads import job_with_future, run_in_threads, spare_loop
from uasef_guard.reply import Call, Failure, Reply, Steps

T = TypeVar("T")
_Outcome: TypeAlias = Reply | BaseException

_TIMED_OUT = Reply(failure=Failure.TIMEOUT)
_NEVER_SENT = Reply(failure=Failure.BUSY, calls=0)


class Driver:
    """Makes the calls of one guard.

    Args:
        timeout: Seconds for all the rounds of one decision.
        allowed_tools: The only tools that may run in a call of the guarded model; None for any.
        helper_tools: The same for a judge or a second opinion.
    """

    def __init__(
        self,
        model: Any,
        helpers: Sequence[Any],
        timeout: float | None,
        limits: Limits,
        allowed_tools: frozenset[str] | None = None,
        helper_tools: frozenset[str] | None = None,
    ) -> None:
        self.model, self.timeout, self.limits, self.allowed_tools = model, timeout, limits, allowed_tools
        self._guarded = Endpoint(model, allowed_tools=allowed_tools)
        self.helper_tools = helper_tools
        self._helpers = {id(helper): (helper, Endpoint(helper, True, helper_tools)) for helper in helpers}

    def run(self, steps: Steps[T], config: RunnableConfig, deadline_per_round: bool = False) -> T:
        deadline = self._deadline()
        replies: Any = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            replies = self._round(calls, config, self._deadline() if deadline_per_round else deadline)

    async def arun(self, steps: Steps[T], config: RunnableConfig, deadline_per_round: bool = False) -> T:
        deadline = self._deadline()
        replies: Any = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            replies = await self._around(calls, config, self._deadline() if deadline_per_round else deadline)

    def _round(self, calls: Sequence[Call], config: RunnableConfig, deadline: float | None) -> list[Reply]:
        """Raises the first call's exception, if there is one. A call that is still running has timed out."""
        round_, outcomes = _round_of(calls), _Outcomes(len(calls))
        blocking, awaited = [], []
        try:
            for at, call in enumerate(calls):
                endpoint = self._endpoint(call)
                if endpoint.only_awaits:
                    coroutine = self._acall(endpoint, call, config, round_, deadline)
                    awaited.append(asyncio.run_coroutine_threadsafe(coroutine, spare_loop()))
                    awaited[-1].add_done_callback(partial(outcomes.take_result, at))
                    continue
                work = partial(self._call, endpoint, call, config, round_, deadline, spare_loop)
                if len(calls) == 1 and deadline is None:
                    return [work()]
                blocking.append(partial(copy_context().run, outcomes.take, at, work))
            run_in_threads(blocking)
            return outcomes.wait(CallOptions(deadline).seconds_left())
        finally:
            round_.is_over = True
            for future in awaited:
                future.cancel()

    async def _around(
        self, calls: Sequence[Call], config: RunnableConfig, deadline: float | None
    ) -> list[Reply]:
        round_, loop = _round_of(calls), asyncio.get_running_loop()
        pending: list[asyncio.Future[Reply]] = []
        blocking = []
        for call in calls:
            endpoint = self._endpoint(call)
            if endpoint.blocks:
                work = partial(self._call, endpoint, call, config, round_, deadline, lambda: loop)
                future, job = job_with_future(work)
                pending.append(future)
                blocking.append(job)
            else:
                pending.append(loop.create_task(self._acall(endpoint, call, config, round_, deadline)))
        try:
            run_in_threads(blocking)
            seconds = CallOptions(deadline).seconds_left()
            done, _ = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
            # Asking each for its exception keeps asyncio from logging it, message and all.
            for error in filter(None, [future.exception() for future in pending if future in done]):
                raise error
            return [future.result() if future in done else _TIMED_OUT for future in pending]
        finally:
            round_.is_over = True
            for future in pending:
                future.cancel()

    def _deadline(self) -> float | None:
        return None if self.timeout is None else time.monotonic() + self.timeout

    def _endpoint(self, call: Call) -> Endpoint:
        if call.model is None:
            return self._guarded
        known = self._helpers.get(id(call.model))
        return (
            known[1]
            if known
            else Endpoint(call.model, call.is_model, self.helper_tools if call.is_model else None)
        )

    def _call(
        self,
        endpoint: Endpoint,
        call: Call,
        config: RunnableConfig,
        round_: Round,
        deadline: float | None,
        loop: Callable[[], asyncio.AbstractEventLoop],
    ) -> Reply:
        options = CallOptions(deadline, call.top_logprobs, round_ if call.model is None else None)
        if not (self.limits and call.is_model):
            return endpoint.call(call.input, config, options, loop)
        # A model's own time-out is a reply by now, so this one can only be the queue's.
        with suppress(TimeoutError), self.limits.turn(deadline):
            if not round_.is_over:
                return endpoint.call(call.input, config, options, loop)
        return _NEVER_SENT

    async def _acall(
        self, endpoint: Endpoint, call: Call, config: RunnableConfig, round_: Round, deadline: float | None
    ) -> Reply:
        options = CallOptions(deadline, call.top_logprobs, round_ if call.model is None else None)
        if not (self.limits and call.is_model):
            return await endpoint.acall(call.input, config, options)
        with suppress(TimeoutError):
            async with self.limits.aturn(deadline):
                return await endpoint.acall(call.input, config, options)
        return _NEVER_SENT


class _Outcomes:
    """Gathers a round's replies from other threads, and wakes the caller only at the end or at an error."""

    def __init__(self, count: int) -> None:
        self._replies, self._arrivals = [_TIMED_OUT] * count, itertools.count(1)
        self._ends: SimpleQueue[BaseException | None] = SimpleQueue()

    def take(self, at: int, work: Callable[[], Reply]) -> None:
        if isinstance(outcome := _outcome_of(work), BaseException):
            self._ends.put(outcome)
            return
        self._replies[at] = outcome
        if next(self._arrivals) == len(self._replies):
            self._ends.put(None)

    def take_result(self, at: int, done: Future[Reply]) -> None:
        self.take(at, done.result)

    def wait(self, seconds: float | None) -> list[Reply]:
        error = None
        with suppress(Empty):
            error = self._ends.get(timeout=seconds)
        if error is not None:
            raise error
        return list(self._replies)


def _round_of(calls: Sequence[Call]) -> Round:
    return Round(sum(call.model is None for call in calls))


def _outcome_of(work: Callable[[], Reply]) -> _Outcome:
    try:
        return work()
    except StopIteration:
        # An asyncio future can't hold one, and its waiter would hang.
        return RuntimeError("The model raised StopIteration.")
    except BaseException as error:
        return error
