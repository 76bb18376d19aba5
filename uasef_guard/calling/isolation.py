"""Keeping drafts from the caller's callbacks and streams until they are decided."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from uasef_guard.calling.caches import global_cache_bypassed
from uasef_guard.calling.options import CallOptions, call_options


@contextmanager
def isolated(
    outer: RunnableConfig, observer: BaseCallbackHandler, options: CallOptions
) -> Iterator[RunnableConfig]:
    """The config of one call. It also replaces the ambient one, which nested calls would inherit."""
    handlers: Any = getattr(outer.get("callbacks"), "handlers", outer.get("callbacks")) or []
    usage = [handler for handler in handlers if isinstance(handler, UsageMetadataCallbackHandler)]
    config: RunnableConfig = {
        "callbacks": [observer, *usage],
        "tags": list(outer.get("tags", ())),
        "metadata": dict(outer.get("metadata", {})),
        "configurable": {k: v for k, v in outer.get("configurable", {}).items() if not _links_to_graph(k)},
    }
    if "recursion_limit" in outer:
        config["recursion_limit"] = outer["recursion_limit"]
    config_token, options_token = var_child_runnable_config.set(config), call_options.set(options)
    try:
        with global_cache_bypassed():
            yield config
    finally:
        var_child_runnable_config.reset(config_token)
        call_options.reset(options_token)


def _links_to_graph(key: str) -> bool:
    """Through these a nested graph would write to the enclosing graph's stream and checkpoints."""
    return key.startswith(("__pregel", "checkpoint")) and key != "__pregel_runtime"
