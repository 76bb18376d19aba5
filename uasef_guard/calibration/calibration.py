"""A calibration: scored cases, a target, and the thresholds that follow."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from uasef_guard.calibration import stored
from uasef_guard.calibration.arrays import scored_from_arrays
from uasef_guard.calibration.scored import Scored
from uasef_guard.calibration.stored import Origin
from uasef_guard.calibration.summary import mean_weights, review_load, summarise
from uasef_guard.calibration.thresholds import Rule, Thresholds
from uasef_guard.conformal import SafetyRecall, Target
from uasef_guard.conformal.cutoff import Key
from uasef_guard.conformal.lots import lot_of
from uasef_guard.decision import Guarantee
from uasef_guard.errors import InvalidInput, NotEnoughData
from uasef_guard.risk import RiskPolicy
from uasef_guard.storage import StrPath

DEFAULT_TARGET = SafetyRecall()
_Column: TypeAlias = Iterable[Any]


class Calibration:
    """Thresholds that keep a promise. Print one for its summary.

    Get one from ``guard.calibrate``, ``Calibration.from_scores`` or ``Calibration.load``. It never changes.
    """

    def __init__(self, cases: Scored, target: Target, policy: RiskPolicy, origin: Origin) -> None:
        self._origin = origin
        try:
            self._thresholds = Thresholds(cases, target, policy)
        except NotEnoughData as error:
            _keep_scores(error, cases)
            raise

    @classmethod
    def from_scores(
        cls,
        scores: _Column | Mapping[str, _Column],
        needs_human: _Column | Mapping[str, _Column] | None = None,
        target: Target = DEFAULT_TARGET,
        questions: _Column | None = None,
        specialties: _Column | None = None,
        *,
        scenarios: _Column | None = None,
        tie_breaks: _Column | None = None,
        policy: RiskPolicy | None = None,
    ) -> "Calibration":
        """Calibrate on scores of your own, with no model.

        Args:
            scores: One for each case, higher for more doubt; or a mapping of such, one for each hazard.
            needs_human: Labels in the same shape. ``EscalationBudget`` needs none.
            questions: They break ties, and repeats of one count once.
            tie_breaks: A second score, which breaks ties before the questions do.

        Raises:
            NotEnoughData: The cases can't support the target.
        """
        cases = scored_from_arrays(scores, needs_human, questions, specialties, scenarios, tie_breaks)
        return cls(cases, target, policy or RiskPolicy(), Origin())

    @classmethod
    def load(cls, path: StrPath) -> "Calibration":
        return cls(*stored.load(Path(path)))

    def save(self, path: StrPath, *, include_questions: bool = True) -> None:
        """Write versioned JSON, atomically. Leaving out the questions changes no decision."""
        stored.save(
            Path(path), self._thresholds.cases, self.target, self.policy, self._origin, include_questions
        )

    def retarget(self, target: Target) -> "Calibration":
        """A calibration for another target, from the same scores.

        The promise assumes that the target was chosen before the result was seen.
        """
        return Calibration(self._thresholds.cases, target, self.policy, self._origin)

    @property
    def target(self) -> Target:
        return self._thresholds.target

    @property
    def policy(self) -> RiskPolicy:
        return self._thresholds.policy

    @property
    def guarantee(self) -> Guarantee | None:
        """The promise of the pooled thresholds."""
        return self._thresholds.pooled.guarantee

    @property
    def thresholds(self) -> dict[str, float | None]:
        """The pooled, unweighted threshold of each hazard."""
        return self._thresholds.pooled.thresholds

    @property
    def threshold(self) -> float | None:
        """The pooled, unweighted threshold; None with several hazards."""
        first, *others = self.thresholds.values()
        return None if others else first

    @property
    def weights(self) -> dict[str, dict[str, float]]:
        """For each hazard whose signal is a ``Fusion``, the mean weight of each of its parts."""
        return mean_weights(self._thresholds.cases, self._origin)

    @cached_property
    def review_load(self) -> float:
        """The share of the calibration's own cases that would be escalated, for any reason."""
        return review_load(self._thresholds, self._origin)

    def should_escalate(
        self,
        score: SupportsFloat | Mapping[str, SupportsFloat] | None,
        question: str | None = None,
        specialty: str | None = None,
        *,
        scenario: str | None = None,
        tie_break: float | None = None,
    ) -> bool:
        """Whether a score, or a mapping of each hazard's score, goes to a human. NaN and None do.

        Without the question, a tie at the threshold goes the way that keeps the promise.
        """
        rule = self._rule(self.policy.tier_of(specialty), self.policy.scenario_of(scenario))
        scores = score if isinstance(score, Mapping) else {next(iter(rule.cutoffs)): score}
        if scores.keys() != rule.cutoffs.keys():
            raise InvalidInput(f"Give a score for each hazard, as a mapping: {', '.join(rule.cutoffs)}.")
        numbers = {hazard: math.nan if value is None else float(value) for hazard, value in scores.items()}
        if not all(map(math.isfinite, [*numbers.values(), tie_break or 0])):
            return True
        return bool(rule.reached({h: Key(n, tie_break, self._lot(question)) for h, n in numbers.items()}))

    def _rule(self, tier: str, scenario: str | None) -> Rule:
        return self._thresholds.rule(tier, scenario)

    def _fused(self, hazard: str, readings: list[float], lot: float) -> float:
        return float(self._thresholds.cases.weights[hazard].scores(np.array(readings), np.array(lot)))

    def _lot(self, question: str | None) -> float | None:
        return lot_of(self._thresholds.cases.salt, question) if question else None

    def __str__(self) -> str:
        return summarise(self._thresholds, self._origin)

    def __repr__(self) -> str:
        return f"<Calibration of {len(self._thresholds.cases)} cases for {self.target}>"


def _keep_scores(error: NotEnoughData, cases: Scored) -> None:
    has_labels = bool(cases.is_labelled.any())
    rows = np.flatnonzero(cases.has_score & (cases.is_labelled | (not has_labels)))
    scores = {hazard: cases.scores[hazard][rows].tolist() for hazard in cases.scores}
    labels = {h: (cases.is_positive & cases.counts_for.where(h))[rows].tolist() for h in scores}
    first, *others = scores
    error.scores = scores if others else scores[first]
    if has_labels:
        error.needs_human = labels if others else labels[first]
