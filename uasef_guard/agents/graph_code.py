"""The user's code in an agent: its tools, middleware and nodes, which all shape what the model is shown."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import ensure_config

from uasef_guard.calling.langgraph_internals import running_nodes
from uasef_guard.engine.fingerprint import Code, code_of

_MAX_GRAPHS = 100


def code_of_graph(nodes: Mapping[str, Any]) -> Code:
    return code_of([node.bound for node in nodes.values()])


class RunningCode:
    """The code of the graph that calls a hook, read once for each graph."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Code]] = {}

    def get(self) -> Code:
        nodes = running_nodes(ensure_config()["configurable"])
        if (known := self._known.get(id(nodes))) is None:
            # Agents that are built for each request would otherwise pile up.
            if len(self._known) >= _MAX_GRAPHS:
                self._known.clear()
            known = self._known[id(nodes)] = nodes, code_of_graph(nodes)
        return known[1]
