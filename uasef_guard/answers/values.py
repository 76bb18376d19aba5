"""The data and the text in whatever a model returns."""

import dataclasses
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from uasef_guard.answers.fields import names_an_answer
from uasef_guard.answers.release import is_said, storable
from uasef_guard.answers.sdk import as_message
from uasef_guard.answers.thinking import strip_thinking
from uasef_guard.core.errors import InvalidInput

_NOT_KNOWN = frozenset(
    ("unknown", "unclear", "uncertain", "unsure", "not sure", "unable to determine", "cannot be determined")
)


def plain(value: Any, lenient: bool = False) -> Any:
    """The value as JSON-like data. A message or a client's reply becomes its text, or its tool calls.

    Args:
        lenient: Take an object of an unknown kind by its public attributes, instead of refusing it.
    """
    if isinstance(value, str):
        return storable(strip_thinking(value))
    inner = partial(plain, lenient=lenient)
    value = as_message(value) or value
    if isinstance(value, AIMessage) and value.invalid_tool_calls:
        return None
    if isinstance(value, AIMessage) and value.tool_calls:
        calls = [{"name": call["name"], "args": call["args"]} for call in value.tool_calls]
        return {"tool_calls": calls}
    if isinstance(value, BaseMessage):
        if isinstance(value.content, list):
            value = value.model_copy(update={"content": list(filter(is_said, value.content))})
        return inner(str(value.text))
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
    """All that JSON-like data says: its strings, and the names of its flags that are set.

    "Unknown" in a field other than the answer is a value, and is left out.
    """
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict):
        for name, item in data.items():
            if item in (True, "yes", "Yes"):
                yield name
            else:
                skipped = () if names_an_answer(name) else _NOT_KNOWN
                yield from (text for text in strings_in(item) if text.strip(" .").casefold() not in skipped)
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
