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
_INLINE_START = re.compile(r"(?:^|[?:.] +)\(?A[.):][ \t]|\sA\)|\(A\)", re.MULTILINE)
_ASKS_FOR_A_PICK = re.compile(r"\b(?:options?|choices?|choose|select|letter|answer)\b", re.IGNORECASE)
_CUE = re.compile(
    r"(?<!wrong )(?<!incorrect )\b(?:(?:final )?answer(?:_choice)?|(?:correct|best|final) (?:option|choice))"
    r"[\"'* ]{0,4}(?:(?:is|would be)\b[* ]{0,3}:?|[:=])|\\boxed\{",
    re.IGNORECASE,
)
_IS_FINAL = re.compile("final|_choice|boxed", re.IGNORECASE)
_DOUBTS_CUE = re.compile(r"(?:\bnot|n['’]t|\bdoubt|\bwhether|\bif|\bunless)\b[\w ]*$", re.IGNORECASE)
# Another letter put forward, later in the reply.
_RIVAL = re.compile(
    r"\b([A-Z])\)? (?:is|would be) (?:also |the )?(?:correct|right|best|better)\b"
    r"|\b(?:correct|right|best|better) one is (?:option )?\(?([A-Z])\b|\bor \(?([A-Z])[).]"
)
_LEADING_LETTER = re.compile(
    r"[\s*_`\"'#$]*(?:(?P<named>option|choice)[\s*:]+)?[(\[]?(?P<letter>[a-z])(?![^\W_])[*_`\"'$}]*"
    r"(?:(?P<closed>[)\]]|[.:](?![^\W_])|[ \t]+[-–—](?=\s))[.:*_`\"'$}]*)?",
    re.IGNORECASE,
)
_SECOND_LETTER = re.compile(r"[\s*]*(?:[,/&]|or\b|and\b)[\s*]*(?:or |and )?(?:[Oo]ption )?\(?[A-Z](?![\w-])")
_GOES_ON = re.compile(r"[,;]? ?(?:because|since|as|which|is (?:the )?(?:correct|best|right))\b|\(", re.I)
_REJECTED = re.compile(
    r"[^.,;\n]{0,80}?\b(?:is|would be) (?:not|incorrect|wrong|contraindicated)\b", re.IGNORECASE
)
_CLAUSE_END = re.compile(r"[,;.] | \(| (?:because|since|as|which) ")
# "E. Coli" names a germ, not option E.
_SPECIES = re.compile(
    r"(?:coli|diff|difficile|pylori|influenzae|albicans|auris|glabrata|cereus|pertussis|burgdorferi|anthracis"
    r"|fragilis|henselae|tetani|botulinum|perfringens|jejuni|trachomatis|diphtheriae|faecalis|faecium"
    r"|histolytica|lamblia|vaginalis|fumigatus|baumannii|ducreyi)\b",
    re.IGNORECASE,
)


class MaybeChoices(dict[str, str]):
    """A lettered list that may as well be findings or steps, so that a reply need not pick from it."""


def must_pick(choices: Choices | None) -> bool:
    return bool(choices) and not isinstance(choices, MaybeChoices)


def as_choices(options: Any) -> dict[str, str]:
    """Options by capital letter, from a list or from a mapping of letters."""
    if isinstance(options, list | tuple) and 2 <= len(options) <= len(ascii_uppercase):
        texts = [str(option).strip() for option in options]
        lettered = choices_in("\n".join(texts))
        return (
            dict(lettered) if len(lettered) == len(texts) else dict(zip(ascii_uppercase, texts, strict=False))
        )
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
    if text in choices:
        return text
    if cues := list(_CUE.finditer(text))[-10:]:
        last = cues[-1]
        if _DOUBTS_CUE.search(text, max(0, last.start() - 30), last.start()):
            return None
        *earlier, letter = (_picked(text[cue.end() :].strip(), choices) for cue in cues)
        return letter if set(earlier) <= {None, letter} or _IS_FINAL.search(last.group()) else None
    lines = text.strip().splitlines()
    if len(lines) > 1 and len(normalise(lines[-1])) == 1:
        first, closing = _picked(lines[0], choices), _picked(lines[-1], choices)
        return closing if first in (None, closing) or len(choices_in(text)) > 1 else None
    goes_through_options = len({match[1] for match in _OPTION_LINE.finditer(text)}) > 1
    return None if goes_through_options else _picked(text.strip(), choices)


def _picked(text: str, choices: Choices) -> str | None:
    """The option that the text begins with, unless it goes on to favour another."""
    line, _, below = text.partition("\n")
    match = _LEADING_LETTER.match(line)
    rest = line[match.end() :].strip() if match else line
    if (match is None or normalise(rest)) and (named := _with_text(line, choices)):
        letter, rest = named[0] if len(named) == 1 else None, ""
    else:
        letter = _lettered(match, rest, choices) if match else None
    rivals = {found[found.lastindex or 0] for found in _RIVAL.finditer(f"{rest}\n{below}")}
    return None if rivals & (choices.keys() - {letter}) else letter


def _lettered(match: re.Match[str], rest: str, choices: Choices) -> str | None:
    letter = match["letter"].upper()
    if letter not in choices:
        return None
    named = _with_text(rest, choices) or _with_text(_CLAUSE_END.split(rest, maxsplit=1)[0], choices)
    if named:
        return letter if letter in named else None
    if _SECOND_LETTER.match(rest) or (_REJECTED.match(rest) and not _GOES_ON.match(rest)):
        return None
    is_a_germ = _SPECIES.match(rest) and not normalise(choices[letter]).startswith(normalise(rest))
    stands_alone = match["closed"] or not rest.strip(".!*\"',} ") or _GOES_ON.match(rest)
    return letter if stands_alone and not is_a_germ else None


def _with_text(text: str, choices: Choices) -> list[str]:
    wanted = normalise(text)
    # No spelling makes a text this much longer, and normalising a long one is slow.
    close = {letter: option for letter, option in choices.items() if len(option) < 200 + 10 * len(text)}
    return [letter for letter, option in close.items() if wanted and normalise(option) == wanted]


def evident_letter(text: str) -> str | None:
    """The letter of a text such as "B) Metformin", when the options are not known."""
    match = _LEADING_LETTER.match(text)
    if match is None or match["letter"].upper() > "J" or len(_OPTION_LINE.findall(text)) > 1:
        return None
    rest = text[match.end() :].strip(" *")
    if rest.strip(".! "):
        is_label = match["closed"] in (")", "]") or (match["closed"] == "." and not rest[0].islower())
        if not is_label or any(pattern.match(rest) for pattern in (_SPECIES, _SECOND_LETTER, _REJECTED)):
            return None
    return match["letter"].upper()
