"""A PostgreSQL that stops answering, at any point, holds up nobody for good."""

import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.outages import Relay, during, eventually, opened
from tests.support.review import escalation, execute
from uasef_guard.review import QueueUnavailable, ReviewTimeout, postgres
from uasef_guard.review.addresses import identity_of, url_of
from uasef_guard.review.database import within

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
def relay(queue, database_url):
    with closing(Relay(database_url)) as made:
        yield made


def test_silence_at_each_step_of_a_submission_gives_one_ticket(queue, relay):
    decision, ids = escalation(), []
    with closing(opened(relay.url)) as service:
        for answers in itertools.count():
            # So that it has to connect as well.
            service.close()
            relay.answers_left = answers
            with within(0.2):
                ids.append((ticket := service.submit(decision)).id)
            was_silent = relay.is_silent
            relay.end()
            eventually(lambda: len(queue.pending()) == len(ids) and not any(service.spool.glob("*")))
            if not (ticket.spooled or was_silent):
                break
    assert len(ids) > 5
    assert [ticket.id for ticket in queue.pending()] == ids


def test_every_operation_ends_and_leaves_no_pile_of_threads_or_connections(queue, relay):
    id_ = queue.submit(escalation()).id
    with closing(opened(relay.url, timeout=0.3)) as service, during(relay):
        operations = [
            lambda: service.get(id_),
            lambda: service.history(id_),
            lambda: service.claim("r"),
            lambda: service.release(id_, reviewer="r"),
            lambda: service.resolve(id_, "reject", reviewer="r"),
            lambda: service.purge(timedelta(0)),
            lambda: service.reviewers.add("r"),
            lambda: service.escalated_before("k", "q"),
            service.pending,
            service.recalibrate,
        ]
        before = set(threading.enumerate())
        with ThreadPoolExecutor(40) as threads:
            calls = [threads.submit(operation) for operation in operations * 8]
            assert {type(call.exception(30)) for call in calls} == {QueueUnavailable}
        assert len([each for each in set(threading.enumerate()) - before if each.name != "relay"]) <= 2
        eventually(lambda: len(relay.clients) <= 1)


def test_a_wait_keeps_its_own_time_out_and_a_known_outage_is_not_waited_out_again(queue, relay):
    id_ = queue.submit(escalation()).id
    with closing(opened(relay.url, timeout=600)) as service:
        relay.begin()
        with pytest.raises(ReviewTimeout):
            service.wait(id_, 0.1)
        with pytest.raises(QueueUnavailable, match=r"within 0\.25 seconds"):
            service.escalated_before("k", "q")
        assert service.submit(escalation()).spooled
        relay.end()
        eventually(lambda: len(queue.pending()) == 2)


def test_a_name_look_up_that_hangs_is_started_once(queue, database_url, monkeypatch):
    has_answered, asked, look_up = threading.Event(), [], socket.getaddrinfo

    def hanging(host, *args, **kwargs):
        asked.append(host)
        has_answered.wait(30)
        return look_up("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", hanging)
    url = url_of(database_url).set(host="database.invalid").render_as_string(hide_password=False)
    with closing(opened(url, timeout=1)) as service:
        assert ([service.submit(escalation()).spooled for _ in range(3)], len(asked)) == ([True] * 3, 1)
        has_answered.set()
        eventually(lambda: len(queue.pending()) == 3)


def test_a_long_read_that_keeps_answering_is_not_cut_short(database_url):
    with closing(opened(database_url, timeout=2)) as service, service.database.reading() as connection:
        assert len([connection.exec_driver_sql("SELECT pg_sleep(0.1)") for _ in range(22)]) == 22


def test_the_session_keeps_no_setting_statement_or_lock(queue):
    for _ in range(2 * postgres.CONNECTIONS):
        queue.submit(escalation())
    with queue.database.reading() as connection:
        session = connection.connection.driver_connection
        assert session.execute("SHOW lock_timeout").fetchone() == ("10s",)
        session.commit()
        assert session.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall() == [
            ("transaction_isolation",)
        ]
    assert execute(queue, "SELECT name FROM pg_prepared_statements") == []
    assert (
        execute(queue, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()") == []
    )


def test_a_database_is_the_same_under_a_new_password_but_not_in_another_schema(database_url):
    url = url_of(database_url)
    assert identity_of(url.set(password="new").update_query_dict({"sslmode": "require"})) == identity_of(url)
    others = url, url.set(database="other"), url.set(username="other"), url.set(query={}), url.set(port=1)
    assert len(set(map(identity_of, others))) == 5
