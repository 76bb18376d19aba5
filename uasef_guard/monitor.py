"""Noticing that the traffic is no longer what was calibrated."""

import math
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, SupportsFloat

import numpy as np

from uasef_guard.calibration import Calibration
from uasef_guard.conformal import ErrorRate, SafetyRecall
from uasef_guard.conformal.martingales import RankMartingale, RateMartingale
from uasef_guard.conformal.ranks import exact, recall_rank
from uasef_guard.core.decision import Decision, Record
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.core.logs import log_event
from uasef_guard.core.sync_or_async import is_async
from uasef_guard.core.threads import PerProcess

__all__ = ["Drift", "DriftMonitor"]


class Drift(Record):
    """An alarm.

    Attributes:
        kind: Whether the scores have changed, or spot checks find too many misses.
        observations: How many that test had read.
    """

    kind: Literal["scores", "misses"]
    observations: int
    detail: str


class DriftMonitor:
    """Watches a guard's decisions, as its ``monitor=``, in constant memory. It is safe across threads.

    Args:
        false_alarm_probability: The chance of ever raising an alarm on traffic like the calibration's.
        on_drift: Gets the ``Drift``, once, in the caller's thread. It should be quick.
        escalate_all: After an alarm, the guard escalates everything until it gets another calibration.
        calibration: To use it without a guard.
        seed: For the random numbers that break ties between scores.
    """

    def __init__(
        self,
        false_alarm_probability: float = 0.01,
        on_drift: Callable[[Drift], object] | None = None,
        *,
        escalate_all: bool = False,
        calibration: Calibration | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(false_alarm_probability, float) or not 0 < false_alarm_probability < 1:
            raise InvalidInput("false_alarm_probability must be between 0 and 1. Write 1% as 0.01.")
        if on_drift is not None and (not callable(on_drift) or is_async(on_drift)):
            raise InvalidInput("on_drift must be a function that takes the Drift, and not an async one.")
        self._delta, self._on_drift, self.escalate_all = false_alarm_probability, on_drift, escalate_all
        self._lock = PerProcess(threading.Lock)
        self._random = np.random.default_rng(seed)
        self._calibration: Calibration | None = None
        self._alarm: Drift | None = None
        if calibration is not None:
            self.watch(calibration)

    @property
    def alarm(self) -> Drift | None:
        return self._alarm

    def watch(self, calibration: Calibration) -> None:
        """Start again, and compare with ``calibration`` from now on. A guard calls this when it gets one."""
        if not isinstance(calibration, Calibration):
            raise InvalidInput("A monitor needs a Calibration. For a file, use Calibration.load(path).")
        cases = calibration.rules.cases
        # By volume, as the traffic comes.
        rows = replace(cases, duplicates=cases.units).one_of_each()
        # Half of the chance goes to the scores, a quarter to this bound, and a quarter to the misses.
        rate = _allowed_misses(calibration, self._delta / 4)
        with self._lock.get():
            self._scores = {h: RankMartingale(each[rows], self._random) for h, each in cases.scores.items()}
            self._misses = None if rate is None else RateMartingale(rate)
            self._calibration, self._alarm = calibration, None

    def observe(self, decision: Decision | SupportsFloat | Mapping[str, SupportsFloat | None]) -> None:
        """Read a decision, or your own score. A guard does so itself.

        Args:
            decision: It is skipped if it lacks a score, has only a bound, or is weighted for other traffic.
        """
        hazards = self.watched().thresholds.keys()
        if isinstance(decision, Decision):
            if decision.score_is_bound or decision.weighted_cp_used:
                return
            decision = decision.scores
        given = decision if isinstance(decision, Mapping) else {next(iter(hazards)): decision}
        if given.keys() != hazards:
            raise InvalidInput(f"Give a score for each hazard, as a mapping: {', '.join(hazards)}.")
        scores = {hazard: math.nan if score is None else float(score) for hazard, score in given.items()}
        with self._lock.get():
            if self._alarm or not all(map(math.isfinite, scores.values())):
                return
            for hazard, test in self._scores.items():
                test.observe(scores[hazard])
            if sum(test.wealth for test in self._scores.values()) < len(scores) * 2 / self._delta:
                return
            detail = "The scores are no longer like those of the calibration."
            alarm = self._alarm = Drift(kind="scores", observations=test.observations, detail=detail)
        self._announce(alarm)

    def observe_label(self, decision: Decision, needs_human: bool) -> None:
        """Read a decision that a human has checked.

        Args:
            decision: One of a random sample of all decisions, in the order in which they were made. Released
                ones alone would look like a run of misses.
            needs_human: The human's label.
        """
        if not isinstance(decision, Decision) or not isinstance(needs_human, bool | np.bool_):
            raise InvalidInput("observe_label takes a Decision, and True or False.")
        is_error_rate = isinstance(self.watched().target, ErrorRate)
        with self._lock.get():
            counts = not decision.escalated if is_error_rate else needs_human
            if self._alarm or self._misses is None or decision.guarantee is None or not counts:
                return
            self._misses.observe(bool(needs_human) and not decision.escalated)
            if self._misses.wealth < 4 / self._delta:
                return
            detail = "Spot checks find more misses than the guarantee allows."
            alarm = self._alarm = Drift(kind="misses", observations=self._misses.observations, detail=detail)
        self._announce(alarm)

    def is_watching(self, calibration: object) -> bool:
        """Loading the same file again must not clear an alarm."""
        watched = self._calibration
        return isinstance(calibration, Calibration) and bool(watched and watched.digest == calibration.digest)

    def watched(self) -> Calibration:
        if self._calibration is None:
            raise GuardError(
                "This monitor has no calibration. Give it one, or give it to a calibrated guard."
            )
        return self._calibration

    def _announce(self, alarm: Drift) -> None:
        log_event("uasef_drift", **alarm.model_dump())
        if self._on_drift is None:
            warnings.warn(f"{alarm.detail} Calibrate again.", stacklevel=2)
            return
        try:
            self._on_drift(alarm)
        except Exception as error:
            # The decision that set off the alarm still has to reach its caller.
            warnings.warn(f"{alarm.detail} on_drift failed with {type(error).__name__}.", stacklevel=2)


def _allowed_misses(calibration: Calibration, delta: float) -> float | None:
    """The target's rate, or the most that a calibration of this size misses by bad luck if that is more."""
    from scipy.special import betaincinv

    target, thresholds = calibration.target, calibration.rules
    if not isinstance(target, SafetyRecall):
        return target.rate if isinstance(target, ErrorRate) else None
    alpha, rates = 1 - exact(target.recall), []
    for ladder in thresholds.pooled.ladders:
        rank = recall_rank(len(ladder.rows), alpha, thresholds.delta(target))
        rates.append(
            betaincinv(rank, len(ladder.rows) + 1 - rank, 1 - delta / len(thresholds.pooled.ladders))
        )
    return float(max(alpha, *rates))
