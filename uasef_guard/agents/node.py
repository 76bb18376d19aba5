"""A guarded model step for a hand-built graph."""

from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from uasef_guard.agents.memory import Memory, NodeState
from uasef_guard.agents.proposal import SUPERSEDED, notice
from uasef_guard.agents.proposer import Proposer
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.storage import digest
from uasef_guard.core.sync_or_async import ASYNC, SYNC, Mode, finish


class ModelNode(Runnable[NodeState, dict[str, Any]]):
    """Samples and pauses in one node. Entered again on resuming, it finds its held step and draws no more."""

    name = "model"

    def __init__(self, steps: Proposer, model: BaseChatModel, tools: list[Any], prompt: str | None) -> None:
        self._steps, self._model, self._tools = steps, model, tools
        self._system = SystemMessage(prompt) if prompt else None

    def __call__(self, state: NodeState) -> dict[str, Any]:
        """LangGraph reads the node's own state from this signature."""
        return self.invoke(state)

    def invoke(self, input: NodeState, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        return self._call_with_config(lambda state: finish(self._run(SYNC, state)), input, config)

    async def ainvoke(self, input: NodeState, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._acall_with_config(partial(self._run, ASYNC), input, config)

    async def _run(self, mode: Mode, state: Any) -> dict[str, Any]:
        task = ensure_config()["configurable"].get("checkpoint_ns")
        if not task or not state.get("messages"):
            raise InvalidInput('This is a node of a graph, whose state needs at least one of "messages".')
        last, pauses, memory = state["messages"][-1], self._steps.pauses(mode), Memory.of(state)
        memory = memory.for_new_run() if isinstance(last, HumanMessage) else memory
        held = await pauses.find(digest(task)) if pauses.thread_id is not None else None
        if held is None:
            request: ModelRequest[Any] = ModelRequest(
                model=self._model,
                messages=state["messages"],
                system_message=self._system,
                tools=self._tools,
                state=state,
            )
            ask = partial(self._ask, mode)
            handler = ask if mode.is_async else lambda request: finish(ask(request))
            response, memory = await self._steps.propose(request, handler, mode, memory, digest(task))
            held = await pauses.get(memory.held) if memory.held else None
        if held and not (held.after == last.id and await pauses.is_current(held, state["messages"])):
            response = notice(SUPERSEDED)
        elif held:
            await pauses.review(held, self._steps.guard.handler)
            response, memory = held.carried_out(await pauses.verdicts(held), memory)
        return {"messages": response.result, **memory.update()}

    async def _ask(self, mode: Mode, request: ModelRequest[Any]) -> ModelResponse[Any]:
        model = request.model.bind_tools(self._tools) if self._tools else request.model
        messages = [*filter(None, [self._system]), *request.messages]
        return ModelResponse([await mode.call(model.invoke, model.ainvoke, messages)])
