"""One limit on calls in flight and one on their rate, shared by threads and event loops alike."""

import asyncio
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from numbers import Real

from uasef_guard.calling.line import Entry, Line, Turn
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.threads import PerProcess


class Limits:
    """A guard's limits on its calls. Each process counts its own calls."""

    def __init__(self, max_concurrency: int | None = None, requests_per_second: float | None = None) -> None:
        if max_concurrency is not None and (type(max_concurrency) is not int or max_concurrency < 1):
            raise InvalidInput(f"max_concurrency must be a whole number from 1, not {max_concurrency!r}.")
        rate = requests_per_second
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise InvalidInput(f"requests_per_second must be a positive number, not {rate!r}.")
        self.max_concurrency, self.requests_per_second = max_concurrency, rate
        self._line = PerProcess(partial(Line, max_concurrency, rate))

    def __bool__(self) -> bool:
        return bool(self.max_concurrency or self.requests_per_second)

    def visit(self, timeout: float | None, deadline: float | None) -> "Visit":
        return Visit(self._line.get(), timeout, deadline)

    @contextmanager
    def turn(self, calls: int) -> Iterator[None]:
        """Wait, however long, for the slots of calls that another process makes, and hold them."""
        turn = Turn(calls)
        with self.visit(None, None) as visit:
            visit.wait(visit.ask([turn]))
            visit.wait(turn.given)
            yield


class Visit(AbstractContextManager["Visit", None]):
    """One decision's use of the limits. All of it is let in or turned away, before its first call.

    Args:
        deadline: None to wait as long as the line moves, as a calibration does.
    """

    def __init__(self, line: Line, timeout: float | None, deadline: float | None) -> None:
        self.line, self.timeout, self.deadline = line, timeout, deadline
        self._entry: Entry | None = None

    def __exit__(self, error: object, *details: object) -> None:
        if self._entry:
            self.line.leave(self._entry, is_finished=error is None)

    def ask(self, turns: list[Turn]) -> Future[bool]:
        """Put a round's calls in line. The result is False if the decision is turned away."""
        if self._entry is None:
            self._entry = Entry(turns, self.timeout, self.deadline)
            self.line.join(self._entry)
            return self._entry.let_in
        may_go_on: Future[bool] = Future()
        may_go_on.set_result(self.line.ask(turns, self._entry))
        return may_go_on

    def withdraw(self, turns: list[Turn]) -> None:
        assert self._entry is not None
        self.line.withdraw(turns, self._entry)

    def wait(self, answer: Future[bool]) -> bool:
        while not answer.done() and (seconds := self._seconds_to_wait()) != 0:
            wait([answer], seconds)
        return answer.done() and answer.result()

    async def await_(self, answer: Future[bool]) -> bool:
        while not answer.done() and (seconds := self._seconds_to_wait()) != 0:
            await asyncio.wait([asyncio.wrap_future(answer)], timeout=seconds)
        return answer.done() and answer.result()

    def _seconds_to_wait(self) -> float | None:
        """How long to wait before checking again; 0 to give up."""
        if self.deadline is not None:
            return max(0, self.deadline - time.monotonic())
        return 0 if self.timeout is not None and self.line.is_stuck(self.timeout) else self.timeout
