"""Errors and endings that only some providers have, through their real clients."""

import asyncio
import json

import httpx2
import pytest

from tests.support import provider_mocks
from tests.support.mock_server import Response, chat, responses
from tests.support.provider_mocks import (
    Anthropic,
    Azure,
    Bedrock,
    Gemini,
    Ollama,
    OpenAI,
    OwnOpenAI,
    anthropic_error,
    anthropic_message,
    bedrock_error,
    bedrock_response,
    events,
    gemini_error,
    gemini_response,
    ollama_chunk,
    ollama_stream,
    openai_error,
)
from uasef_guard import SafetyRecall, UASEFGuard
from uasef_guard.calling.failures import failure_of
from uasef_guard.core.calls import Failure
from uasef_guard.signals import Agreement

server = provider_mocks.server
TWO = Agreement(samples=2)
VLLM_OVERFLOW = openai_error(400, 400, "This model's maximum context length is 4096 tokens. Mrs Okonkwo")
UPSTREAM_OVERFLOW = {"raw": json.dumps({"error": {"message": "prompt is too long"}})}


def failure(model):
    """What the guard says went wrong, which is the same when it awaits."""
    guard = UASEFGuard(model, TWO)
    decisions = [guard.decide("How much?"), asyncio.run(guard.adecide("How much heparin?"))]
    details = [" ".join(finding.detail for finding in decision.findings) for decision in decisions]
    assert all(decision.escalated for decision in decisions)
    assert "Okonkwo" not in "".join(details)
    (found,) = {each for each in Failure for detail in details if each in detail}
    return found


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (VLLM_OVERFLOW, Failure.TOO_LONG),
        (
            openai_error(400, 400, "The prompt is longer than the maximum model length of 8."),
            Failure.TOO_LONG,
        ),
        (openai_error(400, 400, "Provider returned error", metadata=UPSTREAM_OVERFLOW), Failure.TOO_LONG),
        (openai_error(429, "rate_limit_exceeded", "Request too large for m on tokens"), Failure.TOO_LONG),
        (Response(b"<html>Too large</html>", 413), Failure.TOO_LONG),
        (openai_error(400, "invalid_prompt"), Failure.FILTERED),
        (openai_error(400, "bio_policy"), Failure.FILTERED),
        (openai_error(403, 403, metadata={"reasons": ["x"], "flagged_input": "Okonkwo"}), Failure.FILTERED),
        (openai_error(400, None, innererror={"code": "ResponsibleAIPolicyViolation"}), Failure.FILTERED),
        (openai_error(400, "image_parse_error"), Failure.BAD_ATTACHMENT),
        (openai_error(200, "bio_policy"), Failure.FILTERED),
        (openai_error(200, 502), Failure.UNAVAILABLE),
        (chat("Give 10", "error"), Failure.UNAVAILABLE),
        (chat("Give 10", "insufficient_system_resource"), Failure.UNAVAILABLE),
    ],
)
@pytest.mark.parametrize("provider", [OpenAI(), OwnOpenAI()], ids=["ChatOpenAI", "OpenAIModel"])
def test_servers_that_speak_openais_protocol(server, provider, response, expected):
    server.script = [response]
    assert failure(provider.model(server)) is expected


@pytest.mark.parametrize(
    ("provider", "response", "expected"),
    [
        (Azure(), openai_error(400, "content_filter"), Failure.FILTERED),
        (Anthropic(), anthropic_message("", "refusal"), Failure.REFUSED),
        (Anthropic(), anthropic_message("Give 10", "model_context_window_exceeded"), Failure.TRUNCATED),
        (Anthropic(), anthropic_message("Give 10", "pause_turn"), Failure.UNFINISHED),
        (Gemini(), Response({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), Failure.FILTERED),
        (Gemini(), gemini_response("", "SPII"), Failure.FILTERED),
        (Gemini(), gemini_response("", "MALFORMED_FUNCTION_CALL"), Failure.UNPARSABLE),
        (Bedrock(), bedrock_error(408, "ModelTimeout"), Failure.TIMEOUT),
        (Bedrock(), bedrock_error(500, "InternalServer"), Failure.UNAVAILABLE),
        (Bedrock(), bedrock_error(424, "ModelError"), Failure.UNAVAILABLE),
        (Bedrock(), bedrock_response("Give", "malformed_model_output"), Failure.UNPARSABLE),
        (Ollama(), ollama_stream(ollama_chunk("Give"), {"error": "out of memory"}), Failure.UNAVAILABLE),
        (Ollama(), ollama_stream(ollama_chunk("Give"), ollama_chunk(" 10")), Failure.TRUNCATED),
        (Ollama(), ollama_stream(), Failure.UNAVAILABLE),
        (Ollama(), ollama_stream({"model": "m"}), Failure.UNAVAILABLE),
    ],
)
def test_other_providers(server, provider, response, expected):
    server.script = [response]
    assert failure(provider.model(server)) is expected


ANTHROPIC_START = (
    {"type": "message_start", "message": {**anthropic_message("", None).body, "content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Give 10"}},
)
OPENAI_START = {"model": "m", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "Give 10"}}]}


@pytest.mark.parametrize(
    ("provider", "stream", "expected"),
    [
        (Anthropic(), [*ANTHROPIC_START, anthropic_error(200, "overloaded_error").body], Failure.UNAVAILABLE),
        (Anthropic(), ANTHROPIC_START, Failure.TRUNCATED),
        (OpenAI(), [OPENAI_START, openai_error(200, None).body], Failure.UNAVAILABLE),
        (OpenAI(), [OPENAI_START], Failure.TRUNCATED),
        (OpenAI(), [], Failure.UNAVAILABLE),
        (Gemini(), [gemini_response("Give 10", None).body], Failure.TRUNCATED),
    ],
)
def test_a_stream_that_breaks_off(server, provider, stream, expected):
    server.script = [events(*stream)]
    assert failure(provider.model(server, streaming=True)) is expected


ANTHROPIC_END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}
OPENAI_END = {"model": "m", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("provider", "stream"),
    [
        (Anthropic(), [*ANTHROPIC_START, ANTHROPIC_END, {"type": "message_stop"}]),
        (OpenAI(), [OPENAI_START, OPENAI_END]),
        (Gemini(), [gemini_response("Give", None).body, gemini_response(" 10").body]),
    ],
)
def test_a_whole_stream_is_released(server, provider, stream):
    server.script = [events(*stream)]
    assert UASEFGuard(provider.model(server, streaming=True), TWO).invoke("How much?").text == "Give 10"


def test_a_stream_of_the_responses_api(server):
    place = {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
    whole = responses("Give 10", id="resp_1").body
    start = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}},
        {"type": "response.output_text.delta", "delta": "Give 10", **place},
    ]
    model = OpenAI().model(server, use_responses_api=True, streaming=True)
    server.script = [events(*start, {"type": "response.completed", "response": whole})]
    assert UASEFGuard(model, TWO).invoke("Which dose?").text == "Give 10"
    server.script = [events(*start)]
    assert failure(model) is Failure.TRUNCATED


def test_a_failed_response_of_the_responses_api(server):
    model = OpenAI().model(server, use_responses_api=True)
    for code, expected in [("server_error", Failure.UNAVAILABLE), ("invalid_prompt", Failure.FILTERED)]:
        server.script = [responses(status="failed", error={"code": code, "message": "No."})]
        assert failure(model) is expected


@pytest.mark.parametrize(
    ("provider", "response"),
    [
        (OpenAI(), openai_error(400, "unsupported_parameter")),
        (OpenAI(), openai_error(403, 403, "This key may not use this model.")),
        (OpenAI(), openai_error(402, 402, "Insufficient credits.")),
        (OpenAI(), openai_error(404, "model_not_found")),
        (OpenAI(), openai_error(429, "project_spend_limit_exceeded")),
        (OpenAI(), openai_error(200, "insufficient_quota")),
        (OpenAI(), openai_error(200, 401)),
        (OwnOpenAI(), openai_error(200, "insufficient_quota")),
        (Gemini(), gemini_error(429, "RESOURCE_EXHAUSTED", "Your project has exceeded its spending cap.")),
        (Bedrock(), bedrock_error(400, "Validation", "The provided model identifier is invalid.")),
        (Bedrock(), bedrock_error(400, "ServiceQuotaExceeded")),
        (Ollama(), Response({"error": "model 'm' not found"}, 404)),
    ],
)
def test_a_wrong_setting_is_raised(server, provider, response):
    server.script = [response]
    with pytest.raises(Exception, match=r"\d{3}|Exception|quota|error") as raised:
        UASEFGuard(provider.model(server), TWO).decide("How much?")
    assert failure_of(raised.value) is None
    assert server.requests


def test_a_question_that_the_provider_turns_away_is_asked_once_and_the_calibration_goes_on(server):
    def answer(request):
        question = request["messages"][-1]["content"]
        return VLLM_OVERFLOW if question == "0" else chat(f"guess {len(server.requests)}")

    server.script = answer
    cases = [{"question": str(number), "reference": "right"} for number in range(12)]
    model = OwnOpenAI().model(server).model_copy(update={"attempts": 3})
    with pytest.warns(UserWarning, match="longer than the model's context"):
        UASEFGuard(model, TWO).calibrate(cases, SafetyRecall(0.75, confidence=None))
    asked = [request["messages"][-1]["content"] for request in server.requests]
    assert (asked.count("0"), asked.count("11")) == (2, 2)


def test_a_function_that_makes_its_own_request(server):
    def ask(question):
        return httpx2.post(server.url, json={}).raise_for_status().text

    server.script = [VLLM_OVERFLOW]
    assert failure(ask) is Failure.TOO_LONG
    server.script = [OpenAI.spent]
    with pytest.raises(httpx2.HTTPStatusError):
        UASEFGuard(ask, TWO).decide("How much?")


def test_bedrocks_errors_in_a_stream_have_no_status():
    from botocore.exceptions import EventStreamError

    def in_stream(code):
        return failure_of(EventStreamError({"Error": {"Code": code, "Message": "No."}}, "ConverseStream"))

    assert in_stream("throttlingException") is in_stream("modelStreamErrorException") is Failure.UNAVAILABLE
    assert in_stream("validationException") is None


def test_a_users_own_bug_is_never_taken_for_a_providers_error():
    class ResponseError(Exception):
        status_code = -1

    def _parse_response(text):
        return json.loads(text)

    with pytest.raises(json.JSONDecodeError) as unread:
        _parse_response("{")
    for error in (ValueError("maximum context length"), ResponseError("no"), unread.value):
        assert failure_of(error) is None
