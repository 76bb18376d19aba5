"""The answer in a reply: an option letter, a short text, or the fields of an object.

The steps are: take off the wrapping (``release``, ``thinking``, ``markup``), parse ``structure``, find
the pick (``picks`` among options, ``prose`` in free text), and ``normalise``. What is set aside on the way
goes to ``advice``, and what that finds is compared too.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from uasef_guard.answers.advice import Background, advice_in
from uasef_guard.answers.answer import Answer
from uasef_guard.answers.cues import RETRACTION, cues_in
from uasef_guard.answers.fields import (
    ANSWER_FIELDS,
    RETRIEVED,
    field_name,
    names_an_answer,
    names_an_explanation,
    names_confidence,
)
from uasef_guard.answers.markup import unmarked
from uasef_guard.answers.medicines import medicines_in
from uasef_guard.answers.mentions import Options
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices, are_options, must_pick
from uasef_guard.answers.picks import evident_letter, picked
from uasef_guard.answers.prose import read_prose
from uasef_guard.answers.quick import quick_answer
from uasef_guard.answers.release import Oversized, storable, without_thinking
from uasef_guard.answers.structure import BrokenStructure, Structure, structure_in
from uasef_guard.answers.values import plain

_INTRODUCTION = re.compile(
    r"(?:(?:sure|certainly|okay|ok|of course)[!,.]? ?)?"
    r"(?:(?:here|below)(?: is|'s| are)(?: [a-z]+){1,5}[:.]?)?",
    re.IGNORECASE,
)
_AN_EXAMPLE = re.compile(
    r"\b(?:example|e\.g\.|format is|template|such as|like)\W*+$|\bcan(?:not|'t) tell",
    re.IGNORECASE | re.MULTILINE,
)
_NAMES_A_REJECT = re.compile("ruledout|wrong|incorrect|exclu|eliminat|reject|distractor|^not")
_NAMES_A_RIVAL = re.compile("^(?:alt|also|second|backup|runnerup|(?:other|possible)(?:answer|choice)$)")
_TOOL_CALLS = {"function": "function", "tool_use": "input", "tool_call": "args"}
_MAX_JSON_WITHIN_JSON = 3


def extract_answer(reply: Any, choices: Choices | None = None, question: str = "") -> Answer | None:
    """The answer in a string, message, client's reply, dict, dataclass or pydantic object; None without one.

    Args:
        reply: What the model returned.
        choices: The options by capital letter. The answer's ``main`` is then one of those letters.
        question: The question's text. Facts that an explanation only repeats from it are not compared.
    """
    try:
        return answer_in(plain(without_thinking(reply)), choices, question)
    except Oversized:
        return None


def answer_in(data: Any, choices: Choices | None, question: str) -> Answer | None:
    """Like ``extract_answer``, for JSON-like data from which thinking has been removed."""
    if isinstance(data, str) and (answer := quick_answer(data, choices)):
        return answer
    try:
        return _Reading(choices, question).of(data)
    except BrokenStructure:
        return None


def same_answer(a: Any, b: Any, choices: Choices | None = None) -> bool:
    """Whether two replies give the same answer. False if either gives none.

    Args:
        a: A reply, in any form that ``extract_answer`` reads.
        b: The other reply.
        choices: The question's options by capital letter, if it has any.
    """
    first = extract_answer(a, choices)
    return first is not None and first.agrees_with(extract_answer(b, choices))


class _Reading:
    """Reads one reply, and keeps what it sets aside, by its place in the reply."""

    def __init__(self, choices: Choices | None, question: str) -> None:
        self._choices, self._question = choices or {}, question
        self._must_pick = must_pick(choices)
        self._explanations: list[tuple[str, str]] = []
        self._retrieved: list[str] = []
        self._parses_left = _MAX_JSON_WITHIN_JSON

    def of(self, data: Any) -> Answer | None:
        answer = self._value(data)
        if answer is None or self._contradicts(answer):
            return None
        if not self._explanations and not self._retrieved:
            return answer
        option = self._choices.get(answer.main)
        said = f"{option} {answer.key}" if option else answer.text or answer.key
        options = self._choices if option and are_options(self._choices) else None
        background = Background(self._question, said, options)
        advice = {(at, item) for at, text in self._explanations for item in advice_in(text, background)}
        sources = Background(self._question, said, {"": ""})
        advice |= {("", item) for text in self._retrieved for item in advice_in(text, sources)}
        return answer.with_advice(advice)

    def _contradicts(self, answer: Answer) -> bool:
        """Whether an object's other fields, or the end of its explanation, announce another option."""
        if not answer.fields or answer.main not in self._choices:
            return False
        rivals = (key for name, key in answer.fields.items() if _NAMES_A_RIVAL.search(name))
        if any(Options(self._choices).named_in(key.upper()) - {answer.main} for key in rivals):
            return True
        endings = (text[-300:] for _, text in self._explanations)
        announced = (re.search(r"(?i:answer is:? (?:option )?)\(?([A-Z])\)?\.?\Z", text) for text in endings)
        return any(found and found[1] in self._choices and found[1] != answer.main for found in announced)

    def _value(self, data: Any) -> Answer | None:
        if isinstance(data, str):
            if answer := quick_answer(data.strip(), self._choices):
                return answer
            self._parses_left -= 1
            structure = structure_in(data) if self._parses_left >= 0 else None
            return self._structure(structure, data) if structure else self._text(data)
        if isinstance(data, dict):
            return self._object(data)
        if self._choices and isinstance(data, list) and len(data) == 1:
            return self._value(data[0])
        if self._must_pick or data is None or data == [] or data != data:
            return None
        key = self._key(data, "")
        return Answer(key, key, pick="" if isinstance(data, list) else str(data))

    def _structure(self, structure: Structure, text: str) -> Answer | None:
        values, around = structure.values, unmarked(structure.around)
        if len(values) > 1 and any(value != values[0] for value in values):
            return self._text(text) if self._must_pick else self._whole(unmarked(text))
        answer = self._value(values[0])
        if _INTRODUCTION.fullmatch(around):
            return answer
        if self._must_pick:
            outside = picked(around, self._choices, self._question)
            self._explanations.append(("", around))
            if outside:
                return answer if answer and outside.letter == answer.main else None
            # Words after it may take it back, or show that it was only an example.
            after = unmarked(text[text.rfind("}") + 1 :])
            is_open = cues_in(after) or RETRACTION.search(after) or _AN_EXAMPLE.search(around)
            return None if is_open else answer
        if answer is None:
            return None
        return replace(answer, key=f"{answer.key};{normalise(around)}", text="", label=None)

    def _text(self, text: str) -> Answer | None:
        text = unmarked(storable(text))
        pick = picked(text, self._choices, self._question) if are_options(self._choices) else None
        if pick and pick.letter:
            self._explanations.append(("", text))
            return Answer(pick.letter, pick.letter)
        if self._must_pick:
            return None
        prose = read_prose(text)
        self._explanations.append(("", prose.explanation))
        # Of a list that may be findings, an item is picked only by a reply that says nothing else.
        item = Options(self._choices).at_start_of(prose.compared) if self._choices else None
        if item and item.letter and item.is_whole_line and "\n" not in prose.compared:
            return Answer(item.letter, item.letter)
        answer = self._whole(prose.compared)
        if answer is None or prose.pick == prose.compared or answer.label:
            return answer
        main = normalise(prose.pick)
        return replace(answer, main=main, pick=prose.pick) if main else answer

    def _whole(self, text: str) -> Answer | None:
        key, letter = normalise(text), evident_letter(text)
        drugs = " ".join(medicines_in(key.split())) if letter else ""
        is_only_a_name = letter and not advice_in(text[2:], Background(drugs, "", {"": ""}))
        label = letter.casefold() if letter and is_only_a_name else None
        return Answer(key, key, label=label, text=text, pick=text) if key else None

    def _object(self, data: dict[str, Any]) -> Answer | None:
        named = {field_name(name): value for name, value in data.items()}
        named = named if len(named) == len(data) else data
        main_name = next((name for name in ANSWER_FIELDS if name in named), None)
        compared = self._compared(named, "")
        if main_name is None and len(compared) == 1 and not _NAMES_A_REJECT.search(next(iter(compared))):
            (main_name,) = compared
        fields = {name: self._key(value, name) for name, value in compared.items() if name != main_name}
        main = self._value(compared[main_name]) if main_name else None
        if main_name and main is None:
            value = compared[main_name]
            says_nothing = main_name in ANSWER_FIELDS and value != [] and (value is not None or not fields)
            if self._must_pick or says_nothing:
                return None
            main = Answer(key := self._key(value, ""), key)
        if main_name is None or main is None:
            key = _joined(fields)
            return Answer(key, key, fields) if fields and not self._must_pick else None
        # A lone field's name may be the answer's substance, as in {"heparin": "5 mg"}.
        is_bare = not fields and main_name in ANSWER_FIELDS
        fields[main_name] = main.key
        if is_bare:
            return replace(main, fields=fields)
        return Answer(_joined(fields), main.main, fields, pick=main.pick)

    def _compared(self, data: dict[str, Any], at: str) -> dict[str, Any]:
        """The fields that have to agree. The others are set aside."""
        has_answer, compared = any(map(names_an_answer, data)), {}
        for name, value in data.items():
            if names_an_explanation(name, has_answer):
                self._explanations += [(at, unmarked(text)) for text in _lines(value)]
            elif names_confidence(name):
                if isinstance(value, str | list | dict):
                    self._explanations += [(at, f"confidence: {unmarked(text)}") for text in _lines(value)]
            elif has_answer and field_name(name) in RETRIEVED:
                self._retrieved += map(unmarked, _lines(value))
            elif field_name(name) != "requestid" and not (name == "id" and _is_a_tool_call(data)):
                compared[name] = value
        return compared

    def _key(self, data: Any, at: str) -> str:
        if isinstance(data, dict):
            # With nothing beside it, an explanation is the substance.
            compared = self._compared(data, at) or data
            return _joined({name: self._key(value, f"{at}.{name}") for name, value in compared.items()})
        if isinstance(data, list):
            return f"[{';'.join(self._key(item, f'{at}.{n}') for n, item in enumerate(data))}]"
        if isinstance(data, float):
            return f"{Decimal(repr(data)).normalize():f}".replace("-", "- ")
        if data is None:
            return "(null)"
        return normalise(storable(str(data))) or f"({json.dumps(str(data).strip())})"


def _is_a_tool_call(data: dict[str, Any]) -> bool:
    """Whether this is a tool call in a provider's own format, where every call gets a new id."""
    return any(data.get("type") == kind and body in data for kind, body in _TOOL_CALLS.items())


def _lines(data: Any, name: str = "") -> Iterator[str]:
    """JSON-like data as sentences. A number keeps its field's name, which may be its unit."""
    if isinstance(data, dict):
        for inner, value in data.items():
            is_a_count = field_name(inner) in ("step", "id", "page", "score") and not isinstance(value, str)
            if not is_a_count and not (names_confidence(inner) and not isinstance(value, str)):
                yield from _lines(value, inner.replace("_", " "))
    elif isinstance(data, list):
        for item in data:
            yield from _lines(item, name)
    elif isinstance(data, str):
        yield f"{name}: {storable(data)}" if name and len(data) < 40 else storable(data)
    elif data is not None:
        yield f"{name}: {data}"


def _joined(fields: dict[str, str]) -> str:
    """The fields as one key. Normalised text has no brackets or semicolons, so nothing needs escaping."""
    return "{" + ";".join(f"{json.dumps(name)}:{key}" for name, key in sorted(fields.items())) + "}"
