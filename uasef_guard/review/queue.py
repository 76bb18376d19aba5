"""The review queue."""

import math
import time
import warnings
import weakref
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from langchain_core.runnables import RunnableConfig

from uasef_guard.calibration import Calibration
from uasef_guard.conformal import Target
from uasef_guard.core.decision import Decision
from uasef_guard.core.errors import InvalidInput, QueueUnavailable
from uasef_guard.core.storage import StrPath
from uasef_guard.core.sync_or_async import ASYNC, SYNC, finish
from uasef_guard.engine.settings import Handler
from uasef_guard.guard import reviewing
from uasef_guard.guard.hand_over import TicketStore
from uasef_guard.review import listing, recalibration, resuming, waiting
from uasef_guard.review.addresses import identity_of
from uasef_guard.review.database import Database
from uasef_guard.review.entries import Entry, request_of
from uasef_guard.review.listing import Filters
from uasef_guard.review.outbox import Outbox
from uasef_guard.review.reviewers import Reviewers
from uasef_guard.review.spool import Spool, folder_of
from uasef_guard.review.store import Store, check_open
from uasef_guard.review.tickets import Event, Ticket, checked_name

DEFAULT_URL, LEASE = "sqlite:///review.db", 900.0


class ReviewQueue(TicketStore):
    """Tickets for humans, in SQLite or PostgreSQL. Any number of threads and processes can share one.

    As ``on_escalate`` it commits a ticket, whose id the ``Escalation`` then has. While the database is down,
    new tickets wait in a spool on this machine, and what needs the database raises ``QueueUnavailable``.

    Args:
        url: A file's path, ``sqlite:///review.db`` or ``postgresql://user@host/name``.
        timeout: Seconds to wait for a connection, a lock or an answer.
        spool: The folder for spools. By default ``UASEF_SPOOL_DIR``, or one in the user's state folder.

    Attributes:
        reviewers: Their tokens for the review page.
        spool: This database's folder within that one; None for a database in memory.
    """

    needs_draft = False

    def __init__(
        self, url: StrPath = DEFAULT_URL, *, timeout: float = 10, spool: StrPath | None = None
    ) -> None:
        self.database = database = Database(url, timeout)
        self.reviewers = Reviewers(database)
        self.spool = None if database.is_in_memory else folder_of(identity_of(database.url), spool)
        self.outbox = Outbox(Store(database), Spool(self.spool))
        try:
            database.migrate()
        except QueueUnavailable as error:
            warnings.warn(f"{error} Until it is back, tickets wait in {self.spool}.", stacklevel=2)
        if database.is_sqlite and not database.is_in_memory:
            # A server written in C may fork next, and runs none of Python's hooks before it does.
            database.close()
        self.outbox.watch()
        weakref.finalize(self, setattr, self.outbox, "is_abandoned", True)

    def submit(self, decision: Decision, idempotency_key: str | None = None) -> Ticket:
        """Commit a ticket, or in an outage spool it. The same key and question give the same ticket.

        Args:
            idempotency_key: By default the decision's own.

        Raises:
            QueueUnavailable: Neither the database nor the spool can be written.
        """
        if not isinstance(decision, Decision):
            raise InvalidInput("A queue takes a Decision, such as guard.decide() returns.")
        keyed = {"idempotency_key": str(idempotency_key)} if idempotency_key else {}
        return self.outbox.submit(Entry.of(decision.model_copy(update=keyed)))

    def __call__(self, decision: Decision) -> Ticket:
        return self.submit(decision)

    def waiting(self, timeout: float) -> Handler:
        """An ``on_escalate`` for sync and async calls, which then return the human's answer.

        A rejection, a time-out or an answer that doesn't fit the draft's type is still an ``Escalation``.
        """
        waiting.check_timeout(timeout)
        return waiting.Waiting(self, self.outbox, timeout)

    def get(self, ticket_id: str) -> Ticket:
        """Raises ``UnknownTicket`` if there is none."""
        return self.outbox.get(ticket_id)

    def pending(
        self, *, limit: int | None = None, after: str | None = None, **filters: str | None
    ) -> list[Ticket]:
        """Escalations by tier and then age, followed by audits.

        Args:
            after: The id of the last ticket of the page before.
            **filters: ``kind``, ``tier``, ``specialty`` and ``reason``.
        """
        return listing.tickets_in(self.outbox, filters | {"status": "pending"}, limit, after)

    def resolved(
        self, *, limit: int | None = None, after: str | None = None, **filters: str | None
    ) -> list[Ticket]:
        """From the latest back, with the arguments of ``pending``."""
        return listing.tickets_in(self.outbox, filters | {"status": "resolved"}, limit, after)

    def history(self, ticket_id: str) -> list[Event]:
        return self.outbox.with_ticket(ticket_id).history(ticket_id)

    def wait(self, ticket_id: str, timeout: float) -> Ticket:
        """The resolved ticket, whose ``answer`` is the human's. Raises ``ReviewTimeout``."""
        return waiting.wait(self.outbox, ticket_id, timeout)

    async def await_(self, ticket_id: str, timeout: float) -> Ticket:
        return await waiting.await_(self.outbox, ticket_id, timeout)

    def claim(
        self, reviewer: str, ticket_id: str | None = None, *, lease: float = LEASE, **filters: str | None
    ) -> Ticket | None:
        """Keep others off a ticket for ``lease`` seconds: this one, or the next free one if there is any.

        Claiming one's own ticket renews the lease. Raises as ``resolve`` does.
        """
        if not isinstance(lease, int | float) or not 0 < lease <= 7 * 86_400:
            raise InvalidInput("lease must be a positive number of seconds, up to a week.")
        store = self.outbox.with_all()
        return store.claim(checked_name(reviewer), ticket_id, lease, Filters.of(filters).conditions())

    def release(self, ticket_id: str, *, reviewer: str) -> Ticket:
        """Give up a claim."""
        return self.outbox.with_ticket(ticket_id).release(ticket_id, checked_name(reviewer))

    def resolve(
        self,
        ticket_id: str,
        verdict: str | Mapping[str, Any],
        *,
        reviewer: str,
        answer: Any = None,
        note: str | None = None,
        needs_human: bool | None = None,
        hazard: str | None = None,
    ) -> Ticket:
        """Rule on a ticket, once and for all. It need not have been claimed.

        Args:
            verdict: ``approve``, ``edit``, ``reject`` or ``respond``; or verdicts in LangChain's format.
            answer: For an edit, the new draft or a call's new arguments. For a response, its text.
            note: For the record. An agent is given it as the reason for a rejection.
            needs_human: The label, if the verdict gives the wrong one: anything but approval means True.
            hazard: Which of the guard's hazards made it need a human; ``wrong`` by default.

        Raises:
            AlreadyResolved: Someone else was first.
            AlreadyClaimed: Someone else holds it.
        """
        reviewer, ticket = checked_name(reviewer), self.outbox.with_ticket(ticket_id).get(ticket_id)
        check_open(ticket)
        if not isinstance(note, str | None) or not isinstance(needs_human, bool | None):
            raise InvalidInput("note must be text, and needs_human True or False.")
        verdicts = reviewing.verdicts_on(ticket.decision, verdict, answer, note)
        verb = next((each.type for each in verdicts if each.type != "approve"), "approve")
        if hazard is not None and (hazard not in list(ticket.decision.scores) or needs_human is False):
            raise InvalidInput(
                f"hazard is for a draft that needed a human, and one of: {', '.join(ticket.decision.scores)}."
            )
        label = (verb != "approve" or hazard is not None) if needs_human is None else needs_human
        ruling = {"verdicts": reviewing.for_agent(verdicts)["decisions"], "note": note}
        return self.outbox.store.resolve(ticket_id, reviewer, verb, ruling, needs_human=label, hazard=hazard)

    def resume(
        self,
        agent: Any,
        ticket_id: str | None = None,
        *,
        config: RunnableConfig | None = None,
        context: Any = None,
    ) -> resuming.Resumed | None:
        """Resume the next of this agent's runs whose ticket is resolved, or that of this ticket.

        Returns None if none is due. Of several workers only one gets a run. Its exception is raised here.
        """
        return finish(resuming.resume(self.outbox, agent, ticket_id, config, context, SYNC))

    async def aresume(
        self,
        agent: Any,
        ticket_id: str | None = None,
        *,
        config: RunnableConfig | None = None,
        context: Any = None,
    ) -> resuming.Resumed | None:
        return await resuming.resume(self.outbox, agent, ticket_id, config, context, ASYNC)

    def recalibrate(
        self,
        calibration: Calibration | StrPath | None = None,
        target: Target | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        source: str | None = None,
    ) -> Calibration:
        """A new calibration from the decisions that ``audit_rate`` marked in a period, all of them resolved.

        Args:
            calibration: The old one, which gives the guard's setup, the tiers and the default target.
            since: By default, from after the last purged audit. A time without a zone is local.
            source: Only this traffic. It is needed if the period has several.

        Raises:
            NotEnoughData: A marked ticket is pending or damaged, or there are too few.
        """
        if calibration is not None and not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration)
        store = self.outbox.with_period(since, until)
        return recalibration.recalibrate(store, calibration, target, since, until, source).new

    def purge(self, older_than: timedelta, *, by: str | None = None) -> int:
        """Delete the text of tickets that were resolved this long ago. Returns how many there were."""
        if not isinstance(older_than, timedelta) or not 0 <= older_than.total_seconds() < math.inf:
            raise InvalidInput("older_than must be a timedelta, such as timedelta(days=90).")
        by, seconds = by and checked_name(by), older_than.total_seconds()
        store = self.outbox.with_all()
        self.outbox.spool.purge(time.time() - seconds)
        return store.purge(seconds, by)

    def close(self) -> None:
        """Store what the spool holds if the database answers, and close the connections and the thread."""
        self.outbox.close()
        self.database.close()

    def escalated_before(self, key: str, question: str) -> Decision | None:
        return self.outbox.escalated_before(request_of(key, question))

    def keep_spot_check(self, decision: Decision) -> None:
        self.outbox.submit_later(Entry.of(decision))

    def __repr__(self) -> str:
        return f"<ReviewQueue at {self.database}>"
