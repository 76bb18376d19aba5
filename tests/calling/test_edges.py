"""The less usual ways into a call: caches, hosted tools, addresses and inherited connections."""

import asyncio
import functools
import http.client
import os
from contextlib import closing
from operator import itemgetter
from urllib.parse import urlsplit

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePick
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from tests.support.common import no_doubt
from tests.support.mock_server import MockServer, chat
from uasef_guard import InvalidInput, UASEFGuard
from uasef_guard.calling import forks
from uasef_guard.calling.anatomy import describe
from uasef_guard.calling.hosted import hosted_tools
from uasef_guard.calling.locality import way_out
from uasef_guard.models import OpenAIModel, ReplayModel, ScriptedModel
from uasef_guard.signals import Agreement


@pytest.fixture(params=["sync", "async"])
def decide(request):
    return lambda guard: guard.decide("q") if request.param == "sync" else asyncio.run(guard.adecide("q"))


@pytest.fixture
def global_cache():
    set_llm_cache(cache := InMemoryCache())
    yield cache
    set_llm_cache(None)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_global_cache_serves_the_rest_of_the_program_while_a_guard_calls(global_cache, is_async):
    hidden, other = ScriptedModel(list("abcde")), ScriptedModel(["first", "second"])
    hidden.invoke("q")

    async def ask_other():
        return (await other.ainvoke("other") if is_async else other.invoke("other")).text

    async def main():
        started, may_end = asyncio.Event(), asyncio.Event()

        async def model(question):
            started.set()
            await may_end.wait()
            return await hidden.ainvoke(question) if is_async else hidden.invoke(question)

        deciding = asyncio.create_task(UASEFGuard(model).adecide("q"))
        await started.wait()
        replies = [await ask_other(), await ask_other()]
        await get_llm_cache().aclear() if is_async else get_llm_cache().clear()
        replies.append(await ask_other())
        may_end.set()
        return replies, await deciding

    replies, decision = asyncio.run(main())
    assert replies == ["first", "first", "second"]
    assert sorted(sample.text for sample in decision.samples) == list("abcde")
    assert get_llm_cache() is global_cache
    # None of the samples was stored either.
    hidden.invoke("q")
    assert len(hidden.prompts) == 7


def test_a_memoised_method_and_a_cached_model_among_steps_are_asked_afresh():
    letters = iter("abcde")

    class Assistant:
        @functools.cache  # noqa: B019
        def answer(self, question):
            return next(letters)

    assistant = Assistant()
    assert sorted(UASEFGuard(assistant.answer).decide("q").samples) == list("abcde")
    cached = ScriptedModel(list("abcde"), cache=InMemoryCache())
    chain = RunnableLambda(str) | {"reply": cached} | RunnablePick("reply")
    chain.invoke("q")
    assert sorted(sample.text for sample in UASEFGuard(chain).decide("q").samples) == list("abcde")


def test_a_plain_function_may_return_an_awaitable(decide):
    async def answer():
        return "B"

    assert decide(UASEFGuard(lambda question: answer())).samples == ("B",) * 5


def test_stop_iteration_in_a_model_is_raised_and_hangs_nothing(decide):
    with pytest.raises(RuntimeError, match="StopIteration"):
        decide(UASEFGuard(lambda question: next(iter(()))))


def test_a_text_model_is_sampled_and_counted(decide):
    decision = decide(UASEFGuard(FakeListLLM(responses=["B"])))
    assert (decision.escalated, decision.draft, decision.calls) == (False, "B", 5)


def test_a_function_that_builds_a_message_cannot_hide_that_it_was_cut_off():
    reply = AIMessage("Give 5", response_metadata={"finish_reason": "length"})
    decision = UASEFGuard(lambda question: reply, no_doubt, threshold=1).decide("q")
    assert decision.escalated
    assert "cut off" in decision.findings[0].detail


def test_a_signals_own_function_needs_no_turn_under_the_limits(decide):
    async def awaited_score(question, draft):
        return 0.25

    for score in (lambda question, draft: 0.25, awaited_score):
        guard = UASEFGuard(lambda question: "B", score, threshold=1, requests_per_second=0.001)
        decision = decide(guard)
        assert (decision.escalated, decision.score, decision.calls) == (False, 0.25, 1)


def test_a_look_up_that_fails_runs_once_and_fails_every_sample(decide):
    asked = []

    @tool
    def look_up(question: str) -> str:
        """Find the guideline."""
        asked.append(question)
        raise ConnectionError

    model = ScriptedModel("B")
    decision = decide(UASEFGuard(look_up | model, Agreement(3), repeatable_tools=[look_up]))
    assert (decision.reasons, asked, model.prompts) == (("model_error",), ["q"], [])


def test_repeatable_tools_must_be_tools_or_names():
    with pytest.raises(InvalidInput, match="list of tools"):
        UASEFGuard(ScriptedModel("B"), repeatable_tools=[3])


@pytest.mark.parametrize(
    ("entry", "hosted"),
    [
        ({"systemTool": {"name": "nova_grounding"}}, {"nova_grounding"}),
        ({"google_search": {}, "code_execution": None}, {"google_search"}),
        ({"function_declarations": [{"name": "order"}]}, set()),
        ({"toolSpec": {"name": "order"}}, set()),
        ({"name": "order", "input_schema": {}}, set()),
        (len, set()),
    ],
)
def test_hosted_tools_are_told_from_the_programs_own(entry, hosted):
    assert hosted_tools({"tools": [entry]}) == hosted


def test_settings_bound_to_a_whole_chain_are_refused():
    chain = ChatPromptTemplate(["{question}"]) | ScriptedModel("B")
    with pytest.raises(InvalidInput, match="silently drops temperature"):
        UASEFGuard(chain.bind(temperature=1))


@pytest.mark.parametrize(
    "step",
    [
        RunnablePick,
        lambda word: RunnableLambda(itemgetter(word)),
        lambda word: RunnableLambda(word.format),
        lambda word: ChatPromptTemplate(["{a} {b}"]).partial(a=word),
    ],
)
def test_what_a_library_step_holds_is_part_of_the_fingerprint(step):
    first, again, other = (describe(step(word) | ScriptedModel("B")) for word in ("dose", "dose", "route"))
    assert first == again != other


def test_each_way_for_text_to_leave_the_machine_is_named(tmp_path, monkeypatch):
    """These models are only built, and never called."""
    local = OpenAIModel("m", base_url="http://127.0.0.1:9")
    remote = ChatOpenAI(model="m", base_url="http://provider.invalid", api_key="none")
    assert way_out(local) is way_out(ScriptedModel("B")) is None
    assert way_out(RunnableLambda(str) | local) == "a function could send it anywhere"
    assert way_out(FakeListLLM(responses=["B"])) == "the address of FakeListLLM can't be seen"
    recorder = ReplayModel(tmp_path / "replies.jsonl", record=remote)
    assert way_out(recorder) == way_out(remote) == "the model is at provider.invalid"
    assert way_out(ReplayModel(tmp_path / "replies.jsonl")) is None
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    assert way_out(local) == "a proxy is set, and NO_PROXY doesn't list 127.0.0.1"


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_only_connections_that_were_open_at_the_fork_are_left(monkeypatch):
    """What a child does, done in this process. ``test_forks.py`` has the real forks."""
    monkeypatch.setattr(forks, "_open_at_fork", {})

    def ask(connection):
        connection.request("POST", "/v1/chat/completions", "{}")
        with connection.getresponse() as response:
            response.read()
            return response.status

    with MockServer(keeps_alive=True) as server:
        server.script = [chat()]
        inherited, own = (http.client.HTTPConnection(urlsplit(server.url).netloc) for _ in range(2))
        with closing(inherited), closing(own):
            assert ask(inherited) == 200
            forks._note_open_files()
            assert ask(own) == 200
            forks._leave()
            assert (inherited.sock.recv(1), ask(own)) == (b"", 200)
