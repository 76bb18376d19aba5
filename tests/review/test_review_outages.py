"""Tickets that are raised while the database is away reach it once, and no retry gets round them."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import review as support
from tests.support.common import sure, unsure
from tests.support.outages import HeldLock, Relay, during, eventually, opened
from tests.support.review import escalation, execute, processes, spot_check
from uasef_guard import Decision, Escalation, NotEnoughData, UASEFGuard
from uasef_guard.core.decision import Pause
from uasef_guard.review import QueueUnavailable, ReviewQueue, ReviewTimeout
from uasef_guard.review.entries import Entry

# A queue of another machine has another spool, and so can't help with what these tests wait for.
pytestmark = pytest.mark.usefixtures("own_spool")


@pytest.fixture
def own_spool(queue, tmp_path, monkeypatch):
    monkeypatch.setenv("UASEF_SPOOL_DIR", str(tmp_path / "spool"))


@pytest.fixture
def outage(database_url):
    with closing((HeldLock if "sqlite" in database_url else Relay)(database_url)) as made:
        yield made


@pytest.fixture
def service(outage):
    with closing(opened(outage.url)) as made:
        yield made


def escalated(queue, model, question="SECRET question", **options):
    with pytest.raises(Escalation) as raised:
        UASEFGuard(model, on_escalate=queue).invoke(question, **options)
    return raised.value


def left_in_spool(queue, *decisions):
    """As by a process that has ended. Returns their files."""
    queue.close()
    for decision in decisions:
        queue.outbox.spool.put(Entry.of(decision), flush=False)
    return sorted(queue.spool.iterdir())


def test_an_outages_tickets_are_stored_with_their_own_time_and_no_new_traffic(queue, service, outage):
    with during(outage):
        began = datetime.now(UTC)
        error = escalated(service, unsure())
        assert UASEFGuard(sure(), on_escalate=service, audit_rate=1).invoke("SECRET too").text == "B"
        assert (error.handler_error, service.get(error.ticket_id).spooled) == (None, True)
        assert "keeps the ticket" in str(error)
        files = list(service.spool.iterdir())
        assert [path.stat().st_mode & 0o077 for path in (service.spool, *files)] == [0, 0, 0]
        ended = datetime.now(UTC)
    later = queue.submit(escalation())
    eventually(lambda: not any(service.spool.iterdir()))
    first, second, audit = queue.pending()
    assert (first.id, second.id, audit.decision.question) == (error.ticket_id, later.id, "SECRET too")
    assert began < first.created_at < audit.created_at < ended
    assert [(event.action, event.at) for event in queue.history(first.id)] == [("created", first.created_at)]


def test_a_wait_that_begins_in_an_outage_gets_the_verdict(queue, service, outage):
    guard = UASEFGuard(unsure(), on_escalate=service.waiting(30))
    with ThreadPoolExecutor() as threads:
        with during(outage):
            with pytest.raises(ReviewTimeout):
                service.wait(service.submit(escalation("first")).id, 0)
            answer = threads.submit(guard.invoke, "second")
            eventually(lambda: len(list(service.spool.glob("*.v1"))) == 2)
        (ticket,) = eventually(lambda: queue.pending()[1:])
        queue.resolve(ticket.id, "respond", reviewer="r", answer="Call us.")
        assert answer.result().text == "Call us."


@pytest.mark.live
def test_what_killed_processes_spooled_is_stored_once_by_racing_ones(queue, outage, tmp_path):
    decision, noted, spool = escalation(), tmp_path / "noted", tmp_path / "spool"
    with during(outage):
        arguments = outage.url, spool, decision, noted
        writers = [processes.Process(target=support.spool_and_die, args=arguments) for _ in range(2)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join(60)
    assert ([writer.exitcode for writer in writers], queue.pending()) == ([-signal.SIGKILL] * 2, [])
    support.race(support.open_and_close, outage.url, spool)
    assert sorted(ticket.id for ticket in queue.pending()) == sorted(noted.read_text().split())
    assert (execute(queue, "SELECT count(*) FROM uasef_events"), list(spool.glob("*/*"))) == ([(12,)], [])


def test_an_entry_whose_sender_died_after_the_commit_is_not_stored_again(queue, service):
    (path,) = left_in_spool(service, escalation("SECRET"))
    content = path.read_bytes()
    service.resolve(service.pending()[0].id, "reject", reviewer="r")
    service.close()
    path.write_bytes(content)
    assert (service.purge(timedelta(0)), queue.pending(), path.exists()) == (1, [], False)
    assert "SECRET" not in str(execute(queue, "SELECT * FROM uasef_tickets"))


def test_a_retry_finds_its_spooled_ticket_in_any_process(queue, service, outage):
    with closing(opened(outage.url)) as other, during(outage):
        first = service.submit(escalation("q"), "k")
        assert escalated(other, sure(), "q", idempotency_key="k").ticket_id == first.id
    assert escalated(service, sure(), "q", idempotency_key="k").ticket_id == first.id
    assert [(ticket.id, ticket.decision) for ticket in queue.pending()] == [(first.id, first.decision)]


def test_a_retry_finds_a_ticket_that_still_waits_for_the_database(queue, outage):
    with closing(opened(outage.url)) as patient, closing(opened(outage.url)) as other:
        with ThreadPoolExecutor() as threads, during(outage):
            first = threads.submit(patient.submit, escalation("q"), "k")
            eventually(lambda: list(patient.spool.glob("*.v1")))
            assert (other.escalated_before("k", "q").question, first.done()) == ("q", False)
        assert [ticket.id for ticket in patient.pending()] == [first.result().id]


def test_a_retry_in_an_outage_joins_the_ticket_that_it_could_not_see(queue, service, outage):
    first = queue.submit(escalation("q"), "k").id
    with during(outage):
        second = escalated(service, sure(), "q", idempotency_key="k").ticket_id
    assert service.resolve(second, "respond", reviewer="r", answer="No.").id == first
    assert (queue.wait(second, 0).answer, queue.pending(), len(queue.resolved())) == ("No.", [], 1)
    assert [event.action for event in queue.history(second)] == ["created", "respond"]


@pytest.mark.parametrize(("verb", "words"), [("reject", "rejected"), ("approve", "purged")])
def test_a_retry_after_a_purge_is_not_answered(queue, verb, words):
    id_ = queue.submit(escalation("SECRET"), "SECRET key").id
    queue.resolve(id_, verb, reviewer="r")
    queue.purge(timedelta(0))
    for handler in queue, queue.waiting(30):
        error = escalated(handler, sure(), "SECRET", idempotency_key="SECRET key")
        assert (error.ticket_id, words in str(error)) == (id_, True)
    assert "SECRET" not in str(execute(queue, "SELECT * FROM uasef_tickets"))


def test_each_pause_of_one_request_has_its_own_ticket(service, outage):
    def paused(id_):
        pause = Pause(id=id_, thread_id="t", actions=(), request="asked")
        return service.submit(Decision(escalated=True, question=id_, pause=pause), "k").id

    assert [paused(id_) for id_ in "aba"] == list("aba")
    with during(outage):
        assert [paused(id_) for id_ in "bcd"] == list("bcd")
    assert [ticket.id for ticket in service.pending()] == list("abcd")
    assert service.escalated_before("k", "asked").question == "a"


def test_a_spool_that_cant_be_written_is_named_and_memory_stands_in(queue, outage, tmp_path):
    (tmp_path / "file").touch()
    with closing(opened(outage.url, spool=tmp_path / "file")) as service:
        assert not service.submit(escalation()).spooled
        with during(outage):
            error = escalated(service, unsure())
            with pytest.warns(UserWarning, match="held in memory"):
                service.keep_spot_check(spot_check())
        assert (error.ticket_id, type(error.handler_error)) == (None, QueueUnavailable)
        assert ("UASEF_SPOOL_DIR" in str(error), "SECRET" in str(error)) == (True, False)
        eventually(lambda: len(queue.pending()) == 3)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data.replace(b"5 mg", b"9 mg")])
def test_a_damaged_entry_holds_up_no_other_and_is_not_overlooked(service, damage):
    keyed, whole = spot_check(question="5 mg?", escalated=True, idempotency_key="k"), spot_check()
    first, _ = left_in_spool(service, keyed, whole)
    first.write_bytes(damage(first.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert [ticket.id for ticket in service.pending()] == [whole.mark.id]
    with pytest.raises(QueueUnavailable, match="damaged"):
        service.escalated_before("k", "5 mg?")
    with pytest.raises(NotEnoughData, match="damaged"):
        service.recalibrate()
    with pytest.raises(NotEnoughData, match=r"no marked|no spot"):
        service.recalibrate(since=datetime.now(UTC))
    (service.spool / "1.0_left.unfinished").touch()
    service.purge(timedelta(days=1))
    assert [path.suffix for path in service.spool.iterdir()] == [".damaged"]
    service.purge(timedelta(0))
    assert list(service.spool.iterdir()) == []


def test_a_row_that_the_database_refuses_holds_up_no_other(service):
    left_in_spool(service, spot_check(tier_rank=2**70), whole := spot_check())
    with pytest.warns(UserWarning, match="refused"):
        assert [ticket.id for ticket in service.pending()] == [whole.mark.id]


def test_a_recalibration_waits_for_the_spot_checks_that_are_held_back(service, outage):
    with during(outage):
        service.keep_spot_check(spot_check())
        with pytest.raises(QueueUnavailable):
            service.recalibrate()
    with pytest.raises(NotEnoughData, match="pending"):
        service.recalibrate()


def test_a_spool_belongs_to_one_database(service, tmp_path):
    left_in_spool(service, escalation())
    with closing(ReviewQueue(tmp_path / "other.db")) as other:
        assert other.pending() == []
    assert len(service.pending()) == 1


def spool_threads():
    return {thread for thread in threading.enumerate() if thread.name == "uasef-spool"}


def test_queues_that_are_dropped_in_an_outage_leave_one_thread_to_store_their_tickets(queue, outage):
    before = spool_threads()
    with during(outage):
        for _ in range(3):
            opened(outage.url, timeout=1).submit(escalation())
        gc.collect()
        eventually(lambda: len(spool_threads() - before) == 1)
    eventually(lambda: len(queue.pending()) == 3 and not spool_threads() - before)


def test_a_burst_loses_nothing_and_its_spot_checks_start_no_thread(queue, database_url):
    decision = escalation()
    with closing(opened(database_url, timeout=0.01)) as service, ThreadPoolExecutor(50) as threads:
        ids = [ticket.id for ticket in threads.map(service.submit, [decision] * 150)]
        before = spool_threads()
        for _ in range(150):
            service.keep_spot_check(spot_check())
        assert spool_threads() <= before
    with closing(ReviewQueue(database_url)) as patient:
        assert sorted(ticket.id for ticket in patient.pending(kind="escalation")) == sorted(ids)
        assert len(patient.pending(kind="audit")) == 150


def test_async_callers_leave_the_default_executor_alone(queue):
    async def call():
        executor = ThreadPoolExecutor()
        executor.shutdown()
        asyncio.get_running_loop().set_default_executor(executor)
        id_ = (await queue.acall(escalation())).id
        assert (await queue.waiting(0).acall(escalation())).status == "pending"
        queue.resolve(id_, "approve", reviewer="r")
        return await queue.await_(id_, 5)

    assert asyncio.run(call()).verdict == "approve"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.live
def test_children_forked_from_a_busy_queue_keep_their_tickets_when_it_closes(queue, database_url):
    service, decision, is_done = ReviewQueue(database_url), escalation(), threading.Event()
    has_closed, children = processes.Event(), []

    def keep_busy():
        while not is_done.is_set():
            service.submit(decision)

    def work(name):
        assert service.submit(decision.model_copy(update={"question": name})).decision.question == name
        has_closed.wait(30)
        service.keep_spot_check(spot_check(question=name))
        eventually(lambda: not any(service.spool.glob("*.v1")))

    with ThreadPoolExecutor() as threads:
        busy = [threads.submit(keep_busy) for _ in range(2)]
        for name in "abc":
            if not (child := os.fork()):
                signal.alarm(40)
                with suppress(BaseException):
                    work(name)
                    os._exit(0)
                os._exit(1)
            children.append(child)
        is_done.set()
        assert [each.result() for each in busy] == [None, None]
    eventually(lambda: {*"abc"} <= {ticket.decision.question for ticket in service.pending()})
    service.close()
    queue.close()
    has_closed.set()
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    assert sorted(ticket.decision.question for ticket in queue.pending(kind="audit")) == list("abc")
