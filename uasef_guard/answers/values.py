"""The data and the text in whatever a model returns."""

import dataclasses
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from uasef_guard.errors import InvalidInput

_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Some chat templates open the block themselves, so that the reply holds only its end.
_THINKING_OPENED_BY_TEMPLATE = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)


def thinking_spans(text: str) -> list[tuple[int, int]]:
    """Where ``<think>`` blocks lie, closed or not."""
    spans = [match.span() for match in _THINKING.finditer(text)]
    opening = _THINKING_OPENED_BY_TEMPLATE.match(text, 0, spans[0][0] if spans else len(text))
    return [opening.span(), *spans] if opening else spans


def strip_thinking(text: str) -> str:
    spans = thinking_spans(text) if "<" in text else None
    if not spans:
        return text
    starts, ends = zip(*spans, strict=True)
    return "".join(text[a:b] for a, b in zip((0, *ends), (*starts, len(text)), strict=True)).strip()


def without_thinking(value: Any) -> Any:
    """The value without ``<think>`` blocks, which nothing checks and so must not be released."""
    if isinstance(value, str):
        return strip_thinking(value)
    if isinstance(value, BaseMessage):
        old: dict[Any, Any] = {"content": value.content}
    elif isinstance(value, BaseModel) or type(value) is dict:
        old = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    else:
        old = dict(enumerate(value)) if type(value) in (list, tuple) else {}
    changes = {name: new for name, item in old.items() if (new := without_thinking(item)) is not item}
    if not changes:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    if isinstance(value, dict):
        return old | changes
    if isinstance(value, list | tuple):
        return type(value)((old | changes).values())
    return dataclasses.replace(value, **changes)


def plain(value: Any, lenient: bool = False) -> Any:
    """The value as JSON-like data. A message becomes its text, or its tool calls beside its text.

    Args:
        lenient: Take an object of an unknown kind by its public attributes, instead of refusing it.
    """
    if isinstance(value, str):
        return strip_thinking(value)
    inner = partial(plain, lenient=lenient)
    if isinstance(value, AIMessage) and value.invalid_tool_calls:
        return None
    if isinstance(value, AIMessage) and value.tool_calls:
        calls = [{"name": call["name"], "args": call["args"]} for call in value.tool_calls]
        return {"tool_calls": calls, "explanation": strip_thinking(value.text)}
    if isinstance(value, BaseMessage):
        return strip_thinking(str(value.text))
    if isinstance(value, Mapping):
        if value.keys() == {"raw", "parsed", "parsing_error"}:
            return inner(value["parsed"])
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, BaseModel):
        fields = dict(value)
        return inner(fields["root"] if value.__pydantic_root_model__ else fields)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: inner(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Iterator | AsyncIterator):
        _refuse(value)
    return to_jsonable_python(value, fallback=_attributes if lenient else _refuse, bytes_mode="base64")


def _attributes(value: Any) -> Any:
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    return {name: item if isinstance(item, str) else str(item) for name, item in public.items()} or str(value)


def _refuse(value: Any) -> Any:
    raise InvalidInput(
        f"A {type(value).__name__} can't be checked. Return a whole string, message, dict, dataclass or "
        "pydantic object: not a stream. For any other object, pass extract= to pick the answer out."
    )


def strings_in(data: Any) -> Iterator[str]:
    """All that JSON-like data says: its strings, and the names of its flags that are set."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from [name] if item in (True, "yes", "Yes") else strings_in(item)
    elif isinstance(data, list):
        for item in data:
            yield from strings_in(item)


def is_shallower_than(depth: int, data: Any) -> bool:
    """Whether JSON-like data has fewer levels of lists and objects. It is safe on any depth."""
    level = [data]
    for _ in range(depth):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return True
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return False


def printable(text: str) -> str:
    """The text on one line, with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else "?" for character in " ".join(text.split()))
