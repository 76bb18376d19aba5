"""PostgreSQL connections that keep to a deadline. They set no session state, so PgBouncer can share them."""

import math
import threading
from concurrent import futures
from functools import partial
from typing import Any

import sqlalchemy as sa

from uasef_guard.core.threads import run_in_threads
from uasef_guard.review.pool import Deadline, current_deadline, holding

try:
    import psycopg
except ImportError:
    raise ImportError('PostgreSQL needs its driver: pip install "uasef-guard[postgres]"') from None

CONNECTIONS = 10
_SHORTEST_IDLE_LIMIT = 60


class _Silence(psycopg.OperationalError):
    """The server did not answer before the deadline."""


class _Connection(psycopg.Connection[Any]):
    """Keeps the deadline itself: no libpq or server setting ends the wait for a frozen server."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_until_deadline(gen), *args, **kwargs)
        except _Silence:
            self.close()
            raise


def _until_deadline(exchange: Any) -> Any:
    """psycopg resumes an exchange when its socket is ready, and otherwise ten times a second."""
    deadline = current_deadline.get(None)
    try:
        waits_for = next(exchange)
        while True:
            is_ready = yield waits_for
            if deadline and is_ready & psycopg.waiting.Ready.R:
                deadline.renew()
            elif deadline and not is_ready and not deadline.left:
                raise _Silence(deadline.missed)
            waits_for = exchange.send(is_ready)
    except StopIteration as end:
        return end.value


class _Connector:
    """Connects in another thread, since a DNS look-up has no time-out and libpq's applies to each address.

    Only one attempt runs at a time. If its caller gives up, the next caller takes it over, so a standby that
    is listed after a silent host is still reached.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._attempt: futures.Future[_Connection] | None = None

    def connect(self, dialect: Any, record: Any, args: Any, options: Any) -> _Connection:
        deadline = current_deadline.get()
        with holding(self._lock, deadline):
            attempt = self._attempt
            # The failure of an earlier caller's attempt says nothing of the server now.
            if attempt is None or _ended(attempt, deadline).exception():
                attempt = futures.Future()
                run_in_threads([partial(_open, attempt, args, options)])
                self._attempt = attempt
            _ended(attempt, deadline)
            self._attempt = None
            return attempt.result()

    def close(self, engine: sa.Engine) -> None:
        """Discard the pending attempt, unless a caller is waiting for it."""
        if self._lock.acquire(blocking=False):
            attempt, self._attempt = self._attempt, None
            self._lock.release()
            if attempt:
                attempt.add_done_callback(_discard)


def _discard(attempt: futures.Future[_Connection]) -> None:
    if not attempt.exception():
        attempt.result().close()


def _ended(attempt: futures.Future[_Connection], deadline: Deadline) -> futures.Future[_Connection]:
    if not futures.wait([attempt], deadline.left).done:
        raise _Silence(deadline.missed)
    return attempt


def _open(attempt: futures.Future[_Connection], args: Any, options: Any) -> None:
    try:
        # Behind PgBouncer, the next transaction may run in a session that has other prepared statements.
        attempt.set_result(_Connection.connect(*args, **options | {"prepare_threshold": None}))
    except Exception as error:
        attempt.set_exception(error)


def engine_of(url: sa.URL, timeout: float) -> sa.Engine:
    limits = {"connect_timeout": math.ceil(timeout), "tcp_user_timeout": math.ceil(1000 * timeout)}
    engine = sa.create_engine(
        url,
        pool_pre_ping=True,
        pool_size=CONNECTIONS,
        hide_parameters=True,
        isolation_level="READ COMMITTED",
        connect_args={name: value for name, value in limits.items() if name not in url.query},
    )
    connector = _Connector()
    sa.event.listen(engine, "do_connect", connector.connect)
    sa.event.listen(engine, "engine_disposed", connector.close)
    return engine


def begin(connection: sa.Connection, seconds: float) -> None:
    """For this transaction, make the server stop waiting when we do, and free our locks if we vanish."""
    limits = {
        "lock_timeout": seconds,
        "idle_in_transaction_session_timeout": max(seconds, _SHORTEST_IDLE_LIMIT),
    }
    connection.exec_driver_sql(
        "; ".join(f"SET LOCAL {name} = {math.ceil(1000 * limit)}" for name, limit in limits.items())
    )
