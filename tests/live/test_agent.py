"""An agent through ChatOpenAI on a real llama.cpp server, which needs the template in tool_calls.jinja."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.live.test_llama_cpp import NAME, URL, pytestmark  # noqa: F401
from uasef_guard.agents import UASEFMiddleware
from uasef_guard.agents.mock_tools import orders, place_order


def shown(drug, dose):
    """So small a model calls a tool only after it has seen that done."""
    call = {"name": "place_order", "args": {"drug": drug, "dose": dose}, "id": drug}
    return [
        ("human", f"Order {dose} of {drug}."),
        AIMessage("", tool_calls=[call]),
        ToolMessage("The order is placed.", tool_call_id=drug),
        AIMessage("Done."),
    ]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_real_tool_call_waits_for_its_approval_and_runs_once(is_async):
    model = ChatOpenAI(model=NAME, base_url=URL, api_key="none", temperature=0.5, max_tokens=60)
    middleware = [ModelCallLimitMiddleware(run_limit=2), UASEFMiddleware(always_review=[place_order])]
    agent = create_agent(model, [place_order], middleware=middleware, checkpointer=InMemorySaver())
    messages = [*shown("aspirin", "75 mg"), *shown("ibuprofen", "200 mg"), "Order 500 mg of paracetamol."]
    orders.clear()
    with asyncio.Runner() as runner:
        run = (lambda *given: runner.run(agent.ainvoke(*given))) if is_async else agent.invoke
        for attempt in range(10):
            config = {"configurable": {"thread_id": attempt}}
            pauses = run({"messages": messages}, config).get("__interrupt__")
            if pauses and pauses[0].value["action_requests"][0]["name"] == "place_order":
                break
        (pause,) = pauses
        assert (orders, pause.value["decision"]["calls"]) == ([], 5)
        run(Command(resume={pause.id: {"type": "approve"}}), config)
    assert orders == [action["args"] for action in pause.value["action_requests"]]
