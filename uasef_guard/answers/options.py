"""The options that a multiple-choice question offers."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, TypeAlias

from uasef_guard.core.errors import InvalidInput

Choices: TypeAlias = Mapping[str, str]

_OPTION_LINE = re.compile(r"^[ \t*-]{0,8}\(?([A-Za-z])[.):][ \t*]+(\S.*)$", re.MULTILINE)
_OPTION_INLINE = re.compile(r"(?<!\S)\(?([A-Z])[.):][ \t]+")
_INLINE_START = re.compile(r"(?:^|[?:.] +)\(?A[.):][ \t]|\sA\)|\(A\)", re.MULTILINE)
_ASKS_FOR_A_PICK = re.compile(r"\b(?:options?|choices?|choose|select|letter|answer)\b", re.IGNORECASE)
_NUMBERED_LINE = re.compile(r"^[ \t*-]{0,8}\(?(\d{1,2})[.):][ \t*]+(\S.*)$", re.MULTILINE)


class MaybeChoices(dict[str, str]):
    """A lettered list that may as well be findings or steps, so that a reply need not pick from it."""


class LikelyChoices(MaybeChoices):
    """A list right after a question. It is read as options, but a reply may still be free text."""


class NumberedChoices(LikelyChoices):
    """Its first item is A here, and "1" in the question and the reply."""


def are_options(choices: Choices | None) -> bool:
    return must_pick(choices) or isinstance(choices, LikelyChoices)


def must_pick(choices: Choices | None) -> bool:
    return bool(choices) and not isinstance(choices, MaybeChoices)


def as_choices(options: Any) -> dict[str, str]:
    """Options by capital letter, from a list or from a mapping of letters."""
    if isinstance(options, list | tuple) and 2 <= len(options) <= len(ascii_uppercase):
        texts = [str(option).strip() for option in options]
        lettered = choices_in("\n".join(texts))
        return dict(lettered if len(lettered) == len(texts) else zip(ascii_uppercase, texts, strict=False))
    if isinstance(options, Mapping) and len(options) >= 2:
        choices = {str(letter).strip(" ().").upper(): str(text).strip() for letter, text in options.items()}
        if len(choices) == len(options) and set(choices) <= set(ascii_uppercase):
            return choices
    raise InvalidInput(
        'The choices must be a list of 2 to 26 options, or a mapping like {"A": ..., "B": ...}.'
    )


def listed(choices: Choices) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in choices.items())


def choices_in(question: str) -> dict[str, str]:
    """The last run of options from A on: one a line, or three or more within a line."""
    question = question.replace("\xa0", " ")
    lines = list(_OPTION_LINE.finditer(question))
    choices = _last_run([(match[1].upper(), match[2]) for match in lines])
    if len(choices) >= 2:
        after = question[lines[-1].end() :]
        return MaybeChoices(choices) if after.strip() and not _ASKS_FOR_A_PICK.search(after) else choices
    if not _INLINE_START.search(question):
        return {}
    pieces = _OPTION_INLINE.split(question)
    inline = zip(pieces[1::2], (piece.partition("\n")[0] for piece in pieces[2::2]), strict=True)
    choices = _last_run(list(inline))
    return choices if len(choices) >= 3 else {}


def offered_in(question: str) -> dict[str, str]:
    """The lettered list, or else a numbered one that the question offers to pick from."""
    if lettered := choices_in(question):
        firsts = [line for line in _OPTION_LINE.finditer(question) if line[1] in "Aa"]
        is_likely = not must_pick(lettered) and firsts and _follows_a_question(firsts[-1], lettered)
        return LikelyChoices(lettered) if is_likely else lettered
    lines = [line for line in _NUMBERED_LINE.finditer(question) if 1 <= int(line[1]) <= len(ascii_uppercase)]
    numbered = _last_run([(ascii_uppercase[int(line[1]) - 1], line[2]) for line in lines])
    firsts = [line for line in lines if int(line[1]) == 1]
    is_offered = len(numbered) > 1 and _follows_a_question(firsts[-1], numbered)
    return NumberedChoices(numbered) if is_offered else {}


def _follows_a_question(first: re.Match[str], items: Choices) -> bool:
    above = first.string[: first.start()].rstrip().rpartition("\n")[2]
    is_introduced = re.search(r"(?i)\?$|\b(?:options?|choices?|choose|select|which)\b", above)
    return bool(is_introduced) and not any(text.endswith("?") for text in items.values())


def _last_run(items: list[tuple[str, str]]) -> dict[str, str]:
    run: dict[str, str] = {}
    for letter, text in items:
        run = {} if letter == "A" else run
        if letter == ascii_uppercase[len(run) : len(run) + 1]:
            run[letter] = text.strip(" \t\r,;")
    return run
