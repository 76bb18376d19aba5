"""OpenAIModel's deadline, its parameters and errors inside a 200, against a server on loopback."""

import asyncio

import openai
import pytest
import tenacity

from tests.support.common import no_doubt
from tests.support.mock_server import Response, chat, error, responses
from uasef_guard import InvalidInput, UASEFGuard
from uasef_guard.models import OpenAIModel, retries


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_backoff", tenacity.wait_none())


@pytest.fixture(params=["sync", "async"])
def decide(request):
    def decide(model, **options):
        guard = (
            model if isinstance(model, UASEFGuard) else UASEFGuard(model, no_doubt, threshold=1, **options)
        )
        return guard.decide("q") if request.param == "sync" else asyncio.run(guard.adecide("q"))

    return decide


@pytest.mark.parametrize("has_own_client", [False, True])
@pytest.mark.parametrize("status", [200, 503])
def test_a_dripping_server_times_out_and_frees_the_slot(server, decide, has_own_client, status):
    client = openai.OpenAI(base_url=server.url, api_key="k") if has_own_client else None
    model = OpenAIModel("m", base_url=server.url, client=client, timeout=0.2)
    guard = UASEFGuard(model, no_doubt, threshold=1, max_concurrency=1, timeout=None)
    server.script = lambda request: Response(status=status, drips=True)
    assert "timed out" in decide(guard).findings[0].detail
    server.script = [chat()]
    assert any(not decide(guard).escalated for _ in range(10))


def test_a_late_call_hangs_up(server, decide):
    server.script = [Response(drips=True)]
    # On a busy machine, the time may be up before the request is sent.
    for timeout in (0.5, 2, 10):
        assert decide(OpenAIModel("m", base_url=server.url), timeout=timeout).escalated
        if server.requests:
            break
    assert server.hung_up.wait(20)


def test_a_body_that_breaks_off_is_retried(server, decide):
    server.script = [Response(b"{", headers={"content-length": "99"}), chat()]
    assert (decide(OpenAIModel("m", base_url=server.url)).escalated, len(server.requests)) == (False, 2)


SCHEMA = {"name": "dose", "schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("api", "given", "sent"),
    [
        ("chat", {"top_k": 20, "extra_body": {"min_p": 0.1}}, {"top_k": 20, "min_p": 0.1}),
        ("chat", {"stop": ["."], "reasoning_effort": "low"}, {"stop": ["."], "reasoning_effort": "low"}),
        ("responses", {"top_k": 20, "max_completion_tokens": 9}, {"top_k": 20, "max_output_tokens": 9}),
        (
            "responses",
            {"reasoning_effort": "low", "reasoning": {"summary": "auto"}},
            {"reasoning": {"effort": "low", "summary": "auto"}},
        ),
        (
            "responses",
            {"verbosity": "low", "response_format": {"type": "json_schema", "json_schema": SCHEMA}},
            {"text": {"verbosity": "low", "format": {"type": "json_schema", **SCHEMA}}},
        ),
    ],
)
def test_parameters_go_where_the_api_expects_them(server, api, given, sent):
    server.script = [chat() if api == "chat" else responses()]
    OpenAIModel("m", base_url=server.url, api=api, **given).invoke("q")
    OpenAIModel("m", base_url=server.url, api=api).bind(**given).invoke("q")
    for request in server.requests:
        assert {
            name: request[name] for name in request.keys() - {"model", "messages", "input", "store"}
        } == sent


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"api": "responses", "stop": ["."]}, "Responses API has no parameter 'stop'"),
        ({"api": "responses", "seed": 1}, "no parameter 'seed'"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"top_k": 20}, "OpenAI doesn't take 'top_k'"),
        ({"api": "responses", "reasoning_effort": "low", "reasoning": {"effort": "high"}}, "set twice"),
    ],
)
def test_other_parameters_are_refused_when_it_is_built(given, message):
    with pytest.raises(InvalidInput, match=message):
        OpenAIModel("m", api_key="k", **given)


def test_commentary_is_left_out(server):
    def item(phase, text):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    server.script = [responses(output=[item("commentary", "Perhaps 50 mg."), item("final_answer", "5 mg")])]
    assert OpenAIModel("m", base_url=server.url, api="responses").invoke("q").text == "5 mg"


@pytest.mark.parametrize(
    ("api", "failure"),
    [
        ("chat", chat("Give 10", "error")),
        ("chat", Response({"error": {"code": 502, "message": "upstream"}})),
        ("chat", Response({"choices": [{**chat().body["choices"][0], "error": {"code": 429}}]})),
        ("chat", Response(b"[" * 100_000)),
        ("responses", responses(status="failed", error={"code": "server_error"})),
    ],
)
def test_an_error_inside_a_200_is_retried_and_then_an_outage(server, decide, api, failure):
    server.script = [failure, chat() if api == "chat" else responses(), failure]
    model = OpenAIModel("m", base_url=server.url, api=api)
    assert not decide(model).escalated
    assert ("overloaded" in decide(model).findings[0].detail, len(server.requests)) == (True, 5)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize(
    ("code", "cause"), [("invalid_prompt", "filtered"), ("context_length_exceeded", "context")]
)
def test_an_error_about_one_question_is_not_retried(server, decide, status, code, cause):
    server.script = [error(status, code)]
    decision = decide(OpenAIModel("m", base_url=server.url))
    assert (cause in decision.findings[0].detail, len(server.requests)) == (True, 1)


@pytest.mark.parametrize("status", [200, 429])
def test_a_spent_quota_raises_and_is_not_retried(server, decide, status):
    server.script = [error(status, "insufficient_quota")]
    with pytest.raises(openai.APIError):
        decide(OpenAIModel("m", base_url=server.url))
    assert len(server.requests) == 1
