"""Connections and transactions, and all that differs between SQLite and PostgreSQL."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random

from uasef_guard.answers.values import printable
from uasef_guard.errors import InvalidInput, QueueUnavailable
from uasef_guard.review.schema import VERSION, VERSION_TABLE
from uasef_guard.storage import StrPath

_MIGRATION_LOCK = 0x7561736566
# Alembic keeps its context in a global.
_migrating = threading.Lock()


class Database:
    """It connects, and migrates, when it is first used. Any failure of its own is ``QueueUnavailable``."""

    def __init__(self, address: StrPath, timeout: float) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self.url, self._timeout = url_of(address), timeout
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._engine = self._sqlite() if self.is_sqlite else self._postgresql()
        self._process, self._is_migrated = os.getpid(), False

    def _sqlite(self) -> sa.Engine:
        engine = sa.create_engine(
            self.url,
            # A database in memory lives in its one connection.
            poolclass=sa.QueuePool,
            pool_size=5 if file_of(self.url) else 1,
            max_overflow=-1 if file_of(self.url) else 0,
            hide_parameters=True,
            connect_args={"timeout": self._timeout, "check_same_thread": False, "isolation_level": None},
        )
        # Changing the journal mode doesn't wait for a lock, as other statements do.
        retrying = Retrying(
            retry=retry_if_exception_type(sqlite3.OperationalError),
            stop=stop_after_delay(self._timeout),
            wait=wait_random(0, 0.05),
            reraise=True,
        )

        @sa.event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, record: Any) -> None:
            retrying(connection.execute, "PRAGMA journal_mode = WAL").close()
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")

        return engine

    def _postgresql(self) -> sa.Engine:
        milliseconds = math.ceil(1000 * self._timeout)
        limits = {"connect_timeout": math.ceil(self._timeout), "tcp_user_timeout": milliseconds}
        try:
            engine = sa.create_engine(
                self.url,
                pool_pre_ping=True,
                pool_timeout=self._timeout,
                hide_parameters=True,
                isolation_level="READ COMMITTED",
                connect_args={name: value for name, value in limits.items() if name not in self.url.query},
            )
        except ImportError:
            raise ImportError('PostgreSQL needs its driver: pip install "uasef-guard[postgres]"') from None

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, record: Any) -> None:
            connection.execute(f"SET lock_timeout = {milliseconds}")
            connection.commit()

        return engine

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        self.migrate()
        with self._connection(writes=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when this ends."""
        self.migrate()
        with self._connection(writes=True) as connection:
            yield connection

    @contextmanager
    def _connection(self, writes: bool) -> Iterator[sa.Connection]:
        if self._process != os.getpid():
            # A forked worker must not use its parent's connections.
            self._engine.dispose(close=False)
            self._process = os.getpid()
        try:
            with self._engine.begin() as connection:
                if writes and self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            # Later lines can quote a row.
            cause = printable(str(getattr(error, "orig", error)).partition("\n")[0]).rstrip(".")
            raise QueueUnavailable(f"The review database is unavailable: {cause}.") from None

    def migrate(self) -> None:
        if self._is_migrated:
            return
        if path := file_of(self.url):
            # SQLite would let everyone read it. Closing a file that exists would drop its locks.
            with suppress(OSError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self._connection(writes=False) as connection:
            version = _version(connection)
        if version != VERSION:
            with _migrating, self._connection(writes=True) as connection:
                self._upgrade(connection)
        self._is_migrated = True

    def _upgrade(self, connection: sa.Connection) -> None:
        from alembic import command, config

        if not self.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if int(version := _version(connection) or 0) > int(VERSION):
            raise InvalidInput(
                f"The review database has version {version}; upgrade uasef-guard, which reads {VERSION}."
            )
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "uasef_guard.review:migrations")
        command.upgrade(settings, VERSION)

    def now(self) -> sa.ColumnElement[float]:
        """By one clock for all machines."""
        if self.is_sqlite:
            return sa.literal(time.time(), sa.Double)
        return sa.cast(sa.extract("epoch", sa.func.statement_timestamp()), sa.Double)

    def insert_unless_present(self, table: sa.Table) -> Any:
        return (sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)).on_conflict_do_nothing()

    def drop_old_pages(self) -> None:
        """SQLite's log keeps what has been overwritten."""
        if self.is_sqlite:
            with self.reading() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise QueueUnavailable("A reader keeps purged text in SQLite's log. Purge again.")

    def close(self) -> None:
        self._engine.dispose()

    def __str__(self) -> str:
        """Without a password."""
        return str(file_of(self.url) or self.url.set(query={}))


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def url_of(address: StrPath) -> sa.URL:
    try:
        text = os.fspath(address)
        url = sa.make_url(text) if "://" in text else sa.URL.create("sqlite", database=text or "/")
    except (sa.exc.ArgumentError, TypeError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.host:
        raise InvalidInput(
            "A review database is a file's path, sqlite:///review.db or postgresql://user@host/name."
        )
    # Later connections must find it after a change of directory.
    path = file_of(url)
    return url.set(drivername="sqlite", database=str(path.expanduser().absolute()) if path else ":memory:")


def file_of(url: sa.URL) -> Path | None:
    is_file = url.get_backend_name() == "sqlite" and url.database != ":memory:"
    return Path(url.database) if is_file and url.database else None
