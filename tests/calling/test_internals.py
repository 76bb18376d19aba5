"""Each private part of another library that we rely on. A failure here means that the library changed it."""

import importlib
import inspect
from typing import TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langchain_core.runnables import RunnableLambda
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from uasef_guard.calling import client_internals, langchain_internals, langgraph_internals
from uasef_guard.models import OpenAIModel, ScriptedModel

ADDRESS = "http://127.0.0.1:9"
READERS = {
    "_create_chat_result": "langchain_openai.chat_models.base",
    "_construct_lc_result_from_responses_api": "langchain_openai.chat_models.base",
    "_format_output": "langchain_anthropic.chat_models",
    "_parse_response": "langchain_aws.chat_models.bedrock_converse",
    "_response_to_result": "langchain_google_genai.chat_models",
}


def chat_openai(**settings):
    return ChatOpenAI(model="gpt-4o", base_url=ADDRESS, api_key="none", **settings)


def source_of(module):
    return inspect.getsource(importlib.import_module(module))


def test_a_model_lists_its_parameters_and_its_type():
    for model, name, value, kind in [
        (chat_openai(temperature=0.3), "temperature", 0.3, "openai-chat"),
        (FakeListLLM(responses=["B"]), "responses", ["B"], "fake-list"),
    ]:
        listed = langchain_internals.listed_parameters(model)
        assert (listed[name], langchain_internals.model_type(model)) == (value, kind)
        assert {**listed, "_type": kind} == model.asdict()


def test_a_model_with_no_async_form_inherits_the_one_that_uses_a_thread():
    assert langchain_internals.has_own_async(chat_openai())
    assert not langchain_internals.has_own_async(ScriptedModel("B"))
    assert "run_in_executor" in inspect.getsource(BaseChatModel._agenerate)


def test_chat_openai_says_which_api_it_uses():
    uses = langchain_internals.uses_responses_api
    assert uses(chat_openai(), {}) is False
    assert uses(chat_openai(use_responses_api=True), {}) is True
    assert uses(chat_openai(), {"previous_response_id": "earlier"}) is True
    assert uses(ScriptedModel("B"), {}) is None


@pytest.mark.parametrize("model", [ScriptedModel("B"), FakeListLLM(responses=["B"])], ids=["chat", "text"])
def test_a_callback_finds_the_model_that_a_function_hides(model):
    found = []

    class Watcher(BaseCallbackHandler):
        def on_llm_start(self, *args, **kwargs):
            found.append(langchain_internals.starting_model())

    RunnableLambda(lambda question: model.invoke(question)).invoke("q", {"callbacks": [Watcher()]})
    assert [each is model for each in found] == [True]
    assert langchain_internals.starting_model() is None


@pytest.mark.parametrize("name", langchain_internals.RESPONSE_READERS)
def test_the_functions_that_read_a_response_keep_their_names(name):
    assert f"def {name}(" in source_of(READERS[name])


def test_the_clients_parse_and_read_streams_where_we_look_for_them():
    for module in client_internals.PARSERS:
        assert importlib.util.find_spec(module)
    module, function = client_internals.OLLAMA_STREAM_READER
    assert f"def {function}(" in source_of(module)


def test_each_client_shows_the_address_that_it_uses(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ADDRESS)
    for model in (ChatOllama(model="m"), chat_openai(), OpenAIModel("m", base_url=ADDRESS)):
        assert str(client_internals.client_of(model).base_url).rstrip("/") == ADDRESS


class State(TypedDict):
    text: str


def graph_of(node):
    builder = StateGraph(State, context_schema=dict).add_node("only", node).add_edge(START, "only")
    return builder.compile(InMemorySaver())


def test_a_nodes_config_leads_to_its_graph_and_its_context():
    seen = {}
    graph = graph_of(lambda state, config: seen.update(config["configurable"]))
    graph.invoke({"text": ""}, {"configurable": {"thread_id": "1", "ward": "A"}}, context={"user": "u"})
    assert langgraph_internals.running_nodes(seen) is graph.nodes
    assert seen[langgraph_internals.RUNTIME_KEY].context == {"user": "u"}
    kept = {key for key in seen if not langgraph_internals.links_to_graph(key)}
    assert kept == {"thread_id", "ward", langgraph_internals.RUNTIME_KEY}


@pytest.mark.parametrize("by_id", [False, True])
def test_a_node_can_tell_whether_it_was_resumed_by_id(by_id):
    seen = []

    def node(state, config):
        seen.append(langgraph_internals.is_resumed_by_id(config["configurable"]))
        return {"text": interrupt("Go on?")}

    graph, config = graph_of(node), {"configurable": {"thread_id": "1"}}
    (pause,) = graph.invoke({"text": ""}, config)["__interrupt__"]
    assert graph.invoke(Command(resume={pause.id: "yes"} if by_id else "yes"), config) == {"text": "yes"}
    assert seen == [False, by_id]
