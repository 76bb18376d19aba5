"""Let an LLM answer what it reliably can and hand the rest to a human, with a guarantee."""

from uasef_guard.calibration import Calibration
from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall
from uasef_guard.decision import Decision, Reason, Resolved
from uasef_guard.decorator import escalate_if_uncertain
from uasef_guard.errors import CalibrationMismatch, Escalation, GuardError, InvalidInput, NotEnoughData
from uasef_guard.guard import UASEFGuard
from uasef_guard.risk import RiskPolicy
from uasef_guard.triggers import Triggers

__all__ = [
    "Calibration",
    "CalibrationMismatch",
    "Decision",
    "ErrorRate",
    "Escalation",
    "EscalationBudget",
    "GuardError",
    "InvalidInput",
    "NotEnoughData",
    "Reason",
    "Resolved",
    "RiskPolicy",
    "SafetyRecall",
    "Triggers",
    "UASEFGuard",
    "escalate_if_uncertain",
]
