"""How far a calibration's cases reach into the traffic that they were reweighted for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uasef_guard.calibration.reweighting import RELIABLE_FROM, Reweighting
from uasef_guard.calibration.thresholds import Thresholds
from uasef_guard.conformal import SafetyRecall
from uasef_guard.conformal.ranks import cases_needed
from uasef_guard.conformal.weighted import effective_count


@dataclass(frozen=True)
class Reach:
    """For the hazard that is worst off.

    Attributes:
        effective: How many equal cases the ``counted`` ones are worth, of the ``needed``.
        beyond: The share of the sample whose own weight makes it escalate, whatever its score.
    """

    effective: float
    counted: int
    needed: int
    beyond: float
    is_reliable: bool

    @classmethod
    def of(cls, thresholds: Thresholds, fitted: Reweighting) -> Self:
        found, sample = [], np.array(fitted.sample)
        is_beyond = np.zeros(len(sample), dtype=bool)
        for ladder in thresholds.pooled.ladders:
            weights = fitted.of_cases[ladder.rows]
            found.append((effective_count(weights), len(weights), cases_needed(ladder.alpha, None)))
            is_beyond |= sample > float(ladder.alpha) * (sample + weights.sum())
        is_recall = isinstance(thresholds.target, SafetyRecall)
        return cls(
            *min(found), float(is_beyond.mean()) if is_recall and len(sample) else 0, fitted.is_reliable
        )

    def __str__(self) -> str:
        worth = f"The {self.counted} cases that count are worth {self.effective:.1f}."
        beyond = f" {self.beyond:.0%} of the sample is too unlike them to be answered at any score."
        return worth + beyond * bool(self.beyond)

    @property
    def caution(self) -> str | None:
        if not self.is_reliable:
            return (
                f"A sample of fewer than {RELIABLE_FROM} distinct questions shows too little of the new "
                "traffic. Its weights only add escalations, and carry no guarantee."
            )
        if self.effective >= self.needed and self.beyond < 0.5:
            return None
        lack = f" The target needs {self.needed}." * (self.effective < self.needed)
        return f"Too few cases are like the new traffic. {self}{lack} Label some of it, and calibrate again."
