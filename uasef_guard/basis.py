"""What a guard holds its scores against: a calibration that fits it, or a fixed rule."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real

from uasef_guard.calibration import Calibration
from uasef_guard.calibration.stored import UNIT, check_setup, check_weights
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.conformal import ErrorRate
from uasef_guard.conformal.cutoff import Cutoff, Key
from uasef_guard.errors import CalibrationMismatch, InvalidInput
from uasef_guard.method import Method
from uasef_guard.signals import Agreement
from uasef_guard.storage import StrPath


def fitting(calibration: Calibration | StrPath, method: Method, setup: dict[str, str]) -> Calibration:
    """The calibration, loaded if it is a path. Raises CalibrationMismatch unless it is of this setup."""
    if not isinstance(calibration, Calibration):
        calibration = Calibration.load(calibration)
    recorded = dict(calibration._origin.setup)
    if UNIT in recorded and UNIT not in setup:
        raise CalibrationMismatch("The calibration is of an agent's episodes. Give it to UASEFMiddleware.")
    if not isinstance(calibration.target, ErrorRate):
        # Triggers only add escalations, which only an error rate can suffer from.
        recorded.pop("the triggers", None)
    elif method.triggers and not recorded:
        warnings.warn(
            "This ErrorRate was calibrated on bare scores, and triggers can raise the error among the rest. "
            "Pass triggers=False, or leave out of the scores the cases that set one off.",
            stacklevel=4,
        )
    check_setup(recorded, setup, "The calibration", "Set the guard up as it was then, or calibrate again.")
    if calibration.thresholds.keys() != method.hazards.keys():
        raise CalibrationMismatch(
            f"The calibration is for the hazards {', '.join(calibration.thresholds)}, "
            f"and the guard has {', '.join(method.hazards)}."
        )
    check_weights(calibration._origin.fused, method.fused)
    if calibration._thresholds.cases.tie_breaks is not None and method.tie_breaker is None:
        raise CalibrationMismatch(
            "The calibration breaks ties by a second score. Give the guard a tie_breaker."
        )
    return calibration


def fixed_rule(threshold: float | Mapping[str, float] | None, method: Method) -> Rule | None:
    """The rule without a calibration; None if a signal has no threshold to go by."""
    if threshold is None or isinstance(threshold, Mapping):
        given = dict(threshold or {})
    elif len(method.hazards) > 1:
        raise InvalidInput(f"Give threshold= as a mapping, with the hazards {', '.join(method.hazards)}.")
    else:
        given = dict.fromkeys(method.hazards, threshold)
    for hazard, value in given.items():
        if hazard not in method.hazards:
            raise InvalidInput(f"There is a threshold for {hazard!r}, but no such hazard.")
        if hazard in method.fused:
            raise InvalidInput("A Fusion gets its weights from a calibration, so it takes no threshold.")
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InvalidInput(f"A threshold must be a finite number, not {value!r}.")
    cutoffs = {}
    for hazard, signal in method.hazards.items():
        if hazard in given:
            cutoffs[hazard] = Cutoff(Key(float(given[hazard])))
        elif isinstance(signal, Agreement):
            cutoffs[hazard] = Cutoff(Key(0.0), escalates_equal=False)
        else:
            return None
    return Rule(cutoffs, guarantee=None)
