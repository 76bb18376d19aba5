"""What LangChain's own steps are set up with, apart from the models and the words of the prompts."""

from collections.abc import Mapping
from functools import partial
from operator import attrgetter, itemgetter
from types import BuiltinMethodType
from typing import Any

from langchain_core.output_parsers import BaseLLMOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel, RunnablePick
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import BaseModel

_PARSER_FIELDS = ("pydantic_object", "tools", "key_name", "first_tool_only", "regex", "output_keys")
_MAX_DEPTH = 20


def settings_of_step(step: Any) -> Any:
    """The step's settings as JSON-like data; None if it has none."""
    held = getattr(step, "__dict__", {})
    found: Any = None
    if isinstance(step, BasePromptTemplate):
        found = {name: each for name, each in step.partial_variables.items() if not isinstance(each, str)}
        found |= {f"role {at}": vars(each).get("role") for at, each in enumerate(held.get("messages", ()))}
    elif isinstance(step, BaseLLMOutputParser):
        found = {name: held.get(name) for name in _PARSER_FIELDS}
    elif isinstance(step, RunnablePick):
        found = step.keys
    elif isinstance(step, RunnableParallel):
        found = sorted(step.steps__)
    elif isinstance(step, RunnableLambda):
        found = _bound_to(held.get("func"))
    elif isinstance(step, RunnableBindingBase):
        # What is bound to a model is described with that model.
        found = dict(step.kwargs) if isinstance(step.bound, RunnableLambda) else {}
        found["configurable"] = step.config.get("configurable")
    return _data(found, _MAX_DEPTH)


def _bound_to(function: Any) -> Any:
    """The values held by a library's function. The user's own functions are fingerprinted by their code."""
    if isinstance(function, itemgetter | attrgetter):
        return repr(function)
    if isinstance(function, BuiltinMethodType) and isinstance(function.__self__, str):
        return function.__self__
    if isinstance(function, partial) and str(function.func.__module__).startswith("langchain"):
        return function.keywords
    return None


def _data(value: Any, depth: int) -> Any:
    """The value as plain data, without objects, and without ids, keys, addresses and paths."""
    if isinstance(value, type) and issubclass(value, BaseModel):
        return [[name, each.description] for name, each in value.model_fields.items()]
    if isinstance(value, Mapping) and depth:
        items = {str(key): _data(each, depth - 1) for key, each in value.items() if not _is_local(str(key))}
        return {key: each for key, each in sorted(items.items()) if each is not None} or None
    if isinstance(value, list | tuple) and depth:
        return [_data(each, depth - 1) for each in value] or None
    return repr(value) if isinstance(value, str | int | float) else None


def _is_local(name: str) -> bool:
    return name.lower().rpartition("_")[2] in ("id", "key", "token", "secret", "url", "path", "timeout")
