"""Waiting for a verdict. It is polled for, since the reviewer is in another process."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from uasef_guard import rulings
from uasef_guard.decision import Decision, Resolved
from uasef_guard.errors import InvalidInput, QueueUnavailable
from uasef_guard.handling import Desk
from uasef_guard.review.store import Store
from uasef_guard.review.tickets import ReviewTimeout, Ticket

if TYPE_CHECKING:
    from uasef_guard.review.queue import ReviewQueue

_FIRST_NAP, _LONGEST_NAP = 0.02, 0.5


def check_timeout(timeout: Any) -> None:
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidInput(f"timeout must be a number of seconds, not {timeout!r}.")


def _naps(timeout: float) -> Iterator[float]:
    check_timeout(timeout)
    deadline, nap = time.monotonic() + timeout, _FIRST_NAP
    yield 0
    while (left := deadline - time.monotonic()) > 0:
        yield min(nap, left)
        nap = min(1.5 * nap, _LONGEST_NAP)


def _if_resolved(store: Store, ticket_id: str) -> Ticket | None:
    """A database that restarts meanwhile doesn't end the wait."""
    with suppress(QueueUnavailable):
        return None if store.is_open(ticket_id) else store.get(ticket_id)
    return None


def _too_late(timeout: float) -> ReviewTimeout:
    return ReviewTimeout(f"No verdict came within {timeout:g} seconds. The ticket is still open.")


def wait(store: Store, ticket_id: str, timeout: float) -> Ticket:
    for nap in _naps(timeout):
        time.sleep(nap)
        if ticket := _if_resolved(store, ticket_id):
            return ticket
    raise _too_late(timeout)


async def await_(store: Store, ticket_id: str, timeout: float) -> Ticket:
    for nap in _naps(timeout):
        await asyncio.sleep(nap)
        if ticket := await asyncio.to_thread(_if_resolved, store, ticket_id):
            return ticket
    raise _too_late(timeout)


@dataclass(frozen=True)
class Waiting(Desk):
    """The handler of ``ReviewQueue.waiting``."""

    queue: "ReviewQueue"
    timeout: float

    def __call__(self, decision: Decision) -> Resolved[Any] | Ticket:
        ticket = self.queue.submit(decision)
        with suppress(ReviewTimeout):
            ticket = self.queue.wait(ticket.id, self.timeout)
        return self._result(decision, ticket)

    async def _acall(self, decision: Decision) -> Resolved[Any] | Ticket:
        ticket = await asyncio.to_thread(self.queue.submit, decision)
        with suppress(ReviewTimeout):
            ticket = await self.queue.await_(ticket.id, self.timeout)
        return await asyncio.to_thread(self._result, decision, ticket)

    def _result(self, decision: Decision, ticket: Ticket) -> Resolved[Any] | Ticket:
        if not ticket.verdicts:
            return ticket
        if ticket.agent:
            with suppress(QueueUnavailable):
                self.queue._store.end_agent(ticket.id, "resumed")
        return rulings.result_of(decision, ticket.decision, ticket.verdicts) or ticket

    def _keep_for_audit(self, decision: Decision) -> None:
        self.queue._keep_for_audit(decision)

    def _escalated_before(self, key: str, question: str) -> Decision | None:
        return self.queue._escalated_before(key, question)
