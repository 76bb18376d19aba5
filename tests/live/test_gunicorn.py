"""Workers that gunicorn forks from a warmed-up guard never get each other's answers."""

import os
import socket
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.mock_server import MockServer, echo

pytestmark = pytest.mark.live


@pytest.mark.parametrize(
    ("worker", "app"), [("sync", "wsgi"), ("gthread", "wsgi"), ("uvicorn.workers.UvicornWorker", "asgi")]
)
def test_preloaded_workers_share_no_connection(worker, app):
    paths = [(name, f"{name}{n}") for n in range(15) for name in ("ours", "shared", "client", "langchain")]
    with MockServer(keeps_alive=True) as provider, socket.create_server(("127.0.0.1", 0)) as listener:

        def echo_each_choice(request):
            response = echo(request)
            response.body["choices"] *= request.get("n", 1)
            return response

        provider.script = echo_each_choice
        command = [sys.executable, "-m", "gunicorn", "--preload", "-w", "3", "-k", worker]
        command += [
            "--no-control-socket",
            "-b",
            f"fd://{listener.fileno()}",
            f"tests.live.preloaded_app:{app}",
        ]
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        environment = {**os.environ, "MOCK_URL": provider.url, "NO_PROXY": "127.0.0.1"}
        with (
            subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as gunicorn,
            httpx2.Client(timeout=120, trust_env=False, headers={"connection": "close"}) as client,
            ThreadPoolExecutor(8) as pool,
        ):
            try:
                replies = list(pool.map(lambda path: client.get("/".join([address, *path])).json(), paths))
            finally:
                gunicorn.terminate()
    assert [reply["samples"] for reply in replies] == [[question] * 2 for _, question in paths]
    worker_of = {question: reply["worker"] for (_, question), reply in zip(paths, replies, strict=True)}
    askers = defaultdict(set)
    for port, request in zip(provider.ports, provider.requests, strict=True):
        askers[port].add(worker_of.get(request["messages"][-1]["content"], "parent"))
    assert len(set(worker_of.values())) > 1
    assert max(map(len, askers.values())) == 1
