"""A run that was paused gets no second draw by being asked again, on its thread or on another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from uasef_guard.agents.proposal import WAITING
from uasef_guard.answers.given import fingerprint
from uasef_guard.answers.question import Arguments, text_of
from uasef_guard.answers.sameness import whom, without_ids_of_tries
from uasef_guard.core.calls import Call, Steps
from uasef_guard.core.decision import Decision, Finding, Reason
from uasef_guard.core.errors import QueueUnavailable
from uasef_guard.core.storage import digest
from uasef_guard.engine.engine import Engine
from uasef_guard.engine.request import Context
from uasef_guard.guard.hand_over import TicketStore
from uasef_guard.guard.recent_escalations import Escalated, RecentEscalations, running
from uasef_guard.guard.retries import QUEUE_UNAVAILABLE, STILL_RUNNING, have_ended

REPEATED = "The same request was escalated before. Check that it is not carried out twice."


def request_of(request: ModelRequest[Any], context: Context, inputs: Mapping[str, Any]) -> str:
    """A digest of what the run was asked. The model's turns differ between tries, so they don't count."""
    messages = request.state["messages"]
    asked = [text_of(message) for message in messages if isinstance(message, HumanMessage | SystemMessage)]
    data = without_ids_of_tries(inputs)
    # The same words may be asked about many patients, who are named elsewhere.
    key = context.idempotency_key
    whose = [key, *whom(data).items()] if key else [[request.system_prompt, vars(context), fingerprint(data)]]
    return digest([list(dict.fromkeys(asked)), *whose])


def is_asked_again(messages: Sequence[BaseMessage]) -> bool:
    """Whether the last human turn is in this thread already, and got no answer."""
    starts = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    return any(
        messages[start].content == messages[starts[-1]].content
        and not any(map(_is_answer, messages[start:end]))
        for start, end in pairwise(starts)
    )


def _is_answer(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls and message.content != WAITING


class Try:
    """One step of a run, among the other tries of its request.

    Attributes:
        has_paused_here: The thread has an earlier try, which paused and was never answered.
        is_final: The step was escalated, and not merely for an outage.
    """

    def __init__(self, engine: Engine, recent: RecentEscalations, request: str, context: Context) -> None:
        self.request, self.has_paused_here, self.is_final = request, False, False
        self._recent, self._key, self._handler = recent, context.idempotency_key, engine.settings.on_escalate
        # A new calibration has another threshold, so a request without a key starts afresh under it.
        self._name = recent.digest(request, self._key or (engine.calibration and engine.calibration.digest))
        self._ticket: Decision | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        with running(self._name) as (_, self._earlier):
            yield

    def finding(self) -> Steps[Finding | None]:
        """Asked after the draw, since an overlapping try may have been escalated in the meantime."""
        if not (yield from have_ended([ended for ended in self._earlier() if not ended.done()])):
            return STILL_RUNNING
        is_unknown = False
        if self._key and isinstance(self._handler, TicketStore):
            asked = Arguments((self._handler, self._key), {})
            (reply,) = yield [Call(self._look_up, asked, is_model=False)]
            is_unknown = not reply.value
        if self._ticket:
            return Finding(reason=next(iter(self._ticket.reasons), Reason.UNCERTAIN), detail=REPEATED)
        if known := self._recent.recall(self._name):
            return Finding(reason=known.reason, detail=REPEATED)
        if self.has_paused_here:
            return Finding(reason=Reason.UNCERTAIN, detail=REPEATED)
        return QUEUE_UNAVAILABLE if is_unknown else None

    def ticket_elsewhere(self, thread_id: str | None) -> str | None:
        """The id of the key's ticket, unless this try has taken the place of that pause in its thread."""
        pause = self._ticket.pause if self._ticket else None
        return pause.id if pause and (thread_id is None or pause.thread_id != thread_id) else None

    def _look_up(self, store: TicketStore, key: str) -> bool:
        try:
            self._ticket = store.escalated_before(key, self.request)
        except QueueUnavailable:
            return False
        return True

    def remember(self, reason: Reason) -> None:
        """A repeat doesn't prolong the memory, or a common question would never be answered again."""
        self.is_final = True
        if not self._recent.recall(self._name):
            self._recent.remember(self._name, Escalated.now(reason, self._key))
