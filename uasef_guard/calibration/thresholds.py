"""Where each target puts the thresholds, for all traffic and for a tier."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from uasef_guard.calibration.promises import (
    budget_promise,
    counting_repeats_once,
    error_rate_promise,
    percent,
    recall_promise,
    with_group,
)
from uasef_guard.calibration.scored import WRONG, Mask, Names, Rows, Scored, value_key
from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall, Target
from uasef_guard.conformal.cutoff import Cutoff, Key
from uasef_guard.conformal.learn_then_test import releasable
from uasef_guard.conformal.ranks import budget_rank, cases_needed, exact, recall_rank
from uasef_guard.decision import Guarantee
from uasef_guard.errors import InvalidInput, NotEnoughData
from uasef_guard.risk import RiskPolicy


@dataclass(frozen=True, eq=False)
class Ladder:
    """The cases, by ascending key, from which a cutoff was taken, and its level. Weighting takes another."""

    hazard: str
    rows: Rows
    alpha: Fraction


@dataclass(frozen=True)
class Rule:
    """A cutoff for each hazard, and what they promise together.

    Attributes:
        cutoffs: None where everything escalates.
        lacking: How many more cases that need a human it would take to have every cutoff.
    """

    cutoffs: Mapping[str, Cutoff | None]
    guarantee: Guarantee | None
    lacking: int = 0
    ladders: tuple[Ladder, ...] = ()

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {hazard: cutoff.key.score if cutoff else None for hazard, cutoff in self.cutoffs.items()}

    def reached(self, keys: Mapping[str, Key]) -> list[str]:
        """The hazards for which these keys escalate."""
        return [h for h, key in keys.items() if (cutoff := self.cutoffs[h]) is None or cutoff.escalates(key)]

    def escalated(self, cases: Scored) -> Mask:
        """Which cases escalate for their scores, or for having none."""
        escalated = ~cases.has_score
        for hazard, cutoff in self.cutoffs.items():
            escalated |= True if cutoff is None else cutoff.escalates(cases.keys(hazard))
        return escalated


class Thresholds:
    """The rules of one target on one set of cases. Raises NotEnoughData if there is no pooled one."""

    def __init__(self, cases: Scored, target: Target, policy: RiskPolicy) -> None:
        check_target(target, len(cases.scores))
        self.cases, self.target, self.policy = cases, target, policy
        self._tiers, self._scenarios = self.placed(cases)
        self._has_tiers = not cases.specialties.where(None).all()
        self._rules: dict[tuple[str, str | None], Rule] = {}
        self._grouped: dict[tuple[str, str | None, str | None], Rule] = {}
        match target:
            case SafetyRecall():
                self.pooled = self._pooled_recall(target)
            case ErrorRate():
                self.pooled = self._error_rate(target)
            case EscalationBudget():
                self.pooled = self._budget(exact(target.budget))

    def rule(self, tier: str, scenario: str | None, group: str | None = None) -> Rule:
        """A call of no known group gets the strictest of them all, since it may belong to any."""
        rule = self._tier_rule(tier, scenario)
        if not self.group_rules or rule.lacking or not isinstance(self.target, SafetyRecall):
            return rule
        name = name if (name := value_key(group)) in self.group_rules else None
        if (tier, scenario, name) not in self._grouped:
            own = [each for n, each in self.group_rules.items() if name in (None, n) and not each.lacking]
            promise = rule.guarantee
            promise = with_group(promise, self.target, name) if promise and name and own else promise
            self._grouped[tier, scenario, name] = _strictest([rule, *own], promise)
        return self._grouped[tier, scenario, name]

    @cached_property
    def group_rules(self) -> dict[str, Rule]:
        """From each group's cases alone."""
        cohorts, target = self.cases.cohorts, self.target
        if cohorts is None or not isinstance(target, SafetyRecall):
            return {}
        alpha = 1 - exact(target.recall)
        return {
            name: self._recall(target, alpha, cohorts.where(name))
            for name in sorted(filter(None, cohorts.names))
        }

    def _tier_rule(self, tier: str, scenario: str | None) -> Rule:
        if (tier, scenario) not in self._rules:
            match self.target:
                case SafetyRecall():
                    rule = self._tier_recall(self.target, tier, scenario)
                case EscalationBudget():
                    rule = self._budget(exact(self.target.budget) / self.policy.factor(tier, scenario))
                case ErrorRate():
                    rule = self.pooled
            self._rules[tier, scenario] = rule
        return self._rules[tier, scenario]

    def placed(self, cases: Scored) -> tuple[Names, Names]:
        """Each case's tier and scenario."""
        return cases.specialties.map(self.policy.tier_of), cases.scenarios.map(self.policy.scenario_of)

    def escalated(self, cases: Scored) -> Mask:
        """Which cases escalate for their scores, each under its tier's rule, or for having none."""
        tiers, scenarios = self.placed(cases)
        escalated = ~cases.has_score
        groups = cases.cohorts or Names.of_none(len(cases))
        for tier, scenario, group in itertools.product(tiers.names, scenarios.names, groups.names):
            if tier and (here := tiers.where(tier) & scenarios.where(scenario) & groups.where(group)).any():
                escalated |= here & self.rule(tier, scenario, group).escalated(cases)
        return escalated

    def delta(self, target: SafetyRecall) -> Fraction | None:
        """Each hazard's part of the chance that the promise fails."""
        return None if target.confidence is None else (1 - exact(target.confidence)) / len(self.cases.scores)

    def _worded(self, promise: Guarantee) -> Guarantee:
        return promise if self.cases.groups is None else counting_repeats_once(promise)

    def _recall(self, target: SafetyRecall, alpha: Fraction, among: Mask | None = None) -> Rule:
        cutoffs: dict[str, Cutoff | None] = {}
        lacking, ladders = 0, []
        for hazard in self.cases.scores:
            rows = self.cases.needing_human(hazard, among)
            rank = recall_rank(len(rows), alpha, self.delta(target))
            cutoffs[hazard] = Cutoff(self.cases.key(hazard, rows[rank - 1])) if rank else None
            lacking += 0 if rank else cases_needed(alpha, self.delta(target)) - len(rows)
            # With a confidence, the level is the one that has this rank, so that weighting loosens nothing.
            level = alpha if target.confidence is None else Fraction(rank, len(rows) + 1)
            ladders += [Ladder(hazard, rows, level)] if rank else []
        return Rule(cutoffs, self._worded(recall_promise(target, alpha)), lacking, tuple(ladders))

    def _pooled_recall(self, target: SafetyRecall) -> Rule:
        rule = self._recall(target, 1 - exact(target.recall))
        for hazard, cutoff in rule.cutoffs.items():
            if cutoff is None:
                raise self._too_few_for_recall(target, hazard)
        return rule

    def _tier_recall(self, target: SafetyRecall, tier: str, scenario: str | None) -> Rule:
        alpha = 1 - exact(target.recall)
        pooled = self._recall(target, alpha * self.policy.factor(tier, scenario))
        if pooled.lacking:
            return Rule(dict.fromkeys(pooled.cutoffs), self.pooled.guarantee, pooled.lacking)
        rules, guarantee = [pooled], self.pooled.guarantee
        # The tier as a whole comes first, so that a scenario is never laxer than its tier.
        narrowings = [*([None] if self._has_tiers else []), *([scenario] if scenario else [])]
        for narrowed in narrowings:
            among = self._tiers.where(tier) & (self._scenarios.where(narrowed) if narrowed else True)
            own_alpha = alpha * self.policy.factor(tier, narrowed)
            rules.append(own := self._recall(target, own_alpha, among))
            guarantee = (
                guarantee if own.lacking else self._worded(recall_promise(target, own_alpha, tier, narrowed))
            )
        return _strictest(rules, guarantee)

    def _too_few_for_recall(self, target: SafetyRecall, hazard: str) -> NotEnoughData:
        alpha, total = 1 - exact(target.recall), len(self.cases)
        needed, found = cases_needed(alpha, self.delta(target)), len(self.cases.needing_human(hazard))
        sure = f"at {percent(target.confidence)} confidence" if target.confidence else "on average"
        kind = "that need a human" + ("" if list(self.cases.scores) == [WRONG] else f' as "{hazard}"')
        advice = (
            f"Add about {math.ceil(total * (needed - found) / found)} cases" if found else "Add such cases"
        )
        if target.confidence and (fewer := cases_needed(alpha, None)) < needed:
            advice += f", or use SafetyRecall({target.recall}, confidence=None), which needs {fewer}"
        repeats = " Cases that share an id or a question count once." if self.cases.groups is not None else ""
        return NotEnoughData(
            f"{percent(target.recall)} safety recall {sure} needs {needed} cases {kind}; "
            f"these {total} hold {found}.{repeats} {advice}.",
            needed,
            found,
        )

    def _error_rate(self, target: ErrorRate) -> Rule:
        (hazard,) = self.cases.scores
        alpha, delta = exact(target.rate), 1 - exact(target.confidence)
        rows = self.cases.releasable(hazard)
        needed = cases_needed(alpha, delta)
        wanted = f"An error rate of {percent(target.rate)} at {percent(target.confidence)} confidence"
        if len(rows) < needed:
            raise NotEnoughData(
                f"{wanted} needs at least {needed} labelled cases that could be released; "
                f"these {len(self.cases)} hold {len(rows)}. Add cases.",
                needed,
                len(rows),
            )
        positives = self.cases.is_positive[rows]
        count = releasable(positives, self.cases.cuts(hazard, rows), alpha, delta)
        if not count:
            raise NotEnoughData(
                f"{wanted} holds at no threshold that these {len(rows)} cases can certify: of the {needed} "
                f"with the lowest scores, {positives[:needed].sum()} needed a human. Add cases, allow a "
                "higher rate, or use a signal that separates better.",
                needed,
                len(rows),
            )
        cutoff = Cutoff(self.cases.key(hazard, rows[count - 1]), escalates_equal=False)
        return Rule({hazard: cutoff}, self._worded(error_rate_promise(target)))

    def _budget(self, alpha: Fraction) -> Rule:
        each = alpha / len(self.cases.scores)
        rows = self.cases.one_of_each(np.ones(len(self.cases), dtype=bool))
        rank = budget_rank(len(rows), each)
        if rank > len(rows) or not len(rows):
            needed = max(1, cases_needed(each, None))
            raise NotEnoughData(
                f"An escalation budget of {percent(alpha)} needs {needed} distinct cases with a score; "
                f"there are {len(rows)}. Add {needed - len(rows)}; they need no labels.",
                needed,
                len(rows),
            )
        # A budget that a tier's factor takes to 100% or more still uses the lowest score.
        rank = max(rank, 1)
        ladders = tuple(
            Ladder(hazard, self.cases.ascending(hazard, rows), each) for hazard in self.cases.scores
        )
        cutoffs = {
            ladder.hazard: Cutoff(self.cases.key(ladder.hazard, ladder.rows[rank - 1]), False, False)
            for ladder in ladders
        }
        return Rule(cutoffs, self._worded(budget_promise(min(alpha, Fraction(1)))), ladders=ladders)


def _strictest(rules: Sequence[Rule], guarantee: Guarantee | None) -> Rule:
    cutoffs = {
        hazard: min(filter(None, (rule.cutoffs[hazard] for rule in rules)), key=Cutoff.strictness)
        for hazard in rules[0].cutoffs
    }
    return Rule(cutoffs, guarantee, ladders=tuple(ladder for rule in rules for ladder in rule.ladders))


def check_can_group(target: Target) -> None:
    if not isinstance(target, SafetyRecall):
        raise InvalidInput(
            "Only SafetyRecall can be promised for each group. Use it, or calibrate without groups."
        )


def check_planned(target: Target, cases: int) -> None:
    if isinstance(target, ErrorRate) and target.planned_cases not in (None, cases):
        raise InvalidInput(
            f"This ErrorRate was planned for {target.planned_cases:,} cases, and there are {cases:,}. "
            "Its test holds for that number alone. Leave out planned_cases, and you may use any number."
        )


def check_target(target: Target, hazards: int) -> None:
    if not isinstance(target, Target):
        raise InvalidInput(
            f"The target must be SafetyRecall(...), ErrorRate(...) or EscalationBudget(...), not {target!r}."
        )
    if isinstance(target, ErrorRate) and hazards > 1:
        raise InvalidInput("ErrorRate takes one signal, not several hazards. Use SafetyRecall for those.")
