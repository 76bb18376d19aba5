"""The queue behind a real PgBouncer in transaction mode, where clients share the server's sessions."""

import os
import shutil
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import psycopg
import pytest

from tests.support.outages import eventually
from tests.support.review import create_and_submit, escalation, race, spot_check
from uasef_guard import NotEnoughData
from uasef_guard.review import ReviewQueue
from uasef_guard.review.addresses import url_of

pytestmark = pytest.mark.live

SETTINGS = """
[databases]
review = host={url.host} port={url.port} dbname={name} user={url.username} password={url.password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def pooled(tmp_path):
    """The URL of an empty database, since PgBouncer passes on no choice of a schema."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not (program and (server := os.environ.get("UASEF_POSTGRES_URL"))):
        pytest.skip("needs pgbouncer and UASEF_POSTGRES_URL")
    with socket.create_server(("127.0.0.1", 0)) as free:
        name, port = f"uasef_scratch_{uuid.uuid4().hex}", free.getsockname()[1]
    (settings := tmp_path / "pgbouncer.ini").write_text(
        SETTINGS.format(url=url_of(server), name=name, port=port)
    )
    # It refuses to run as root.
    command = [program, "-q", *(["-u", "nobody"] if os.geteuid() == 0 else []), settings]
    with psycopg.connect(server, autocommit=True) as admin, subprocess.Popen(command) as pooler:
        try:
            admin.execute(f"CREATE DATABASE {name}")
            eventually(lambda: is_listening(port))
            yield f"postgresql://user@127.0.0.1:{port}/review"
        finally:
            pooler.kill()
            admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def test_the_queue_works_and_leaves_nothing_to_other_clients(pooled):
    decision = escalation()
    race(create_and_submit, pooled, decision)
    with closing(ReviewQueue(pooled)) as queue, ThreadPoolExecutor(8) as threads:
        assert not any(ticket.spooled for ticket in threads.map(queue.submit, [decision] * 100))
        claimed = list(threads.map(queue.claim, ["r"] * 101))
        list(threads.map(lambda ticket: queue.resolve(ticket.id, "reject", reviewer="r"), claimed))
        queue.submit(spot_check())
        with pytest.raises(NotEnoughData, match="pending"):
            queue.recalibrate()
        assert (queue.purge(timedelta(0)), len(queue.pending())) == (101, 1)
    left = (
        "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout' "
        "UNION SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_cursors "
        "UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    # Two open transactions hold both of the pool's sessions.
    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
        assert [client.execute(left).fetchall() for client in (one, other)] == [[], []]
