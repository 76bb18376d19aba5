"""Tickets for tests, and the work of other processes."""

import itertools
import multiprocessing
import os
import signal
import time
import uuid
from contextlib import suppress

from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support.agents import Ward, doubtful, then_done
from tests.support.common import decide
from tests.support.outages import opened
from uasef_guard import AlreadyResolved, Decision
from uasef_guard.core.decision import Mark
from uasef_guard.review import ReviewQueue

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "alembic.command", "psycopg"])


def escalation(question="Which?", replies=("SECRET one", "SECRET two"), **options):
    return decide(list(replies), question=question, **options)


def spot_check(**fields):
    return Decision(**{"escalated": False, "mark": Mark(id=uuid.uuid4().hex, rate=1, draw=0)} | fields)


def execute(queue, statement):
    with queue.database.writing() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def race(work, *arguments):
    """Eight processes, let go at once."""
    barrier = processes.Barrier(8)
    workers = [processes.Process(target=work, args=(barrier, f"worker {n}", *arguments)) for n in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(300)
    assert [worker.exitcode for worker in workers] == [0] * 8


def note(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def write_for_ever(url, decision, acknowledged, is_writing):
    queue = ReviewQueue(url, timeout=120)
    for _ in itertools.count():
        note(acknowledged, queue.submit(decision).id)
        is_writing.release()


def spool_and_die(url, spool, decision, noted):
    queue = opened(url, timeout=0.05, spool=spool)
    for _ in range(3):
        note(noted, queue.submit(decision).id)
        queue.keep_spot_check(marked := spot_check())
        note(noted, marked.mark.id)
    os.kill(os.getpid(), signal.SIGKILL)


def open_and_close(barrier, name, url, spool):
    queue = ReviewQueue(url, spool=spool, timeout=120)
    barrier.wait()
    queue.close()


def resolve_all(barrier, name, url, ids, won):
    queue = ReviewQueue(url, timeout=120)
    barrier.wait()
    for id_ in ids:
        with suppress(AlreadyResolved):
            note(won, f"{id_} {queue.resolve(id_, 'respond', reviewer=name, answer=name).answer}")


def claim_all(barrier, name, url, won):
    queue = ReviewQueue(url, timeout=120)
    barrier.wait()
    while ticket := queue.claim(name):
        note(won, f"{queue.resolve(ticket.id, 'respond', reviewer=name, answer=name).id} {name}")


def create_and_submit(barrier, name, url, decision):
    barrier.wait()
    ReviewQueue(url, timeout=120).submit(decision, idempotency_key="the same")


def ward_of(queue, saver, **options):
    return Ward(then_done(doubtful()), saver=saver, on_escalate=queue, **options)


def resume_all(barrier, name, url, checkpoints, orders):
    def place(dose):
        note(orders, f"{dose} {os.getpid()}")
        time.sleep(0.05)
        return "Placed."

    queue = ReviewQueue(url, timeout=120)
    with SqliteSaver.from_conn_string(checkpoints) as saver:
        agent = ward_of(queue, saver, on_order=place).agent
        barrier.wait()
        while queue.resume(agent):
            pass
