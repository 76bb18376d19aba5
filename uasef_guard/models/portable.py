"""Sending a model to an executor's workers."""

import json
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from uasef_guard.core.errors import InvalidInput


class Portable(BaseChatModel):
    """A model that is sent as its settings and built once in each worker, without connections or weights."""

    def __reduce__(self) -> tuple[Any, ...]:
        settings = {name: getattr(self, name) for name in self.model_fields_set}
        return _built, (type(self), json.dumps(settings, sort_keys=True, default=_as_text))


def _as_text(value: Any) -> str:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if hasattr(value, "__fspath__"):
        return str(value)
    raise InvalidInput(f"A model that holds a {type(value).__name__} can't be sent to another process.")


@lru_cache(maxsize=32)
def _built(kind: type[Portable], settings: str) -> Portable:
    return kind(**json.loads(settings))
