"""Our adapter and ChatOpenAI, over real HTTP, against a server that misbehaves."""

import asyncio
from email.utils import formatdate

import openai
import pytest
import tenacity
from langchain_core.output_parsers import StrOutputParser
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from tests.support.common import no_doubt
from tests.support.mock_server import Response, chat, error, logprobs, responses
from uasef_guard import GuardError, InvalidInput, UASEFGuard
from uasef_guard.models import OpenAIModel, retries
from uasef_guard.signals import Logprob


def ours(server, **settings):
    return OpenAIModel("m", base_url=server.url, **settings)


def theirs(server, **settings):
    return ChatOpenAI(model="m", base_url=server.url, api_key="k", max_retries=0, **settings)


def once(model, **options):
    return UASEFGuard(model, no_doubt, threshold=1, **options)


both_clients = pytest.mark.parametrize("client", [ours, theirs])


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_backoff", tenacity.wait_none())


def test_one_request_for_each_sample_with_nothing_unasked(server):
    assert UASEFGuard(ours(server)).invoke("q").text == "B"
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "q"}]}] * 5
    with pytest.raises(InvalidInput, match="'n'"):
        ours(server, n=5)


def test_the_signal_asks_for_logprobs_even_inside_a_function(server):
    server.script = [chat(tokens=logprobs(("B", -0.25)))]
    model = ours(server, temperature=0)
    assert UASEFGuard(lambda q: model.invoke(q).text, Logprob(), threshold=1).decide("q").score == 0.25
    UASEFGuard(model, Logprob("entropy", top_k=3), threshold=1).invoke("q")
    model.invoke("q")
    assert [(r.get("logprobs"), r.get("top_logprobs")) for r in server.requests] == [
        (True, None),
        (True, 3),
        (None, None),
    ]


def test_responses_gives_logprobs_and_stores_nothing(server):
    server.script = [responses(tokens=logprobs(("B", -0.25)))]
    guard = UASEFGuard(ours(server, api="responses", max_tokens=20), Logprob(), threshold=1)
    assert [(d.score, d.tokens) for d in (guard.decide("q"), asyncio.run(guard.adecide("q")))] == [
        (0.25, 9)
    ] * 2
    assert server.requests[0] == {
        "model": "m",
        "input": [{"type": "message", "role": "user", "content": "q"}],
        "store": False,
        "max_output_tokens": 20,
        "include": ["message.output_text.logprobs"],
    }


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (responses(status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "cut off"),
        (responses(status="incomplete", incomplete_details={"reason": "content_filter"}), "filtered"),
        (responses(status="in_progress"), "unknown reason"),
        (responses(status="failed"), "broken"),
        (responses(part={"type": "refusal", "refusal": "no"}), "refused"),
        (responses(output=[]), "empty"),
        (Response({}), "broken"),
    ],
)
def test_bad_responses_escalate(server, response, cause):
    server.script = [response]
    assert cause in once(ours(server, api="responses")).decide("q").findings[0].detail


FAULTS = {
    "no choices": (Response({"choices": []}), "broken"),
    "null choices": (Response({"choices": None}), "broken"),
    "error in a 200": (Response({"error": {"message": "upstream"}}), "broken"),
    "html": (Response(b"<html>Gateway</html>", headers={"content-type": "text/html"}), "broken"),
    "cut-off json": (Response(b'{"choices": [{"mess'), "broken"),
    "dropped": (Response(drops=True), "unreachable"),
    "overloaded": (error(503), "overloaded"),
    "rate limit": (error(429), "overloaded"),
    "all spent on reasoning": (chat("", "length"), "cut off"),
    "truncated": (chat("Give 5", "length"), "cut off"),
    "null content": (chat(None), "empty"),
    "unclosed thinking": (chat("<think>B"), "empty"),
    "no finish reason": (chat("B", None), "unknown reason"),
    "refusal": (chat(None, refusal="No."), "refused"),
    "filter in a 200": (chat("B", "content_filter"), "filtered"),
    "filter in a 400": (error(400, "content_filter"), "filtered"),
    "too long": (error(400, "context_length_exceeded"), "context"),
}


@both_clients
@pytest.mark.parametrize(("response", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_escalates_with_its_cause(server, client, response, cause):
    server.script = [response]
    decision = once(client(server) | StrOutputParser()).decide("q")
    assert decision.reasons == ("model_error",)
    assert cause in decision.findings[0].detail


@both_clients
@pytest.mark.parametrize(
    ("response", "raised"),
    [
        (error(401), openai.AuthenticationError),
        (error(404, "model_not_found"), openai.NotFoundError),
        (error(429, "insufficient_quota"), openai.RateLimitError),
        (error(400, "unsupported_parameter"), openai.BadRequestError),
        (Response([{"error": {"code": 400}}], 400), openai.BadRequestError),
    ],
)
def test_a_wrong_setting_raises_as_itself_and_is_not_retried(server, client, response, raised):
    server.script = [response]
    with pytest.raises(raised):
        once(client(server)).invoke("q")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "failure", [*map(error, (408, 409, 429, 500, 503)), Response(drops=True), Response(b"{")]
)
def test_there_is_one_layer_of_retries(server, failure):
    guard = once(ours(server))
    server.script = [failure, failure, chat(), failure]
    assert guard.invoke("q").text == "B"
    assert asyncio.run(guard.adecide("q")).escalated
    assert len(server.requests) == 6


def test_a_users_own_client_does_not_retry_as_well(server):
    server.script = [error(500)]
    model = OpenAIModel("m", client=openai.OpenAI(base_url=server.url, api_key="k"), attempts=2)
    assert asyncio.run(once(model).adecide("q")).escalated
    assert len(server.requests) == 2


def test_retry_after_is_honoured_within_the_deadline(server, monkeypatch):
    waits = []
    monkeypatch.setattr(tenacity.nap.time, "sleep", waits.append)
    server.script = [error(429, headers={"retry-after": "7"}), chat()]
    assert not once(ours(server)).decide("q").escalated
    for later in ("3600", formatdate(4e9, usegmt=True)):
        server.script = [error(429, headers={"retry-after": later})]
        assert once(ours(server)).decide("q").escalated
    assert (waits, len(server.requests)) == ([7], 4)


@both_clients
def test_our_deadline_applies(server, client):
    server.script = [Response(hangs=True)]
    assert "timed out" in once(client(server), timeout=0.1).decide("q").findings[0].detail


def test_the_adapter_serves_one_event_loop_after_another(server):
    model = ours(server)
    assert [asyncio.run(model.ainvoke("q")).text for _ in range(3)] == ["B"] * 3


def test_the_key_is_not_shown(server):
    model = ours(server, api_key="sk-SECRET")
    assert "SECRET" not in f"{model!r} {model.model_dump()} {model.to_json()}"


@both_clients
@pytest.mark.parametrize("settings", [{"temperature": 0}, {"seed": 7}])
def test_agreement_refuses_a_model_that_repeats_itself(server, client, settings):
    model = client(server, **settings)
    with pytest.raises(GuardError, match="samples that can differ"):
        UASEFGuard(lambda question: model.invoke(question)).invoke("q")


def test_chat_openai_must_be_set_up_for_logprobs(server):
    with pytest.raises(InvalidInput, match="logprobs=True"):
        UASEFGuard(theirs(server) | StrOutputParser(), Logprob())
    for settings in ({"use_responses_api": True}, {"reasoning": {"effort": "low"}}):
        with pytest.raises(InvalidInput, match="Responses API"):
            UASEFGuard(theirs(server, logprobs=True, **settings), Logprob())
    server.script = [chat(tokens=logprobs(("B", -0.25)))]
    for model in (theirs(server, logprobs=True), theirs(server).bind(logprobs=True)):
        assert UASEFGuard(model | StrOutputParser(), Logprob(), threshold=1).decide("q").score == 0.25


def test_structured_output_comes_back_typed_or_escalates(server):
    class Dose(BaseModel):
        milligrams: int

    guard = UASEFGuard(theirs(server).with_structured_output(Dose))
    server.script = [chat('{"milligrams": 5}')]
    assert guard.invoke("q") == Dose(milligrams=5)
    for bad in (chat('{"milligrams": "x"}'), chat('{"milli', "length"), chat(None, refusal="No.")):
        server.script = [bad]
        assert guard.decide("q").reasons == ("model_error",)
    with pytest.raises(InvalidInput, match="logprobs=True"):
        UASEFGuard(theirs(server).bind(logprobs=True).with_structured_output(Dose), Logprob())
