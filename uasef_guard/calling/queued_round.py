"""A round of calls under a guard's limits: each call of a model waits for its turn."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from uasef_guard.calling.limits import Visit
from uasef_guard.calling.line import Turn
from uasef_guard.calling.options import CallOptions
from uasef_guard.core.calls import Call, Failure, Reply

TIMED_OUT = Reply(failure=Failure.TIMEOUT)
_NEVER_SENT = Reply(failure=Failure.BUSY, calls=0)


class QueuedRound(AbstractContextManager["QueuedRound", None]):
    """A context for one round. At its end, calls that haven't started are cancelled and marked as busy.

    Attributes:
        may_go_on: False if the decision is turned away.
        times_from_turn: Each call's time-out starts with its turn, as in a calibration.
    """

    def __init__(self, visit: Visit, calls: Sequence[Call]) -> None:
        self.visit, self.replies = visit, [_NEVER_SENT] * len(calls)
        self.times_from_turn = visit.deadline is None and visit.timeout is not None
        self._turns = {at: Turn() for at, call in enumerate(calls) if call.is_model}
        self.last_turn = self._turns[max(self._turns)].given
        self.may_go_on = visit.ask(list(self._turns.values()))

    def __exit__(self, *error: object) -> None:
        self.visit.withdraw(list(self._turns.values()))
        for at, turn in self._turns.items():
            if not turn.is_taken:
                self.replies[at] = _NEVER_SENT

    def call(self, at: int, make: Callable[[CallOptions], Reply], options: CallOptions) -> Reply:
        if (turn := self._turns.get(at)) is None:
            return make(options)
        if not (turn.given.result() and self.visit.line.take(turn)):
            return _NEVER_SENT
        try:
            return make(self._from_now(options))
        finally:
            self.visit.line.give_back(turn)

    async def acall(
        self, at: int, start: Callable[[CallOptions], Awaitable[Reply]], options: CallOptions
    ) -> Reply:
        if (turn := self._turns.get(at)) is None:
            return await start(options)
        if not turn.given.done():
            await asyncio.wrap_future(turn.given)
        if not self.visit.line.take(turn):
            return _NEVER_SENT
        try:
            # The round's deadline starts with its last turn, and a hung call would delay that for ever.
            with suppress(TimeoutError):
                async with asyncio.timeout(self.visit.timeout if self.times_from_turn else None):
                    return await start(self._from_now(options))
            return TIMED_OUT
        finally:
            self.visit.line.give_back(turn)

    def _from_now(self, options: CallOptions) -> CallOptions:
        if not self.times_from_turn or self.visit.timeout is None:
            return options
        return replace(options, deadline=time.monotonic() + self.visit.timeout)
