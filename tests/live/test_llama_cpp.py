"""Calibrating and guarding a real llama.cpp server."""

import asyncio
import os

import openai
import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_openai import ChatOpenAI

from uasef_guard import Escalation, SafetyRecall, UASEFGuard
from uasef_guard.cli.demo.prompt import PROMPT, questions
from uasef_guard.models import OpenAIModel
from uasef_guard.signals import Agreement, Logprob

URL = os.environ.get("UASEF_LIVE_URL")
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not URL, reason="UASEF_LIVE_URL is not set"),
    pytest.mark.filterwarnings("ignore:.*have no score"),
]


def ours(**settings):
    return OpenAIModel(NAME, base_url=URL, **{"max_tokens": 16, **settings})


def theirs(**settings):
    return ChatOpenAI(
        model=NAME, base_url=URL, api_key="none", logprobs=True, **{"max_tokens": 16, **settings}
    )


@pytest.mark.parametrize("client", [ours, theirs])
@pytest.mark.parametrize(
    ("signal", "temperature"), [(Agreement(5), 0.7), (Logprob(), 0)], ids=["agreement", "logprob"]
)
def test_calibrate_and_guard(tmp_path, client, signal, temperature):
    """The model is mostly wrong, so a recall of one half leaves room for both verdicts."""
    chain = PROMPT | client(temperature=temperature) | StrOutputParser()
    calibration = UASEFGuard(chain, signal).calibrate(questions("choice")[:40], SafetyRecall(0.5, None))
    calibration.save(tmp_path / "c.json")
    guard = UASEFGuard(chain, signal, calibration=tmp_path / "c.json")
    asked = [case["question"] for case in questions("choice")[40:80]]
    results = guard.batch(asked[:20], return_exceptions=True)
    results += asyncio.run(guard.abatch(asked[20:], {"max_concurrency": 2}, return_exceptions=True))
    assert {type(result) is Escalation for result in results} == {True, False}
    decisions = [result.decision for result in results if not isinstance(result, str)]
    assert any(decision.reasons == ("uncertain",) for decision in decisions)
    assert all(d.guarantee and d.calls == signal.draws and d.tokens for d in decisions)


def test_both_clients_give_the_same_score():
    guards = [
        UASEFGuard(PROMPT | model, Logprob("entropy"), threshold=9)
        for model in (ours(temperature=0), theirs(temperature=0, top_logprobs=5))
    ]
    first, second = (guard.decide("Which organ makes insulin?") for guard in guards)
    assert first.score == pytest.approx(second.score, abs=0.1)
    assert first.score > 0


@pytest.mark.parametrize("client", [ours, theirs])
def test_a_cut_off_reply_and_a_prompt_beyond_the_context_escalate(client):
    guard = UASEFGuard(client(temperature=0, max_tokens=2), Logprob(), threshold=99)
    assert "cut off" in guard.decide("Describe the heart at length.").findings[0].detail
    assert "context" in guard.decide("heart " * 20_000).findings[0].detail


def test_the_responses_api():
    guard = UASEFGuard(PROMPT | ours(api="responses", temperature=0.7), Agreement(3), threshold=1)
    assert guard.invoke("Which organ makes insulin?").text


def test_a_wrong_address_raises_as_itself():
    with pytest.raises(openai.NotFoundError):
        UASEFGuard(OpenAIModel(NAME, base_url=f"{URL}/wrong")).invoke("q")


def test_one_request_with_n_gives_samples_that_differ():
    guard = UASEFGuard(PROMPT | ours(use_n=True, temperature=1.5), Agreement(2))
    decisions = [guard.decide(f"Name drug number {number}.") for number in range(5)]
    assert {(decision.calls, len(decision.samples)) for decision in decisions} == {(1, 2)}
    assert any(len({sample.text for sample in decision.samples}) == 2 for decision in decisions)
