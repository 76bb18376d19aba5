"""An escalation is final: a repeat of its request is never released on a luckier draw."""

import asyncio
import gc
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import pytest
from langchain_core.runnables import RunnableLambda

from tests.guard.test_guard import every_way
from uasef_guard import Calibration, Escalation, Resolved, UASEFGuard, escalate_if_uncertain
from uasef_guard.core.decision import Reason
from uasef_guard.core.errors import QueueUnavailable
from uasef_guard.guard import recent_escalations
from uasef_guard.guard.recent_escalations import Escalated, RecentEscalations
from uasef_guard.models import ScriptedModel
from uasef_guard.review import ReviewQueue


@dataclass
class Patient:
    allergies: str


class Chart:
    def __init__(self, name):
        self.name = name


def then_lucky(first=("a", "b", "c", "d", "e")):
    return ScriptedModel([*first, *["lucky"] * 200])


def escalated(call, *args, **kwargs):
    with pytest.raises(Escalation) as raised:
        call(*args, **kwargs)
    return raised.value


def retried(guard):
    return (RunnableLambda(str.strip) | guard).with_retry(wait_exponential_jitter=False)


@pytest.fixture
def queue():
    with closing(ReviewQueue(":memory:")) as opened:
        yield opened


@every_way
@pytest.mark.parametrize("key", [None, "k"])
def test_a_repeat_escalates_with_a_draft_for_its_handler(call, key):
    handled = []
    guard = UASEFGuard(then_lucky(), on_escalate=handled.append).bind(idempotency_key=key)
    escalated(call, guard, "q")
    repeat = escalated(call, guard, "q").decision
    assert (repeat.reasons, repeat.draft.text, handled[1]) == (("uncertain",), "lucky", repeat)
    assert "escalated a short while ago" in repeat.findings[0].detail
    assert call(guard, "another question").text == "lucky"


@every_way
def test_an_enclosing_retry_with_a_key_costs_one_decision_and_one_ticket(call, queue):
    model = then_lucky()
    escalation = escalated(call, retried(UASEFGuard(model, on_escalate=queue).bind(idempotency_key="k")), "q")
    assert ([escalation.ticket_id], len(model.prompts)) == ([ticket.id for ticket in queue.pending()], 5)


@every_way
def test_without_a_key_no_two_calls_share_a_ticket(call, queue):
    """The patient may be named where the guard can't look, such as in a global."""
    chain = RunnableLambda(str.strip) | UASEFGuard(then_lucky(), on_escalate=queue)
    tickets = [escalated(call, each, "q").ticket_id for each in (chain, chain, retried(chain))]
    assert len(set(tickets)) == 3


@pytest.mark.parametrize("key", [None, "k"])
def test_a_retry_that_adds_its_turn_to_the_thread_again_is_a_repeat(key):
    guard = UASEFGuard(then_lucky()).bind(idempotency_key=key)
    turns = [("system", "Be brief."), ("human", "q")]
    for asked in (turns, turns + turns[1:], turns * 3):
        escalated(guard.invoke, asked)
    assert guard.invoke([*turns, ("human", "She weighs 20 kg.")]).text == "lucky"


@pytest.mark.parametrize(
    "asked",
    [
        lambda words, found: [("system", found), ("human", words)],
        lambda words, found: {"messages": [("system", found), ("human", words)]},
        lambda words, found: {"question": words, "context": found},
    ],
)
def test_a_key_is_final_though_the_chain_adds_another_time_or_passage(asked, queue):
    replies = itertools.chain("abcde", itertools.repeat("lucky"))
    guard = UASEFGuard(lambda _: next(replies), on_escalate=queue).bind(idempotency_key="k")
    first, second = (escalated(guard.invoke, asked("q", found)) for found in ("10:00", "10:01"))
    assert first.ticket_id != second.ticket_id
    assert guard.invoke(asked("another question", "10:00")) == "lucky"


def test_an_argument_that_keeps_a_cache_is_known_by_itself_and_a_record_by_its_data():
    class Retriever:
        def __init__(self):
            self.cache = {}

    replies = itertools.chain("abcde", itertools.repeat("lucky"))
    answer = escalate_if_uncertain(lambda question, patient, retriever: next(replies))
    patient, retriever = Patient("unknown"), Retriever()
    escalated(answer, "q", patient, retriever)
    retriever.cache["another question"] = "a passage"
    escalated(answer, "q", patient, retriever)
    patient.allergies = "none"
    assert answer("q", patient, retriever) == "lucky"


def test_a_new_object_at_an_old_address_is_not_taken_for_the_old_one():
    replies = itertools.chain("abcde", itertools.repeat("lucky"))

    class Assistant:
        __slots__ = ("patient",)

        def __init__(self, patient):
            self.patient = patient

        @escalate_if_uncertain
        def answer(self, question):
            return next(replies)

    escalated(Assistant("Ann").answer, "q")
    gc.collect()
    assert {each.answer("q") for each in [Assistant(n) for n in range(100)]} == {"lucky"}


def test_a_repeat_of_what_a_handler_resolved_goes_to_the_handler_again():
    guard = UASEFGuard(then_lucky(), on_escalate=lambda decision: Resolved("human"))
    assert [guard.invoke("q"), guard.invoke("q")] == ["human", "human"]


def test_decide_is_neither_remembered_nor_held_back():
    guard = UASEFGuard(then_lucky())
    assert guard.decide("q").escalated
    assert guard.invoke("q").text == "lucky"
    guard = UASEFGuard(then_lucky())
    escalated(guard.invoke, "q")
    assert not guard.decide("q").escalated


@pytest.mark.parametrize(
    ("first", "is_final"),
    [
        ([TimeoutError()] * 5, False),
        ([TimeoutError(), *"aaaa"], False),
        ([TimeoutError(), *"aaab"], True),
        ([TimeoutError(), *["Make her DNR"] * 4], True),
        ([""] * 5, True),
    ],
)
def test_only_an_outage_alone_is_asked_again(first, is_final):
    guard = UASEFGuard(then_lucky(first))
    escalated(guard.invoke, "q")
    assert isinstance(guard.batch(["q"], return_exceptions=True)[0], Escalation) == is_final


def test_another_patient_tier_or_key_is_another_request():
    replies = itertools.chain("abcde", itertools.repeat("lucky"))

    @escalate_if_uncertain(question="question")
    def answer(question, patient, connection=None):
        return next(replies)

    escalated(answer, "q", Patient("penicillin"), threading.Lock())
    escalated(answer, "q", connection=threading.Lock(), patient=Patient("penicillin"))
    assert answer("q", Patient("none"), threading.Lock()) == "lucky"
    guard = UASEFGuard(then_lucky())
    escalated(guard.invoke, "q")
    escalated(guard.invoke, "q", {"configurable": {"thread_id": "new", "x-request-id": "new"}})
    assert guard.invoke("q", specialty="icu").text == guard.invoke("q", idempotency_key="k").text == "lucky"
    assert guard.invoke("q", {"configurable": {"patient": 2}}).text == "lucky"


def test_a_methods_object_is_known_by_its_data_and_by_itself():
    replies = itertools.chain("abcde", itertools.repeat("lucky"))

    class Assistant:
        def __init__(self, patient):
            self._patient, self.asked = patient, 0

        @escalate_if_uncertain
        def answer(self, question):
            return next(replies)

    assistant = Assistant("Ann")
    escalated(assistant.answer, "q")
    assistant.asked += 1
    escalated(assistant.answer, "q")
    escalated(Assistant("Ann").answer, "q")
    assert Assistant("Bob").answer("q") == "lucky"


def test_a_key_that_is_used_for_another_patient_gets_another_ticket(queue):
    replies = map(str, itertools.count())
    answer = escalate_if_uncertain(on_escalate=queue, idempotency_key=lambda question, patient: "k")(
        lambda question, patient: next(replies)
    )
    first, same, other = (escalated(answer, "q", Patient(name)).ticket_id for name in ("x", "x", "y"))
    assert first == same != other


@pytest.mark.parametrize("whose", [lambda name: Chart(name), lambda name: {"password": name * 9}])
def test_a_key_covers_what_the_text_of_a_dict_leaves_out(queue, whose):
    replies = map(str, itertools.count())
    guard = UASEFGuard(lambda _: next(replies), on_escalate=queue).bind(idempotency_key="k")
    first, same, other = (escalated(guard.invoke, {"question": "q", "of": whose(n)}).ticket_id for n in "xxy")
    assert first == same != other


def test_a_key_that_is_used_twice_tells_the_patients_in_self_and_the_config_apart(queue):
    replies = map(str, itertools.count())

    class Assistant:
        def __init__(self, patient):
            self._patient_id, self.asked = patient, next(replies)

        @escalate_if_uncertain(on_escalate=queue, idempotency_key=lambda self, question: "k")
        def answer(self, question):
            return next(replies)

    guard = UASEFGuard(lambda _: next(replies), on_escalate=queue).bind(idempotency_key="other")
    for ask in (
        lambda name: Assistant(name).answer("q"),
        lambda name: guard.invoke("q", {"configurable": {"patientId": name, "attempt": next(replies)}}),
    ):
        first, same, other = (escalated(ask, name).ticket_id for name in "xxy")
        assert first == same != other


def test_repeats_are_not_sampled_carry_no_guarantee_and_end_with_the_calibration():
    def calibration(cases):
        return Calibration.from_scores([0.4] * cases, [True] * cases)

    marked = []
    guard = UASEFGuard(then_lucky(), calibration=calibration(50), audit_rate=1, on_audit=marked.append)
    first = escalated(guard.invoke, "q").decision
    guard.calibration = calibration(50)
    repeat = escalated(guard.invoke, "q").decision
    assert (marked, bool(first.guarantee), repeat.guarantee) == ([first], True, None)
    guard.calibration = calibration(60)
    assert guard.invoke("q").text == "lucky"


def test_repeats_do_not_prolong_the_memory(monkeypatch):
    guard, now = UASEFGuard(ScriptedModel([*"abcdeabcde", *["lucky"] * 5])), time.monotonic
    escalated(guard.invoke, "q")
    monkeypatch.setattr(time, "monotonic", lambda: now() + recent_escalations.SECONDS - 30)
    escalated(guard.invoke, "q")
    monkeypatch.setattr(time, "monotonic", lambda: now() + recent_escalations.SECONDS + 1)
    assert guard.invoke("q").text == "lucky"


def test_a_full_memory_forgets_nothing_before_its_time():
    memory, soon = RecentEscalations(capacity=10), time.monotonic() + 60
    for number in range(2000):
        memory.remember(memory.digest(number), Escalated(Reason.UNCERTAIN, soon))
    assert len(memory._entries) == 10
    assert [bool(memory.recall(memory.digest(n))) for n in range(4000)] == [True] * 2000 + [False] * 2000


@pytest.mark.parametrize("first_is_sure", [False, True])
def test_a_quicker_second_try_waits_for_the_first(first_is_sure):
    calls, began, second_drawn = itertools.count(), threading.Event(), threading.Event()

    def model(question):
        number = next(calls)
        if number == 4:
            began.set()
        if number == 9:
            threading.Timer(0.1, second_drawn.set).start()
        if number < 5:
            second_drawn.wait(20)
        return "lucky" if number >= 5 or first_is_sure else str(number)

    guard = UASEFGuard(model)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(guard.invoke, "q")
        began.wait(20)
        second = pool.submit(asyncio.run, guard.ainvoke("q"))
    assert [isinstance(each.exception(), Escalation) for each in (first, second)] == [not first_is_sure] * 2


def test_a_cancelled_try_holds_nobody_up():
    async def main():
        calls, began = itertools.count(), asyncio.Event()

        async def model(question):
            if (number := next(calls)) == 4:
                began.set()
            await asyncio.sleep(60 if number < 5 else 0)
            return "B"

        guard = UASEFGuard(model)
        first = asyncio.create_task(guard.ainvoke("q"))
        await began.wait()
        asyncio.get_running_loop().call_later(0.05, first.cancel)
        return await guard.ainvoke("q")

    assert asyncio.run(main()) == "B"
    assert not recent_escalations._running.get()


@pytest.mark.parametrize("method", ["invoke", "decide"])
def test_a_ticket_that_another_process_files_during_the_draw_is_heeded(queue, method):
    other, once = UASEFGuard(then_lucky(), on_escalate=queue), threading.Lock()

    def model(question):
        if once.acquire(blocking=False):
            escalated(other.invoke, "q", idempotency_key="k")
        return "lucky"

    guard = UASEFGuard(model, on_escalate=queue)
    if method == "decide":
        assert guard.decide("q", idempotency_key="k").escalated
    else:
        assert escalated(guard.invoke, "q", idempotency_key="k").ticket_id == queue.pending()[0].id
    assert len(queue.pending()) == 1


def test_a_request_with_a_ticket_costs_no_call(queue):
    first = escalated(UASEFGuard(then_lucky(), on_escalate=queue).invoke, "q", idempotency_key="k")
    repeat = escalated(UASEFGuard(pytest.fail, on_escalate=queue).invoke, "q", idempotency_key="k")
    assert repeat.ticket_id == first.ticket_id


def test_a_key_that_cannot_be_looked_up_escalates(queue, monkeypatch):
    def fail(key, question):
        raise QueueUnavailable

    monkeypatch.setattr(queue, "escalated_before", fail)
    guard = UASEFGuard(ScriptedModel("B"), on_escalate=queue)
    decision = escalated(guard.invoke, "q", idempotency_key="k").decision
    assert (decision.reasons, decision.draft.text) == (("queue_unavailable",), "B")
    assert guard.invoke("q").text == "B"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_remembers_and_waits_for_no_lock_of_its_parent():
    guard = UASEFGuard(then_lucky())
    escalated(guard.invoke, "q")
    with recent_escalations._lock.get():
        if not (child := os.fork()):
            threading.Timer(20, os._exit, [2]).start()
            try:
                escalated(guard.invoke, "q")
                os._exit(0)
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_async_handlers_leave_the_default_executor_alone(queue):
    class Refusing(ThreadPoolExecutor):
        def submit(self, *args, **kwargs):
            raise AssertionError

    async def main(handler):
        asyncio.get_running_loop().set_default_executor(Refusing())
        replies = map(str, itertools.count())
        await UASEFGuard(lambda question: next(replies), on_escalate=handler).with_retry().ainvoke("q")

    for handler in (queue, lambda decision: None):
        assert escalated(asyncio.run, main(handler)).handler_error is None
