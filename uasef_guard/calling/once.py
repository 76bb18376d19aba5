"""Sampling a chain with look-ups: the first sample runs it, and the rest redo its end on what it found."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSerializable
from pydantic import ConfigDict


class OneRun:
    """An input, and the run of it that all its samples share."""

    def __init__(self, input: Any) -> None:
        self.input = input
        self.outcome: Future[tuple[Any, Any]] = Future()
        # So that a sample that gives up waiting can't cancel it for the others.
        self.outcome.set_running_or_notify_cancel()
        self._takers: dict[str, object] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OneRun, (self.input,)

    def take(self) -> bool:
        token = object()
        return self._takers.setdefault("first", token) is token

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.outcome.set_exception(error if isinstance(error, Exception) else TimeoutError())
            raise


class ToolsOnce(RunnableSerializable[OneRun, Any]):
    """``head | agent | tail``, of which any may be missing.

    The head runs once. So does the agent: other samples give it its own transcript less the final answer,
    and stop it before ``tool_nodes``. One that wants another tool has no answer.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)

    head: Runnable[Any, Any] | None
    agent: Runnable[Any, Any] | None
    tail: Runnable[Any, Any] | None
    tool_nodes: list[str] = []

    def invoke(self, input: OneRun, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if input.take():
            with input.running():
                given = self.head.invoke(input.input, config) if self.head else input.input
                state = self.agent.invoke(given, config) if self.agent else given
                input.outcome.set_result((given, state))
        else:
            given, state = input.outcome.result()
            if self.agent and _has_answered(state):
                state = self.agent.invoke(_rewound(given, state), config, interrupt_before=self.tool_nodes)
        if self.agent and not _has_answered(state):
            return None
        return self.tail.invoke(state, config) if self.tail else state

    async def ainvoke(self, input: OneRun, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if input.take():
            with input.running():
                given = await self.head.ainvoke(input.input, config) if self.head else input.input
                state = await self.agent.ainvoke(given, config) if self.agent else given
                input.outcome.set_result((given, state))
        else:
            given, state = await asyncio.wrap_future(input.outcome)
            if self.agent and _has_answered(state):
                rewound = _rewound(given, state)
                state = await self.agent.ainvoke(rewound, config, interrupt_before=self.tool_nodes)
        if self.agent and not _has_answered(state):
            return None
        return await self.tail.ainvoke(state, config) if self.tail else state


def _has_answered(state: Mapping[str, Any]) -> bool:
    last = state["messages"][-1]
    is_text = isinstance(last, AIMessage) and not last.tool_calls
    return "__interrupt__" not in state and (is_text or state.get("structured_response") is not None)


def _rewound(given: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, Any]:
    messages = state["messages"]
    answer_at = max(at for at, message in enumerate(messages) if isinstance(message, AIMessage))
    kept = {name: value for name, value in state.items() if name != "structured_response"}
    return {**given, **kept, "messages": messages[:answer_at]}
