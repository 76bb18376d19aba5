"""A plain function that returns what a provider's own client gave it."""

import pytest

from tests.support import provider_mocks
from tests.support.mock_server import Response, chat, logprobs, responses
from tests.support.provider_mocks import anthropic_message, gemini_response, ollama_chunk
from uasef_guard import GuardError, UASEFGuard
from uasef_guard.calling.endpoint import Endpoint
from uasef_guard.calling.options import CallOptions
from uasef_guard.core.calls import Failure

server = provider_mocks.server
MESSAGES = [{"role": "user", "content": "How much?"}]


def openai_client(server):
    import openai

    return openai.OpenAI(base_url=server.url, api_key="dummy", max_retries=0)


def with_chat(server):
    return openai_client(server).chat.completions.create(model="m", messages=MESSAGES)


def with_responses(server):
    return openai_client(server).responses.create(model="m", input=MESSAGES)


def with_anthropic(server):
    import anthropic

    client = anthropic.Anthropic(base_url=server.root, api_key="dummy", max_retries=0)
    return client.messages.create(model="m", messages=MESSAGES, max_tokens=9)


def with_gemini(server):
    from google import genai

    with genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": server.root}) as client:
        return client.models.generate_content(model="m", contents="How much?")


def with_ollama(server):
    import ollama

    return ollama.Client(server.root).chat("m", MESSAGES)


def ollama_reply(reason):
    counts = {"prompt_eval_count": 7, "eval_count": 2}
    return Response(ollama_chunk("B", "mock-1", done=True, done_reason=reason, **counts))


def reply_of(server, ask, response, wrap=lambda value: value):
    server.script = [response]
    return Endpoint(lambda question: wrap(ask(server))).call("How much?", {}, CallOptions(), lambda: None)


CUT_OFF = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
AS_LITELLM_PUTS_AN_ERROR = chat()
AS_LITELLM_PUTS_AN_ERROR.body["choices"][0]["provider_specific_fields"] = {"native_finish_reason": "error"}


@pytest.mark.parametrize(
    ("ask", "whole", "cut_off"),
    [
        (with_chat, chat(), chat(finish="length")),
        (with_responses, responses(), responses(**CUT_OFF)),
        (with_anthropic, anthropic_message("B", model="mock-1"), anthropic_message("B", "max_tokens")),
        (with_gemini, gemini_response("B", model="mock-1"), gemini_response("B", "MAX_TOKENS")),
        (with_ollama, ollama_reply("stop"), ollama_reply("length")),
    ],
)
def test_the_model_the_tokens_and_the_ending_are_read(server, ask, whole, cut_off):
    reply = reply_of(server, ask, whole)
    assert (reply.failure, reply.served, reply.calls) == (None, {"mock-1"}, 1)
    assert (reply.input_tokens, reply.output_tokens) == (7, 2)
    assert reply_of(server, ask, cut_off).failure is Failure.TRUNCATED
    assert reply_of(server, ask, cut_off, lambda value: {"answer": value}).failure is Failure.TRUNCATED


@pytest.mark.parametrize(
    ("ask", "response", "expected"),
    [
        (with_chat, chat(None, refusal="No."), Failure.REFUSED),
        (with_chat, chat("", "content_filter"), Failure.FILTERED),
        (with_chat, chat(finish=None), Failure.UNFINISHED),
        (with_chat, AS_LITELLM_PUTS_AN_ERROR, Failure.UNAVAILABLE),
        (with_chat, Response({"choices": []}), Failure.UNAVAILABLE),
        (with_responses, responses(part={"type": "refusal", "refusal": "No."}), Failure.REFUSED),
        (with_responses, responses(status="failed", error={"code": "bio_policy"}), Failure.FILTERED),
        (with_responses, responses(status="in_progress"), Failure.UNFINISHED),
        (with_anthropic, anthropic_message("", "refusal"), Failure.REFUSED),
        (with_gemini, Response({"promptFeedback": {"blockReason": "SAFETY"}}), Failure.FILTERED),
    ],
)
def test_other_endings(server, ask, response, expected):
    assert reply_of(server, ask, response).failure is expected


@pytest.mark.parametrize(("ask", "make"), [(with_chat, chat), (with_responses, responses)])
def test_logprobs_are_read(server, ask, make):
    (token,) = reply_of(server, ask, make(tokens=logprobs(("B", -0.25)))).tokens
    assert (token.text, token.logprob, token.alternatives) == ("B", -0.25, (("B", -0.25),))


def test_a_response_that_says_it_had_temperature_0_is_refused(server):
    server.script = [responses(temperature=0)]
    with pytest.raises(GuardError, match="temperature 0"):
        UASEFGuard(lambda question: with_responses(server)).decide("How much?")
