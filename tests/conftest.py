import gc
import os
import socket
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.mock_server import MockServer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """A bare `pytest` uses several cores. The live tests share one server, and don't."""
    if not config.invocation_params.args and config.pluginmanager.hasplugin("xdist"):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        if not hasattr(config, "workerinput"):
            # Each worker gets neighbouring tests, so a slow import or fixture is seldom paid for twice.
            config.option.numprocesses, config.option.dist = min(4, os.cpu_count()), "worksteal"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports leave millions of objects, which the garbage collector would search again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def offline(request, monkeypatch):
    """No test sees the developer's keys, and only a live one may look up a host."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    if request.node.get_closest_marker("live"):
        return
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host}"
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(autouse=True, scope="session")
def spool_folder(tmp_path_factory):
    """No test's tickets reach the developer's own spool."""
    os.environ["UASEF_SPOOL_DIR"] = str(tmp_path_factory.mktemp("spool"))


@pytest.fixture
def server():
    with MockServer() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Of an empty database. In PostgreSQL that is a schema of its own."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'review.db'}"
        return
    if not (server := os.environ.get("UASEF_POSTGRES_URL")):
        pytest.skip("UASEF_POSTGRES_URL is not set")
    from benchmarks.databases import scratch_schema

    with scratch_schema(server) as url:
        yield url


@pytest.fixture
def queue(database_url):
    from uasef_guard.review import ReviewQueue

    with closing(ReviewQueue(database_url)) as opened:
        yield opened


@pytest.fixture
def data_dir():
    if "UASEF_DATA_DIR" not in os.environ:
        pytest.skip("UASEF_DATA_DIR is not set")
    return Path(os.environ["UASEF_DATA_DIR"])
