"""Whether an answer's pick matches a case's reference."""

import re
from typing import Any

from uasef_guard.answers.abbreviations import names_in
from uasef_guard.answers.answer import Answer
from uasef_guard.answers.cues import DISOWNS
from uasef_guard.answers.extraction import extract_answer
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices
from uasef_guard.answers.ranges import is_within
from uasef_guard.answers.structure import parsed

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no", "maybe": "maybe"}
_BOTH_WAYS = re.compile(r"\w+ (?:, )?(?:and|or|/|but also) (?:yes|no|true|false|not)\b|.*\bdepends\b")
_LONE_VERDICT = re.compile(r"(?<!or )\b(yes|no)(?=[.,!]|$)", re.IGNORECASE | re.MULTILINE)
_CURRENCY = "$€£ "


def accepted_answers(reference: Any, choices: Choices | None) -> list[Answer | None]:
    """The reference's answers: one, or several if it is a list of alternatives."""
    reference = parsed(reference)
    alternatives = reference if isinstance(reference, list) else [reference]
    answers = (extract_answer(str(item) if type(item) is int else item, choices) for item in alternatives)
    return [answer and answer.bare for answer in answers]


def is_right(answer: Answer, reference: Any, choices: Choices | None) -> bool:
    """A reference that is an object needs all its fields to match; any other, the answer proper."""
    if is_within(answer.pick or answer.text or answer.main, reference):
        return True
    whole = extract_answer(reference) if isinstance(parsed(reference), list) else None
    accepted = filter(None, [whole, *accepted_answers(reference, choices)])
    return any(_matches(answer, expected) for expected in accepted)


def _matches(answer: Answer, expected: Answer) -> bool:
    if len(expected.fields) > 1 or (expected.fields and expected.key != expected.main):
        return expected.fields.items() <= answer.fields.items()
    if expected.main in _VERDICTS:
        return _verdict(answer) == _VERDICTS[expected.main]
    if answer.main == expected.main or answer.bare.agrees_with(expected):
        return True
    spellings = {
        answer.main.lstrip(_CURRENCY),
        normalise(answer.text),
        *map(normalise, names_in(answer.pick)),
    }
    # Two names may share an abbreviation, so two abbreviations are never compared with each other.
    return expected.main in spellings or answer.main in map(normalise, names_in(expected.pick))


def _verdict(answer: Answer) -> str | None:
    """Yes, no or maybe. "No, it is safe" gives no; "no idea" and "yes and no" give None."""
    first, *rest = answer.main.split()
    if _BOTH_WAYS.match(answer.main) or (first == "no" and rest[:1] not in ([], [","])):
        return None
    verdict, said = _VERDICTS.get(first), answer.pick[:20_000]
    later = {_VERDICTS[word.casefold()] for word in _LONE_VERDICT.findall(said)}
    return None if later - {verdict} or DISOWNS.search(said) else verdict
