"""Keeping caches out of the guard's calls: five copies of one reply would look like agreement."""

import inspect
import threading
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import RunnableLambda

from uasef_guard.calling.anatomy import is_container
from uasef_guard.calling.options import call_options
from uasef_guard.core.threads import PerProcess


@dataclass
class _InFlight:
    calls: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_in_flight = PerProcess(_InFlight)


def uncached(model: Any) -> Any:
    """A copy without the caches that models and functions hold themselves; the same object if none does."""
    if isinstance(model, BaseLanguageModel):
        return model.model_copy(update={"cache": False}) if model.cache not in (None, False) else model
    if is_container(model):
        changes = {name: new for name, old in vars(model).items() if (new := _uncached_field(old)) is not old}
        return model.model_copy(update=changes) if changes else model
    if isinstance(model, RunnableLambda) and _is_memoised(function := getattr(model, "func", None)):
        return RunnableLambda(uncached(function))
    if inspect.ismethod(model) and _is_memoised(model):
        return MethodType(uncached(model.__func__), model.__self__)
    return model.__wrapped__ if _is_memoised(model) else model


def _is_memoised(function: Any) -> bool:
    return callable(function) and hasattr(function, "cache_info") and hasattr(function, "__wrapped__")


def _uncached_field(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        old = list(value.values() if isinstance(value, dict) else value)
        new = list(map(_uncached_field, old))
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)
    return uncached(value) if hasattr(value, "invoke") else value


class _CacheForOthers(BaseCache):
    """Stands in for the global cache while a guard calls, and still serves the rest of the program."""

    def __init__(self, cache: BaseCache) -> None:
        self.cache = cache

    def lookup(self, prompt: str, llm_string: str) -> Any:
        return None if call_options.get() else self.cache.lookup(prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if not call_options.get():
            self.cache.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        self.cache.clear(**kwargs)

    async def alookup(self, prompt: str, llm_string: str) -> Any:
        return None if call_options.get() else await self.cache.alookup(prompt, llm_string)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if not call_options.get():
            await self.cache.aupdate(prompt, llm_string, return_val)

    async def aclear(self, **kwargs: Any) -> None:
        await self.cache.aclear(**kwargs)


def stand_in_for_global_cache() -> None:
    """Bypass the global cache, even for models inside a function. LangChain has no switch for one call."""
    in_flight = _in_flight.get()
    with in_flight.lock:
        in_flight.calls += 1
        if (cache := get_llm_cache()) is not None and not isinstance(cache, _CacheForOthers):
            set_llm_cache(_CacheForOthers(cache))


def restore_global_cache() -> None:
    in_flight = _in_flight.get()
    with in_flight.lock:
        in_flight.calls -= 1
        if not in_flight.calls and isinstance(cache := get_llm_cache(), _CacheForOthers):
            set_llm_cache(cache.cache)
