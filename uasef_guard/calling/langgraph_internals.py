"""The private parts of LangGraph that we rely on. ``test_internals.py`` fails if they change."""

from collections.abc import Mapping
from typing import Any

RUNTIME_KEY = "__pregel_runtime"


def links_to_graph(key: str) -> bool:
    """Whether this config key would let a nested graph write to the outer graph's stream or checkpoints."""
    return key.startswith(("__pregel", "checkpoint")) and key != RUNTIME_KEY


def running_nodes(configurable: Mapping[str, Any]) -> Any:
    """From within a node, all the nodes of its graph, by name. No node or hook is given its graph."""
    return configurable["__pregel_call"].keywords["schedule_task"].__self__.nodes


def is_resumed_by_id(configurable: Mapping[str, Any]) -> bool:
    """From within a paused node, whether the ``Command`` that resumes it names its interrupt."""
    return bool(configurable["__pregel_scratchpad"].resume)
