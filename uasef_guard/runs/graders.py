"""Asking a user's grader, or a ``Meaning``, whether a draft is right."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from uasef_guard.answers import Answer
from uasef_guard.answers.grading import accepted_answers, is_right
from uasef_guard.answers.options import Choices
from uasef_guard.answers.question import Arguments, Question
from uasef_guard.calling.anatomy import describe, function_names
from uasef_guard.core.calls import Call, Failure, Steps
from uasef_guard.core.errors import InvalidInput
from uasef_guard.engine.fingerprint import NO_CODE, Code, code_of
from uasef_guard.meaning import Meaning
from uasef_guard.meaning.comparisons import Comparisons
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
    answer, comparisons = answer.bare, Comparisons(question.text)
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


def identity(grader: Grader | None, beside: Code | None = None) -> list[Any]:
    """Changes with the grader's code and its settings, so that a fixed one grades afresh."""
    if not isinstance(grader, Meaning):
        return [name_of(grader), code_of([grader], beside).text]
    found = [grader.describe(), *([describe(each), function_names(each)] for each in grader.helpers)]
    code = code_of(grader.helpers, beside).text
    return found if code == NO_CODE else [*found, code]
