"""What a calibration can be asked to guarantee."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

from uasef_guard.core.errors import InvalidInput

_MARGIN = 1e-6


def _check_share(target: object, field: str) -> None:
    value = getattr(target, field)
    if not isinstance(value, Real) or not _MARGIN <= float(value) <= 1 - _MARGIN:
        raise InvalidInput(
            f"{type(target).__name__}'s {field} must be a number between 0 and 1, both excluded, "
            f"not {value!r}. Write 95% as 0.95."
        )
    object.__setattr__(target, field, float(value))


@dataclass(frozen=True)
class SafetyRecall:
    """At least ``recall`` of the cases that need a human get one.

    Args:
        recall: A share, such as 0.95.
        confidence: The chance, over the draw of the cases, that the calibration keeps the guarantee.
            With None it is kept on average, and about 40% of calibrations fall a little short.
    """

    recall: float = 0.95
    confidence: float | None = 0.9

    def __post_init__(self) -> None:
        _check_share(self, "recall")
        if self.confidence is not None:
            _check_share(self, "confidence")


@dataclass(frozen=True)
class ErrorRate:
    """At most ``rate`` of the released answers needed a human, with this confidence.

    Args:
        rate: A share, such as 0.05.
        confidence: The chance, over the draw of the cases, that the calibration keeps the guarantee.
        planned_cases: How many cases there will be, if that is fixed before any is scored. The test is then
            sharper, and refuses any other number. By default you may add cases and try again at will.
    """

    rate: float = 0.05
    confidence: float = 0.9
    planned_cases: int | None = None

    def __post_init__(self) -> None:
        _check_share(self, "rate")
        _check_share(self, "confidence")
        planned = self.planned_cases
        if planned is not None:
            if isinstance(planned, bool) or not isinstance(planned, Integral) or planned < 1:
                raise InvalidInput(f"planned_cases must be a whole number from 1, not {planned!r}.")
            object.__setattr__(self, "planned_cases", int(planned))


@dataclass(frozen=True)
class EscalationBudget:
    """On average at most ``budget`` of the traffic is escalated for its score.

    Args:
        budget: A share, such as 0.1. It needs no labels, and says nothing of errors.
    """

    budget: float = 0.1

    def __post_init__(self) -> None:
        _check_share(self, "budget")


Target: TypeAlias = SafetyRecall | ErrorRate | EscalationBudget
DEFAULT_TARGET = SafetyRecall()
