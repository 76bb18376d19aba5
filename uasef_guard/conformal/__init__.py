"""The mathematics: targets, and the ranks at which they put a threshold."""

from uasef_guard.conformal.targets import ErrorRate, EscalationBudget, SafetyRecall, Target

__all__ = ["ErrorRate", "EscalationBudget", "SafetyRecall", "Target"]
