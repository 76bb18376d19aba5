"""Outages of a test's own database, which can begin and end at any moment."""

import socket
import sqlite3
import threading
import time
import warnings
from contextlib import contextmanager, suppress

from uasef_guard.review import ReviewQueue
from uasef_guard.review.addresses import file_of, url_of
from uasef_guard.review.database import within


class Relay:
    """Stands before PostgreSQL. While it is silent it keeps every connection, and drops what they send.

    Attributes:
        answers_left: It falls silent in place of passing on one more of the server's answers.
    """

    def __init__(self, url):
        url = url_of(url)
        self._server, self._listener = (url.host, url.port), socket.create_server(("127.0.0.1", 0))
        relayed = url.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        self.url = relayed.render_as_string(hide_password=False)
        self.answers_left, self.is_silent, self.clients = float("inf"), False, set()
        threading.Thread(target=self._accept, name="relay", daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._server)
                self.clients.add(client)
                for ends in (client, server, False), (server, client, True):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, name="relay", daemon=True).start()

    def _pass_on(self, source, target, is_answer):
        with suppress(OSError):
            while data := source.recv(65536):
                self.answers_left -= is_answer
                self.is_silent |= self.answers_left < 0
                if not self.is_silent:
                    target.sendall(data)
        self.clients.discard(source)
        _hang_up(target)
        source.close()

    def begin(self):
        self.is_silent = True

    def end(self):
        cut_off, self.answers_left, self.is_silent = self.clients.copy(), float("inf"), False
        for client in cut_off:
            _hang_up(client)

    def close(self):
        self.end()
        _hang_up(self._listener)
        self._listener.close()


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class HeldLock:
    """Another program keeps SQLite's write lock."""

    def __init__(self, url):
        self.url, self._other = url, sqlite3.connect(file_of(url_of(url)), check_same_thread=False)

    def begin(self):
        self._other.execute("BEGIN IMMEDIATE")

    def end(self):
        self._other.rollback()

    def close(self):
        self._other.close()


@contextmanager
def during(outage):
    """This thread gives up on the database soon, even where a queue's own time-out is long."""
    outage.begin()
    try:
        with within(0.2):
            yield
    finally:
        outage.end()


def opened(url, **options):
    """Whether or not its database is there."""
    with warnings.catch_warnings(action="ignore"):
        return ReviewQueue(url, **{"timeout": 30} | options)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
