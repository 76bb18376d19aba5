"""The answer in a reply: an option letter, a short text, or the fields of an object."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices, after_cue, chosen_letter, evident_letter
from uasef_guard.answers.values import plain

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_ANSWER_FIELDS = ("finalanswer", "answerchoice", "answer", "choice", "option", "output", "result", "response")
# These differ between samples that agree, or only repeat the input.
_ASIDES = re.compile(
    r"reason(?:s|ing)?|rationale|explanation|justification|analysis|thoughts?|(?:stepbystep)?thinking"
    r"|chainofthought|confidence|sources?|citations?|sourcedocuments|context"
    r"|question|query|input|prompt|chathistory|requestid|timestamp"
)


@dataclass(frozen=True)
class Answer:
    """Two answers agree when they are equal.

    Attributes:
        key: All that is compared between samples.
        main: The answer proper, such as an object's ``answer`` field, to compare with a reference.
        fields: The key of each compared field of an object.
    """

    key: str
    main: str = field(compare=False)
    fields: dict[str, str] = field(default_factory=dict, compare=False)


def extract_answer(reply: Any, choices: Choices | None = None) -> Answer | None:
    """The answer in a string, message, dict, dataclass or pydantic object; None if it holds none.

    With ``choices``, the answer's ``main`` is the capital letter of one of them.
    """
    data = parsed(plain(reply))
    if isinstance(data, dict):
        return _from_object(data, choices)
    if choices and isinstance(data, list) and len(data) == 1:
        return extract_answer(data[0], choices)
    key = _from_text(data, choices) if isinstance(data, str) else None if choices else _key(data)
    return Answer(key, key) if key else None


def same_answer(a: Any, b: Any, choices: Choices | None = None) -> bool:
    """Whether two replies give the same answer. Two that give none don't."""
    first = extract_answer(a, choices)
    return first is not None and first == extract_answer(b, choices)


def parsed(data: Any) -> Any:
    """The object or list that a string holds as JSON, fenced or not; anything else as it is."""
    if not isinstance(data, str):
        return data
    fenced = _FENCED.fullmatch(data.strip())
    text = (fenced[1] if fenced else data).strip()
    try:
        return json.loads(text, strict=False) if text.startswith(("{", "[")) else data
    except (ValueError, RecursionError):
        return data


def field_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _from_text(text: str, choices: Choices | None) -> str | None:
    if choices:
        return chosen_letter(text, choices)
    cued = after_cue(text)
    text = text.strip() if cued is None else cued
    return normalise(evident_letter(text) or text)


def _from_object(data: dict[str, Any], choices: Choices | None) -> Answer | None:
    named = {field_name(name): value for name, value in data.items()}
    if len(named) < len(data):
        named = data
    compared = {name: value for name, value in named.items() if not _ASIDES.fullmatch(name)}
    main_name = next((name for name in _ANSWER_FIELDS if name in compared), None)
    if main_name is None and len(compared) == 1:
        (main_name,) = compared
    fields = {name: _key(value) for name, value in compared.items() if name != main_name}
    if main_name is None:
        key = json.dumps(fields, sort_keys=True)
        return Answer(key, key, fields) if any(fields.values()) and not choices else None
    main = extract_answer(compared[main_name], choices)
    if main is None:
        return None
    # A lone field's name may be the answer's substance, as in {"heparin": "5 mg"}.
    is_bare = not fields and main_name in _ANSWER_FIELDS
    fields[main_name] = main.key
    return Answer(main.key if is_bare else json.dumps(fields, sort_keys=True), main.main, fields)


def _key(data: Any) -> str:
    """Empty if the data holds nothing."""
    if isinstance(data, dict):
        fields = {name: _key(value) for name, value in data.items()}
        return json.dumps(fields, sort_keys=True) if any(fields.values()) else ""
    if isinstance(data, list):
        items = [_key(item) for item in data]
        return json.dumps(items) if any(items) else ""
    if isinstance(data, float):
        return f"{Decimal(repr(data)).normalize():f}".replace("-", "- ") if data == data else ""
    return "" if data is None else normalise(str(data))
