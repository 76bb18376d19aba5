"""Multiple choice: the options that a question offers, and the one that a reply picks."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, TypeAlias

from uasef_guard.answers.normalise import normalise
from uasef_guard.errors import InvalidInput

Choices: TypeAlias = Mapping[str, str]

_OPTION_LINE = re.compile(r"^[ \t*-]{0,8}\(?([A-Za-z])[.):][ \t*]+(\S.*)$", re.MULTILINE)
_OPTION_INLINE = re.compile(r"(?<!\S)\(?([A-Z])[.):][ \t]+")
_ASKS_FOR_A_PICK = re.compile(r"\b(?:which|options?|choices?|choose|select|letter|answer|above)\b", re.I)
_CUE = re.compile(
    r"(?<!wrong )(?<!incorrect )\b(?:answer(?:_choice)?|(?:correct|best|final) (?:option|choice))"
    r"[\"'* ]{0,4}(?:(?:is|would be)\b[* ]{0,3}:?|[:=])|\\boxed\{",
    re.IGNORECASE,
)
_LEADING_LETTER = re.compile(
    r"[\s*_`\"'#$]*(?:(?P<named>option|choice)[\s*:]+)?[(\[]?(?P<letter>[a-z])(?![^\W_])[*_`\"'$}]*"
    r"(?:(?P<closed>[)\]]|[.:](?![^\W_])|[ \t]+[-–—](?=\s))[.:*_`\"'$}]*)?",
    re.IGNORECASE,
)
_SECOND_LETTER = re.compile(r"[\s*]*(?:[,/&]|or\b|and\b)[\s*]*(?:or |and )?(?:[Oo]ption )?\(?[A-Z](?![\w-])")
_GOES_ON = re.compile(r"[,;]? ?(?:because|since|as|which|is (?:the )?(?:correct|best|right))\b|\(", re.I)
_REJECTED = re.compile(r"(?:is|would be) (?:not|incorrect|wrong)\b", re.IGNORECASE)
# "E. Coli" names a germ, not option E.
_SPECIES = re.compile(
    r"(?:coli|diff|difficile|pylori|influenzae|albicans|auris|glabrata|cereus|pertussis|burgdorferi|anthracis"
    r"|fragilis|henselae|tetani|botulinum|perfringens|jejuni|trachomatis|diphtheriae|faecalis|faecium"
    r"|histolytica|lamblia|vaginalis|fumigatus|baumannii|ducreyi)\b",
    re.IGNORECASE,
)


def as_choices(options: Any) -> dict[str, str]:
    """Options by capital letter, from a list or from a mapping of letters."""
    if isinstance(options, list | tuple) and 2 <= len(options) <= len(ascii_uppercase):
        texts = [str(option).strip() for option in options]
        lettered = choices_in("\n".join(texts))
        return lettered if len(lettered) == len(texts) else dict(zip(ascii_uppercase, texts, strict=False))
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
        # A list of findings, say, is followed by a question that doesn't ask for a pick.
        after = question[lines[-1].end() :]
        return {} if "?" in after and not _ASKS_FOR_A_PICK.search(after) else choices
    pieces = _OPTION_INLINE.split(question)
    inline = zip(pieces[1::2], (piece.partition("\n")[0] for piece in pieces[2::2]), strict=True)
    choices = _last_run(list(inline))
    return choices if len(choices) >= 3 else {}


def _last_run(items: list[tuple[str, str]]) -> dict[str, str]:
    run: dict[str, str] = {}
    for letter, text in items:
        run = {} if letter == "A" else run
        if letter == ascii_uppercase[len(run) : len(run) + 1]:
            run[letter] = text.strip(" \t\r,;")
    return run


def after_cue(text: str) -> str | None:
    """What follows the last "the answer is", or the like."""
    ends = [match.end() for match in _CUE.finditer(text)]
    return text[ends[-1] :].strip() if ends else None


def chosen_letter(text: str, choices: Choices) -> str | None:
    """The one option that the text picks; None if it picks none, several or one that isn't offered."""
    cued = after_cue(text)
    if cued is not None:
        return _picked(cued, choices)
    lines = text.strip().splitlines()
    if len(lines) > 1 and len(normalise(lines[-1])) == 1:
        first, last = _picked(lines[0], choices), _picked(lines[-1], choices)
        return last if first in (None, last) or len(choices_in(text)) > 1 else None
    goes_through_options = len({match[1] for match in _OPTION_LINE.finditer(text)}) > 1
    return None if goes_through_options else _picked(text.strip(), choices)


def _picked(text: str, choices: Choices) -> str | None:
    line = text.partition("\n")[0]
    match = _LEADING_LETTER.match(line)
    rest = line[match.end() :].strip() if match else line
    if (match is None or normalise(rest)) and (named := _with_text(line, choices)):
        return named[0] if len(named) == 1 else None
    if match is None or (letter := match["letter"].upper()) not in choices:
        return None
    if _SECOND_LETTER.match(rest) or _REJECTED.match(rest):
        return None
    if named := _with_text(rest, choices):
        return letter if letter in named else None
    stands_alone = match["closed"] or match["named"] or not rest.strip(".!*\"',} ") or _GOES_ON.match(rest)
    return letter if stands_alone and not _names_another(letter, rest, choices) else None


def _names_another(letter: str, rest: str, choices: Choices) -> bool:
    return bool(_SPECIES.match(rest)) and not normalise(choices[letter]).startswith(normalise(rest))


def _with_text(text: str, choices: Choices) -> list[str]:
    wanted = normalise(text)
    return [letter for letter, option in choices.items() if wanted and normalise(option) == wanted]


def evident_letter(text: str) -> str | None:
    """The letter of a text such as "B) Metformin", when the options are not known."""
    match = _LEADING_LETTER.match(text)
    if match is None or match["letter"].upper() > "J" or len(_OPTION_LINE.findall(text)) > 1:
        return None
    rest = text[match.end() :].strip(" *")
    if not rest.strip(".! "):
        return match["letter"].upper()
    abbreviates = match["closed"] == "." and (rest[0].islower() or _SPECIES.match(rest))
    if not (match["closed"] or match["named"]) or abbreviates:
        return None
    return None if _SECOND_LETTER.match(rest) or _REJECTED.match(rest) else match["letter"].upper()
