"""Asking in small rounds, until no further reply could change the verdict or the released answer.

A score never falls when a reading rises, so the readings that are missing give it a lowest and a highest
value. If the lowest escalates, or the highest is released and the draft is fixed, the rest is not needed.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from uasef_guard.calibration.thresholds import Rule
from uasef_guard.conformal.cutoff import Key
from uasef_guard.core.calls import Steps
from uasef_guard.engine.assessment import Assessment
from uasef_guard.signals.agreement import check_can_differ, group_sizes
from uasef_guard.signals.base import Part

Readings: TypeAlias = dict[Part, float]


@dataclass(frozen=True)
class Stopper:
    """Works through one assessment.

    Attributes:
        keys: What the rule compares, for each hazard, given a reading of every part.
        typical: The parts' mean readings in the calibration, which only affect the order of asking.
        least: Calls in a round, at least.
    """

    assessment: Assessment
    rule: Rule
    keys: Callable[[Readings], dict[str, Key]]
    typical: Mapping[Part, float]
    least: int

    def run(self) -> Steps[dict[str, Key] | None]:
        """The keys at the bound that settled the verdict; None if everything was asked."""
        assessment, scorer = self.assessment, self.assessment.scorer
        while True:
            sizes, drawn = list(group_sizes(assessment.samples).values()), len(assessment.samples)
            left, is_fixed = scorer.draws - drawn, self._is_fixed(sizes, drawn)
            # "B) Metformin" would give way to a later "B" of its group.
            is_fixed &= not (left and sizes and getattr(assessment.draft.answer, "label", None))
            if drawn and scorer.agreements and sizes:
                check_can_differ(assessment.draft)
            if is_fixed and not assessment.can_be_scored:
                return None
            if is_fixed:
                yield from assessment.ask(0, [part for part in self._pending() if self._is_free(part, left)])
                if not left and not self._pending():
                    return None
            low, high = self._bounds(sizes, drawn)
            can_escalate = drawn and not assessment.is_exempt
            if can_escalate and (self._escalates(low) or (is_fixed and self._is_stopped_anyway())):
                return self.keys(low)
            if is_fixed and self._is_released(high):
                return self.keys(high)
            if parts := self._next_parts(low, high, left) if is_fixed else []:
                yield from assessment.ask(0, parts)
            else:
                yield from assessment.ask(self._next_draws(sizes, drawn), [])

    def _pending(self) -> list[Part]:
        known = self.assessment.readings.keys() | self.assessment.unscorable.keys()
        return [part for part in self.assessment.scorer.parts if part not in known]

    def _is_free(self, part: Part, left: int) -> bool:
        return not part.helpers and not part.judges_the_draft and (part.draws == 1 or not left)

    def _is_fixed(self, sizes: Sequence[int], drawn: int) -> bool:
        """Whether no group can still take the lead. Of two equal ones the earlier leads."""
        left = self.assessment.scorer.draws - drawn
        if not left or not sizes:
            return not left
        top = sizes.index(max(sizes))
        return max([0, *sizes[top + 1 :], *(size + 1 for size in sizes[:top])]) + left <= sizes[top]

    def _is_stopped_anyway(self) -> bool:
        return bool(self.assessment.unscorable or self.assessment.triggered)

    def _bounds(self, sizes: Sequence[int], drawn: int) -> tuple[Readings, Readings]:
        scorer, known = self.assessment.scorer, self.assessment.readings
        low = {part: 0.0 if part.always_scores else -math.inf for part in scorer.parts} | known
        high = {part: 1.0 if part.always_scores else math.inf for part in scorer.parts} | known
        for agreement in scorer.agreements:
            low[agreement] = agreement.of_groups(_joined_by(sizes, scorer.draws - drawn))
            high[agreement] = agreement.of_groups(sizes)
        return low, high

    def _escalates(self, low: Readings) -> bool:
        return bool(self.rule.reached(self.keys(low)))

    def _is_released(self, high: Readings) -> bool:
        """A part that can fail might yet escalate the draft, whatever its weight."""
        return math.inf not in high.values() and not self._escalates(high)

    def _next_draws(self, sizes: Sequence[int], drawn: int) -> int:
        """The fewest that could settle anything, if all joined the largest group or none did."""
        scorer = self.assessment.scorer
        left, was_fixed = scorer.draws - drawn, self._is_fixed(sizes, drawn)
        has_others = any(part.draws == 1 for part in self._pending())
        # A judge takes a call for each round, and may not see a pair alike in another batch.
        for count in () if scorer.match and scorer.match.is_judge else range(self.least, left):
            agreeing = _joined_by(sizes, count)
            if self._is_fixed(agreeing, drawn + count) and (
                (has_others and not was_fixed) or self._is_released(self._bounds(agreeing, drawn + count)[1])
            ):
                return count
            if self._escalates(self._bounds([*sizes, *[1] * count], drawn + count)[0]):
                return count
            if was_fixed and has_others:
                return count
        return left

    def _next_parts(self, low: Readings, high: Readings, left: int) -> list[Part]:
        """The fewest of the most useful parts that could settle it; none if more samples are of more use."""
        pending = self._pending()
        if functions := [part for part in pending if part.draws == 1 and not part.helpers]:
            return functions
        scope = _Scope(self, low, high)
        use = {
            part: scope.use_of(part) / (left if part.draws > 1 else 1)
            for part in pending
            if part.always_scores
        }
        ranked = sorted((part for part in use if use[part] > 0), key=use.__getitem__, reverse=True)
        if not ranked:
            # Then only a part that can fail, or the tie-breaker, still matters.
            others = [part for part in pending if part.draws == 1]
            return [part for part in others if not part.always_scores] or ([] if left else others)
        if ranked[0].draws > 1:
            return []
        ranked = [part for part in ranked if part.draws == 1]
        if any(part.match and part.match.is_judge for part in ranked):
            return ranked
        for count in range(self.least, len(ranked)):
            if scope.could_close(ranked[:count]):
                return ranked[:count]
        return ranked


class _Scope:
    """The hazards that bounded readings could still put on either side of their thresholds."""

    def __init__(self, stopper: Stopper, low: Readings, high: Readings) -> None:
        self._stopper, self._low, self._high = stopper, low, high
        self._lowest, self._highest = stopper.keys(low), stopper.keys(high)
        self._open = [h for h in stopper.rule.reached(self._highest) if self._highest[h].score < math.inf]

    def use_of(self, part: Part) -> float:
        """How much of the way to either verdict its reading is expected to go."""
        raised, lowered = self._moved([part])
        chance, use = min(max(self._stopper.typical.get(part, 0.5), 0.01), 0.99), 0.0
        for hazard in self._open:
            threshold = self._stopper.rule.thresholds[hazard] or 0
            low, high = self._lowest[hazard].score, self._highest[hazard].score
            up, down = raised[hazard].score - low, high - lowered[hazard].score
            use += chance * _share(up, threshold - low) + (1 - chance) * _share(down, high - threshold)
        return use

    def could_close(self, parts: Sequence[Part]) -> bool:
        raised, lowered = self._moved(parts)
        rule = self._stopper.rule
        return bool(rule.reached(raised)) or not set(self._open) <= set(rule.reached(lowered))

    def _moved(self, parts: Sequence[Part]) -> tuple[dict[str, Key], dict[str, Key]]:
        """The lowest keys if these parts read high, and the highest if they read low."""
        return (
            self._stopper.keys(self._low | {part: self._high[part] for part in parts}),
            self._stopper.keys(self._high | {part: self._low[part] for part in parts}),
        )


def _share(step: float, way: float) -> float:
    return step / max(step, way) if step > 0 else 0.0


def _joined_by(sizes: Sequence[int], count: int) -> list[int]:
    """The groups after this many samples join the leading one."""
    joined = list(sizes) or [0]
    joined[joined.index(max(joined))] += count
    return joined
