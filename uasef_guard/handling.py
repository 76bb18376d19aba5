"""From a decision to what the caller gets: the draft, a human's answer, or an Escalation."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from uasef_guard.calling.endpoint import is_async
from uasef_guard.decision import Decision, Resolved
from uasef_guard.errors import Escalation, InvalidInput

Handler: TypeAlias = Callable[[Decision], object]

ASYNC_HANDLER = "on_escalate is async, so it can't serve a sync call. Use ainvoke, or a sync handler."


def settle(decision: Decision, handler: Handler | None) -> Any:
    if not decision.escalated:
        return decision.draft
    with _keeping(decision):
        outcome = handler(decision) if handler else None
        if inspect.iscoroutine(outcome):
            outcome.close()
        if inspect.isawaitable(outcome):
            raise InvalidInput(ASYNC_HANDLER)
    return _resolved(decision, outcome)


async def asettle(decision: Decision, handler: Handler | None) -> Any:
    if not decision.escalated or handler is None:
        return settle(decision, None)
    with _keeping(decision):
        outcome = handler(decision) if is_async(handler) else await asyncio.to_thread(handler, decision)
        if inspect.isawaitable(outcome):
            outcome = await outcome
    return _resolved(decision, outcome)


def _resolved(decision: Decision, outcome: object) -> Any:
    if isinstance(outcome, Resolved):
        return outcome.value
    raise Escalation(decision)


@contextmanager
def _keeping(decision: Decision) -> Iterator[None]:
    """A failing handler must lose neither the decision nor its own error."""
    try:
        yield
    except Exception as error:
        # LangGraph pauses a graph by raising.
        if any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__):
            raise
        raise Escalation(decision, error) from error
