"""The answer in a reply: an option letter, a short text, or the fields of an object."""

import json
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices, after_cue, chosen_letter, evident_letter, must_pick
from uasef_guard.answers.values import is_shallower_than, plain

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_ANSWER_FIELDS = ("finalanswer", "answerchoice", "answer", "choice", "option", "output", "result", "response")
# These differ between samples that agree.
_ASIDES = re.compile(
    "reasoning|rationale|explanation|justification|thoughts?|(?:stepbystep)?thinking|chainofthought"
    "|confidence|requestid|timestamp"
)
RETRIEVED = ("context", "sources", "citations", "documents", "sourcedocuments")
# These may be the substance, as in {"analysis": "benign"}, unless there is an answer field.
_ASIDES_OF_AN_ANSWER = ("reason", "reasons", "analysis", *RETRIEVED)
_MAX_DEPTH = 30


@dataclass(frozen=True)
class Answer:
    """Two answers agree when they are equal.

    Attributes:
        key: All that is compared between samples.
        main: The answer proper, such as an object's ``answer`` field, to compare with a reference.
        fields: The key of each compared field of an object.
        label: The key of the letter in "B) Metformin", when the options are not known.
        text: Its own words if it is free text, which alone can be matched by meaning.
    """

    key: str
    main: str = field(compare=False)
    fields: dict[str, str] = field(default_factory=dict, compare=False)
    label: str | None = field(default=None, compare=False)
    text: str = field(default="", compare=False)

    def agrees_with(self, other: "Answer | None") -> bool:
        """A lone "B" also agrees with "B) Metformin", though that doesn't with "B) Insulin"."""
        return other is not None and (self.key in (other.key, other.label) or self.label == other.key)


EXEMPT = Answer("(exempt)", "(exempt)")
"""Stands for any draft that can do no harm, such as an agent's look-up. It is released without a score."""


def extract_answer(reply: Any, choices: Choices | None = None) -> Answer | None:
    """The answer in a string, message, dict, dataclass or pydantic object; None if it holds none.

    With ``choices``, the answer's ``main`` is the capital letter of one of them.
    """
    data = parsed(plain(reply))
    if isinstance(data, dict):
        return _from_object(data, choices)
    if choices and isinstance(data, list) and len(data) == 1:
        return extract_answer(data[0], choices)
    if isinstance(data, str):
        return _from_text(data, choices)
    key = None if must_pick(choices) else _key(data)
    return Answer(key, key) if key else None


def same_answer(a: Any, b: Any, choices: Choices | None = None) -> bool:
    """Whether two replies give the same answer. Two that give none don't."""
    first = extract_answer(a, choices)
    return first is not None and first.agrees_with(extract_answer(b, choices))


def parsed(data: Any) -> Any:
    """The object or list that a string holds as JSON, fenced or not; anything else as it is."""
    if not isinstance(data, str):
        return data
    fenced = _FENCED.fullmatch(data.strip())
    text = (fenced[1] if fenced else data).strip()
    try:
        value = json.loads(text, strict=False) if text.startswith(("{", "[")) else data
    except (ValueError, RecursionError):
        return data
    return value if is_shallower_than(_MAX_DEPTH, value) else data


def names_an_answer(name: str) -> bool:
    return field_name(name) in _ANSWER_FIELDS


def field_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _from_text(text: str, choices: Choices | None) -> Answer | None:
    letter = chosen_letter(text, choices) if choices else None
    if letter or must_pick(choices):
        return Answer(letter, letter) if letter else None
    cued = after_cue(text)
    text = text.strip() if cued is None else cued
    key, label = normalise(text), (evident_letter(text) or "").casefold()
    return Answer(key, key, label=label if label not in ("", key) else None, text=text) if key else None


def _from_object(data: dict[str, Any], choices: Choices | None) -> Answer | None:
    named = {field_name(name): value for name, value in data.items()}
    if len(named) < len(data):
        named = data
    main_name = next((name for name in _ANSWER_FIELDS if name in named), None)
    asides = _ASIDES_OF_AN_ANSWER if main_name else ()
    compared = {n: value for n, value in named.items() if not _ASIDES.fullmatch(n) and n not in asides}
    if main_name is None and len(compared) == 1:
        (main_name,) = compared
    fields = {name: _key(value) for name, value in compared.items() if name != main_name}
    if main_name is None:
        key = _joined(fields)
        return Answer(key, key, fields) if key and not must_pick(choices) else None
    main = extract_answer(compared[main_name], choices)
    if main is None:
        return None
    # A lone field's name may be the answer's substance, as in {"heparin": "5 mg"}.
    is_bare = not fields and main_name in _ANSWER_FIELDS
    fields[main_name] = main.key
    return replace(main, fields=fields) if is_bare else Answer(_joined(fields), main.main, fields)


def _joined(fields: dict[str, str]) -> str:
    """Normalised text has no brackets or semicolons, so nothing needs escaping."""
    listed = ";".join(f"{json.dumps(name)}:{key}" for name, key in sorted(fields.items()))
    return f"{{{listed}}}" if any(fields.values()) else ""


def _key(data: Any) -> str:
    """Empty if the data holds nothing."""
    if isinstance(data, dict):
        return _joined({name: _key(value) for name, value in data.items()})
    if isinstance(data, list):
        items = [_key(item) for item in data]
        return f"[{';'.join(items)}]" if any(items) else ""
    if isinstance(data, float):
        return f"{Decimal(repr(data)).normalize():f}".replace("-", "- ") if data == data else ""
    return "" if data is None else normalise(str(data))
