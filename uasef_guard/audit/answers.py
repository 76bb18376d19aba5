"""The model's own answers: which options it confuses, and whether its confidence can be believed."""

import math
from collections import Counter

import numpy as np

from uasef_guard.audit.labels import MISSING
from uasef_guard.audit.subject import Subject, pick_of
from uasef_guard.calibration.scored import Numbers, default_hazard
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import NotEnoughData
from uasef_guard.evaluation.measures import Estimate, estimate

_YES_OR_NO = {"yes", "no", "maybe", "true", "false"}
_BINS, _LEAST_CHANCE = 10, 1e-6


class Classes(Record):
    """``confusion[reference][answer]`` counts cases, and ``accuracy`` is by reference."""

    accuracy: dict[str, Estimate]
    confusion: dict[str, dict[str, int]]


class Bin(Record):
    cases: int
    confidence: float
    accuracy: Estimate


class Probabilities(Record):
    """How good the confidence in a draft is. ``calibration_error`` is the expected one over ten bins."""

    source: str
    log_loss: float
    brier_score: float
    calibration_error: float
    bins: list[Bin]


def classes_of(subject: Subject) -> Classes:
    pairs = Counter(
        (reference, pick_of(result) if pick_of(result) in {*result.choices, *_YES_OR_NO} else "other")
        for reference, result, is_judged in zip(
            subject.references, subject.run.results, subject.judged, strict=True
        )
        if is_judged and result and result.answer and reference in {*result.choices, *_YES_OR_NO}
    )
    if not pairs:
        raise NotEnoughData("No graded case has options, or yes or no for its answer.")
    names = sorted({str(name) for pair in pairs for name in pair})
    confusion = {a: {b: pairs[a, b] for b in names} for a in names if any(pairs[a, b] for b in names)}
    totals = {name: sum(row.values()) for name, row in confusion.items()}
    return Classes(
        accuracy={name: estimate([pairs[name, name] / total], total) for name, total in totals.items()},
        confusion=confusion,
    )


def probabilities_of(subject: Subject) -> Probabilities:
    graded = subject.judged & (subject.votes[0] != MISSING)
    if not graded.any():
        raise NotEnoughData("No case has both an answer and a reference.")
    source, chances = _confidence(subject)
    chances, is_right = chances[graded], ~subject.cases.is_positive[graded]
    bin_of = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    bins = []
    for here in (bin_of == each for each in np.unique(bin_of)):
        accuracy = estimate([is_right[here].mean()], here.sum())
        bins.append(Bin(cases=here.sum(), confidence=chances[here].mean(), accuracy=accuracy))
    gaps = math.fsum(each.cases * abs(each.confidence - each.accuracy.value) for each in bins)
    return Probabilities(
        source=source,
        log_loss=-np.log(np.where(is_right, chances, 1 - chances).clip(_LEAST_CHANCE)).mean(),
        brier_score=((chances - is_right) ** 2).mean(),
        calibration_error=gaps / len(chances),
        bins=bins,
    )


def _confidence(subject: Subject) -> tuple[str, Numbers]:
    cases, signal = subject.cases, subject.run.origin.setup.get("the signal", "")
    scores = cases.scores[default_hazard(cases.scores)]
    is_stated = signal in ("Logprob(method=option)", "SelfCheck()")
    if not is_stated and subject.votes[1].shape[1] > 1:
        shares = [
            (votes.count(result.answer.key) + 0.5) / (len(votes) + 1) if result and result.answer else 0
            for result in subject.run.results
            for votes in [[*result.answers, *result.opinions] if result else []]
        ]
        source = "the share of the samples and opinions that back it, with half a vote added to each side"
        return source, np.array(shares)
    is_other = len(cases.scores) > 1 or signal.startswith(("Logprob", "Fusion", "Missing"))
    if not is_stated and (is_other or np.nanmin(scores) < 0 or np.nanmax(scores) > 1):
        raise NotEnoughData(
            'This signal gives no probability. Several samples do, and so does Logprob("option").'
        )
    return "one minus the score", 1 - scores
