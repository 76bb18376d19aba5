"""Whether a decision that waits for a guard's limits can still be finished in time."""

import math
from collections import deque
from statistics import median

_REMEMBERED = 32
# Before an overload is plain, a wait is forecast at half of what the quickest recent decision suggests,
# and only once the line has stood for a quarter of the time-out: the first calls are often the slowest.
_OPTIMISM, _SHARE_TO_WATCH = 0.5, 0.25
# In an overload, a decision and the wait for it are allowed this much longer than they lately took.
_DECISION_MARGIN, _LINE_MARGIN = 1.25, 1.5


class Forecast:
    """Estimates waits from the current busy period alone, so a past overload never affects a new burst.

    The estimates are optimistic until a decision fails because it waited, so a burst that fits is answered
    in full. Then they are cautious for a while, so the excess is turned away on arrival.
    """

    def __init__(self) -> None:
        self._running: dict[object, float] = {}
        self._durations: deque[float] = deque(maxlen=_REMEMBERED)
        self._shortest = self._usual = self._longest = 0.0
        self._finished = 0
        self._last_loss = -math.inf
        self._line_since: float | None = None
        self._let_in: deque[float] = deque(maxlen=1000)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def note_line(self, is_empty: bool, now: float) -> None:
        if is_empty:
            self._line_since = None
            self._let_in.clear()
        elif self._line_since is None:
            self._line_since = now

    def note_start(self, decision: object, now: float) -> None:
        self._running[decision] = now
        self._let_in.append(now)

    def note_end(self, decision: object, now: float, is_finished: bool, timeout: float | None = None) -> None:
        """``timeout`` is given if the decision ran out of time. A cancelled one is not timed."""
        took = now - self._running.pop(decision)
        if is_finished:
            self._finished += 1
            # A time-out only shows that more time was needed, so we assume twice as much.
            self._durations.append(took if timeout is None else min(2 * took, timeout))
            ordered = sorted(self._durations)
            self._shortest, self._usual, self._longest = ordered[0], median(ordered), ordered[-1]

    def note_loss(self, now: float) -> None:
        self._last_loss = now

    def seconds_needed(self, timeout: float, now: float) -> float:
        """The expected time from a decision's first call to the end of its last round."""
        if not self._durations:
            return now - next(iter(self._running.values()), now)
        if not self._is_overloaded(timeout, now):
            return self._usual
        # One straggler mustn't empty the line, which would leave slots unused.
        return min(_DECISION_MARGIN * self._longest, (self._usual + timeout) / 2)

    def seconds_in_line(self, ahead: int, timeout: float, now: float, is_new: bool) -> float:
        """The expected wait until the decisions ahead have been let in."""
        if self._line_since is None:
            return 0
        at_once = len(self._running) + 1
        if is_new and self._is_overloaded(timeout, now):
            # A line that has only just formed has no pace to go by.
            pace = self._pace(max(self._line_since, now - timeout), now)
            return ahead * max(_LINE_MARGIN * pace, self._usual / at_once)
        if now - self._line_since < _SHARE_TO_WATCH * timeout or self._finished < 2 * at_once:
            return 0
        return _OPTIMISM * ahead * self._shortest / at_once

    def _pace(self, since: float, now: float) -> float:
        """Seconds from one decision that was let in to the next."""
        while self._let_in and self._let_in[0] < since:
            self._let_in.popleft()
        if len(self._let_in) == self._let_in.maxlen:
            since = self._let_in[0]
        return (now - since) / max(len(self._let_in), 1)

    def _is_overloaded(self, timeout: float, now: float) -> bool:
        return now - self._last_loss < timeout
