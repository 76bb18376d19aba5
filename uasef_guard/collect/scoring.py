"""Scoring and grading one case, with no I/O but the run's."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from uasef_guard.answers.grading import accepted_answers
from uasef_guard.answers.question import Question
from uasef_guard.answers.values import plain
from uasef_guard.assessment import Assessment, assess
from uasef_guard.calibration.cases import Case
from uasef_guard.collect.graders import Grader, grade, identity, is_right_as_written
from uasef_guard.collect.run import Alternative, Result, Run
from uasef_guard.errors import GuardError, InvalidInput
from uasef_guard.method import Method
from uasef_guard.reply import Failure, Reply, Steps
from uasef_guard.signals.base import MissingSignalInput
from uasef_guard.signals.function import as_given_to_users
from uasef_guard.storage import digest

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """A case, ready to be asked. ``key`` finds its result in a run."""

    case: Case
    question: Question
    key: str
    specialty: str | None
    scenario: str | None


@dataclass(frozen=True)
class Outcome:
    """A case's result and label; or, if it is unfinished, the transport failure that left it so."""

    result: Result | None = None
    needs_human: bool | None = None
    problem: str | None = None


def is_graded(case: Case, grader: Grader | None) -> bool:
    """Whether the case's label depends on the model's answer."""
    if case.expected_escalate:
        return False
    return case.reference is not None or (callable(grader) and case.expected_escalate is None)


def check_reference(job: Job) -> None:
    """A reference that no reply could match would count every answer as wrong."""
    if job.case.reference is None or all(accepted_answers(job.case.reference, job.question.choices)):
        return
    if job.question.choices:
        raise InvalidInput(
            f"At {job.case.place}, the reference is none of the options {', '.join(job.question.choices)}. "
            "Give an option's letter or its text. If the lettered list is not options, pass extract=."
        )
    raise InvalidInput(f"At {job.case.place}, the reference holds no answer. Leave it empty or give one.")


def score_case(job: Job, method: Method, grader: Grader | None, run: Run, to_compare: bool) -> Steps[Outcome]:
    """Ask for whatever the run doesn't hold yet. ``to_compare`` scores the simpler signals too."""
    result = run.results.get(job.key)
    draft = result and result.draft
    if result is None or needs_asking(result, job, grader):
        assessed = yield from with_second_tries(assess(job.question, method))
        if failure := next(filter(None, map(transport_failure, assessed.replies)), None):
            return Outcome(problem=f"Unfinished: {failure}.")
        if missing := next((p for p in assessed.problems if isinstance(p, MissingSignalInput)), None):
            raise GuardError(f"Can't calibrate, at {job.case.place}. {missing}")
        draft = as_given_to_users(assessed.draft.reply.value)
        run.add(result := _result(job, assessed, draft, to_compare))
    if result.problem or result.answer is None:
        return Outcome(result, problem=result.problem)
    return (yield from label(job, result, draft, grader, run))


def label(job: Job, result: Result, draft: Any, grader: Grader | None, run: Run) -> Steps[Outcome]:
    """Whether a result that has an answer needs a human."""
    assert result.answer is not None
    if not is_graded(job.case, grader):
        return Outcome(result, job.case.expected_escalate)
    if grader is None:
        return Outcome(result, not is_right_as_written(result.answer, job.case.reference, job.question))
    if (verdict_key := _verdict_key(job, grader)) not in result.verdicts:
        grading = grade(grader, draft, result.answer, job.case.reference, job.question)
        if isinstance(verdict := (yield from with_second_tries(grading)), Failure):
            return Outcome(problem=f"Unfinished, in the grader: {verdict}.")
        run.add(result := result.model_copy(update={"verdicts": {verdict_key: verdict}}))
    right = result.verdicts[verdict_key]
    return (
        Outcome(result, problem="The grader gave no verdict.")
        if right is None
        else Outcome(result, not right)
    )


def counted(steps: Steps[T], count: Callable[[int], None]) -> Steps[T]:
    """Reports the model calls of each round."""
    try:
        calls = next(steps)
        while True:
            replies = yield calls
            count(sum(reply.calls for reply in replies))
            calls = steps.send(replies)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def _verdict_key(job: Job, grader: Grader) -> str:
    return digest([identity(grader), plain(job.case.reference, lenient=True)])


def needs_asking(result: Result, job: Job, grader: Grader | None) -> bool:
    """Whether a grader needs the draft as an object, which a run doesn't keep."""
    if not (callable(grader) and is_graded(job.case, grader)) or result.problem or result.draft_is_exact:
        return False
    return _verdict_key(job, grader) not in result.verdicts


def transport_failure(reply: Reply) -> Failure | None:
    return reply.failure if reply.failure and reply.failure.is_transport else None


def with_second_tries(steps: Steps[T]) -> Steps[T]:
    """Repeat, once, only the calls that failed in transport. A reply, however poor, is never redrawn."""
    replies: Any = None
    while True:
        try:
            calls = steps.send(replies)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        replies = yield calls
        if failed := [at for at, reply in enumerate(replies) if transport_failure(reply)]:
            for at, reply in zip(failed, (yield [calls[at] for at in failed]), strict=True):
                replies[at] = reply


def _result(job: Job, assessed: Assessment, draft: Any, to_compare: bool) -> Result:
    parts, methods = assessed.method.parts, assessed.method.alternatives if to_compare else {}
    others = {name: other for name, method in methods.items() if (other := assessed.under(method))}
    return Result(
        key=job.key,
        id=job.case.id,
        question=job.question.text,
        draft=assessed.draft.data,
        draft_is_exact=isinstance(draft, str | int | float | dict | list) and draft == assessed.draft.data,
        answer=assessed.draft.answer,
        samples=[sample.data for sample in assessed.samples] if len(assessed.samples) > 1 else [],
        answers=[sample.group for sample in assessed.samples],
        opinions=assessed.opinions,
        choices="".join(job.question.choices),
        scores=assessed.scores,
        readings=[assessed.readings[p] for p in parts] if 1 < len(parts) == len(assessed.readings) else [],
        tie_break=assessed.tie_break,
        problem=str(assessed.problems[0]) if assessed.problems else None,
        served=sorted(assessed.served),
        alternatives={name: _alternative(other) for name, other in others.items()},
        drafts={other.draft_at: other.draft.answer for other in others.values() if other.draft.answer},
        **_cost(assessed),
    )


def _alternative(assessed: Assessment) -> Alternative:
    score = None if assessed.problems else next(iter(assessed.scores.values()))
    return Alternative(score=score, tie_break=assessed.tie_break, draft=assessed.draft_at, **_cost(assessed))


def _cost(assessed: Assessment) -> dict[str, Any]:
    replies = assessed.replies
    tokens = sum(reply.input_tokens + reply.output_tokens for reply in replies)
    return {"calls": sum(reply.calls for reply in replies), "tokens": tokens}


def has_spread(result: Result) -> bool:
    """Whether the samples were not all copies of one."""
    return len({json.dumps(sample) for sample in result.samples if sample is not None}) > 1
