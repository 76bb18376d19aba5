"""Workers of a real ``gunicorn --preload`` share a queue that their master has already used."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.outages import eventually

pytestmark = pytest.mark.live

APPLICATION = """
from uasef_guard import Escalation, UASEFGuard
from uasef_guard.review import ReviewQueue

queue = ReviewQueue({url!r}, spool={spool!r})
guard = UASEFGuard(lambda question: question, threshold=0, on_escalate=queue)
checked = UASEFGuard(lambda question: "B", audit_rate=1, on_audit=queue)

def ticket_of(question):
    checked.invoke(question)
    try:
        guard.invoke(question, idempotency_key=question)
    except Escalation as escalation:
        return escalation.ticket_id

ticket_of("master")

def application(environ, respond):
    respond("200 OK", [])
    return [ticket_of(environ["QUERY_STRING"]).encode()]
"""


def test_every_request_gets_its_own_ticket_and_spot_check(queue, database_url, tmp_path):
    (tmp_path / "service.py").write_text(APPLICATION.format(url=database_url, spool=str(tmp_path / "spool")))
    questions = [f"patient{number}" for number in range(60)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=3", "--threads=2"]
        command += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={tmp_path}", "service"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                with ThreadPoolExecutor(6) as threads, httpx2.Client(timeout=90, trust_env=False) as client:
                    ids = list(threads.map(lambda question: client.get(f"{url}?{question}").text, questions))
                eventually(lambda: len(queue.pending(kind="audit")) == 61)
            finally:
                server.terminate()
    assert [queue.get(id_).decision.question for id_ in ids] == questions
    assert len(queue.pending(kind="escalation")) == 61
