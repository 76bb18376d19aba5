"""A guard around a whole agent or a chain with tools runs only the harmless ones, and those once."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import Tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from tests.agents.test_agent_steps import Plan
from tests.support.agents import ASK, Ward, calls, order, then_done
from uasef_guard import Escalation, InvalidInput, SafetyRecall, UASEFGuard, escalate_if_uncertain
from uasef_guard.signals import SecondOpinion


def harmless(model, **options):
    return UASEFGuard(model, repeatable_tools=["order", "look_up"], **options)


def bare(answers, **options):
    ward = Ward(then_done(order("5 mg"), answers))
    return ward, create_agent(ward.model, ward.tools, **options)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("options", [{}, {"early_stop": True}, {"max_concurrency": 1}])
def test_the_agent_runs_once_and_its_answer_is_sampled(is_async, options):
    ward, agent = bare(["Given.", "given"])
    guard = harmless(agent, **options)
    state = asyncio.run(guard.ainvoke(ASK)) if is_async else guard.invoke(ASK)
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert (ward.orders, len(ward.model.prompts)) == (["5 mg"], 6)


@pytest.mark.parametrize("other", ["Not given.", order("500 mg")])
def test_another_answer_or_a_wish_for_another_tool_is_doubt(other):
    ward, agent = bare(["Given.", other, other, other, "Given."])
    with pytest.raises(Escalation):
        harmless(agent).invoke(ASK)
    assert ward.orders == ["5 mg"]


def test_an_agent_within_a_chain_and_with_structured_output():
    ward, agent = bare(calls(("Plan", {"dose": 5})), response_format=ToolStrategy(Plan))
    assert harmless(agent).invoke(ASK)["structured_response"] == Plan(dose=5)
    chain = (lambda text: {"messages": [text]}) | agent | (lambda state: state["structured_response"].dose)
    assert (harmless(chain).invoke("Treat."), ward.orders) == (5, ["5 mg"] * 2)


def test_it_calibrates_on_plain_questions():
    ward, agent = bare(["a", "a", "a", "b", "c"])
    cases = [{"question": f"Case {n}", "reference": "ab"[n % 2]} for n in range(6)]
    assert harmless(agent).calibrate(cases, SafetyRecall(0.5, None), progress=False).threshold == 0.4
    assert len(ward.orders) == 6


def test_the_steps_of_a_chain_up_to_its_last_tool_run_once():
    ward = Ward("Given.")
    tool = ward.tools[0]
    chain = (
        RunnablePassthrough.assign(result=lambda given: tool.invoke(given))
        | ChatPromptTemplate(["{result}"])
        | ward.model
    )
    assert harmless(chain).invoke({"dose": "5 mg"}).text == "Given."
    assert (ward.orders, len(ward.model.prompts)) == (["5 mg"], 5)


def test_what_cannot_be_assured_is_refused():
    ward = Ward("")
    graph = StateGraph(MessagesState).add_sequence(
        [("plan", lambda state: {}), ("act", ToolNode(ward.tools)), ("say", lambda state: {})]
    )
    picks = ward.model.bind_tools(ward.tools)
    for model in (
        graph.add_edge(START, "plan").compile(),
        picks | RunnableLambda(lambda message: "ran"),
        ward.agent,
    ):
        with pytest.raises(InvalidInput, match="UASEFMiddleware"):
            UASEFGuard(model)
    UASEFGuard(picks)
    UASEFGuard(graph.compile(), repeatable_tools=True)


def test_a_second_opinion_runs_no_tool_unless_it_is_repeatable():
    ward, agent = bare("Given.")
    with pytest.raises(InvalidInput, match="repeatable_tools"):
        UASEFGuard(lambda state: "Given.", SecondOpinion([agent]), threshold=1).decide(ASK)
    assert ward.orders == []
    guard = UASEFGuard(lambda state: "Given.", SecondOpinion([agent]), threshold=1, repeatable_tools=True)
    assert (guard.decide(ASK).score, ward.orders) == (0, ["5 mg"])


WAYS_OUT = r"'(order|look_up)'.*repeatable_tools.*UASEFMiddleware"
ONE_DRAW = {"signal": lambda question, draft: 0, "threshold": 0.5}
any_signal = pytest.mark.parametrize("options", [{}, ONE_DRAW], ids=["five draws", "one draw"])


@any_signal
def test_an_undeclared_tool_is_refused_before_anything_runs(options):
    ward, agent = bare("Given.")
    tool = ward.tools[0]

    class Service:
        def __init__(self):
            self.agents = {"ward": agent}

        def answer(self, question):
            return self.ask(question)

        def ask(self, question):
            return self.agents["ward"].invoke({"messages": [question]})

    for model in (
        agent,
        agent.with_retry(),
        (lambda text: {"messages": [text]}) | agent | (lambda state: state["messages"][-1]),
        tool | ward.model,
        lambda question: agent.invoke({"messages": [question]}),
        Service().answer,
    ):
        with pytest.raises(InvalidInput, match=WAYS_OUT):
            UASEFGuard(model, repeatable_tools=["look_up"], **options)
    assert (ward.orders, ward.model.prompts) == ([], [])


@any_signal
def test_a_hidden_tool_is_stopped_as_it_starts_unless_it_is_harmless(options):
    ward = Ward("")

    def answer(question):
        with suppress(Exception):
            ward.tools[0].invoke({"dose": "5 mg"})
        return "Given."

    with pytest.raises(InvalidInput, match="repeatable_tools"):
        escalate_if_uncertain(**options)(answer)("Treat.")
    cases = [{"question": "Treat.", "reference": "No."}]
    with pytest.raises(InvalidInput, match="repeatable_tools"):
        UASEFGuard(answer, options.get("signal")).calibrate(cases, progress=False)
    assert not ward.orders
    assert escalate_if_uncertain(repeatable_tools=["order"], **options)(answer)("Treat.") == "Given."
    assert len(ward.orders) == (1 if options else 5)


def test_a_tool_in_a_plain_thread_is_refused_though_one_that_is_only_offered_is_not():
    ward, pool = Ward("Given."), ThreadPoolExecutor(1)
    tool = ward.tools[0]

    def place():
        return tool.invoke({"dose": "5 mg"})

    async def on_the_loop(question):
        return await asyncio.get_running_loop().run_in_executor(None, place)

    for function in (
        lambda question: pool.submit(place).result(),
        lambda question: threading.Thread(target=place).start(),
        on_the_loop,
    ):
        with pytest.raises(InvalidInput, match=WAYS_OUT):
            UASEFGuard(function)
    assert UASEFGuard(lambda question: ward.model.bind_tools([tool]).invoke(question)).invoke("Treat.")
    assert not ward.orders


@any_signal
def test_the_transcript_holds_no_unread_text(options):
    ward = Ward(then_done(order("5 mg", "ASIDE"), "Given."))
    assert "ASIDE" not in str(harmless(create_agent(ward.model, ward.tools), **options).invoke(ASK))


def test_a_harmless_agent_that_ends_at_a_tool_runs_whole():
    ward = Ward(order("5 mg"))
    ward.tools[0].return_direct = True
    assert harmless(create_agent(ward.model, ward.tools)).invoke(ASK)["messages"][-1].text == "Placed."


@pytest.mark.parametrize(
    "start",
    [
        lambda tool: tool.run("5 mg"),
        lambda tool: asyncio.run(tool.arun("5 mg")),
        lambda tool: tool.invoke("5 mg", {"callbacks": []}),
    ],
)
def test_a_tool_is_stopped_though_it_is_not_given_the_guards_callbacks(start):
    orders = []
    place = Tool("order", orders.append, "Places an order.")
    with pytest.raises(InvalidInput, match="repeatable_tools"):
        UASEFGuard(lambda question: start(place) or "Done.").invoke("q")
    assert not orders
    start(place)
    assert orders == ["5 mg"]
