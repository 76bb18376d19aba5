"""A case as the input of a chain."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.prompts import BasePromptTemplate

from uasef_guard.answers.question import QUESTION_NAMES, messages_of
from uasef_guard.calibration.cases import Case, column_key
from uasef_guard.calling.anatomy import first_step, is_graph
from uasef_guard.errors import InvalidInput


def chain_input(model: Any, case: Case, arguments: Mapping[str, Any] | None) -> Any:
    """The question as it is, or a dict if the chain's prompt has several variables."""
    first = first_step(model)
    variables = first.input_variables if isinstance(first, BasePromptTemplate) else []
    if isinstance(case.question, Mapping):
        return {**(arguments or {}), **case.question}
    if is_graph(first) and "messages" in first.channels:
        return {**(arguments or {}), "messages": messages_of(case.question) or [("human", case.question)]}
    if arguments is None and len(variables) < 2:
        return case.question
    return fill(variables or ["question"], [], case, arguments or {})


def fill(
    required: Sequence[str],
    optional: Sequence[str],
    case: Case,
    arguments: Mapping[str, Any],
    question_name: str | None = None,
) -> dict[str, Any]:
    """Named values: the question, then the case's columns of the same name, then ``arguments``."""
    names = [*required, *optional]
    values = dict(arguments)
    for name in names:
        if case.columns.get(column_key(name)) is not None:
            values[name] = case.columns[column_key(name)]
        elif column_key(name) in case.columns and name in required:
            values.setdefault(name, "")
    unfilled = [name for name in required if name not in values]
    takers = [name for name in (question_name, *QUESTION_NAMES) if name in names]
    takers += [name for name in unfilled or ([] if required else optional) if name not in ("self", "cls")]
    if takers and takers[0]:
        values[takers[0]] = case.question
    if missing := [name for name in required if name not in values]:
        raise InvalidInput(
            f"Nothing gives a value for {missing[0]!r}. Add a column of that name to the cases, "
            f"or pass calibrate(..., arguments={{{missing[0]!r}: ...}})."
        )
    return values
