"""The data in whatever a model is given. Of an object, that is its stored attributes: no property is run."""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID

import numpy as np
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from uasef_guard.answers.credentials import HIDDEN, is_secret_header, is_secret_name, without_secrets
from uasef_guard.answers.question import MAX_CHARACTERS, text_of
from uasef_guard.core.storage import digest

MAX_VALUES, MAX_DEPTH = 20_000, 20
CUT, UNREADABLE = "[more, which is too long to show]", "[could not be read]"

_NOT_DATA = object()
_WRITTEN_OUT = (date, time, timedelta, Decimal, Number, UUID, PurePath, range)
_CLIENT_METHODS = ("aclose", "connect", "__exit__", "__aexit__")


def for_reviewer(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON-like data, without clients, secrets and private attributes. Each value has its own limits."""
    return _each(values, partial(_Reader, is_shown=True))


def fingerprint(values: Mapping[str, Any]) -> str:
    """A digest that tells requests apart. It also covers what a reviewer isn't shown."""
    return digest(_each(values, _Reader))


def is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def beyond_text(asked: Any) -> dict[str, Any]:
    """The parts of a question that its text may not say in full."""
    parts = asked if isinstance(asked, Mapping) else {"input": asked}
    return {str(name): part for name, part in parts.items() if not is_text(part)}


def is_text(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether a question's text says all that this part of it holds."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 0 and all(is_text(item, depth - 1) for item in items)
    return isinstance(value, str | int | float | BaseMessage | PromptValue | None)


def _each(values: Mapping[str, Any], reader: Callable[[], "_Reader"]) -> dict[str, Any]:
    found = {name: reader().named(name, value, ()) for name, value in values.items()}
    return {name: data for name, data in found.items() if data is not _NOT_DATA}


class _Reader:
    def __init__(self, is_shown: bool = False) -> None:
        self._is_shown = is_shown
        self._values_left, self._characters_left = MAX_VALUES, MAX_CHARACTERS

    def named(self, name: str, value: Any, parents: tuple[int, ...]) -> Any:
        is_flag = isinstance(value, bool | None)
        if self._is_shown and not is_flag and (is_secret_name(name) or is_secret_header(value)):
            return HIDDEN
        try:
            # A method's own object holds its data, even if it is a client too.
            if name == "self" and not parents:
                return self._object(value, (id(value),))
            return self._read(value, parents)
        except Exception:
            # A proxy or a lazy mapping can fail in any way, and the escalation must not be lost to that.
            return UNREADABLE

    def _read(self, value: Any, parents: tuple[int, ...]) -> Any:
        self._values_left -= 1
        if isinstance(value, Enum):
            return value.value if isinstance(value.value, str) else value.name
        if isinstance(value, np.generic | np.ndarray):
            return self._read(value.tolist() if value.size <= MAX_VALUES else CUT, parents)
        if isinstance(value, bool | int | float | None):
            return value
        if isinstance(value, (str, *_WRITTEN_OUT)):
            return self._text(str(value))
        if isinstance(value, Secret | SecretStr | SecretBytes):
            return HIDDEN if self._is_shown else self._read(value.get_secret_value(), parents)
        if isinstance(value, bytes | bytearray):
            return f"[{len(value):,} bytes, {digest(value.hex())[:8]}]"
        if isinstance(value, BaseMessage):
            return self._text(f"{value.type}: {text_of(value)}")
        if id(value) in parents:
            return _NOT_DATA
        return self._container(value, (*parents, id(value))) if len(parents) < MAX_DEPTH else CUT

    def _text(self, text: str) -> str:
        if not self._is_shown:
            return text
        kept = text[: self._characters_left]
        self._characters_left -= len(kept)
        return without_secrets(kept) + CUT * (len(kept) < len(text))

    def _container(self, value: Any, parents: tuple[int, ...]) -> Any:
        if _is_client(value):
            return _NOT_DATA
        if isinstance(value, list | tuple | deque | Set) and not hasattr(value, "_fields"):
            items = self._items([("", item) for item in list(islice(value, MAX_VALUES + 1))], parents)
            return sorted(items.values(), key=str) if isinstance(value, Set) else list(items.values())
        return self._object(value, parents)

    def _object(self, value: Any, parents: tuple[int, ...]) -> Any:
        pairs = [(str(name), item) for name, item in _fields_of(value, self._is_shown)]
        data = {pairs[at][0]: item for at, item in self._items(pairs, parents).items()}
        if data or isinstance(value, Mapping):
            return data
        has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
        return self._text(str(value)) if has_own_text and not pairs else _NOT_DATA

    def _items(self, pairs: list[tuple[str, Any]], parents: tuple[int, ...]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for at, (name, item) in enumerate(pairs):
            if self._values_left <= 0:
                return found | {at: CUT}
            if (data := self.named(name, item, parents)) is not _NOT_DATA:
                found[at] = data
        return found


def _is_client(value: Any) -> bool:
    """Whether the value is a client, a model, a function, a file, a lock or a stream, and so not data."""
    kind = type(value)
    if isinstance(value, type) or hasattr(kind, "invoke"):
        return True
    if is_record(value):
        return False
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return not isinstance(value, Mapping | list | tuple | deque | Set | SimpleNamespace)
    if any(callable(getattr(kind, name, None)) for name in _CLIENT_METHODS):
        return True
    # An encounter or a case can be closed too. A client holds a connection, a lock or a key.
    return callable(getattr(kind, "close", None)) and not all(
        (is_text(item) or is_record(item) or isinstance(item, (Enum, *_WRITTEN_OUT)))
        and not is_secret_name(name)
        for name, item in _fields_of(value, is_shown=False)
    )


def _fields_of(value: Any, is_shown: bool) -> list[tuple[Any, Any]]:
    kind = type(value)
    if isinstance(value, Mapping):
        return list(islice(value.items(), MAX_VALUES + 1))
    if isinstance(value, tuple):
        return list(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if kind.__module__.partition(".")[0] in ("pandas", "polars") and hasattr(kind, "head"):
        rows = value.head(MAX_VALUES + 1)
        return list(rows.to_dict().items() if hasattr(kind, "to_dict") else enumerate(rows))
    slots = [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    ]
    fields = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    if isinstance(value, BaseModel):
        fields |= (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    # A private attribute is often a cache of other patients' data, unless a property makes it public.
    return [
        (name.lstrip("_") if is_shown else name, item)
        for name, item in fields.items()
        if not (is_shown and name.startswith("_")) or isinstance(getattr(kind, name[1:], None), property)
    ]
