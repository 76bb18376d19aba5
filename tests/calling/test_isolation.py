"""Drafts don't leak, and caches and histories don't fake agreement."""

import asyncio
import functools
import itertools
import json
import logging
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
import structlog
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import RetryPolicy, interrupt

from tests.guard.test_guard import gathered
from tests.support.common import sure, unsure
from uasef_guard import Escalation, InvalidInput, Resolved, UASEFGuard
from uasef_guard.models import OpenAIModel


class State(TypedDict):
    messages: Annotated[list, add_messages]


def graph_of(node, name="answer", checkpointer=None, **options):
    graph = StateGraph(State).add_node(name, node, **options).add_edge(START, name)
    return graph.compile(checkpointer=checkpointer)


def in_graph(model):
    graph = graph_of(lambda state: {"messages": [model.invoke(state["messages"])]})
    return lambda question: graph.invoke({"messages": question})["messages"][-1]


WRAPPINGS = {
    "model": lambda model: model,
    "chain": lambda model: model | StrOutputParser(),
    "function": lambda model: lambda question: model.invoke(question),
    "graph": in_graph,
}
every_wrapping = pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)


def resolving(model):
    return UASEFGuard(model, on_escalate=lambda decision: Resolved("from a human"))


class Spy(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chain_end(self, outputs, **run):
        self.seen.append(outputs)

    on_llm_end = on_llm_new_token = on_chain_error = on_chain_end


@every_wrapping
def test_callbacks_and_events_see_the_guards_run_but_no_draft(wrap):
    spy, guard = Spy(), resolving(wrap(unsure()))
    guard.invoke("q", {"callbacks": [spy]})
    assert spy.seen == ["from a human"]
    events = asyncio.run(gathered((guard | StrOutputParser()).astream_events("q")))
    assert "from a human" in str(events)
    assert "SECRET" not in str(events)


@every_wrapping
def test_no_draft_shows_in_a_graphs_streams(wrap):
    guard = resolving(wrap(unsure()))
    graph = graph_of(
        lambda state: {"messages": [guard.invoke(state["messages"])]}, checkpointer=InMemorySaver()
    )
    modes, config = ["messages", "updates", "values", "debug"], {"configurable": {"thread_id": "1"}}
    chunks = list(graph.stream({"messages": "q"}, config, stream_mode=modes, subgraphs=True))
    assert "from a human" in str(chunks)
    assert "SECRET" not in str(chunks) + str(list(graph.checkpointer.list(None)))


def test_a_graph_does_not_retry_an_escalation_and_can_pause_on_one():
    model = unsure()
    graph = graph_of(lambda state: UASEFGuard(model).invoke("q"), retry_policy=RetryPolicy())
    with pytest.raises(Escalation):
        graph.invoke({"messages": "q"})
    assert len(model.prompts) == 5
    guard = UASEFGuard(model, on_escalate=lambda decision: interrupt("review"))
    assert "__interrupt__" in graph_of(lambda state: guard.invoke("q")).invoke({"messages": "q"})


def test_usage_is_still_counted(server):
    usage, guard = UsageMetadataCallbackHandler(), UASEFGuard(OpenAIModel("m", base_url=server.url))
    assert guard.decide("q", {"callbacks": [usage]}).tokens == 45
    assert usage.usage_metadata["mock-1"]["total_tokens"] == 45


@every_wrapping
def test_the_global_cache_is_bypassed_and_left_as_it_was(wrap):
    model, cache = unsure(), InMemoryCache()
    set_llm_cache(cache)
    try:
        cached = model.invoke("q").text
        guard = UASEFGuard(wrap(model))
        assert guard.decide("q").escalated
        assert asyncio.run(guard.adecide("q")).escalated
        assert get_llm_cache() is cache
        assert (model.invoke("q").text, len(model.prompts)) == (cached, 11)
    finally:
        set_llm_cache(None)


def test_a_models_own_cache_is_bypassed():
    model = unsure()
    model.cache = cache = InMemoryCache()
    model.invoke("q")
    assert UASEFGuard(model.with_retry() | StrOutputParser()).decide("q").escalated
    assert model.cache is cache


@pytest.mark.parametrize("wrap", [lambda f: f, RunnableLambda, lambda f: RunnableLambda(str) | f])
def test_lru_cache_is_bypassed(wrap):
    counter = itertools.count()
    memoised = functools.lru_cache(lambda question: next(counter))
    memoised("q")
    assert UASEFGuard(wrap(memoised)).decide("q").score == 0.8


@pytest.mark.filterwarnings("ignore:.*MessageHistory")
def test_message_history_goes_outside_the_guard():
    from langchain_core.runnables.history import RunnableWithMessageHistory

    history, config = InMemoryChatMessageHistory(), {"configurable": {"session_id": "1"}}
    remembering = RunnableWithMessageHistory(sure(), lambda session_id: history)
    for model in (remembering | StrOutputParser(), lambda question: remembering.invoke(question, config)):
        with pytest.raises(InvalidInput, match="history"):
            UASEFGuard(model).invoke("q", config)
    assert not history.messages
    RunnableWithMessageHistory(UASEFGuard(sure()), lambda session_id: history).invoke("q", config)
    assert [message.text for message in history.messages] == ["q", "B"]


def test_a_graph_that_remembers_is_refused():
    with pytest.raises(InvalidInput, match="history"):
        UASEFGuard(graph_of(lambda state: {}, checkpointer=InMemorySaver()))


def test_samples_do_not_see_what_others_append():
    conversation = [("human", "q")]
    assert UASEFGuard(lambda turns: turns.append(("ai", "B")) or len(turns)).invoke(conversation) == 2
    assert len(conversation) == 1


@pytest.mark.parametrize("log_text", [False, True])
def test_each_decision_logs_one_event(log_text):
    with structlog.testing.capture_logs() as events, pytest.raises(Escalation):
        UASEFGuard(unsure(), log_text=log_text).invoke("SECRET question")
    assert [(event["event"], event["reasons"], event["calls"]) for event in events] == [
        ("uasef_decision", ["uncertain"], 5)
    ]
    assert ("SECRET" in str(events)) == log_text


def test_without_structlog_set_up_events_go_through_logging(caplog):
    structlog.reset_defaults()
    with caplog.at_level(logging.INFO, "uasef_guard"):
        UASEFGuard(sure()).invoke("q")
    assert [json.loads(record.message)["escalated"] for record in caplog.records] == [False]


def test_the_library_prints_and_configures_nothing_and_imports_little():
    program = """
import logging, sys, structlog, uasef_guard
heavy = {"openai", "scipy", "torch", "transformers", "typer", "openpyxl"} & set(sys.modules)
guard = uasef_guard.UASEFGuard(str.lower, lambda question, draft: len(draft))
guard.calibrate([{"question": "q" * n} for n in range(1, 20)], uasef_guard.EscalationBudget())
guard.invoke("q")
assert not (heavy or structlog.is_configured() or logging.getLogger().handlers), heavy
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, ""), finished.stderr
    assert "19 model calls" in finished.stderr
