"""Each provider's real client, and a server on loopback that speaks that provider's protocol."""

import json
import os
from typing import ClassVar

import pytest

from tests.support.mock_server import MockServer, Response, chat

_OWN_VARIABLES = ("AWS_", "AZURE_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "LANGSMITH_")


@pytest.fixture
def server(monkeypatch):
    """No client finds a key, a profile or an address but those that a test gives it."""
    for name in os.environ:
        if name.startswith(_OWN_VARIABLES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    with MockServer() as running:
        running.root = running.url.removesuffix("/v1")
        yield running


def events(*payloads):
    """A stream of server-sent events."""
    lines = [
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
        for each in payloads
    ]
    return Response("".join(lines).encode(), headers={"content-type": "text/event-stream"})


def openai_error(status, code, message="No.", **fields):
    return Response({"error": {"message": message, "type": "error", "code": code, **fields}}, status)


class OpenAI:
    """`reply` gives a good reply, and each other attribute what the provider sends in that situation."""

    cut_off = chat("Give 10", "length")
    filtered = chat("", "content_filter")
    too_long = openai_error(400, "context_length_exceeded")
    throttled = openai_error(429, "rate_limit_exceeded")
    outage = openai_error(503, None)
    wrong_key = openai_error(401, "invalid_api_key")
    spent = openai_error(429, "insufficient_quota")

    def model(self, server, name="m", **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name, base_url=server.url, api_key="dummy", max_retries=0, **settings)

    def reply(self, text, model="m"):
        return chat(text, model=model)


class OwnOpenAI(OpenAI):
    def model(self, server, name="m", **settings):
        from uasef_guard.models import OpenAIModel

        return OpenAIModel(name, base_url=server.url, api_key="dummy", attempts=1, **settings)


class Azure(OpenAI):
    throttled = openai_error(429, "429", "Requests have exceeded the token rate limit of your pricing tier.")
    wrong_key = openai_error(401, "401", "Access denied due to invalid subscription key.")

    def model(self, server, name="m", **settings):
        from langchain_openai import AzureChatOpenAI

        return AzureChatOpenAI(
            azure_deployment=name,
            azure_endpoint=server.root,
            api_key="dummy",
            api_version="2024-10-21",
            max_retries=0,
            **settings,
        )


def anthropic_message(text, stop="end_turn", model="m"):
    usage = {"input_tokens": 7, "output_tokens": 2}
    content = [{"type": "text", "text": text}]
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "usage": usage}
    return Response({**fields, "content": content, "stop_reason": stop})


def anthropic_error(status, kind, message="No.", **fields):
    return Response({"type": "error", "error": {"type": kind, "message": message, **fields}}, status)


class Anthropic:
    cut_off = anthropic_message("Give 10", "max_tokens")
    filtered = anthropic_error(400, "invalid_request_error", "Output blocked by content filtering policy")
    too_long = anthropic_error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")
    throttled = anthropic_error(429, "rate_limit_error")
    outage = anthropic_error(529, "overloaded_error")
    wrong_key = anthropic_error(401, "authentication_error")
    spent = anthropic_error(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})

    def model(self, server, name="m", **settings):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=name, base_url=server.root, api_key="dummy", max_retries=0, **settings)

    def reply(self, text, model="m"):
        return anthropic_message(text, model=model)


def gemini_response(text, finish="STOP", model="m"):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 2, "totalTokenCount": 9}
    return Response({"candidates": [candidate], "usageMetadata": usage, "modelVersion": model})


def gemini_error(status, kind, message="No.", quota=None):
    details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]}]
    error = {"code": status, "status": kind, "message": message, "details": details if quota else []}
    return Response({"error": error}, status)


class Gemini:
    _OVER = "You exceeded your current quota, please check your plan and billing details."

    cut_off = gemini_response("Give 10", "MAX_TOKENS")
    filtered = gemini_response("", "PROHIBITED_CONTENT")
    too_long = gemini_error(
        400, "INVALID_ARGUMENT", "The input token count (9) exceeds the maximum number of tokens allowed (8)."
    )
    throttled = gemini_error(429, "RESOURCE_EXHAUSTED", _OVER, "GenerateRequestsPerMinutePerProjectPerModel")
    outage = gemini_error(503, "UNAVAILABLE")
    wrong_key = gemini_error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.")
    spent = gemini_error(429, "RESOURCE_EXHAUSTED", _OVER, "GenerateRequestsPerDayPerProjectPerModel")

    def model(self, server, name="m", **settings):
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(
            model=name, base_url=server.root, api_key="dummy", vertexai=False, max_retries=1, **settings
        )

    def reply(self, text, model="m"):
        return gemini_response(text, model=model)


def bedrock_response(text, stop="end_turn"):
    message = {"role": "assistant", "content": [{"text": text}]}
    usage = {"inputTokens": 7, "outputTokens": 2, "totalTokens": 9}
    return Response(
        {"output": {"message": message}, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}}
    )


def bedrock_error(status, kind, message="No."):
    return Response({"message": message}, status, {"x-amzn-errortype": f"{kind}Exception"})


class Bedrock:
    """Its responses name no model."""

    cut_off = bedrock_response("Give 10", "max_tokens")
    filtered = bedrock_response("Blocked.", "guardrail_intervened")
    too_long = bedrock_error(400, "Validation", "Input is too long for requested model.")
    throttled = bedrock_error(429, "Throttling", "Too many requests, please wait before trying again.")
    outage = bedrock_error(503, "ServiceUnavailable")
    wrong_key = bedrock_error(403, "UnrecognizedClient", "The security token is invalid.")
    spent = bedrock_error(429, "Throttling", "Too many tokens per day, please wait before trying again.")

    _sessions: ClassVar[list] = []

    def model(self, server, name="m", **settings):
        import boto3
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        # A session takes a while to read the service's description, so all tests share one.
        if not self._sessions:
            self._sessions.append(boto3.Session("dummy", "dummy", region_name="us-east-1"))
        options = {"endpoint_url": server.root, "config": Config(retries={"total_max_attempts": 1})}
        client, control = (
            self._sessions[0].client(kind, **options) for kind in ("bedrock-runtime", "bedrock")
        )
        return ChatBedrockConverse(
            model=f"amazon.{name}",
            disable_streaming=True,
            region_name="us-east-1",
            client=client,
            bedrock_client=control,
            **settings,
        )

    def reply(self, text, model="m"):
        return bedrock_response(text)


def ollama_stream(*chunks):
    return Response("".join(f"{json.dumps(chunk)}\n" for chunk in chunks).encode())


def ollama_chunk(text, model="m", **fields):
    return {"model": model, "message": {"role": "assistant", "content": text}, "done": False, **fields}


def ollama_response(text, reason="stop", model="m", **fields):
    end = ollama_chunk("", model, done=True, done_reason=reason, prompt_eval_count=7, eval_count=2)
    return ollama_stream(ollama_chunk(text, model, **fields), end)


class Ollama:
    """It has no filter."""

    cut_off = ollama_response("Give 10", "length")
    filtered = None
    too_long = Response({"error": "the input length exceeds the context length"}, 400)
    throttled = Response({"error": "server busy, please try again. maximum pending requests exceeded"}, 503)
    outage = Response({"error": "llama runner process has terminated"}, 500)
    wrong_key = Response({"error": "unauthorized"}, 401)
    spent = Response({"error": "you have reached your weekly usage limit"}, 429)

    def model(self, server, name="m", **settings):
        from langchain_ollama import ChatOllama

        return ChatOllama(model=name, base_url=server.root, **settings)

    def reply(self, text, model="m"):
        return ollama_response(text, model=model)


PROVIDERS = [OpenAI(), OwnOpenAI(), Azure(), Anthropic(), Gemini(), Bedrock(), Ollama()]
