"""The decision: answer or escalate, with no I/O."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from uasef_guard.answers.question import Arguments, Question
from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.calibration.weighting import Choice, Weights
from uasef_guard.conformal.cutoff import Key
from uasef_guard.core.calls import Call, Steps
from uasef_guard.core.decision import Decision, Finding, Mark, Reason
from uasef_guard.core.errors import InvalidInput
from uasef_guard.engine.assessment import Assessment
from uasef_guard.engine.early_stopping import Readings, Stopper
from uasef_guard.engine.scorer import Scorer
from uasef_guard.shift.novelty import Novelty
from uasef_guard.signals.base import Signal

_DEFAULT_POLICY = RiskPolicy()


@dataclass(frozen=True)
class Context:
    """What the caller says about a question."""

    specialty: str | None = None
    scenario: str | None = None
    source: str | None = None
    group: str | None = None
    idempotency_key: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not isinstance(value, str):
                raise InvalidInput(f"The {name} must be a string or None, not {type(value).__name__}.")


@dataclass(frozen=True)
class Conditions:
    """What a question is held against.

    Attributes:
        basis: A calibration, or a fixed rule that promises nothing.
        round_size: To stop early, the least calls in a round; 0 to ask for everything at once.
        objections: Grounds to escalate whatever the draft.
        is_promised: False if the traffic is known not to be the calibration's.
        mark: If the decision is to be audited. It then needs a score, even if it is out of scope.
    """

    basis: Calibration | Rule
    round_size: int = 0
    weights: Choice | None = None
    novelty: Novelty | None = None
    objections: tuple[Finding, ...] = ()
    is_promised: bool = True
    drifted: bool = False
    mark: Mark | None = None


def decide(question: Question, context: Context, method: Scorer, terms: Conditions) -> Steps[Decision]:
    """Assess a draft and hold it against the terms."""
    basis = terms.basis
    calibration = basis if isinstance(basis, Calibration) else None
    policy = calibration.policy if calibration else _DEFAULT_POLICY
    tier, scenario = policy.tier_of(context.specialty), policy.scenario_of(context.scenario)
    group = calibration.group_of(context.group, context.specialty, context.scenario) if calibration else None
    rule = plain = basis.rule_for(tier, scenario, group) if isinstance(basis, Calibration) else basis
    record = partial(
        _decision, question, context, tier, plain, tier_rank=policy.rank_of(tier), drifted=terms.drifted
    )
    objections = terms.objections
    if oddity := terms.novelty and terms.novelty.oddity(question.subject):
        detail = f"The question is unlike the calibration's cases: it {oddity}."
        detail += "" if terms.mark else " No model was asked."
        objections = (Finding(reason=Reason.OUT_OF_SCOPE, detail=detail), *objections)
        if not terms.mark:
            return record(plain, dict.fromkeys(method.hazards), list(objections))

    weighted, weights = None, None
    if calibration and terms.weights:
        weights = yield from _weigh(terms.weights, question.subject)
        weighted, rule = calibration.weighting.rule(plain, terms.weights, weights)
    keys_of = partial(
        _keys, method, calibration, calibration.tie_hash(question.subject) if calibration else None
    )
    assessed, bounds = Assessment(question, method), None
    if terms.round_size:
        typical = dict(zip(method.parts, calibration.origin.typical if calibration else (), strict=False))
        bounds = yield from Stopper(assessed, rule, keys_of, typical, terms.round_size).run()
    else:
        yield from assessed.ask(method.draws, method.parts)
    keys = keys_of(assessed.readings) if bounds is None else bounds
    keys = {hazard: key for hazard, key in keys.items() if math.isfinite(key.score)}
    changes, replies = list(_model_changes(assessed, calibration)), assessed.replies
    findings = [
        *(Finding(reason=Reason.MODEL_ERROR, detail=str(problem)) for problem in assessed.problems),
        *changes,
        *objections,
        *_without_threshold(rule, tier, weights),
        *_doubts(rule, keys, bounds is not None),
        *assessed.triggered,
    ]
    return record(
        rule,
        {hazard: keys[hazard].score if hazard in keys else None for hazard in method.hazards},
        [] if assessed.is_exempt else findings,
        draft=assessed.draft.reply.value,
        # Also if it ran to the end, since those that do are the close calls, and no fair sample.
        score_is_bound=bool(terms.round_size),
        guarantee=rule.guarantee if terms.is_promised and not changes else None,
        weighted_cp_used=weighted is not None,
        weighted_thresholds=weighted.thresholds if weighted else {},
        samples=tuple(sample.reply.value for sample in assessed.samples),
        dissent=tuple(sample.data for sample in assessed.dissent),
        mark=terms.mark and _filled(terms.mark, assessed),
        calls=sum(reply.calls for reply in replies),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
    )


def _decision(
    question: Question,
    context: Context,
    tier: str,
    plain: Rule,
    rule: Rule,
    scores: dict[str, float | None],
    findings: list[Finding],
    **fields: Any,
) -> Decision:
    only_hazard, thresholds = next(iter(scores)) if len(scores) == 1 else "", rule.thresholds
    return Decision(
        escalated=bool(findings),
        question=question.text,
        reasons=tuple(dict.fromkeys(finding.reason for finding in findings)),
        findings=tuple(findings),
        score=scores.get(only_hazard),
        threshold=thresholds.get(only_hazard),
        scores=scores,
        thresholds=thresholds,
        unweighted_thresholds=thresholds if rule is plain else plain.thresholds,
        tier=tier,
        **vars(context),
        **fields,
    )


def _filled(mark: Mark, assessed: Assessment) -> Mark:
    found = {
        "served": sorted(assessed.served),
        "fused": assessed.scorer.fused,
        "readings": {hazard: score for hazard, score in assessed.scores.items() if isinstance(score, list)},
        "tie_break": assessed.tie_break,
        "triggered": bool(assessed.triggered),
    }
    return mark.model_copy(update=found)


def _weigh(choice: Choice, question: str) -> Steps[Weights | None]:
    if choice.is_quick:
        return choice.weigh(question)
    (reply,) = yield [Call(choice.weigh, Arguments((question,), {}), is_model=False)]
    return None if reply.failure or math.isnan(reply.value[0]) else reply.value


def _keys(
    method: Scorer, calibration: Calibration | None, lot: float | None, readings: Readings
) -> dict[str, Key]:
    """For each hazard whose parts all have a reading."""

    def score_of(signal: Signal, hazard: str = "") -> float | None:
        if any(part not in readings for part in signal.parts):
            return None
        score = signal.combine([readings[part] for part in signal.parts])
        if not isinstance(score, list):
            return score
        assert calibration is not None
        return calibration.fused_score(hazard, score, lot or 0)

    tie_break = score_of(method.tie_breaker) if method.tie_breaker else None
    scores = {hazard: score_of(signal, hazard) for hazard, signal in method.hazards.items()}
    return {hazard: Key(score, tie_break, lot) for hazard, score in scores.items() if score is not None}


def _model_changes(assessed: Assessment, calibration: Calibration | None) -> Iterator[Finding]:
    if calibration and not calibration.covers(served := frozenset(assessed.served)):
        yield Finding(
            reason=Reason.MODEL_CHANGED,
            detail=f"The reply came from {'; '.join(sorted(served))}, but the calibration covers "
            f"{', or '.join(calibration.covered_models)}. To serve it, calibrate with a new run file: "
            "the old one holds the earlier model's answers.",
        )


def _without_threshold(rule: Rule, tier: str, weights: Weights | None) -> Iterator[Finding]:
    if rule.lacking:
        yield Finding(
            reason=Reason.UNCALIBRATED_TIER,
            detail=f"Questions like this one, in the {tier} tier, all escalate until the calibration has "
            f"{rule.lacking} more cases that need a human.",
        )
    elif weights is None and not all(rule.cutoffs.values()):
        yield Finding(reason=Reason.MODEL_ERROR, detail="The question's weight could not be had.")
    elif not all(rule.cutoffs.values()):
        yield Finding(
            reason=Reason.OUT_OF_SCOPE,
            detail="Too few of the calibration's cases are like this question to vouch for any answer. "
            "Label some of this traffic.",
        )


def _doubts(rule: Rule, keys: Mapping[str, Key], is_bound: bool) -> Iterator[Finding]:
    for hazard in filter(rule.cutoffs.get, rule.reached(keys)):
        name = f'The "{hazard}" score' if len(rule.cutoffs) > 1 else "The score"
        score, threshold = keys[hazard].score, rule.thresholds[hazard]
        verb = "ties with" if score == threshold else "is above"
        shown = f"{'at least ' * is_bound}{score:.3g}"
        yield Finding(
            reason=Reason.UNCERTAIN, detail=f"{name}, {shown}, {verb} the threshold, {threshold:.3g}."
        )
