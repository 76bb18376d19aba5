"""Barriers show that calls overlap: one that isn't reached by all breaks, and the test fails."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableLambda

from tests.support.common import no_doubt
from uasef_guard import UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, MissingInformation, SecondOpinion


def meeting(count, reply="B"):
    barrier = threading.Barrier(count, timeout=20)
    return lambda question: (barrier.wait(), reply)[1]


@pytest.mark.parametrize("wrap", [lambda f: f, RunnableLambda, ScriptedModel])
def test_samples_go_out_in_one_round(wrap):
    guard = UASEFGuard(wrap(meeting(40)), Agreement(40))

    async def in_running_loop():
        return [guard.decide("q"), await guard.adecide("q")]

    assert [d.score for d in (guard.decide("q"), *asyncio.run(in_running_loop()))] == [0, 0, 0]


def test_an_async_model_is_sampled_at_once_from_sync_code_in_a_running_loop():
    barrier, loops = asyncio.Barrier(5), set()

    async def model(question):
        loops.add(asyncio.get_running_loop())
        await barrier.wait()
        return "B"

    async def main():
        return UASEFGuard(model, timeout=20).invoke("q")

    assert [asyncio.run(main()), asyncio.run(main()), len(loops)] == ["B", "B", 1]


def test_helpers_that_need_no_draft_join_the_first_round():
    model = meeting(5, "no")
    signals = {"wrong": SecondOpinion([model, model, model]), "underspecified": MissingInformation(model)}
    assert UASEFGuard(model, signals, threshold=dict.fromkeys(signals, 0.5)).invoke("q") == "no"


def test_two_hundred_overlapping_calls_never_cross():
    tags = [f"tag {n}" for n in range(200)]
    guard = UASEFGuard(ScriptedModel(lambda prompt: prompt), Agreement(2))

    async def as_tasks():
        return await asyncio.gather(*(guard.adecide(tag, source=tag) for tag in tags))

    with ThreadPoolExecutor(50) as pool:
        in_threads = pool.map(lambda tag: guard.decide(tag, source=tag), tags)
        in_tasks = asyncio.run(as_tasks())
    for decisions in (list(in_threads), in_tasks):
        assert [(d.draft.text, d.source, d.score, d.calls) for d in decisions] == [(t, t, 0, 2) for t in tags]


def test_a_hung_model_escalates_at_the_deadline():
    released = threading.Event()

    async def hangs(question):
        await asyncio.Event().wait()

    try:
        for model in (hangs, lambda question: released.wait()):
            guard = UASEFGuard(model, timeout=0.05)
            for decision in (guard.decide("q"), asyncio.run(guard.adecide("q"))):
                assert decision.findings[0].detail == "There is no answer: the call timed out."
    finally:
        released.set()


def test_cancelling_a_call_cancels_its_samples():
    async def main():
        started, ended = asyncio.Barrier(6), asyncio.Queue()

        async def model(question):
            try:
                await started.wait()
                await asyncio.Event().wait()
            finally:
                ended.put_nowait(1)

        task = asyncio.create_task(UASEFGuard(model).ainvoke("q"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return [await asyncio.wait_for(ended.get(), 20) for _ in range(5)]

    assert asyncio.run(main()) == [1] * 5


def test_context_variables_reach_the_samples():
    request = contextvars.ContextVar("request")
    request.set("mine")

    async def model(question):
        return request.get()

    assert UASEFGuard(model).invoke("q") == UASEFGuard(lambda q: request.get()).invoke("q") == "mine"


def test_a_single_call_with_no_deadline_stays_in_the_callers_thread():
    guard = UASEFGuard(lambda question: threading.get_ident(), no_doubt, threshold=1, timeout=None)
    assert guard.invoke("q") == threading.get_ident()
