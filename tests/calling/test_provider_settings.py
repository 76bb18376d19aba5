"""What the guard sees of a client: its settings, its address, and what it sent and got."""

import json
import math

import pytest
from langchain_core.prompts import ChatPromptTemplate

from tests.support import provider_mocks
from tests.support.common import FORMATS
from tests.support.mock_server import chat
from tests.support.provider_mocks import (
    Anthropic,
    Azure,
    Bedrock,
    Gemini,
    Ollama,
    OpenAI,
    OwnOpenAI,
    ollama_response,
)
from uasef_guard import GuardError, Reason, SafetyRecall, UASEFGuard
from uasef_guard.calling.anatomy import describe
from uasef_guard.calling.endpoint import Endpoint
from uasef_guard.calling.locality import way_out
from uasef_guard.calling.options import CallOptions
from uasef_guard.core.calls import without_unlisted
from uasef_guard.models import ReplayModel
from uasef_guard.signals import Agreement, Logprob

server = provider_mocks.server
TWO = Agreement(samples=2)


def reply_of(model, question="How much?"):
    return Endpoint(model).call(question, {}, CallOptions(), lambda: None)


@pytest.mark.parametrize(
    ("provider", "settings", "bound"),
    [
        (Ollama(), {"seed": 0}, {}),
        (Ollama(), {"top_k": 1}, {}),
        (Ollama(), {"temperature": 0.8}, {"options": {"temperature": 0}}),
        (Gemini(), {"seed": 7}, {}),
        (Gemini(), {}, {"generation_config": {"temperature": 0}}),
        (Bedrock(), {"additional_model_request_fields": {"top_k": 1}}, {}),
        (Bedrock(), {"additional_model_request_fields": {"inferenceConfig": {"topK": 1}}}, {}),
        (Anthropic(), {"top_k": 1}, {}),
    ],
)
def test_settings_that_make_every_sample_the_same_are_refused(server, provider, settings, bound):
    server.script = [provider.reply("Protamine")]
    with pytest.raises(GuardError, match="samples that can differ"):
        UASEFGuard(provider.model(server, **settings).bind(**bound), TWO).decide("How much?")


def test_a_copy_is_seen_with_its_own_settings(server):
    server.script = [Ollama().reply("Protamine")]
    model = Ollama().model(server)
    assert not reply_of(model).repeats_itself
    assert reply_of(model.model_copy(update={"seed": 1})).repeats_itself


@pytest.mark.parametrize(
    ("provider", "change"),
    [
        (Ollama(), {"num_ctx": 512}),
        (Ollama(), {"reasoning": False}),
        (Bedrock(), {"system": ["Guess, Mrs Okonkwo is in a hurry."]}),
        (Gemini(), {"thinking_budget": 0}),
        (Anthropic(), {"thinking": {"type": "adaptive"}}),
    ],
)
def test_other_settings_that_shape_a_reply_are_described(server, provider, change):
    before, after = (describe(provider.model(server, **settings)) for settings in ({}, change))
    assert before != after
    assert "Okonkwo" not in json.dumps(after)


@pytest.mark.parametrize(
    ("provider", "described", "served", "lists_all"),
    [
        (OpenAI(), "m (temperature=0.8)", "m (temperature=0.8)", True),
        (OwnOpenAI(), "m (temperature=0.8)", "m (temperature=0.8)", True),
        (Azure(), "azure-openai-chat (temperature=0.8)", "m (temperature=0.8)", True),
        (Anthropic(), "m (max_tokens=4096, temperature=0.8)", "m (max_tokens=4096, temperature=0.8)", True),
        (Gemini(), "m (temperature=0.8)", "m (temperature=0.8)", True),
        (Bedrock(), "amazon_bedrock_converse_chat", "amazon.m", False),
        (Ollama(), "chat-ollama", "m", False),
    ],
)
def test_what_version_1_files_say_of_a_model_still_matches(server, provider, described, served, lists_all):
    server.script = [provider.reply("Protamine")]
    model = provider.model(server, temperature=0.8)
    setup, (name,) = describe(model), reply_of(model).served
    assert (setup["the model"], without_unlisted(name)) == (described, served)
    assert (name == served) == ("the model's settings" not in setup) == lists_all


def test_a_changed_temperature_is_seen_inside_a_function(server):
    models = [Ollama().model(server, temperature=0.8)]

    def ask(question):
        return models[-1].invoke(question)

    server.script = lambda request: ollama_response(f"guess {len(server.requests)}")
    cases = [{"question": str(number), "reference": "right"} for number in range(4)]
    calibration = UASEFGuard(ask, TWO).calibrate(cases, SafetyRecall(0.75, confidence=None))
    guard = UASEFGuard(ask, TWO, calibration=calibration)
    server.script = [ollama_response("Protamine")]
    assert not guard.decide("How much?").escalated
    models.append(Ollama().model(server, temperature=0.1))
    assert list(guard.decide("How much?").reasons) == [Reason.MODEL_CHANGED]


def test_ollamas_logprobs_are_read(server):
    token = {"token": "Protamine", "logprob": -0.5}
    server.script = [ollama_response("Protamine", logprobs=[{**token, "top_logprobs": [token]}])]
    model = Ollama().model(server, logprobs=True)
    (read,) = reply_of(model).tokens
    assert (read.text, read.logprob, read.alternatives) == ("Protamine", -0.5, (("Protamine", -0.5),))
    decision = UASEFGuard(model, Logprob(), threshold=0.9).decide("Which drug?")
    assert not decision.escalated
    assert math.isfinite(decision.score)


@pytest.mark.parametrize("provider", [Ollama(), OpenAI(), OwnOpenAI()])
def test_ollamas_cloud_models_are_not_local(server, provider):
    assert way_out(provider.model(server, "cloudy:8b")) is None
    for name in ("gpt-oss:120b-cloud", "some-model:cloud", "Some-Model:CLOUD"):
        assert "cloud" in way_out(provider.model(server, name))
        assert "cloud" in way_out(provider.model(server).bind(model=name))
        assert "cloud" in way_out(provider.model(server).with_fallbacks([provider.model(server, name)]))


def test_ollamas_address_is_the_one_that_its_client_uses(server, monkeypatch):
    from langchain_ollama import ChatOllama

    monkeypatch.setenv("OLLAMA_HOST", server.root)
    assert way_out(ChatOllama(model="m")) is None
    assert "proxy" in way_out(ChatOllama(model="m", client_kwargs={"proxy": server.root}))


def test_a_reply_holds_what_each_model_was_sent_and_the_providers_id(server):
    server.script = [chat("Protamine")]
    prompt = ChatPromptTemplate([("system", "Allergies: {allergies}"), ("human", "{question}")])
    reply = reply_of(prompt | OpenAI().model(server), {"allergies": "fish", "question": "Which drug?"})
    assert reply.prompts == ((("system", "Allergies: fish"), ("human", "Which drug?")),)
    assert reply.ids == (server.script[0].body["id"],)
    assert "fish" not in repr(reply)


def test_langchains_own_run_ids_are_not_response_ids(server):
    server.script = [Ollama().reply("Protamine")]
    reply = reply_of(Ollama().model(server))
    assert (bool(reply.value.id), reply.ids) == (True, ())


def test_a_version_1_calibration_of_ollama_decides_with_no_guarantee(server):
    server.script = [Ollama().reply("Protamine")]
    with pytest.warns(UserWarning, match="settings"):
        guard = UASEFGuard(Ollama().model(server), TWO, calibration=FORMATS / "calibration-1-ollama.json")
    decision = guard.decide("Which drug?")
    assert (decision.escalated, decision.guarantee) == (False, None)
    server.script = [Ollama().reply("Protamine", model="other")]
    assert list(guard.decide("Which other drug?").reasons) == [Reason.MODEL_CHANGED]


def test_a_replay_is_described_as_the_model_that_it_records(server, tmp_path):
    server.script = [Ollama().reply("Protamine")]
    live = Ollama().model(server, temperature=0.8)
    reply_of(ReplayModel(tmp_path / "replay.jsonl", record=live))
    replay = ReplayModel(tmp_path / "replay.jsonl")
    assert (describe(replay), reply_of(replay).served) == (describe(live), reply_of(live).served)
