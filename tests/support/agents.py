"""Agents over a scripted model, whose orders land in a list."""

import asyncio
import itertools

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from uasef_guard.agents import UASEFMiddleware
from uasef_guard.models import ScriptedModel

ASK = {"messages": [("human", "Treat the patient.")]}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
_ids = itertools.count()


def calls(*pairs, text=""):
    return AIMessage(
        text, tool_calls=[{"name": n, "args": args, "id": f"c{next(_ids)}"} for n, args in pairs]
    )


def order(dose, text=""):
    return calls(("order", {"dose": dose}), text=text)


def look_up(topic="dose"):
    return calls(("look_up", {"topic": topic}))


def edit(**args):
    return {"type": "edit", "edited_action": {"args": args}}


def doubtful(dose="5 mg"):
    return [order(dose), order("50 mg"), order(dose), order("500 mg"), order(dose)]


def then_done(first, answer="Done."):
    return lambda prompt: answer if "\ntool: " in prompt else first


def hand_built(model, tools, middleware, checkpointer):
    def route(state):
        last = state["messages"][-1]
        return "model" if isinstance(last, ToolMessage) else "tools" if last.tool_calls else END

    guard, graph = middleware[-1], StateGraph(MessagesState)
    graph.add_node("model", guard.node(model, tools))
    graph.add_node(
        "tools", ToolNode(tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call)
    )
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", route)
    return graph.compile(checkpointer=checkpointer)


class Ward:
    """An agent on one thread. Its kind is "agent" or "graph", and may end in "-async"."""

    def __init__(
        self, script, kind="agent", saver=True, before=(), after=(), agent=None, on_order=None, **options
    ):
        self.orders, self.look_ups, self.is_async = [], [], kind.endswith("async")

        @tool
        def order(dose: str, route: str = "oral", reason: str = "") -> str:
            """Place an order."""
            self.orders.append(dose)
            return on_order(dose) if on_order else "Placed."

        @tool
        def look_up(topic: str) -> str:
            """Look something up."""
            self.look_ups.append(topic)
            return {"dose": "Give 5 mg.", "unknown": "No data."}.get(topic, "[]")

        self.model, self.tools = ScriptedModel(script), [order, look_up]
        self.guard = UASEFMiddleware(**{"read_only": [look_up], **options})
        build = hand_built if kind.startswith("graph") else create_agent
        saver = InMemorySaver() if saver is True else saver
        self.agent = build(
            self.model,
            self.tools,
            middleware=[*before, self.guard, *after],
            checkpointer=saver,
            **agent or {},
        )
        self.config = {"configurable": {"thread_id": "t"}}

    def run(self, input=ASK, **configurable):
        config = {"configurable": self.config["configurable"] | configurable}
        self.result = (
            asyncio.run(self.agent.ainvoke(input, config))
            if self.is_async
            else self.agent.invoke(input, config)
        )
        return self.result

    @property
    def pause(self):
        return self.result.get("__interrupt__", [None])[0]

    @property
    def said(self):
        return self.result["messages"][-1].text

    def resume(self, verdict, pause=None):
        return self.run(Command(resume={(pause or self.pause).id: verdict}))
