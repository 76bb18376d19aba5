"""Limits, executors and one request for several samples."""

import asyncio
import itertools
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import openai
import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from tests.support.common import no_doubt, numbered_cases, student
from tests.support.mock_server import chat, error
from uasef_guard import Escalation, EscalationBudget, GuardError, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.evaluation import evaluate
from uasef_guard.models import OpenAIModel
from uasef_guard.signals import SecondOpinion

TARGET = SafetyRecall(0.8, None)


class Gauge:
    """The first calls wait until ``full`` are in flight, which shows that the limit is used."""

    def __init__(self, full):
        self.now = self.most = 0
        self.full, self.filled, self.lock = full, threading.Event(), threading.Lock()

    def __call__(self, question):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
            if self.now == self.full:
                self.filled.set()
        assert self.filled.wait(20)
        time.sleep(0.001)
        with self.lock:
            self.now -= 1
        return "right"

    async def awaited(self, question):
        return await asyncio.to_thread(self, question)


def test_one_limit_covers_threads_tasks_helpers_and_calibration():
    gauge = Gauge(3)
    guard = UASEFGuard(gauge, SecondOpinion([gauge.awaited, gauge]), threshold=1, max_concurrency=3)

    async def as_tasks():
        return await guard.abatch(["q"] * 10, return_exceptions=True)

    with ThreadPoolExecutor(4) as pool:
        cases, options = numbered_cases(10), {"target": EscalationBudget(), "progress": False}
        results = [
            pool.submit(guard.batch, ["q"] * 10, return_exceptions=True),
            pool.submit(asyncio.run, as_tasks()),
            pool.submit(UASEFGuard.calibrate, guard, cases, **options),
        ]
        *batches, calibration = (result.result() for result in results)
    assert calibration is guard.calibration
    outcomes = [outcome for batch in batches for outcome in batch]
    assert len(outcomes) == 20
    for outcome in outcomes:
        # Once calibrated, the guard may escalate a tie.
        is_tie = isinstance(outcome, Escalation) and outcome.decision.reasons == ("uncertain",)
        assert outcome == "right" or (is_tie and outcome.decision.score == outcome.decision.threshold == 0)
    assert gauge.most == 3


def test_a_call_that_gets_no_turn_is_never_made_and_escalates():
    calls = []
    guard = UASEFGuard(lambda q: calls.append(q) or "B", no_doubt, threshold=1, requests_per_second=0.001)
    assert guard.invoke("first") == "B"
    for decision in (guard.decide("second"), asyncio.run(guard.adecide("third"))):
        assert ("limits left no time" in decision.findings[0].detail, decision.calls) == (True, 0)
    assert calls == ["first"]


def test_errors_and_cancellations_give_their_turns_back():
    async def main():
        started = asyncio.Event()

        async def model(question):
            started.set()
            if question == "hang":
                await asyncio.Event().wait()
            return str(1 / len(question.strip("!")))

        guard = UASEFGuard(model, max_concurrency=1, timeout=20)
        task = asyncio.create_task(guard.ainvoke("hang"))
        await started.wait()
        task.cancel()
        with pytest.raises(ZeroDivisionError):
            await guard.ainvoke("!")
        return await guard.ainvoke("q")

    assert asyncio.run(main()) == "1.0"


@pytest.mark.parametrize("options", [{"max_concurrency": 0}, {"requests_per_second": float("nan")}])
def test_bad_limits_are_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        UASEFGuard(str.lower, **options)


def process_id(question, draft):
    return os.getpid()


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.mark.live
def test_dask_gives_the_same_calibration_and_the_run_is_written_here(dask, tmp_path, capsys):
    cases, run = numbered_cases(24), tmp_path / "run.jsonl"
    here = UASEFGuard(student()).calibrate(cases, TARGET, progress=False)
    there = UASEFGuard(student()).calibrate(cases, TARGET, run=run, executor=dask)
    assert (str(there), "120 model calls" in capsys.readouterr().err) == (str(here), True)
    guard = UASEFGuard(student(), max_concurrency=7)
    result = evaluate(guard, numbered_cases(26), TARGET, splits=5, run=run, executor=dask)
    assert (result.overall.cases > 20, " 10 model calls" in capsys.readouterr().err) == (True, True)
    elsewhere = UASEFGuard(lambda question: "right", process_id).acalibrate(
        cases, EscalationBudget(), executor=dask
    )
    assert asyncio.run(elsewhere).threshold != os.getpid()


@pytest.mark.live
def test_a_workers_error_is_raised_here_and_logged_nowhere(dask, capfd):
    with pytest.raises(KeyError):
        UASEFGuard(lambda question: {}[question]).calibrate(numbered_cases(4), executor=dask, progress=False)
    assert "Question" not in "".join(capfd.readouterr())


@pytest.mark.live
def test_our_models_travel_to_a_pool_of_processes(server):
    guard = UASEFGuard(OpenAIModel("m", base_url=server.url, api_key="k", temperature=0.5), no_doubt)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        options = {"executor": pool, "progress": False}
        assert guard.calibrate(numbered_cases(10), TARGET, **options).threshold == 0
        assert [request["temperature"] for request in server.requests] == [0.5] * 10
        server.script = [error(401)]
        with pytest.raises((GuardError, openai.AuthenticationError), match="401"):
            guard.calibrate(numbered_cases(2), TARGET, **options)
        with pytest.raises(GuardError, match="can be sent the model"):
            UASEFGuard(lambda question: "B").calibrate(numbered_cases(2), **options)
    with pytest.raises(InvalidInput, match="get_executor"):
        guard.calibrate(numbered_cases(2), executor=object())


def choices(most):
    texts = itertools.cycle("BBBBC")

    def reply(request):
        response = chat()
        count = min(most, request.get("n", 1))
        response.body["choices"] = [chat(next(texts)).body["choices"][0] for _ in range(count)]
        return response

    return reply


@pytest.fixture(params=["sync", "async"])
def decide_with_n(request, server):
    model = OpenAIModel("m", base_url=server.url, use_n=True)
    guard = UASEFGuard(ChatPromptTemplate(["Say: {question}"]) | model | StrOutputParser())
    return lambda: guard.decide("q") if request.param == "sync" else asyncio.run(guard.adecide("q"))


@pytest.mark.parametrize(
    ("most", "first", "second"), [(5, [5], [5]), (3, [5, 1, 1], [5, 1, 1]), (1, [5, 1, 1, 1, 1], [1] * 5)]
)
def test_n_is_used_as_far_as_it_is_honoured(server, decide_with_n, most, first, second):
    server.script = choices(most)
    for sent in (first, second):
        server.requests.clear()
        decision = decide_with_n()
        assert [request.get("n", 1) for request in server.requests] == sent
        assert (sorted(decision.samples), decision.calls, decision.tokens) == (
            list("BBBBC"),
            len(sent),
            9 * len(sent),
        )


def test_a_shared_request_fails_once_for_all(server, decide_with_n):
    server.script = [error(503)]
    assert (decide_with_n().reasons, len(server.requests)) == (("model_error",), 3)
    server.script = [error(400)]
    with pytest.raises(openai.BadRequestError):
        decide_with_n()
