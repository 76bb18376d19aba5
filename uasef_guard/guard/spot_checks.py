"""Marking a random share of all decisions for review. Escalated ones alone would hide every miss."""

import atexit
import random
import threading
import time
import uuid
import warnings
from collections import deque
from contextlib import suppress

from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.core.decision import Decision, Mark
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.sync_or_async import is_async
from uasef_guard.core.threads import PerProcess, in_own_thread
from uasef_guard.guard.hand_over import Handler, TicketStore

# Not the global generator, which a host may seed anew for every request.
_chance = random.SystemRandom()
_MOST_WAITING, _FIRST_PAUSE, _LONGEST_PAUSE = 10_000, 0.1, 10


class SpotChecks:
    def __init__(self, rate: float, on_audit: Handler | None, on_escalate: Handler | None) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise InvalidInput(f"audit_rate must be from 0 to 1, not {rate!r}. Write 5% as 0.05.")
        if on_audit is not None and (not callable(on_audit) or is_async(on_audit)):
            raise InvalidInput("on_audit must be a ReviewQueue, or a sync function that takes the Decision.")
        taker = on_escalate if on_audit is None and isinstance(on_escalate, TicketStore) else on_audit
        if rate and taker is None:
            raise InvalidInput("Nobody would see the audits. Give a ReviewQueue as on_escalate or on_audit.")
        take = taker.keep_spot_check if isinstance(taker, TicketStore) else taker
        self._rate, self._take = rate, None if take is None else _Delivery(take)
        self._may_block = not isinstance(taker, TicketStore)

    def draw(self, basis: Calibration | Rule, setup: dict[str, str]) -> Mark | None:
        """Before the model is asked, so that nothing it says can sway the pick."""
        if not self._rate or (draw := _chance.random()) >= self._rate:
            return None
        calibration = basis.digest if isinstance(basis, Calibration) else None
        return Mark(id=uuid.uuid4().hex, rate=self._rate, draw=draw, calibration=calibration, setup=setup)

    def hand_over(self, decision: Decision) -> Decision:
        if decision.mark and self._take:
            self._take(decision)
        return decision

    async def ahand_over(self, decision: Decision) -> Decision:
        if decision.mark and self._may_block:
            return await in_own_thread(self.hand_over, decision)
        return self.hand_over(decision)


class _Delivery:
    """Gives spot checks to ``on_audit``. One thread tries again with those on which it failed.

    They are kept in memory only: a function has no name by which a later process could find it.
    """

    def __init__(self, take: Handler) -> None:
        self._take = take
        self._backlog = PerProcess(_Backlog)

    def __call__(self, decision: Decision) -> None:
        backlog = self._backlog.get()
        # While it is known to fail, no answer waits for it.
        if not backlog.failure and self._deliver(decision):
            return
        with backlog.lock:
            is_full = len(backlog.decisions) >= _MOST_WAITING
            if not is_full:
                backlog.decisions.append(_copy_of(decision))
            if not backlog.has_thread:
                threading.Thread(target=self._try_again, name="uasef-spot-checks", daemon=True).start()
                backlog.has_thread = True
                atexit.register(self._try_before_exit)
        fate = f"is lost, since {_MOST_WAITING:,} wait already" if is_full else "is kept, and tried again"
        warnings.warn(
            f"on_audit failed with {backlog.failure or 'an error'}. The spot check {fate}.", stacklevel=3
        )

    def _deliver(self, decision: Decision) -> bool:
        try:
            self._take(decision)
        except Exception as error:
            self._backlog.get().failure = type(error).__name__
            return False
        self._backlog.get().failure = None
        return True

    def _deliver_next(self) -> bool:
        """One that fails goes to the back, so that it can't hold up the others."""
        backlog = self._backlog.get()
        with backlog.delivering:
            if not backlog.decisions or not self._deliver(backlog.decisions[0]):
                backlog.decisions.rotate(-1)
                return False
            backlog.decisions.popleft()
            return True

    def _try_again(self) -> None:
        backlog, pause = self._backlog.get(), _FIRST_PAUSE
        while True:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            while self._deliver_next():
                pause = _FIRST_PAUSE
            with backlog.lock:
                if not backlog.decisions:
                    backlog.has_thread = False
                    return atexit.unregister(self._try_before_exit)

    def _try_before_exit(self) -> None:
        """Stops at the second failure in a row, since the first may be that of one decision alone."""
        while self._deliver_next() or self._deliver_next():
            pass
        if lost := len(self._backlog.get().decisions):
            warnings.warn(
                f"{lost} spot checks are lost: on_audit still fails, and the process ends. A ReviewQueue as "
                "on_audit keeps them across a restart.",
                stacklevel=1,
            )


class _Backlog:
    """``failure`` names what ``on_audit`` raised in its last call, if that failed."""

    def __init__(self) -> None:
        self.decisions: deque[Decision] = deque()
        self.lock, self.delivering = threading.Lock(), threading.Lock()
        self.has_thread = False
        self.failure: str | None = None


def _copy_of(decision: Decision) -> Decision:
    """The caller may change its answer. A draft that can't be copied is kept as it is."""
    with suppress(Exception):
        return decision.model_copy(deep=True)
    return decision
