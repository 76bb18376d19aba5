"""Let an LLM answer what it reliably can and hand the rest to a human, with a guarantee."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uasef_guard.calibration import Calibration
    from uasef_guard.calibration.tiers import RiskPolicy
    from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall
    from uasef_guard.core.decision import Decision, Reason, Resolved
    from uasef_guard.core.errors import (
        AlreadyResolved,
        CalibrationMismatch,
        Escalation,
        GuardError,
        InvalidInput,
        NotEnoughData,
    )
    from uasef_guard.guard.decorator import escalate_if_uncertain
    from uasef_guard.guard.runnable import UASEFGuard
    from uasef_guard.signals.triggers import Triggers
else:
    # Loaded on first use, so that catching an Escalation or reading a Decision doesn't cost LangChain.
    _MODULES = (
        "core.decision",
        "core.errors",
        "conformal",
        "calibration.tiers",
        "signals.triggers",
        "calibration",
        "guard.runnable",
        "guard.decorator",
    )

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AlreadyResolved",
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
