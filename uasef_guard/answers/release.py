"""A reply as it may be released: of its own type, within the limits, and without what nothing checks."""

import dataclasses
import re
from collections.abc import Mapping
from copy import copy
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from uasef_guard.answers.sdk import is_sdk_reply
from uasef_guard.answers.thinking import strip_thinking

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 30
# What a value or a container counts for, since reading one costs far more than reading a character.
_CHARACTERS_AN_ITEM = 10
# Python refuses to write a number that is much longer.
_MAX_BITS = 14_000

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "thought")
_REASONING_FIELDS = (*_REASONING_BLOCKS, "reasoning_details", "reasoning_items", "thinking_blocks")
_PARTS_OF_A_MESSAGE = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")
_TEXT_BLOCKS = ("text", "message")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_SEALS = ("signature", "thought_signature", "encrypted_content", "data", "redacted_content")
# These providers refuse a tool's result unless the reasoning that led to the call comes back with it.
_WANTS_REASONING_BACK = re.compile("deepseek|kimi|moonshot", re.IGNORECASE)


class Oversized(Exception):
    """The reply is past the limit of length or depth."""


def without_thinking(value: Any, given: Any = None) -> Any:
    """The value without thinking, commentary, and text beside tool calls; itself if it has none.

    Args:
        given: The model's input. Whatever of it the value passes along is left alone.

    Raises:
        Oversized: If the value is past ``MAX_CHARACTERS`` or ``MAX_DEPTH``.
    """
    return _Cleaner(None if isinstance(value, str | BaseMessage) else given).clean(value, 0)


def storable(text: str) -> str:
    """Half an emoji, which can't be encoded, becomes the replacement character."""
    if text.isascii() or not _HALF_A_CHARACTER.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_said(block: Any) -> bool:
    """Whether a block of a message is neither reasoning nor commentary on the way to the answer."""
    return not _is_reasoning(block) and _field(block, "phase") != "commentary"


class _Cleaner:
    def __init__(self, given: Any) -> None:
        parts = [given, *(given.values() if isinstance(given, Mapping) else ())]
        self._given = {id(item) for part in parts for item in (part if isinstance(part, list) else [part])}
        self._room = MAX_CHARACTERS + _CHARACTERS_AN_ITEM

    def clean(self, value: Any, depth: int) -> Any:
        if depth and id(value) in self._given:
            return value
        self._room -= _CHARACTERS_AN_ITEM + (len(value) if isinstance(value, str | bytes) else 0)
        if self._room < 0 or depth > MAX_DEPTH:
            raise Oversized
        if isinstance(value, int) and value.bit_length() > _MAX_BITS:
            raise Oversized
        if isinstance(value, str):
            return storable(strip_thinking(value))
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.clean(item, depth + 1) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return getattr(value, "_make", type(value))(items)
        trimmed = _trimmed(value)
        fields = _fields(trimmed)
        changes = {n: new for n, old in fields.items() if (new := self.clean(old, depth + 1)) is not old}
        if isinstance(trimmed, AIMessage) and (trimmed is not value or "content" in changes):
            # Logprobs spell out the thinking, and Ollama's metadata repeats the message.
            changes["response_metadata"] = _without(trimmed.response_metadata, ("logprobs", "message"))
        cleaned = _with(trimmed, changes)
        if changes and isinstance(value, BaseModel) and "logprobs" in fields:
            cleaned = _with(cleaned, {"logprobs": None if _field(value, "type") is None else []})
        return self._with_storable_names(cleaned) if isinstance(cleaned, dict) else cleaned

    def _with_storable_names(self, data: dict[Any, Any]) -> dict[Any, Any]:
        names = [name for name in data if isinstance(name, str)]
        self._room -= sum(map(len, names))
        if self._room < 0:
            raise Oversized
        if all(storable(name) is name for name in names):
            return data
        return {storable(name) if isinstance(name, str) else name: item for name, item in data.items()}


def _fields(value: Any) -> dict[Any, Any]:
    """The parts of a value that may hold the model's text."""
    if isinstance(value, BaseMessage):
        return {name: part for name in _PARTS_OF_A_MESSAGE if (part := _field(value, name))}
    if isinstance(value, BaseModel):
        # A client's logprobs are many times the size of their text.
        return {name: None if name == "logprobs" else item for name, item in value if item is not None}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if isinstance(value, Mapping) else {}


def _trimmed(value: Any) -> Any:
    """A message, or a client's whole reply, without the parts that aren't read."""
    if isinstance(value, AIMessage):
        has_calls, metadata = bool(value.tool_calls), value.response_metadata
        source = f"{metadata.get('model_provider')} {metadata.get('model_name')}" if has_calls else ""
        extras = _reasoning_dropped(value.additional_kwargs, has_calls, source)
        kept = _with(value.additional_kwargs, extras)
        kept = _without(kept, tuple(name for name in extras if extras[name] is None))
        return _with(value, {"content": _content(value.content, has_calls), "additional_kwargs": kept})
    if not is_sdk_reply(value):
        return _turn(value, "") if _field(value, "role") == "assistant" else value
    source = str(_field(value, "model"))
    for name, part in (("choices", "message"), ("candidates", "content")):
        if options := _field(value, name):
            first = _with(options[0], {part: _turn(_field(options[0], part), source)})
            if first is not options[0]:
                first = _with(first, {"logprobs": None})
            return value if len(options) == 1 and first is options[0] else _with(value, {name: [first]})
    if isinstance(items := _field(value, "output"), list):
        return _with(value, {"output": _content(items, any(map(_is_call, items)))})
    if message := _field(value, "message"):
        return _with(value, {"message": _turn(message, source)})
    return _turn(value, source)


def _turn(message: Any, source: str) -> Any:
    """An assistant's turn in a client's own form."""
    name = "parts" if _field(message, "parts") else "content"
    content = _field(message, name)
    has_calls = bool(_field(message, "tool_calls")) or (
        isinstance(content, list) and any(map(_is_call, content))
    )
    changes = _reasoning_dropped(message, has_calls, source)
    if extras := _field(message, "provider_specific_fields"):
        changes["provider_specific_fields"] = _with(extras, _reasoning_dropped(extras, has_calls, source))
    return _with(message, {**changes, name: _content(content, has_calls)})


def _reasoning_dropped(record: Any, has_calls: bool, source: str) -> dict[str, Any]:
    """What the record's fields of reasoning become."""
    if has_calls and _WANTS_REASONING_BACK.search(source):
        return {}
    found = {name: item for name in _REASONING_FIELDS if (item := _field(record, name))}
    return {name: _needed_back(item, has_calls) for name, item in found.items()}


def _needed_back(reasoning: Any, has_calls: bool) -> Any:
    """What a provider needs of its reasoning in the next request, or None."""
    if isinstance(reasoning, list):
        return reasoning if has_calls and any(map(_is_sealed, reasoning)) else None
    if _field(reasoning, "type") == "reasoning" and str(_field(reasoning, "id")).startswith("rs_"):
        # OpenAI refuses a message that comes back without its reasoning item, but needs none of its words.
        emptied: dict[str, Any] = {name: [] for name in ("summary", "content") if _field(reasoning, name)}
        return _with(
            _without(reasoning, ("reasoning",)) if isinstance(reasoning, dict) else reasoning, emptied
        )
    return reasoning if has_calls and _is_sealed(reasoning) else None


def _content(content: Any, has_calls: bool) -> Any:
    if not isinstance(content, list):
        return "" if has_calls and content else content
    kept = []
    for block in content:
        if _is_reasoning(block):
            block = _needed_back(block, has_calls)
        elif not is_said(block) or (has_calls and _is_text(block)):
            block = None
        kept += [] if block is None else [block]
    is_same = len(kept) == len(content) and all(new is old for new, old in zip(kept, content, strict=True))
    return content if is_same else kept


def _is_reasoning(block: Any) -> bool:
    return _field(block, "type") in _REASONING_BLOCKS or _field(block, "thought") is True


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or _field(block, "type") in _TEXT_BLOCKS or bool(_field(block, "text"))


def _is_call(block: Any) -> bool:
    return _field(block, "type") in _CALL_BLOCKS or bool(_field(block, "function_call"))


def _is_sealed(block: Any) -> bool:
    """Whether a block is signed or encrypted, so that the provider notices if it is missing or changed."""
    holders = (block, _field(block, "extras"), _field(block, "reasoning_content"))
    return any(_field(holder, name) for holder in holders for name in _SEALS)


def _field(value: Any, name: str) -> Any:
    if isinstance(value, BaseModel):
        return value.__dict__.get(name, (value.model_extra or {}).get(name))
    return value.get(name) if isinstance(value, dict) else None


def _without(data: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return data if data.keys().isdisjoint(names) else {n: item for n, item in data.items() if n not in names}


def _with(value: Any, changes: dict[Any, Any]) -> Any:
    """A copy with these changes; the value itself if they change nothing."""
    changes = {name: new for name, new in changes.items() if new is not _field(value, name)}
    if not changes:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    if not isinstance(value, dict) and isinstance(value, Mapping):
        return {**value, **changes}
    changed = copy(value)
    for name, new in changes.items():
        if isinstance(changed, dict):
            changed[name] = new
        else:
            # A dataclass may be frozen.
            object.__setattr__(changed, name, new)
    return changed
