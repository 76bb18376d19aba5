"""Keeping a forked worker off its parent's HTTP connections, on which it would read others' replies.

A model's client can hide anywhere: in a function's globals, or in the cache from which every ``ChatOpenAI``
gets its own. So the connections themselves are looked for, once in each worker.
"""

import gc
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from uasef_guard.core.threads import PerProcess


def _socket_of_stream(stream: Any) -> Any:
    return stream.get_extra_info("socket")


# The classes that hold a connection under httpx, requests, botocore and aiohttp, and the way to its socket.
_HOLDERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("httpcore", "NetworkStream"): _socket_of_stream,
    ("httpcore", "AsyncNetworkStream"): _socket_of_stream,
    ("httpcore2", "NetworkStream"): _socket_of_stream,
    ("httpcore2", "AsyncNetworkStream"): _socket_of_stream,
    ("http.client", "HTTPConnection"): lambda connection: connection.sock,
    ("aiohttp.client_proto", "ResponseHandler"): lambda handler: _socket_of_stream(handler.transport),
}
_open_at_fork: dict[int, set[tuple[int, int]]] = {os.getpid(): set()}


def leave_inherited_connections() -> None:
    """Make inherited connections look closed, so that clients open new ones. The parent's stay open."""
    _left.get()


def _leave() -> None:
    # A server written in C may fork without telling Python. Any connection may then be the parent's.
    inherited = _open_at_fork.get(os.getpid())
    if inherited == set():
        return
    # Not a socketpair, since some clients can't parse the address of a Unix socket.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hung_up = socket.create_connection(listener.getsockname())
        listener.accept()[0].close()
    with hung_up:
        hung_up.setblocking(False)
        for holder, socket_of in _holders():
            # Not every holder is connected.
            with suppress(AttributeError, OSError):
                descriptor = socket_of(holder).fileno()
                if inherited is None or _identity(descriptor) in inherited:
                    os.dup2(hung_up.fileno(), descriptor, inheritable=False)


def _holders() -> list[tuple[Any, Callable[[Any], Any]]]:
    kinds = {
        kind: socket_of
        for (module, name), socket_of in _HOLDERS.items()
        if hasattr(sys.modules.get(module), name)
        for kind in _with_subclasses(getattr(sys.modules[module], name))
    }
    # Servers freeze their objects before they fork, which hides them from the search.
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()
    found = gc.get_referrers(*kinds)
    if was_frozen:
        gc.freeze()
    return [(holder, kinds[type(holder)]) for holder in found if type(holder) in kinds]


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = kind.__subclasses__()
    for subclass in subclasses:
        yield from _with_subclasses(subclass)


def _identity(descriptor: int) -> tuple[int, int]:
    return descriptor, os.fstat(descriptor).st_ino


def _note_open_files() -> None:
    with suppress(OSError):
        found = set()
        for name in os.listdir("/dev/fd"):
            # The listing's own descriptor is closed by now.
            with suppress(OSError):
                found.add(_identity(int(name)))
        _open_at_fork[os.getpid()] = found


_left = PerProcess(_leave)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_open_files)
