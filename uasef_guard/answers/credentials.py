"""Telling a program's credentials from a patient's data, by their names and their forms."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from pydantic import BaseModel

HIDDEN = "[hidden]"

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")
# Whole words, since "secretions", "key_findings" and "prior_authorization" are a patient's data.
_NAME = re.compile(
    r"\b(?:pass(?:word|wd|phrase)s?|pwd|secrets?|credentials?|cookies?|dsn|jwt|bearer)\b"
    r"|\b(?:api|access|private|signing|license) ?keys?\b|\b(?:api|access|auth|refresh|session) ?tokens?\b"
    r"|\b(?:connection string|auth header|(?:db|smtp|user) pass)\b"
    r"|^(?:(?:config|state|proxy|basic|http) )*auth(?:orization)?$"
)
# These names just as often hold data, such as a "drug_key".
_VAGUE_NAME = re.compile(r"\b(?:key|token)$")
_TEXT = re.compile(
    r"\b(?:sk-|whsec_|hf_|AIza|AKIA|ghp_|xox[bp]-|eyJ)[\w.+/=-]{16,}|(?<=Bearer )[\w.+/=-]{16,}"
    r"|(?<=://)[^\s/:@]*:[^\s/@]+(?=@)"
    r"|(?i:(?<=password=)|(?<=pwd=)|(?<=secret=)|(?<=token=)|(?<=api[_-]key=)|(?<=apikey=)|(?<=[?&]key=)"
    r"|(?<=[?&]sig=))[^\s&;]+"
    r"|(?<=PRIVATE KEY-----\n)[\w+/=\n]+"
)
_MAX_DEPTH = 8
# In a question, a shorter value under such a name is taken for data, like a nurse's credentials, "RN".
_SHORTEST, _SHORTEST_IF_VAGUE = 6, 20


def is_secret_name(name: str) -> bool:
    words = _words(name)
    return bool(_NAME.search(words) or _VAGUE_NAME.search(words))


def is_secret_header(pair: Any) -> bool:
    """Whether this is a pair such as ``("Authorization", "Basic ...")`` in a list of headers."""
    is_pair = type(pair) is tuple and len(pair) == 2 and all(isinstance(each, str) for each in pair)
    return is_pair and " " not in pair[0] and bool(_NAME.search(_words(pair[0])))


def without_secrets(text: str) -> str:
    return _TEXT.sub(HIDDEN, text)


def without_credentials(asked: Any, depth: int = _MAX_DEPTH) -> Any:
    """The question with its obvious credentials hidden; the same object if it has none."""
    if not depth or isinstance(asked, str | BaseMessage | PromptValue):
        return asked
    if isinstance(asked, list | tuple):
        items = [without_credentials(item, depth - 1) for item in asked]
        return asked if all(new is old for new, old in zip(items, asked, strict=True)) else items
    fields = _fields_of(asked)
    kept = {
        name: HIDDEN if _is_credential(name, value) else without_credentials(value, depth - 1)
        for name, value in fields.items()
    }
    return asked if all(kept[name] is value for name, value in fields.items()) else kept


def _fields_of(value: Any) -> dict[Any, Any]:
    """The fields of a mapping, or those that a record's repr shows."""
    if isinstance(value, BaseModel):
        return dict(value.__repr_args__())
    if dataclasses.is_dataclass(type(value)):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value) if each.repr}
    return dict(value) if isinstance(value, Mapping) else {}


def _is_credential(name: Any, value: Any) -> bool:
    if not isinstance(value, str) or len(value) < _SHORTEST:
        return False
    words, one_word = _words(str(name)), value.removeprefix("Bearer ").removeprefix("Basic ")
    if " " in one_word:
        return False
    is_long = len(one_word) >= _SHORTEST_IF_VAGUE and not one_word.isalpha()
    return bool(_NAME.search(words) or (is_long and _VAGUE_NAME.search(words)) or _TEXT.match(value))


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip().lower()
