"""A guard's settings for use, which no calibration depends on, and the terms that they give a call."""

import random
import warnings
from dataclasses import dataclass, field

from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.calibration.weighting import DEFAULT_SIMILARITY, check_can_weigh
from uasef_guard.conformal import ErrorRate, Target
from uasef_guard.core.decision import Decision, Finding, Mark, Reason
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.logs import log_event
from uasef_guard.engine.decide import Conditions
from uasef_guard.monitor import DriftMonitor
from uasef_guard.shift import Similarity
from uasef_guard.shift.novelty import check_rate

# Under early stopping, a monitor needs some whole scores, picked without regard to them.
_SHARE_ASKED_IN_FULL = 0.1
_MAX_NOTICES = 1000


@dataclass(frozen=True)
class Serving:
    early_stop: bool | int
    use_weighted_cp: bool
    similarity: Similarity | None
    out_of_scope_rate: float | None
    monitor: DriftMonitor | None
    _noticed: dict[object, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.early_stop, int) or self.early_stop < 0:
            raise InvalidInput(
                f"early_stop must be True, False or a number of calls, not {self.early_stop!r}."
            )
        for name, kind in (("use_weighted_cp", bool), ("similarity", Similarity), ("monitor", DriftMonitor)):
            if not isinstance(getattr(self, name), kind | None):
                raise InvalidInput(f"{name} must be a {kind.__name__}.")
        if self.out_of_scope_rate is not None:
            check_rate(self.out_of_scope_rate)

    def check_target(self, target: Target) -> None:
        if self.use_weighted_cp:
            check_can_weigh(target)
        if self.out_of_scope_rate and isinstance(target, ErrorRate):
            raise InvalidInput(
                "out_of_scope_rate doesn't go with ErrorRate: escalations that it was not calibrated with "
                "can raise the error among the rest."
            )

    def prepare(self, calibration: Calibration) -> None:
        """Refuse what this calibration can't do, and build what a first call would wait for."""
        self.check_target(calibration.target)
        if reason := calibration.origin.invalid:
            warnings.warn(f"This calibration still decides, but guarantees nothing. {reason}", stacklevel=4)
        weighting = calibration.weighting
        weighting.check_given()
        if self.similarity or (self.use_weighted_cp and not weighting.fitted):
            check_can_weigh(calibration.target)
            weighting.index(self.similarity or DEFAULT_SIMILARITY)
        if self.out_of_scope_rate:
            calibration.novelty(self.out_of_scope_rate)
        if self.monitor and not self.monitor.is_watching(calibration):
            self.monitor.watch(calibration)
        if self.monitor and (self.use_weighted_cp or any(not each.source for each in weighting.fitted)):
            warnings.warn(
                "The monitor reads no weighted call, so it won't notice drift in this traffic's scores.",
                stacklevel=3,
            )

    def terms(self, basis: Calibration | Rule, source: str | None, mark: Mark | None = None) -> Conditions:
        round_size = 0 if mark else int(self.early_stop)
        if not isinstance(basis, Calibration):
            if self.is_first("uncalibrated"):
                warnings.warn(
                    "This guard has no calibration, so nothing is guaranteed. See its calibrate().",
                    stacklevel=2,
                )
            return Conditions(basis, round_size, mark=mark)
        weights = basis.weighting.choose(source, self.use_weighted_cp, self.similarity)
        is_other, is_fitted = basis.weighting.is_other(source), bool(weights and weights.is_fitted)
        if is_other and self.is_first((source, is_fitted)):
            kind = "fitted" if is_fitted else "similarity" if weights else None
            log_event("uasef_weighting", source=source, calibrated_on=basis.origin.source, weights=kind)
            if not is_fitted:
                warnings.warn(
                    "A call's source is not the calibration's, so it carries no guarantee. See reweighted(), "
                    "or name the calibration's own with calibrate(source=...).",
                    stacklevel=2,
                )
        alarm = self.monitor and self.monitor.alarm
        halts = bool(alarm and self.monitor and self.monitor.escalate_all)
        is_in_full = self.monitor is not None and random.random() < _SHARE_ASKED_IN_FULL
        return Conditions(
            basis,
            0 if is_in_full else round_size,
            weights,
            basis.novelty(self.out_of_scope_rate) if self.out_of_scope_rate else None,
            (Finding(reason=Reason.DRIFT, detail=f"{alarm.detail} Calibrate again."),)
            if alarm and halts
            else (),
            is_promised=not alarm and (is_fitted or not is_other),
            drifted=bool(alarm),
            mark=mark,
        )

    def observe(self, decision: Decision, basis: Calibration | Rule) -> None:
        """Not one that was begun under an earlier calibration, or that is known to be of other traffic."""
        monitor = self.monitor
        if (
            monitor
            and monitor.is_watching(basis)
            and not monitor.watched().weighting.is_other(decision.source)
        ):
            monitor.observe(decision)

    def is_first(self, notice: object) -> bool:
        token = object()
        return len(self._noticed) < _MAX_NOTICES and self._noticed.setdefault(notice, token) is token
