"""Scoring and grading one case, with no I/O but the run's."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from uasef_guard.answers.grading import accepted_answers, is_right
from uasef_guard.answers.question import Arguments, Question
from uasef_guard.answers.values import plain
from uasef_guard.assessment import Assessment, Method, assess
from uasef_guard.calibration.cases import Case
from uasef_guard.collect.run import Result, Run
from uasef_guard.errors import GuardError, InvalidInput
from uasef_guard.reply import Call, Failure, Reply, Steps
from uasef_guard.signals.base import MissingSignalInput
from uasef_guard.signals.function import as_given_to_users, name_of, takes
from uasef_guard.storage import digest

T = TypeVar("T")
Grader = Callable[..., Any]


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
    return case.reference is not None or (grader is not None and case.expected_escalate is None)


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


def score_case(job: Job, method: Method, grader: Grader | None, run: Run) -> Steps[Outcome]:
    """Ask for whatever the run doesn't hold yet."""
    result = run.results.get(job.key)
    verdict_key = digest([_identity(grader), plain(job.case.reference, lenient=True)]) if grader else ""
    needs_grader = grader is not None and is_graded(job.case, grader)
    draft = result and result.draft
    if result is None or (needs_grader and not _can_be_graded(result, verdict_key)):
        assessed = yield from _with_second_tries(assess(job.question, method))
        if failure := next(filter(None, map(_transport_failure, assessed.replies)), None):
            return Outcome(problem=f"Unfinished: {failure}.")
        if missing := next((p for p in assessed.problems if isinstance(p, MissingSignalInput)), None):
            raise GuardError(f"Can't calibrate, at {job.case.place}. {missing}")
        draft = as_given_to_users(assessed.draft.reply.value)
        run.add(result := _result(job, assessed, draft))
    if result.problem or result.answer is None:
        return Outcome(result, problem=result.problem)
    if not is_graded(job.case, grader):
        return Outcome(result, job.case.expected_escalate)
    if grader is None:
        choices = job.question.choices if result.answer.main in job.question.choices else None
        return Outcome(result, not is_right(result.answer, job.case.reference, choices))
    if verdict_key not in result.verdicts:
        reply = yield from _with_second_tries(_grade(grader, draft, job))
        if reply.failure:
            return Outcome(problem=f"Unfinished, in the grader: {reply.failure}.")
        run.add(result := result.model_copy(update={"verdicts": {verdict_key: _verdict(reply.value)}}))
    right = result.verdicts[verdict_key]
    return (
        Outcome(result, problem="The grader gave no verdict.")
        if right is None
        else Outcome(result, not right)
    )


def _can_be_graded(result: Result, verdict_key: str) -> bool:
    return bool(result.problem) or result.draft_is_exact or verdict_key in result.verdicts


def _transport_failure(reply: Reply) -> Failure | None:
    return reply.failure if reply.failure and reply.failure.is_transport else None


def _with_second_tries(steps: Steps[T]) -> Steps[T]:
    """Repeat, once, only the calls that failed in transport. A reply, however poor, is never redrawn."""
    replies: Any = None
    while True:
        try:
            calls = steps.send(replies)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        replies = yield calls
        if failed := [at for at, reply in enumerate(replies) if _transport_failure(reply)]:
            for at, reply in zip(failed, (yield [calls[at] for at in failed]), strict=True):
                replies[at] = reply


def _result(job: Job, assessed: Assessment, draft: Any) -> Result:
    return Result(
        key=job.key,
        id=job.case.id,
        question=job.question.text,
        draft=assessed.draft.data,
        draft_is_exact=isinstance(draft, str | int | float | dict | list) and draft == assessed.draft.data,
        answer=assessed.draft.answer,
        samples=[sample.data for sample in assessed.samples] if len(assessed.samples) > 1 else [],
        answers=[sample.answer.key if sample.answer else None for sample in assessed.samples],
        scores=assessed.scores,
        tie_break=assessed.tie_break,
        problem=str(assessed.problems[0]) if assessed.problems else None,
        served=sorted(assessed.served),
        calls=sum(reply.calls for reply in assessed.replies),
        tokens=sum(reply.input_tokens + reply.output_tokens for reply in assessed.replies),
    )


def has_spread(result: Result) -> bool:
    """Whether the samples were not all copies of one."""
    return len({json.dumps(sample) for sample in result.samples if sample is not None}) > 1


def _grade(grader: Grader, draft: Any, job: Job) -> Steps[Reply]:
    values = (
        (draft, job.case.reference) if takes(grader, 2) else (draft, job.case.reference, job.question.text)
    )
    (reply,) = yield [Call(grader, Arguments(values, {}), is_model=False)]
    return reply


def _verdict(value: Any) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InvalidInput(
            f"The grader returned a {type(value).__name__}. It must return True for a right answer, "
            "False for a wrong one, or None if it can't tell."
        )
    return None if value is None else bool(value)


def _identity(grader: Any) -> list[Any]:
    """Changes with the grader's code and its plain settings, so that a mended one grades afresh."""
    if isinstance(grader, partial):
        return [_identity(grader.func), grader.args, grader.keywords]
    function = grader if inspect.isroutine(grader) else type(grader).__call__
    if not hasattr(function, "__code__"):
        return [name_of(grader)]
    code, used = function.__code__, inspect.getclosurevars(function)
    owner = getattr(grader, "__self__", grader)
    values = {**used.globals, **used.nonlocals, **getattr(owner, "__dict__", {})}
    settings = {name: value for name, value in values.items() if isinstance(value, str | int | float | tuple)}
    return [
        name_of(grader),
        code.co_code.hex(),
        code.co_names,
        code.co_consts,
        function.__defaults__,
        settings,
    ]
