"""From a decision to what the caller gets: the draft, a human's answer, or an Escalation."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from uasef_guard.core.decision import Decision, Filed, Resolved
from uasef_guard.core.errors import Escalation, InvalidInput
from uasef_guard.core.sync_or_async import is_async
from uasef_guard.core.threads import in_own_thread
from uasef_guard.engine.settings import Handler

ASYNC_HANDLER = "on_escalate is async, so it can't serve a sync call. Use ainvoke, or a sync handler."


class TicketStore(ABC):
    """A handler that keeps tickets."""

    # Whether a request that has a ticket still needs a draft, for the type of the answer that it waits for.
    needs_draft = True

    @abstractmethod
    def __call__(self, decision: Decision) -> object: ...

    async def _acall(self, decision: Decision) -> object:
        return await in_own_thread(self, decision)

    @abstractmethod
    def keep_spot_check(self, decision: Decision) -> None:
        """Returns at once."""

    @abstractmethod
    def escalated_before(self, key: str, question: str) -> Decision | None:
        """Raises ``QueueUnavailable`` if it can't tell."""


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
    handler = handler._acall if isinstance(handler, TicketStore) else handler
    with _keeping(decision):
        outcome: object = handler(decision) if is_async(handler) else await in_own_thread(handler, decision)
        if inspect.isawaitable(outcome):
            outcome = await outcome
    return _resolved(decision, outcome)


def _resolved(decision: Decision, outcome: object) -> Any:
    if isinstance(outcome, Resolved):
        return outcome.value
    if not isinstance(outcome, Filed):
        raise Escalation(decision)
    escalation = Escalation(decision, ticket_id=outcome.id)
    escalation.args = (f"{escalation} {outcome._outcome()}".rstrip(),)
    raise escalation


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
