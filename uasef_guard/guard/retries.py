"""An escalation is final: no repeat of a request is released on a luckier draw."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from uasef_guard.answers.question import Arguments, Question
from uasef_guard.answers.sameness import fingerprints, turns_of, words_asked
from uasef_guard.calibration import Calibration
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.core.calls import Call, Steps
from uasef_guard.core.decision import Decision, Finding, Reason
from uasef_guard.core.errors import QueueUnavailable
from uasef_guard.engine.decide import Context
from uasef_guard.guard.hand_over import Handler, TicketStore
from uasef_guard.guard.model_inputs import Witness
from uasef_guard.guard.recent_escalations import (
    SECONDS,
    SECONDS_WITH_KEY,
    Escalated,
    RecentEscalations,
    running,
)

Draw: TypeAlias = Callable[[Finding | None], Steps[Decision]]

QUEUE_UNAVAILABLE = Finding(
    reason=Reason.QUEUE_UNAVAILABLE,
    detail="The review queue could not be asked whether this request already has a ticket.",
)
STILL_RUNNING = Finding(
    reason=Reason.MODEL_ERROR, detail="An earlier try of the same request has not ended in time."
)


@dataclass
class Attempt:
    """One try of a request. As it is, it knows only of keyed tickets, which is all that ``decide`` heeds."""

    question: Question
    context: Context
    basis: Calibration | Rule
    handler: Handler | None
    witness: Witness
    started: float = field(default_factory=time.monotonic)

    def drawing(self, draw: Draw) -> Steps[Decision]:
        """``draw`` is given the ground to escalate whatever the draft, if there is one."""
        return (yield from self.witness.watching(draw((yield from self._ticket()))))

    def releasing(self, decision: Decision) -> Steps[Decision]:
        """Another try may have been escalated while this one was drawn."""
        if not decision.escalated and (objection := (yield from self._late_objection())):
            changes = {"escalated": True, "findings": (objection,), "reasons": (objection.reason,)}
            decision = decision.model_copy(update=changes | {"guarantee": None})
        return self.witness.added_to(decision)

    def _late_objection(self) -> Steps[Finding | None]:
        return self._ticket()

    def _ticket(self) -> Steps[Finding | None]:
        if not (self.context.idempotency_key and isinstance(self.handler, TicketStore)):
            return None
        asked = Arguments((self.handler, self.context.idempotency_key, self.question.text), {})
        (reply,) = yield [Call(_look_up, asked, is_model=False)]
        return QUEUE_UNAVAILABLE if reply.failure else reply.value


class FinalAttempt(Attempt):
    """A try of ``invoke``, which is remembered if it escalates for doubt."""

    _known_digests: set[bytes] | None = None

    @contextmanager
    def among(self, recent: RecentEscalations) -> Iterator[Self]:
        """Around the whole try, with its handler."""
        key, basis = self.context.idempotency_key, self.basis
        # A new calibration has another threshold, so it starts afresh. A key is final under any.
        conditions = key or (vars(self.context), isinstance(basis, Calibration) and basis.digest)
        # Quick to compute. The other data is read only if some try has the same topic.
        asked = (words_asked if key else turns_of)(self.question.asked)
        self._recent, self._topic = recent, recent.digest(asked, conditions)
        with running(self._topic, self) as (self._ended, self._earlier):
            yield self

    def drawing(self, draw: Draw) -> Steps[Decision]:
        ticket = yield from self._ticket()
        known = self._recall()
        has_ticket = ticket is not None and ticket != QUEUE_UNAVAILABLE
        objection = _repeat_of(known) if known and not has_ticket else ticket
        # A ticket has the first draft. Anyone else needs one, which is drawn but can't be released.
        if has_ticket and isinstance(self.handler, TicketStore) and not self.handler.needs_draft:
            assert objection is not None
            decision = self._without_draft(objection)
        else:
            decision = yield from self.witness.watching(draw(objection))
        # A repeat doesn't prolong the memory, or a common question would never be answered again.
        if decision.escalated and not known and not self.witness.saw_only_an_outage(decision):
            self._remember(decision.reasons[0])
        self._ended.set_result(None)
        return decision

    def _late_objection(self) -> Steps[Finding | None]:
        earlier = [end for end, other in self._earlier().items() if not end.done() and self._is_same(other)]
        if earlier:
            (reply,) = yield [Call(all_ended, Arguments((earlier,), {}), is_model=False)]
            if reply.failure:
                return STILL_RUNNING
        ticket = yield from self._ticket()
        return _repeat_of(known) if (known := self._recall()) else ticket

    def _is_same(self, other: Self) -> bool:
        return not self._digests.isdisjoint(other._digests)

    def _recall(self) -> Escalated | None:
        if self._recent.recall(self._topic) is None:
            return None
        return next(filter(None, map(self._recent.recall, self._digests)), None)

    def _remember(self, reason: Reason) -> None:
        seconds = SECONDS_WITH_KEY if self.context.idempotency_key else SECONDS
        escalated = Escalated(reason, time.monotonic() + seconds)
        for digest in (self._topic, *self._digests):
            self._recent.remember(digest, escalated)

    @property
    def _digests(self) -> set[bytes]:
        """Two tries are of the same request if they share one."""
        # Python 3.11's cached_property has one lock for all instances, which a fork can leave held.
        self._known_digests = self._known_digests or self._read_digests()
        return self._known_digests

    def _read_digests(self) -> set[bytes]:
        if self.context.idempotency_key:
            return {self._topic}
        return {self._recent.digest(self._topic, each) for each in fingerprints(self.witness.inputs())}

    def _without_draft(self, objection: Finding) -> Decision:
        policy = self.basis.policy if isinstance(self.basis, Calibration) else RiskPolicy()
        tier = policy.tier_of(self.context.specialty)
        return Decision(
            escalated=True,
            question=self.question.text,
            reasons=(objection.reason,),
            findings=(objection,),
            tier=tier,
            tier_rank=policy.rank_of(tier),
            **vars(self.context),
        )


def _repeat_of(earlier: Escalated) -> Finding:
    return Finding(reason=earlier.reason, detail="The same request was escalated a short while ago.")


def _look_up(desk: TicketStore, key: str, question: str) -> Finding | None:
    try:
        earlier = desk.escalated_before(key, question)
    except QueueUnavailable:
        return QUEUE_UNAVAILABLE
    if earlier is None:
        return None
    reason = next(iter(earlier.reasons), Reason.UNCERTAIN)
    return Finding(reason=reason, detail="The same request was escalated before, and has a ticket.")


async def all_ended(tries: Iterable[Future[None]]) -> None:
    for ended in tries:
        await asyncio.wrap_future(ended)
