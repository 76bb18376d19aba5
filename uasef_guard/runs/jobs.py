"""Turning cases into jobs, with every check that can be made before a call is paid for."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from uasef_guard.answers.question import Arguments, Question, messages_of
from uasef_guard.answers.values import plain
from uasef_guard.calibration.cases import Case, Cases, column_key, read_cases
from uasef_guard.calibration.scored import named_groups
from uasef_guard.calibration.thresholds import check_can_group, check_planned, check_target
from uasef_guard.calling.locality import way_out
from uasef_guard.conformal import EscalationBudget, Target
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.storage import digest
from uasef_guard.engine.engine import Engine
from uasef_guard.engine.request import Request
from uasef_guard.meaning import Meaning
from uasef_guard.runs.options import RunOptions
from uasef_guard.runs.scored_run import find_column
from uasef_guard.runs.scoring import Job, check_reference, is_graded
from uasef_guard.signals.function import takes

_LOGGED_ANSWER = re.compile(
    r"(response|output|draft|completion|prediction|generation|reply)(s|text)?|predicted"
    r"|(model|llm|ai|bot|assistant|generated|predicted|logged|actual|candidate|proposed|draft)"
    r"(answer|response|output|reply|completion|prediction|text)s?"
)


def prepare_jobs(
    engine: Engine,
    cases: Cases,
    target: Target,
    options: RunOptions,
    read_case: Callable[[Case], Request],
    agent: Any = None,
    other_label: str = "",
) -> list[Job]:
    """A job for each case.

    Args:
        read_case: Gives the request that the guard would make of the case.
        agent: What the cases are sent to, if that is not the engine's model.
        other_label: The key of a further column that labels a case.
    """
    scorer, grader = engine.scorer, options.grader
    engine.chooser.check_target(target)
    check_target(target, len(scorer.hazards))
    is_function = callable(grader) and (takes(grader, 2) or takes(grader, 3))
    if not (grader is None or is_function or isinstance(grader, Meaning)):
        raise InvalidInput(
            "grader must be a Meaning, or a function of (draft, reference) or (draft, reference, question)."
        )
    recipients = [agent or engine.model, *scorer.helpers]
    recipients += grader.helpers if isinstance(grader, Meaning) else ()
    jobs: list[Job] = []
    repeats: Counter[str] = Counter()
    for case in read_cases(cases, list(scorer.hazards), options.columns):
        is_labelled = case.expected_escalate is not None or is_graded(case, grader)
        is_labelled |= case.columns.get(other_label) is not None
        if not is_labelled and not isinstance(target, EscalationBudget):
            raise InvalidInput(
                f'At {case.place} there is neither a "reference" nor an "expected_escalate". '
                "Add one, remove the row, or use EscalationBudget, which needs no labels."
            )
        question, context, *_ = read_case(case)
        if case.expected_escalate is not None and (logged := _logged_answer(case, question)):
            case = _without_label(case, logged, target)
        asked = digest([question.text, _data_arguments(question.input)])
        repeats[asked] += 1
        key = f"{asked}-{repeats[asked]}"
        jobs.append(
            Job(case, question, key, case.specialty or context.specialty, case.scenario or context.scenario)
        )
        if not is_function and scorer.extract is None and is_graded(case, grader):
            check_reference(jobs[-1])
    check_planned(target, len(jobs))
    if any(job.case.local_only for job in jobs):
        _check_stays_local(recipients, options.executor)
    if options.group_by is not None:
        check_can_group(target)
        _check_groups(jobs, options.group_by)
    return jobs


def _check_stays_local(recipients: Sequence[Any], executor: Executor | None) -> None:
    if way := next(filter(None, map(way_out, recipients)), None):
        problem = f"{way}. Use a local model or a server on loopback."
    elif not isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor | None):
        problem = "the executor's workers may be elsewhere. Use a ThreadPoolExecutor or ProcessPoolExecutor."
    else:
        return
    raise InvalidInput(
        f"These cases must stay on this machine, but {problem} "
        "If your data agreement allows more, load them with allow_remote=True (or pass --allow-remote)."
    )


def _logged_answer(case: Case, question: Question) -> str | None:
    """Where the case holds an answer that was given before, and that the model isn't asked about."""
    given = question.input
    inputs = [*given.args, *given.kwargs.values()] if isinstance(given, Arguments) else []
    named = question.asked if isinstance(question.asked, Mapping) else {}
    for key, value in case.columns.items():
        if value is not None and _LOGGED_ANSWER.fullmatch(key):
            is_input = key in map(column_key, map(str, named)) or any(value is each for each in inputs)
            if not is_input and value is not case.reference:
                return f'the column "{key}"'
    turns = messages_of(
        case.question.get("messages") if isinstance(case.question, Mapping) else case.question
    )
    return "the conversation's last turn" if turns and turns[-1].type == "ai" else None


def _without_label(case: Case, logged: str, target: Target) -> Case:
    """A label of another answer says nothing of the new one. Raises InvalidInput if it would be needed."""
    if case.reference is not None and not case.expected_escalate:
        return case
    if isinstance(target, EscalationBudget):
        return replace(case, expected_escalate=None, hazards=())
    raise InvalidInput(
        f"At {case.place}, a yes/no label stands beside a logged answer, in {logged}. Calibration asks the "
        "model again, so the label would be pinned on an answer that nobody saw. Give each case a "
        '"reference" in place of its label; or score the logged answers yourself and use '
        "Calibration.from_scores; or, if the labels are about the questions, remove the logged answers "
        "(for a column, pass columns={NAME: None} or --column NAME=)."
    )


def _check_groups(jobs: Sequence[Job], group_by: str) -> None:
    rows = [
        {"specialty": job.specialty, "scenario": job.scenario, "variant": job.case.variant, **job.case.traits}
        for job in jobs
    ]
    name = find_column(group_by, (name for row in rows for name, value in row.items() if value))
    named_groups(row.get(name) for row in rows)


def _data_arguments(input: Any) -> Any:
    """A function's other arguments change its answer too. Objects such as clients differ in every process."""
    values = [*input.args, *input.kwargs.values()] if isinstance(input, Arguments) else []
    return [
        plain(value, lenient=True) for value in values if isinstance(value, str | int | float | list | dict)
    ]
