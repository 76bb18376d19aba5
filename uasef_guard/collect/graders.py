"""Asking a user's grader, or a ``Meaning``, whether a draft is right."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from uasef_guard.answers import Answer
from uasef_guard.answers.grading import accepted_answers, is_right
from uasef_guard.answers.options import Choices
from uasef_guard.answers.question import Arguments, Question
from uasef_guard.calling.anatomy import describe, function_names
from uasef_guard.errors import InvalidInput
from uasef_guard.meaning import Meaning
from uasef_guard.meaning.comparisons import Comparisons
from uasef_guard.reply import Call, Failure, Steps
from uasef_guard.signals.function import name_of, takes

Grader: TypeAlias = Callable[..., Any] | Meaning


def is_right_as_written(answer: Answer, reference: Any, question: Question) -> bool:
    return is_right(answer, reference, _choices(answer, question))


def _choices(answer: Answer, question: Question) -> Choices | None:
    return question.choices if answer.main in question.choices else None


def grade(
    grader: Grader, draft: Any, answer: Answer, reference: Any, question: Question
) -> Steps[bool | Failure | None]:
    """Whether the draft is right; None if the grader can't tell; or how its call failed."""
    if isinstance(grader, Meaning):
        return (yield from _by_meaning(grader, answer, reference, question))
    values = (draft, reference) if takes(grader, 2) else (draft, reference, question.text)
    (reply,) = yield [Call(grader, Arguments(values, {}), is_model=False)]
    return reply.failure or _verdict(reply.value)


def _by_meaning(
    match: Meaning, answer: Answer, reference: Any, question: Question
) -> Steps[bool | Failure | None]:
    if is_right_as_written(answer, reference, question):
        return True
    accepted = list(filter(None, accepted_answers(reference, _choices(answer, question))))
    comparisons = Comparisons(question.text)
    yield from comparisons.make(match, [(answer, expected) for expected in accepted])
    verdicts = {comparisons.verdict(match, answer, expected) for expected in accepted}
    if True in verdicts or None not in verdicts:
        return True in verdicts
    return next(filter(None, (reply.failure for reply in comparisons.replies[match])), None)


def _verdict(value: Any) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InvalidInput(
            f"The grader returned a {type(value).__name__}. It must return True for a right answer, "
            "False for a wrong one, or None if it can't tell."
        )
    return None if value is None else bool(value)


def identity(grader: Any) -> list[Any]:
    """Changes with the grader's code and its plain settings, so that a mended one grades afresh."""
    if isinstance(grader, Meaning):
        return [grader.describe(), *([describe(each), function_names(each)] for each in grader.helpers)]
    if isinstance(grader, partial):
        return [identity(grader.func), grader.args, grader.keywords]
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
