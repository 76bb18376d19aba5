"""The queue behind a guard's limits. Calls of decisions that have begun go before any new decision."""

import math
import threading
import time
from bisect import insort
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field

from uasef_guard.calling.forecast import Forecast
from uasef_guard.core.threads import SharedFuture, run_in_threads

# A timer wakes a little late. We make up for this much, or a high rate could never be reached.
_LATENESS = 0.005
_REVIEWS_PER_TIMEOUT = 20
_TIMEOUTS_UNTIL_STUCK = 10


@dataclass(eq=False)
class Turn:
    """A call's place in the line. Several calls that another process makes take one turn together.

    Attributes:
        rank: Its decision's number, in the order in which decisions were let in.
    """

    calls: int = 1
    asked_at: float = field(default_factory=time.monotonic)
    given: Future[bool] = field(default_factory=SharedFuture)
    is_taken: bool = False
    rank: int = 0


@dataclass(eq=False)
class Entry:
    """A decision's place in the line.

    Attributes:
        turns: The turns of its first round.
        deadline: None if it waits as long as it takes.
    """

    turns: list[Turn]
    timeout: float | None
    deadline: float | None
    let_in: Future[bool] = field(default_factory=SharedFuture)
    has_waited: bool = False
    was_cut_short: bool = False

    @property
    def calls(self) -> int:
        return sum(turn.calls for turn in self.turns)

    @property
    def is_in(self) -> bool:
        return self.let_in.done() and self.let_in.result()


class Line:
    """Nothing is booked ahead: a call uses up a slot and a share of the rate only when it starts."""

    def __init__(self, max_concurrency: int | None, requests_per_second: float | None) -> None:
        self._slots = self._free = max_concurrency or math.inf
        self._spacing = 1 / (requests_per_second or math.inf)
        self._entries: OrderedDict[Entry, None] = OrderedDict()
        self._turns: list[Turn] = []
        self._holding: set[Turn] = set()
        self._calls_waiting = self._let_in_so_far = 0
        self._next_start = self._last_start = -math.inf
        self._next_review = math.inf
        self._forecast = Forecast()
        self._changed = threading.Condition()
        self._timer_wakes: float | None = None

    def join(self, entry: Entry) -> None:
        with self._changed:
            now = time.monotonic()
            self._advance(now)
            if self._forecast.is_idle and not self._entries:
                self._forecast = Forecast()
            entry.has_waited = bool(self._entries or self._turns or not self._free or now < self._next_start)
            if not self._has_time(entry, len(self._entries), self._calls_waiting, now, is_new=True):
                return self._turn_away(entry, now)
            self._entries[entry] = None
            self._calls_waiting += entry.calls
            self._plan_review(entry, now)
            return self._advance(now)

    def leave(self, entry: Entry, is_finished: bool) -> None:
        with self._changed:
            now = time.monotonic()
            if entry.is_in:
                is_late = entry.was_cut_short or (entry.deadline is not None and now >= entry.deadline)
                is_timed = is_finished and entry.deadline is not None
                self._forecast.note_end(entry, now, is_timed, entry.timeout if is_late else None)
                if is_late and entry.has_waited:
                    self._forecast.note_loss(now)
            self.withdraw(entry.turns, entry)

    def ask(self, turns: list[Turn], entry: Entry) -> bool:
        """Queue a later round, oldest decision first. False if no call could start in time."""
        with self._changed:
            now = time.monotonic()
            entry.was_cut_short = entry.deadline is not None and max(now, self._next_start) >= entry.deadline
            if entry.was_cut_short or not entry.is_in:
                return False
            for turn in turns:
                turn.rank = entry.turns[0].rank
                insort(self._turns, turn, key=lambda each: each.rank)
            self._calls_waiting += sum(turn.calls for turn in turns)
            self._advance(now)
            return True

    def take(self, turn: Turn) -> bool:
        """Whether the call may start. If so, it holds its slot until ``give_back``."""
        with self._changed:
            turn.is_taken = turn in self._holding
            return turn.is_taken

    def give_back(self, turn: Turn) -> None:
        with self._changed:
            self._release(turn)
            self._advance(time.monotonic())

    def withdraw(self, turns: list[Turn], entry: Entry) -> None:
        """Cancel the calls that haven't started, and take the decision out of the line if it still waits."""
        with self._changed:
            if entry in self._entries:
                self._remove(entry)
                entry.let_in.set_result(False)
            for turn in turns:
                if not turn.given.done() and turn in self._turns:
                    self._refuse(turn)
                elif not turn.is_taken:
                    self._release(turn)
            self._advance(time.monotonic())

    def is_stuck(self, timeout: float) -> bool:
        """Whether the slots are held by calls that timed out long ago, and may never return."""
        with self._changed:
            since = time.monotonic() - max(self._last_start, self._next_start)
            return not self._has_room() and since > _TIMEOUTS_UNTIL_STUCK * timeout

    def _advance(self, now: float) -> None:
        if now >= self._next_review:
            self._review(now)
        while self._has_room() and now >= self._next_start:
            if self._turns:
                self._give(self._turns[0], now)
            else:
                self._let_in(next(iter(self._entries)), now)
        self._forecast.note_line(not self._entries, now)
        if (due := self._due()) == math.inf:
            return
        if self._timer_wakes is None:
            run_in_threads([self._keep_time])
            self._timer_wakes = due
        elif due < self._timer_wakes:
            self._changed.notify()

    def _has_room(self) -> bool:
        """Whether anything waits, and the first of those has a free slot."""
        if self._turns:
            return self._slots_for(self._turns[0]) <= self._free
        return bool(self._entries and self._free)

    def _due(self) -> float:
        if not (self._turns or self._entries):
            return math.inf
        return min(self._next_review, self._next_start if self._has_room() else math.inf)

    def _keep_time(self) -> None:
        """Runs for as long as something waits for the clock."""
        with self._changed:
            while (due := self._due()) < math.inf:
                self._timer_wakes = due
                self._changed.wait(min(due - time.monotonic(), 1))
                self._advance(time.monotonic())
            self._timer_wakes = None

    def _give(self, turn: Turn, now: float) -> None:
        self._turns.remove(turn)
        self._calls_waiting -= turn.calls
        self._holding.add(turn)
        self._free -= self._slots_for(turn)
        self._next_start = max(self._next_start, turn.asked_at, now - _LATENESS) + turn.calls * self._spacing
        self._last_start = now
        turn.given.set_result(True)

    def _let_in(self, entry: Entry, now: float) -> None:
        if self._has_time(entry, 0, 0, now):
            del self._entries[entry]
            self._let_in_so_far += 1
            for turn in entry.turns:
                turn.rank = self._let_in_so_far
            self._turns += entry.turns
            self._forecast.note_start(entry, now)
            entry.let_in.set_result(True)
        else:
            self._remove(entry)
            self._turn_away(entry, now)

    def _has_time(self, entry: Entry, ahead: int, calls_ahead: int, now: float, is_new: bool = False) -> bool:
        if entry.deadline is None or entry.timeout is None:
            return True
        start = max(now, self._next_start) + calls_ahead * self._spacing
        if start + (entry.calls - 1) * self._spacing >= entry.deadline:
            return False
        if not entry.has_waited:
            return True
        start = max(start, now + self._forecast.seconds_in_line(ahead, entry.timeout, now, is_new))
        return start + self._forecast.seconds_needed(entry.timeout, now) <= entry.deadline

    def _review(self, now: float) -> None:
        """Turn away the decisions that can no longer finish in time, without waiting for their turn."""
        ahead, calls_ahead = 0, sum(turn.calls for turn in self._turns)
        self._next_review = math.inf
        for entry in list(self._entries):
            if self._has_time(entry, ahead, calls_ahead, now):
                ahead, calls_ahead = ahead + 1, calls_ahead + entry.calls
                self._plan_review(entry, now)
            else:
                self._remove(entry)
                self._turn_away(entry, now)

    def _plan_review(self, entry: Entry, now: float) -> None:
        if entry.deadline is not None and entry.timeout is not None:
            self._next_review = min(self._next_review, now + entry.timeout / _REVIEWS_PER_TIMEOUT)

    def _turn_away(self, entry: Entry, now: float) -> None:
        self._forecast.note_loss(now)
        entry.let_in.set_result(False)

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry]
        self._calls_waiting -= entry.calls

    def _refuse(self, turn: Turn) -> None:
        self._turns.remove(turn)
        self._calls_waiting -= turn.calls
        turn.given.set_result(False)

    def _release(self, turn: Turn) -> None:
        if turn in self._holding:
            self._holding.remove(turn)
            self._free += self._slots_for(turn)

    def _slots_for(self, turn: Turn) -> float:
        return min(turn.calls, self._slots)
