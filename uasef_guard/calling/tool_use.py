"""Finding the tools in a chain, and the way to sample it that runs them only once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence
from langchain_core.runnables.base import RunnableBindingBase

from uasef_guard.calling.anatomy import is_graph, is_opaque, language_models, parts
from uasef_guard.calling.observer import TOOL_ADVICE
from uasef_guard.calling.once import ToolsOnce
from uasef_guard.errors import InvalidInput

_HOOKS = ("__start__", ".before_agent", ".before_model", ".after_model", ".after_agent")
_UNKNOWN = "(unknown)"


def names_of_tools(tools: Any, argument: str) -> frozenset[str]:
    """From one or several tools, functions or names."""
    given = tools if isinstance(tools, Iterable) and not isinstance(tools, str | Runnable) else [tools]
    names: list[Any] = [getattr(tool, "name", None) or getattr(tool, "__name__", tool) for tool in given]
    if not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"{argument} takes a list of tools, or of their names.")
    return frozenset(names)


def name_of_schema(tool: Mapping[str, Any]) -> str:
    """Of a tool that is given as a dict, as those are that a provider runs itself."""
    return str(tool.get("function", tool).get("name") or tool.get("type") or next(iter(tool), _UNKNOWN))


def allowed_tools(repeatable: Any) -> frozenset[str] | None:
    """The tools that may run in every sample; None for all."""
    names = (
        frozenset[str]() if isinstance(repeatable, bool) else names_of_tools(repeatable, "repeatable_tools")
    )
    return None if repeatable is True else names


def running_tools_once(model: Any, allowed: frozenset[str] | None) -> Any:
    """The model itself if no other tool can be seen in it. Those that can't be seen are stopped in use."""
    if allowed is None:
        return model
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    if not (users := [at for at, step in enumerate(steps) if _tools_in(step) - allowed]):
        _check_bound_tools(model, allowed)
        return model
    head, last, tail = steps[: users[-1]], steps[users[-1]], _chain(steps[users[-1] + 1 :])
    _check_bound_tools(tail, allowed)
    if language_models(tail):
        return ToolsOnce(head=_chain([*head, last]), agent=None, tail=tail)
    if tool_nodes := _tool_nodes_of_agent(last):
        return ToolsOnce(head=_chain(head), agent=last, tail=tail, tool_nodes=tool_nodes)
    if any(map(is_graph, parts(last))):
        raise InvalidInput(f"This graph's answer can't be sampled without running its tools. {TOOL_ADVICE}")
    return model


def _chain(steps: Sequence[Runnable[Any, Any]]) -> Runnable[Any, Any] | None:
    return RunnableSequence(*steps) if len(steps) > 1 else next(iter(steps), None)


def _is_a(part: Any, kind: str) -> bool:
    return any(each.__name__ == kind for each in type(part).__mro__)


def _tools_in(model: Any, depth: int = 0) -> set[str]:
    found = set()
    for part in parts(model):
        if _is_a(part, "BaseTool"):
            found.add(part.name)
        elif _is_a(part, "ToolNode"):
            found |= set(part.tools_by_name)
        elif is_graph(part):
            found |= {name for node in _nodes(part).values() for name in _tools_in(node, depth + 1)}
            found |= (
                {_UNKNOWN}
                if not _is_a(_nodes(part).get("tools"), "ToolNode") and "tools" in part.nodes
                else set()
            )
        elif isinstance(part, RunnableLambda) and depth < 3:
            found |= {name for used in part.deps for name in _tools_in(used, depth + 1)}
    return found


def _nodes(graph: Any) -> dict[str, Any]:
    return {name: node.bound for name, node in graph.nodes.items() if not name.endswith(_HOOKS)}


def _tool_nodes_of_agent(step: Any) -> list[str]:
    """Empty unless the graph is a loop of one model and its tools, over a list of messages."""
    while isinstance(step, RunnableBindingBase):
        step = step.bound
    if not is_graph(step) or "messages" not in step.channels:
        return []
    nodes = _nodes(step)
    tools = [name for name, node in nodes.items() if name == "tools" or _is_a(node, "ToolNode")]
    return tools if len(nodes) == len(tools) + 1 else []


def _check_bound_tools(model: Any, allowed: frozenset[str]) -> None:
    """A provider runs some tools itself, and a function after the model may run any that it picks."""
    if risky := set(_bound_tools(model)) - allowed:
        raise InvalidInput(f"Every sample of this chain could run {min(risky)!r}. {TOOL_ADVICE}")


def _bound_tools(model: Any) -> Iterator[str]:
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    for at, step in enumerate(steps):
        is_followed = any(is_opaque(part) for later in steps[at + 1 :] for part in parts(later))
        for _, bound in language_models(step):
            tools = [] if "ls_structured_output_format" in bound else bound.get("tools") or []
            for tool in (tool for tool in tools if isinstance(tool, Mapping)):
                is_hosted = tool.get("type", "function") not in ("function", "custom")
                yield from [name_of_schema(tool)] if is_hosted or is_followed else []
