"""From labelled cases to thresholds, and the file that stores them."""

from uasef_guard.calibration.calibration import Calibration

__all__ = ["Calibration"]
