"""Finding the tools in a chain: refusing those that may do harm, and running the others only once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableSequence
from langchain_core.runnables.base import RunnableBindingBase

from uasef_guard.calling.anatomy import is_a, is_graph, is_opaque, language_models, parts
from uasef_guard.calling.hosted import hosted_tools, not_harmless
from uasef_guard.calling.once import ToolsOnce
from uasef_guard.calling.reach import Reach
from uasef_guard.core.errors import InvalidInput

_HOOKS = ("__start__", ".before_agent", ".before_model", ".after_model", ".after_agent")
_MAX_DEPTH = 5


def names_of_tools(tools: Any, argument: str) -> frozenset[str]:
    """The names of one or several tools, given as tools, functions or names."""
    given = tools if isinstance(tools, Iterable) and not isinstance(tools, str | Runnable) else [tools]
    names: list[Any] = [getattr(tool, "name", None) or getattr(tool, "__name__", tool) for tool in given]
    if not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"{argument} takes a list of tools, or of their names.")
    return frozenset(names)


def allowed_tools(repeatable: Any) -> frozenset[str] | None:
    """The tools that were declared harmless; None for all."""
    if isinstance(repeatable, bool):
        return None if repeatable else frozenset()
    return names_of_tools(repeatable, "repeatable_tools")


def running_tools_once(model: Any, allowed: frozenset[str] | None, draws: int, judges: Sequence[Any]) -> Any:
    """The chain to sample. Where it can be split after its tools, all samples share one run of them.

    Raises if the chain shows a tool that is not allowed. A hidden one is stopped when it starts.
    """
    for each in (model, *judges) if allowed is not None else ():
        if undeclared := {*_tools_in(each), *_offered_tools(each)}.difference(allowed or ()):
            raise InvalidInput(not_harmless(min(undeclared)))
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    if draws == 1 or not (users := [at for at, step in enumerate(steps) if _tools_in(step, named=True)]):
        return model
    head, last, tail = steps[: users[-1]], steps[users[-1]], _chain(steps[users[-1] + 1 :])
    if language_models(tail):
        return ToolsOnce(head=_chain([*head, last]), agent=None, tail=tail)
    if tool_nodes := _tool_nodes_of_agent(last):
        return ToolsOnce(head=_chain(head), agent=last, tail=tail, tool_nodes=tool_nodes)
    return model


def _chain(steps: Sequence[Runnable[Any, Any]]) -> Runnable[Any, Any] | None:
    return RunnableSequence(*steps) if len(steps) > 1 else next(iter(steps), None)


def _tools_in(model: Any, named: bool = False, depth: int = 0) -> set[str]:
    """The tools that it runs.

    Args:
        named: Also those that a function only names, which it may merely offer to a model. They always
            count if it starts threads, since a tool there can't be stopped.
    """
    found = set()
    for part in parts(model) if depth < _MAX_DEPTH else ():
        if is_a(part, "BaseTool"):
            found.add(part.name)
        elif is_a(part, "ToolNode"):
            found |= set(part.tools_by_name)
        elif is_graph(part):
            nodes = _nodes(part)
            found |= {name for node in nodes.values() for name in _tools_in(node, named, depth + 1)}
            found |= {"tools"} if "tools" in nodes and not is_a(nodes["tools"], "ToolNode") else set()
        else:
            reach = Reach.of(part)
            for used in reach.runnables:
                if named or reach.starts_threads or not is_a(used, "BaseTool"):
                    found |= _tools_in(used, named or reach.starts_threads, depth + 1)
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
    tools = [name for name, node in nodes.items() if name == "tools" or is_a(node, "ToolNode")]
    own = [tool for name in tools for tool in getattr(nodes[name], "tools_by_name", {}).values()]
    can_end_at_a_tool = any(tool.return_direct for tool in own)
    return tools if len(nodes) == len(tools) + 1 and not can_end_at_a_tool else []


def _offered_tools(model: Any) -> Iterator[str]:
    """The tools bound to a model that may really run: at the provider, or in a function after the model."""
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    for at, step in enumerate(steps):
        is_followed = any(is_opaque(part) for later in steps[at + 1 :] for part in parts(later))
        for client, bound in language_models(step):
            yield from hosted_tools(vars(client), bound)
            if is_followed and "ls_structured_output_format" not in bound:
                tools = bound.get("tools") or bound.get("toolConfig", {}).get("tools") or ()
                schemas = [
                    t.get("function") or t.get("toolSpec") or t for t in tools if isinstance(t, Mapping)
                ]
                yield from (schema["name"] for schema in schemas if "name" in schema)
