"""Asking again gets a paused run no second draw, and a reviewer sees all that the model saw."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from langchain_core.messages import HumanMessage

from tests.agents.test_agent_order import lucky_later
from tests.agents.test_agent_steps import every_kind
from tests.support.agents import APPROVE, ASK, Ward, doubtful, look_up, order, then_done
from uasef_guard import Escalation
from uasef_guard.core.errors import QueueUnavailable
from uasef_guard.review import ReviewQueue

KEY = {"uasef_idempotency_key": "k"}


@every_kind
@pytest.mark.parametrize("thread", ["t", "another"])
def test_a_retry_pauses_too_and_can_be_approved(kind, thread):
    ward = Ward(lucky_later(), kind)
    ward.run()
    ward.config = {"configurable": {"thread_id": thread}}
    ward.run()
    assert ("escalated before" in ward.pause.value["action_requests"][0]["description"], ward.orders) == (
        True,
        [],
    )
    ward.resume(APPROVE)
    assert (ward.orders, ward.said) == (["9 g"], "Done.")


@every_kind
def test_without_a_checkpointer_a_retry_that_looks_up_first_is_escalated(kind):
    ward = Ward(doubtful(), kind, saver=None)
    for script in (doubtful(), then_done(look_up(), order("9 g"))):
        ward.model.script = script
        with pytest.raises(Escalation):
            ward.run()
    assert (ward.orders, ward.look_ups) == ([], ["dose"])


@pytest.mark.parametrize("kind", ["agent", "graph"])
def test_another_worker_finds_the_pause_in_the_thread(kind):
    first = Ward(doubtful(), kind)
    first.run()
    second = Ward(then_done(order("9 g")), kind, first.agent.checkpointer)
    second.run()
    assert (bool(second.pause), second.orders) == (True, [])


@pytest.mark.parametrize("other", [{"patient": "B"}, {"uasef_idempotency_key": "other"}])
def test_the_same_words_about_another_patient_are_no_retry(other):
    ward = Ward(lucky_later())
    ward.run(patient="A")
    ward.run(**{"thread_id": "u", "patient": "A"} | other)
    assert (ward.pause, ward.orders) == (None, ["9 g"])


def test_a_run_that_paused_only_for_an_outage_may_be_tried_again():
    ward = Ward(TimeoutError())
    ward.run()
    ward.model.script = then_done(order("5 mg"))
    ward.run()
    assert (ward.pause, ward.orders) == (None, ["5 mg"])


def test_a_try_that_overlaps_a_doubtful_one_waits_for_it():
    drafts, first_is_drawing, second_has_drawn = doubtful(), threading.Barrier(6), threading.Barrier(10)

    def script(prompt):
        if not first_has_begun.is_set():
            first_is_drawing.wait(10)
            second_has_drawn.wait(10)
            return drafts.pop()
        second_has_drawn.wait(10)
        return order("9 g")

    ward, first_has_begun = Ward(script, saver=None), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(ward.run)
        first_is_drawing.wait(10)
        first_has_begun.set()
        ends = [first, pool.submit(ward.run)]
    assert ([type(end.exception()) for end in ends], ward.orders) == ([Escalation] * 2, [])


@pytest.mark.parametrize("saver", [True, None])
def test_a_key_leads_another_worker_to_the_one_ticket(tmp_path, saver):
    queue = ReviewQueue(tmp_path / "q.db")
    with suppress(Escalation):
        Ward(doubtful(), saver=saver, on_escalate=queue).run(**KEY)
    ward = Ward(then_done(order("9 g")), saver=saver, on_escalate=queue)
    with pytest.raises(Escalation) as raised:
        ward.run(thread_id="u", **KEY)
    assert ([raised.value.ticket_id], ward.orders) == ([ticket.id for ticket in queue.pending()], [])


def test_a_key_holds_after_a_purge(tmp_path):
    queue = ReviewQueue(tmp_path / "q.db")
    first = Ward(then_done(doubtful()), on_escalate=queue)
    first.run(**KEY)
    queue.resolve(queue.pending()[0].id, "reject", reviewer="ann")
    queue.resume(first.agent)
    assert queue.purge(timedelta(0)) == 1
    ward = Ward(then_done(order("9 g")), on_escalate=queue)
    ward.run(thread_id="u", **KEY)
    assert (bool(ward.pause), ward.orders) == (True, [])


def test_a_keyed_retry_on_its_own_thread_gets_a_ticket_that_resumes_it(tmp_path):
    queue = ReviewQueue(tmp_path / "q.db")
    ward = Ward(lucky_later(), on_escalate=queue)
    ward.run(**KEY)
    ward.run(**KEY)
    for ticket in queue.pending():
        queue.resolve(ticket.id, "approve", reviewer="ann")
    while queue.resume(ward.agent):
        pass
    assert ward.orders == ["9 g"]


def test_a_keyed_run_is_not_released_while_the_queue_cannot_be_asked(tmp_path):
    class Down(ReviewQueue):
        def escalated_before(self, key, question):
            raise QueueUnavailable("It is down.")

    ward = Ward(then_done(order("9 g")), on_escalate=Down(tmp_path / "q.db"))
    ward.run(**KEY)
    assert (ward.pause.value["reasons"], ward.orders) == (["queue_unavailable"], [])


@pytest.mark.parametrize("kind", ["agent", "agent-async"])
def test_a_reviewer_sees_all_that_the_model_saw(kind):
    blocks = [
        {"type": "text", "text": "See the letter."},
        {"type": "text-plain", "text": "Penicillin anaphylaxis.", "mime_type": "text/plain"},
        {"type": "image", "base64": "QUJD" * 50, "mime_type": "image/png"},
    ]
    ward = Ward(then_done(look_up(), doubtful()), kind, agent={"system_prompt": "She weighs 9 kg."})
    ward.run({"messages": [HumanMessage(blocks), ("ai", "Read."), *ASK["messages"]]}, bed="Bed 4")
    shown = str(ward.pause.value["decision"])
    for seen in ("9 kg", "the letter", "anaphylaxis", "image/png", "Read.", "look_up", "Give 5 mg.", "Bed 4"):
        assert seen in shown
    assert "QUJD" not in shown


def test_a_new_request_id_makes_no_new_request():
    ward = Ward(lucky_later())
    ward.run(request_id="1")
    ward.run(thread_id="u", request_id="2")
    assert (bool(ward.pause), ward.orders) == (True, [])


def test_a_key_that_is_used_for_another_patient_leads_to_another_ticket(tmp_path):
    queue = ReviewQueue(tmp_path / "q.db")
    for patient in "AB":
        Ward(doubtful(), on_escalate=queue).run(thread_id=patient, patient=patient, **KEY)
    assert len(queue.pending()) == 2
