"""Drafting and scoring an answer, with no I/O. Calibration and use both run this, so they can't differ."""

import math
import re
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import combinations

from uasef_guard.answers.answer import EXEMPT
from uasef_guard.answers.question import Question
from uasef_guard.core.calls import UNNAMED, Call, Reply, Steps
from uasef_guard.core.decision import Finding
from uasef_guard.core.errors import InvalidInput
from uasef_guard.engine.samples import read, read_all, why_no_answer
from uasef_guard.engine.scorer import Scorer
from uasef_guard.meaning import Meaning
from uasef_guard.meaning.comparisons import Comparisons
from uasef_guard.signals.agreement import Agreement, group_sizes
from uasef_guard.signals.base import Evidence, Part, Sample, Score, Signal, Unscorable
from uasef_guard.signals.second_opinion import Opinion

_NO_CALL = Reply(calls=0)
# Marks a model that a scoring function calls, and in version 1 files any helper.
HELPER = ", as a helper"
# Mocks send a constant as a response's id, and some servers draw it from a thousand.
_UNIQUE_ID = re.compile(r"(?=[A-Za-z-]{0,64}\d)[A-Za-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}")


class Assessment:
    """All that is known about one question so far.

    Attributes:
        draft_at: The first sample of the largest group; without any answer, the first that says something.
        readings: Of the parts that have been scored.
        unscorable: Why others that were tried have none.
    """

    def __init__(self, question: Question, scorer: Scorer) -> None:
        self.question, self.scorer = question, scorer
        self.samples: list[Sample] = []
        self.draft_at = 0
        self.readings: dict[Part, float] = {}
        self.unscorable: dict[Part, Unscorable] = {}
        self._replies: dict[Part, Reply] = {}
        self._opinions: dict[Part, Sample] = {}
        self._comparisons = Comparisons(question.text)
        self._kept: dict[Part, list[str]] = {}

    def ask(self, draws: int, parts: Sequence[Part]) -> Steps[None]:
        """Draw more samples, and score these parts. Only what needs the draft waits for a second round."""
        drafting = [Call(None, self.question.input, self.scorer.top_logprobs)] * draws
        drawn = yield from self._round(drafting, [part for part in parts if not part.judges_the_draft], None)
        if drawn:
            yield from self._add_samples(drawn)
        draft = self.draft
        if not self.can_be_scored:
            return
        assert draft.answer is not None
        yield from self._round([], [part for part in parts if part.judges_the_draft], draft)
        opinions = [part for part in parts if isinstance(part, Opinion)]
        for part in opinions:
            self._opinions[part] = read(self._replies[part], self.question, self.scorer.extract)
        for match in dict.fromkeys(part.match for part in opinions if part.match):
            said = filter(None, (self._opinions[part].answer for part in opinions if part.match is match))
            yield from self._comparisons.make(match, [(opinion, draft.answer) for opinion in said])
        self._score(parts, draft)

    def _round(self, drafting: list[Call], parts: Sequence[Part], draft: Sample | None) -> Steps[list[Reply]]:
        callers = [part.caller for part in parts if part.caller not in self._replies]
        own = {caller: call for caller in callers if (call := caller.call(self.question, draft))}
        replies = (yield [*drafting, *own.values()]) if drafting or own else []
        self._replies.update(zip(own, replies[len(drafting) :], strict=True))
        return replies[: len(drafting)]

    def _add_samples(self, drawn: Sequence[Reply]) -> Steps[None]:
        question, match = self.question, self.scorer.match
        if self.scorer.draws > 1 and question.has_changed:
            raise InvalidInput(
                "The function changes its question, so its samples read each other. Work on a copy."
            )
        samples = [*self.samples, *read_all(drawn, question, self.scorer.extract)]
        answers = [sample.answer for sample in samples]
        if match:
            distinct = {answer: answer for answer in reversed(answers) if answer}
            yield from self._comparisons.make(match, combinations(reversed(distinct.values()), 2))
        groups = self._comparisons.groups(match, answers)
        for at in _copies(samples):
            groups[at] = None
        self._set_samples(
            [Sample(s.reply, s.answer, s.data, g) for s, g in zip(samples, groups, strict=True)]
        )

    def _set_samples(self, samples: list[Sample]) -> None:
        self.samples = samples
        if sizes := group_sizes(samples):
            largest = max(sizes, key=sizes.__getitem__)
            members = [(at, s.answer) for at, s in enumerate(samples) if s.answer and s.group == largest]
            # A lone "B" agrees with "B) Metformin", but doesn't vouch for its words.
            self.draft_at = min(members, key=lambda member: member[1].label is not None)[0]
        else:
            self.draft_at = next((at for at, sample in enumerate(samples) if sample.data), 0)

    def _score(self, parts: Sequence[Part], draft: Sample) -> None:
        for part in parts:
            reply = self._replies.get(part.caller, _NO_CALL)
            opinion = self._opinions[part].answer if part in self._opinions else None
            evidence = Evidence(self.question, draft, self.samples, reply, opinion, self._comparisons)
            try:
                self.readings[part] = _finite(part.score(evidence))
            except Unscorable as problem:
                self.unscorable[part] = problem

    def keep(self, part: Part, reading: float, served: Iterable[str]) -> None:
        """Take a reading that was made of this draft before, with the models that gave it."""
        self.readings[part], self._kept[part] = reading, list(served)

    def count_failures_as_agreeing(self) -> None:
        """Give the lowest readings that the calls which failed in transport could have led to."""

        def failed(replies: Iterable[Reply]) -> int:
            return sum(bool(reply.failure and reply.failure.is_transport) for reply in replies)

        for part in [part for part in self.readings if part.always_scores]:
            compared = self._comparisons.replies.get(part.match, []) if part.match else []
            if failed([self._replies.get(part.caller, _NO_CALL), *compared]):
                self.readings[part] = 0.0
            elif isinstance(part, Agreement):
                *others, largest = sorted(group_sizes(self.samples).values())
                self.readings[part] = part.of_groups(
                    [*others, largest + failed(s.reply for s in self.samples)]
                )

    @property
    def draft(self) -> Sample:
        return self.samples[self.draft_at]

    @property
    def dissent(self) -> list[Sample]:
        """The samples and second opinions that gave another answer than the draft, or none."""
        samples = [sample for sample in self.samples if sample.group != self.draft.group]
        return samples + [opinion for part, opinion in self._opinions.items() if self.readings.get(part)]

    @property
    def opinions(self) -> list[str | None]:
        """The key of each second opinion's answer, or the draft's own if it agrees."""
        return [
            self.draft.group if self.readings.get(part) == 0 else getattr(opinion.answer, "key", None)
            for part, opinion in self._opinions.items()
        ]

    @property
    def is_exempt(self) -> bool:
        return self.draft.answer is EXEMPT

    @property
    def can_be_scored(self) -> bool:
        return self.draft.answer is not None and not self.is_exempt

    @property
    def problems(self) -> list[Unscorable]:
        """Why a score is missing. With any, the draft can't be released."""
        if self.draft.answer is None:
            return [Unscorable(f"There is no answer: {why_no_answer(self.draft, self.question)}.")]
        return list(self.unscorable.values())

    @property
    def triggered(self) -> Sequence[Finding]:
        draft = self.draft
        return self.scorer.triggered(draft.data, draft.answer, self.question)

    def score_of(self, signal: Signal | None) -> Score | None:
        if signal is None or any(part not in self.readings for part in signal.parts):
            return None
        return signal.combine([self.readings[part] for part in signal.parts])

    @property
    def scores(self) -> dict[str, Score]:
        """For each hazard that has one."""
        found = {hazard: self.score_of(signal) for hazard, signal in self.scorer.hazards.items()}
        return {hazard: score for hazard, score in found.items() if score is not None}

    @property
    def tie_break(self) -> float | None:
        score = self.score_of(self.scorer.tie_breaker)
        assert not isinstance(score, list)
        return score

    @property
    def replies(self) -> list[Reply]:
        """The guarded model's, and then its helpers'."""
        compared = [reply for replies in self._comparisons.replies.values() for reply in replies]
        return [*(sample.reply for sample in self.samples), *self._replies.values(), *compared]

    @property
    def served(self) -> set[str]:
        """The models seen, each helper with its place, so that a change of roles is a change too."""
        served = {name for sample in self.samples for name in _names_of(sample.reply)}
        heard: list[tuple[Part | Meaning, Reply]] = [
            (part, self._replies[part.caller]) for part in self.scorer.parts if part.caller in self._replies
        ]
        heard += [(match, reply) for match, replies in self._comparisons.replies.items() for reply in replies]
        for user, reply in heard:
            number = self.scorer.helper_numbers.get(user)
            served.update(as_helper(name, number) for name in (_names_of(reply) if number else reply.served))
        return served.union(*self._kept.values())

    def under(self, scorer: Scorer) -> "Assessment | None":
        """What a simpler scorer would have made of the same replies; None if it would need another."""
        other = Assessment(self.question, scorer)
        other._set_samples(self.samples[: scorer.draws])
        other._comparisons = copy(self._comparisons)
        matchers, callers = {part.match for part in scorer.parts}, {part.caller for part in scorer.parts}
        other._comparisons.replies = {m: r for m, r in self._comparisons.replies.items() if m in matchers}
        other._replies = {
            caller: reply
            for caller, reply in self._replies.items()
            if caller in callers and (other.draft_at == self.draft_at or not caller.judges_the_draft)
        }
        for part, served in self._kept.items() if other.draft_at == self.draft_at else ():
            # The same model has another place among a simpler scorer's helpers.
            for own in (
                each for each in scorer.parts if each.caller == part.caller and type(each) is type(part)
            ):
                names = [name.rpartition(", as ")[0] for name in served]
                other.keep(
                    own, self.readings[part], [as_helper(n, scorer.helper_numbers.get(own)) for n in names]
                )
        pending = [part for part in scorer.parts if part not in other.readings]
        return other if next(other.ask(0, pending), None) is None else None


def _names_of(reply: Reply) -> frozenset[str]:
    """A reply without a name is told from a backup's, which could else be vouched for by its cases."""
    return reply.served or frozenset([UNNAMED] if reply.calls and not reply.failure else [])


def assess(question: Question, scorer: Scorer) -> Steps[Assessment]:
    """Everything that the scorer asks for."""
    assessment = Assessment(question, scorer)
    yield from assessment.ask(scorer.draws, scorer.parts)
    return assessment


def as_helper(name: str, number: int | None) -> str:
    return f"{name}, as helper {number}" if number else name + HELPER


def _copies(samples: Sequence[Sample]) -> list[int]:
    """The places of the samples that repeat an earlier one's very response, as a gateway's cache does."""
    first: dict[str, Sample] = {}
    return [
        at
        for at, sample in enumerate(samples)
        if sample.reply.ids
        and (original := first.setdefault(sample.reply.ids[-1], sample)) is not sample
        and original.data == sample.data
        and _UNIQUE_ID.search(sample.reply.ids[-1][:200])
    ]


def _finite(score: float) -> float:
    if not math.isfinite(score):
        raise Unscorable("The score is NaN or infinite.")
    return score
