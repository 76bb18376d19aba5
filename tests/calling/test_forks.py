"""A forked worker shares no connection, slot or thread with its parent."""

import asyncio
import gc
import multiprocessing
import socket
import threading

import httpx2
import openai
import pytest
import requests
from langchain_core.caches import InMemoryCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_openai import ChatOpenAI

from tests.support.common import no_doubt
from tests.support.mock_server import MockServer, echo
from uasef_guard import UASEFGuard
from uasef_guard.core.threads import PerProcess
from uasef_guard.models import OpenAIModel

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def in_child(work):
    context = multiprocessing.get_context("fork")
    results, sending = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sending.send(work()))
    child.start()
    sending.close()
    try:
        assert results.poll(120)
        return results.recv()
    finally:
        child.kill()
        child.join()


@pytest.fixture
def server():
    with MockServer(keeps_alive=True) as running:
        running.script = echo
        yield running


def posting(client, url):
    def ask(question):
        reply = client.post(f"{url}/chat/completions", json={"messages": [{"content": question}]})
        return reply.json()["choices"][0]["message"]["content"]

    return ask


def chat_openai(url):
    return ChatOpenAI(model="m", base_url=url, api_key="k", max_retries=0)


def awaiting(model):
    async def ask(question):
        return await model.ainvoke(question)

    return ask


MODELS = {
    "ours": lambda url: OpenAIModel("m", base_url=url, attempts=1),
    "ours, async": lambda url: awaiting(OpenAIModel("m", base_url=url, attempts=1)),
    "a given client": lambda url: OpenAIModel(
        "m", client=openai.OpenAI(base_url=url, api_key="k"), attempts=1
    ),
    "ChatOpenAI": chat_openai,
    "ChatOpenAI, async": lambda url: awaiting(chat_openai(url)),
    "ChatOpenAI, built for each call": lambda url: lambda question: chat_openai(url).invoke(question),
    "httpx": lambda url: posting(httpx2.Client(), url),
    "requests": lambda url: posting(requests.Session(), url),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_a_worker_makes_its_own_connection_and_the_parent_keeps_its(server, build):
    guard = UASEFGuard(build(server.url), no_doubt, threshold=1, timeout=10)

    def answer(question):
        draft = guard.decide(question).draft
        return getattr(draft, "text", draft)

    assert [answer("before"), in_child(lambda: answer("child")), answer("after")] == [
        "before",
        "child",
        "after",
    ]
    before, child, after = server.ports
    assert before == after != child


def test_frozen_objects_are_searched_too(server):
    model = chat_openai(server.url)
    model.invoke("warm up")

    def work():
        gc.freeze()
        return UASEFGuard(model, no_doubt, threshold=1).invoke("q").text, gc.get_freeze_count() > 0

    assert (in_child(work), len(set(server.ports))) == (("q", True), 2)


def test_other_sockets_and_the_workers_own_connections_are_left_alone(server):
    ours, theirs = socket.socketpair()

    def work():
        ask = posting(httpx2.Client(), server.url)
        ask("q")
        UASEFGuard(ask, no_doubt, threshold=1).invoke("q")
        return theirs.send(b"!")

    with ours, theirs:
        assert (in_child(work), ours.recv(1), len(set(server.ports))) == (1, b"!", 1)


def test_the_parents_calls_hold_nothing_in_the_worker():
    started, ended, cache = threading.Event(), threading.Event(), InMemoryCache()

    def model(question):
        if question == "slow":
            started.set()
            ended.wait()
        return question

    guard = UASEFGuard(model, no_doubt, threshold=1, max_concurrency=1, timeout=10)
    set_llm_cache(cache)
    slow = threading.Thread(target=guard.decide, args=("slow",))
    slow.start()
    try:
        assert started.wait(20)
        answers = in_child(
            lambda: (guard.invoke("a"), asyncio.run(guard.ainvoke("b")), get_llm_cache() is cache)
        )
        assert answers == ("a", "b", True)
    finally:
        ended.set()
        slow.join()
        set_llm_cache(None)


def test_a_lock_that_is_held_at_the_fork_is_free_in_the_worker():
    lock = PerProcess(threading.Lock)
    with lock.get():
        assert (in_child(lambda: lock.get().locked()), lock.get().locked()) == (False, True)
