"""The JSON in a text, whole or amid other words. What was cut off is never completed."""

import re
from dataclasses import dataclass
from typing import Any

import pyjson5

from uasef_guard.answers.release import MAX_DEPTH

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_OBJECT = r"""\{\s*+(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|[A-Za-z_]\w{0,200}+)\s*+:"""
_START = re.compile(rf"""(?:\[\s*+)?{_OBJECT}|\A\[\s*+(?:["'\[]|\]\Z)""")
_TOKEN = re.compile(rf"""{_STRING}|["'\[\]{{}}:/]""", re.DOTALL)
_FENCE = re.compile(r"```(?:json[5c]?|python|javascript)?", re.IGNORECASE)
_NOT_AN_ESCAPE = re.compile(r"""\\(?![\\"'/nrt]|u[0-9a-fA-F]{4})|\\(?=text|times)|(\\.)""", re.DOTALL)
_PYTHONS_WORDS = re.compile(r"\b(?:True|False|None)\b")
_AS_JSON = {"True": "true", "False": "false", "None": "null"}


class BrokenStructure(Exception):
    """The text holds JSON that was cut off, or is nested past the limit."""


@dataclass(frozen=True)
class Structure:
    """The JSON found in a text.

    Attributes:
        values: Its objects and lists.
        around: The rest of the text.
    """

    values: list[Any]
    around: str


def parsed(data: Any) -> Any:
    """The object or list that a string holds as JSON, fenced or not; anything else as it is."""
    if not isinstance(data, str):
        return data
    text = data.strip()
    if (fence := _FENCE.match(text)) and text.endswith("```"):
        text = text[fence.end() : -3].strip()
    try:
        value, end = _value_at(text, 0) if text.startswith(("{", "[")) else (None, 0)
    except BrokenStructure:
        return data
    return data if value is None or end < len(text) else value


def structure_in(text: str) -> Structure | None:
    """None if the text holds no JSON, or some that is whole but can't be parsed: it is then only text."""
    if "{" not in text and "[" not in text:
        return None
    if (whole := parsed(text)) is not text:
        return Structure([whole], "")
    text = _FENCE.sub("\n", text).strip()
    values, around, at = [], [], 0
    while start := _START.search(text, at):
        value, end = _value_at(text, start.start())
        if value is None:
            rest = text[start.start() :]
            if rest.count("{") > rest.count("}") or (rest[0] == "[" and rest.count("[") > rest.count("]")):
                raise BrokenStructure
            return None
        values.append(value)
        around.append(text[at : start.start()])
        at = end
    return Structure(values, "\n".join([*around, text[at:]]).strip()) if values else None


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """The object or list that starts here, and its end; None unless parsing would keep all that it says."""
    pieces, depth, names, at = [], 0, 0, start
    for token in _TOKEN.finditer(text, start):
        mark = token[0]
        # A string that never ends, or a comment, which a parser would drop.
        if mark in ('"', "'", "/"):
            break
        pieces += [
            _PYTHONS_WORDS.sub(lambda word: _AS_JSON[word[0]], text[at : token.start()]),
            _escaped(mark),
        ]
        depth += (mark in ("{", "[")) - (mark in ("}", "]"))
        names, at = names + (mark == ":"), token.end()
        if depth > MAX_DEPTH:
            raise BrokenStructure
        if depth == 0:
            try:
                value = pyjson5.decode("".join(pieces), maxdepth=MAX_DEPTH + 1)
            except (pyjson5.Json5Exception, ValueError):
                break
            # Of two fields with one name, a parser keeps only the last.
            return (value if _count_names(value) == names else None), at
    return None, start


def _escaped(string: str) -> str:
    """Escape the line breaks and LaTeX that models write into JSON strings unescaped."""
    if "\\" in string:
        string = _NOT_AN_ESCAPE.sub(lambda found: found[1] or "\\\\", string)
    return string.replace("\n", "\\n").replace("\r", "\\r")


def _count_names(value: Any) -> int:
    if isinstance(value, dict):
        return len(value) + sum(map(_count_names, value.values()))
    return sum(map(_count_names, value)) if isinstance(value, list) else 0
