"""Drafting and scoring an answer, with no I/O. Calibration and use both run this, so they can't differ."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from uasef_guard.answers import Answer, extract_answer
from uasef_guard.answers.extraction import RETRIEVED, field_name, parsed, unified
from uasef_guard.answers.question import QUESTION_NAMES, Question, text_of
from uasef_guard.answers.values import plain, strings_in
from uasef_guard.calibration.scored import WRONG
from uasef_guard.decision import Finding
from uasef_guard.errors import InvalidInput
from uasef_guard.reply import Call, Reply, Steps
from uasef_guard.signals import Agreement
from uasef_guard.signals.base import Evidence, Sample, Signal, Unscorable
from uasef_guard.signals.function import FunctionSignal, name_of
from uasef_guard.triggers import Triggers

SignalLike: TypeAlias = Signal | Callable[[str, Any], Any]


@dataclass(frozen=True)
class Method:
    """How drafts are scored."""

    hazards: Mapping[str, Signal]
    tie_breaker: Signal | None
    triggers: Triggers | None
    extract: Callable[[Any], Any] | None

    @classmethod
    def of(cls, signal: Any, tie_breaker: Any, triggers: Triggers | bool, extract: Any) -> "Method":
        """From a guard's arguments."""
        given = signal if isinstance(signal, Mapping) else {WRONG: Agreement() if signal is None else signal}
        if not given or not all(isinstance(name, str) and name.strip() for name in given):
            raise InvalidInput(
                'Name each hazard, as in signal={"wrong": Agreement(), "underspecified": ...}.'
            )
        if not isinstance(triggers, Triggers | bool):
            raise InvalidInput("triggers must be True, False or a Triggers.")
        if extract is not None and not callable(extract):
            raise InvalidInput("extract must be a function from the model's output to its answer.")
        method = cls(
            {hazard: _as_signal(each) for hazard, each in given.items()},
            None if tie_breaker is None else _as_signal(tie_breaker),
            Triggers() if triggers is True else triggers or None,
            extract,
        )
        if len({signal.draws for signal in method.signals} - {1}) > 1:
            raise InvalidInput("All Agreement signals of one guard share their samples: give them one count.")
        return method

    @property
    def signals(self) -> list[Signal]:
        """Each signal once, though it may serve several hazards."""
        return list(dict.fromkeys(filter(None, [*self.hazards.values(), self.tie_breaker])))

    @property
    def draws(self) -> int:
        return max(signal.draws for signal in self.signals)

    @property
    def top_logprobs(self) -> int | None:
        return max((s.top_logprobs for s in self.signals if s.top_logprobs is not None), default=None)

    @property
    def helpers(self) -> list[Any]:
        return [helper for signal in self.signals for helper in signal.helpers]

    def triggered(self, draft: Any, answer: Answer | None, question: Question) -> Sequence[Finding]:
        """What all the words of a draft set off, including the option that its letter stands for."""
        if self.triggers is None:
            return ()
        option = question.choices.get(answer.main, "") if answer else ""
        said = parsed(draft)
        if isinstance(said, dict):
            said = {name: value for name, value in said.items() if field_name(name) not in RETRIEVED}
        return self.triggers.check("\n\n".join([*strings_in(said), option]))

    def describe(self) -> dict[str, str]:
        named = [f"{hazard}: {signal.describe()}" for hazard, signal in sorted(self.hazards.items())]
        return {
            "the signal": "; ".join(named) if len(named) > 1 else self.signals[0].describe(),
            "the tie-breaker": self.tie_breaker.describe() if self.tie_breaker else "none",
            "the extract function": name_of(self.extract) if self.extract else "none",
            "the triggers": self.triggers.fingerprint() if self.triggers else "off",
        }


def _as_signal(signal: Any) -> Signal:
    return signal if isinstance(signal, Signal) else FunctionSignal(signal)


@dataclass(frozen=True)
class Assessment:
    """A draft and all that is known about it.

    Attributes:
        scores: Only those that could be had.
        problems: Why a score is missing. With any, the draft can't be released.
        triggered: What the draft's words set off.
        replies: Every reply, from the guarded model and the signals' own.
    """

    samples: Sequence[Sample]
    draft: Sample
    scores: dict[str, float]
    tie_break: float | None
    problems: Sequence[Unscorable]
    triggered: Sequence[Finding]
    replies: Sequence[Reply]

    @property
    def served(self) -> set[str]:
        """The models seen, with helpers marked, so that a change of roles is a change too."""
        drafting = {name for sample in self.samples for name in sample.reply.served}
        helping = {name for reply in self.replies[len(self.samples) :] for name in reply.served}
        return drafting | {f"{name}, as a helper" for name in helping}


def assess(question: Question, method: Method) -> Steps[Assessment]:
    """At most two rounds of calls: the samples and what doesn't wait for them, then the rest."""
    read = partial(_read, question=question, extract=method.extract)
    drafting = [Call(None, question.input, method.top_logprobs)] * method.draws
    drawn, *early = yield from _round([drafting, *(s.calls_with_draft(question) for s in method.signals)])
    if method.draws > 1 and text_of(question.asked) != question.text:
        raise InvalidInput(
            "The function changes its question, so its samples read each other. Work on a copy."
        )
    samples = [read(reply) for reply in drawn]
    answers = unified([sample.answer for sample in samples])
    samples = [replace(sample, answer=answer) for sample, answer in zip(samples, answers, strict=True)]
    draft = _leading(samples)
    replies = [*drawn, *(reply for group in early for reply in group)]
    scores: dict[Signal, float] = {}
    problems: list[Unscorable] = []
    if draft.answer is None:
        problems.append(Unscorable(f"There is no answer: {_why_no_answer(draft, question)}."))
    else:
        late = yield from _round([signal.calls_after_draft(question, draft) for signal in method.signals])
        replies += [reply for group in late for reply in group]
        for signal, before, after in zip(method.signals, early, late, strict=True):
            try:
                scores[signal] = _finite(
                    signal.score(Evidence(question, draft, samples, before + after, read))
                )
            except Unscorable as problem:
                problems.append(problem)
    return Assessment(
        samples=samples,
        draft=draft,
        scores={hazard: scores[signal] for hazard, signal in method.hazards.items() if signal in scores},
        tie_break=scores.get(method.tie_breaker) if method.tie_breaker else None,
        problems=problems,
        triggered=method.triggered(draft.data, draft.answer, question),
        replies=replies,
    )


def _round(groups: Sequence[list[Call]]) -> Steps[list[list[Reply]]]:
    calls = [call for group in groups for call in group]
    replies = iter((yield calls) if calls else [])
    return [list(islice(replies, len(group))) for group in groups]


def _read(reply: Reply, question: Question, extract: Callable[[Any], Any] | None) -> Sample:
    if reply.failure or reply.value is None:
        return Sample(reply, None, plain(reply.value, lenient=True))
    if extract is None:
        data = plain(_without_echoes(reply.value, question))
        return Sample(reply, extract_answer(data, question.choices), data)
    data = plain(_without_echoes(reply.value, question), lenient=True)
    # An empty reply is the model's failure, and shouldn't show up as a bug in the user's function.
    picked = None if isinstance(data, str) and not data.strip() else extract(reply.value)
    return Sample(reply, extract_answer(picked, question.choices) or extract_answer(picked), data)


def _without_echoes(output: Any, question: Question) -> Any:
    """A chain may pass its input along beside the answer, and that is not what the model said."""
    if not isinstance(output, Mapping):
        return output
    given = (
        question.asked
        if isinstance(question.asked, Mapping)
        else dict.fromkeys(QUESTION_NAMES, question.asked)
    )
    return {
        name: value
        for name, value in output.items()
        if name not in given or text_of(value) != text_of(given[name])
    }


def _leading(samples: Sequence[Sample]) -> Sample:
    """The first sample of the largest group; without any answer, the first that says something."""
    votes = Counter(sample.answer for sample in samples if sample.answer)
    return max(samples, key=lambda sample: (votes[sample.answer] if sample.answer else 0, bool(sample.data)))


def _why_no_answer(draft: Sample, question: Question) -> str:
    if draft.reply.failure:
        return draft.reply.failure
    if question.choices and any(text.strip() for text in strings_in(draft.data)):
        return "the reply picks none of the options, or several"
    return "the reply is empty"


def _finite(score: float) -> float:
    if not math.isfinite(score):
        raise Unscorable("The score is NaN or infinite.")
    return score
