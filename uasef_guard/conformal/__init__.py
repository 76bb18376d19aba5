"""The mathematics: targets, and the ranks at which they put a threshold."""

from uasef_guard.conformal.targets import DEFAULT_TARGET, ErrorRate, EscalationBudget, SafetyRecall, Target

__all__ = ["DEFAULT_TARGET", "ErrorRate", "EscalationBudget", "SafetyRecall", "Target"]
