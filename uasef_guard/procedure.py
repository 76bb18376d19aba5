"""The decision: answer or escalate, with no I/O."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from uasef_guard.answers.question import Question
from uasef_guard.assessment import Assessment
from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.conformal.cutoff import Key
from uasef_guard.decision import Decision, Finding, Reason
from uasef_guard.early_stopping import Readings, Stopper
from uasef_guard.errors import InvalidInput
from uasef_guard.method import Method
from uasef_guard.reply import Steps
from uasef_guard.risk import RiskPolicy, canonical
from uasef_guard.signals.base import Signal

_DEFAULT_POLICY = RiskPolicy()


@dataclass(frozen=True)
class Context:
    """What the caller says about a question."""

    specialty: str | None = None
    scenario: str | None = None
    source: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not isinstance(value, str):
                raise InvalidInput(f"The {name} must be a string or None, not {type(value).__name__}.")


def decide(
    question: Question, context: Context, method: Method, basis: Calibration | Rule, round_size: int = 0
) -> Steps[Decision]:
    """Assess a draft and hold it against a calibration, or against a fixed rule that promises nothing.

    Args:
        round_size: To stop early, the least calls in a round; 0 to ask for everything at once.
    """
    calibration = basis if isinstance(basis, Calibration) else None
    policy = calibration.policy if calibration else _DEFAULT_POLICY
    tier, scenario = policy.tier_of(context.specialty), policy.scenario_of(context.scenario)
    rule = basis._rule(tier, scenario) if isinstance(basis, Calibration) else basis
    keys_of = partial(_keys, method, calibration, calibration._lot(question.text) if calibration else None)

    assessed, bounds = Assessment(question, method), None
    if round_size:
        typical = dict(zip(method.parts, calibration._origin.typical if calibration else (), strict=False))
        bounds = yield from Stopper(assessed, rule, keys_of, typical, round_size).run()
    else:
        yield from assessed.ask(method.draws, method.parts)
    keys = keys_of(assessed.readings) if bounds is None else bounds
    keys = {hazard: key for hazard, key in keys.items() if math.isfinite(key.score)}
    scores = {hazard: keys[hazard].score if hazard in keys else None for hazard in method.hazards}
    replies = assessed.replies
    changes = list(_model_changes(assessed, calibration))
    findings = [
        *(Finding(reason=Reason.MODEL_ERROR, detail=str(problem)) for problem in assessed.problems),
        *changes,
        *_doubts(rule, keys, tier, bounds is not None),
        *assessed.triggered,
    ]
    only_hazard = next(iter(method.hazards)) if len(method.hazards) == 1 else ""
    return Decision(
        escalated=bool(findings),
        question=question.text,
        draft=assessed.draft.reply.value,
        reasons=tuple(dict.fromkeys(finding.reason for finding in findings)),
        findings=tuple(findings),
        score=scores.get(only_hazard),
        score_is_bound=bounds is not None,
        threshold=rule.thresholds.get(only_hazard),
        scores=scores,
        thresholds=rule.thresholds,
        guarantee=None if changes or is_other_source(context, calibration) else rule.guarantee,
        tier=tier,
        specialty=context.specialty,
        scenario=context.scenario,
        source=context.source,
        samples=tuple(sample.reply.value for sample in assessed.samples),
        calls=sum(reply.calls for reply in replies),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
    )


def _keys(
    method: Method, calibration: Calibration | None, lot: float | None, readings: Readings
) -> dict[str, Key]:
    """For each hazard whose parts all have a reading."""

    def score_of(signal: Signal, hazard: str = "") -> float | None:
        if any(part not in readings for part in signal.parts):
            return None
        score = signal.combine([readings[part] for part in signal.parts])
        if not isinstance(score, list):
            return score
        assert calibration is not None
        return calibration._fused(hazard, score, lot or 0)

    tie_break = score_of(method.tie_breaker) if method.tie_breaker else None
    scores = {hazard: score_of(signal, hazard) for hazard, signal in method.hazards.items()}
    return {hazard: Key(score, tie_break, lot) for hazard, score in scores.items() if score is not None}


def is_other_source(context: Context, calibration: Calibration | None) -> bool:
    """Whether the caller says that the question is not from the traffic that was calibrated."""
    calibrated = calibration._origin.source if calibration else None
    return bool(calibrated and context.source and canonical(calibrated) != canonical(context.source))


def _model_changes(assessed: Assessment, calibration: Calibration | None) -> Iterator[Finding]:
    known = calibration._origin.served if calibration else []
    if known and (new := assessed.served.difference(known)):
        yield Finding(
            reason=Reason.MODEL_CHANGED,
            detail=f"The reply came from {'; '.join(sorted(new))}, but the calibration is of "
            f"{'; '.join(known)}. Calibrate again.",
        )


def _doubts(rule: Rule, keys: Mapping[str, Key], tier: str, is_bound: bool) -> Iterator[Finding]:
    if rule.lacking:
        yield Finding(
            reason=Reason.UNCALIBRATED_TIER,
            detail=f"Questions like this one, in the {tier} tier, all escalate until the calibration has "
            f"{rule.lacking} more cases that need a human.",
        )
        return
    for hazard in rule.reached(keys):
        name = f'The "{hazard}" score' if len(rule.cutoffs) > 1 else "The score"
        score, threshold = keys[hazard].score, rule.thresholds[hazard]
        verb = "ties with" if score == threshold else "is above"
        shown = f"{'at least ' * is_bound}{score:.3g}"
        yield Finding(
            reason=Reason.UNCERTAIN, detail=f"{name}, {shown}, {verb} the threshold, {threshold:.3g}."
        )
