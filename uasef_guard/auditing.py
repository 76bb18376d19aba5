"""Marking a random share of all decisions for review. Escalated ones alone would hide every miss."""

import random
import uuid
import warnings

from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.calling.endpoint import is_async
from uasef_guard.decision import Decision, Mark
from uasef_guard.errors import InvalidInput
from uasef_guard.handling import Desk, Handler

# Not the global generator, which a host may seed anew for every request.
_chance = random.SystemRandom()


class Auditing:
    def __init__(self, rate: float, on_audit: Handler | None, on_escalate: Handler | None) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise InvalidInput(f"audit_rate must be from 0 to 1, not {rate!r}. Write 5% as 0.05.")
        if on_audit is not None and (not callable(on_audit) or is_async(on_audit)):
            raise InvalidInput("on_audit must be a ReviewQueue, or a sync function that takes the Decision.")
        taker = on_escalate if on_audit is None and isinstance(on_escalate, Desk) else on_audit
        if rate and taker is None:
            raise InvalidInput("Nobody would see the audits. Give a ReviewQueue as on_escalate or on_audit.")
        self._rate, self._take = rate, taker._keep_for_audit if isinstance(taker, Desk) else taker

    def draw(self, basis: Calibration | Rule, setup: dict[str, str]) -> Mark | None:
        """Before the model is asked, so that nothing it says can sway the pick."""
        if not self._rate or (draw := _chance.random()) >= self._rate:
            return None
        calibration = basis._fingerprint if isinstance(basis, Calibration) else None
        return Mark(id=uuid.uuid4().hex, rate=self._rate, draw=draw, calibration=calibration, setup=setup)

    def hand_over(self, decision: Decision) -> Decision:
        if decision.mark and self._take:
            try:
                self._take(decision)
            except Exception as error:
                warnings.warn(f"An audit is lost: on_audit failed with {type(error).__name__}.", stacklevel=2)
        return decision
