"""Short plain replies, read without the other steps. Most replies are these, and reading is on every call."""

import re

from uasef_guard.answers.answer import Answer
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices, NumberedChoices

_LONGEST = 200
_CUE = r"(?i:(?:the )?(?:correct |final )?answer(?: is|:) )?"
_LETTER = re.compile(rf"{_CUE}([A-Z])(?:[.)](?: (.+))?)?")
# Words that can hold no cue, reason, stated confidence, label or markup.
_WORDS = re.compile(
    r"(?!.*(?:ans|option|choice|one is|because|since|confiden|certain|sure|res?p[ou]|risp|antw|cevap|jawab))"
    r"[a-z\d]++(?:(?:,? |[-/]|\.(?=\d))[a-z\d]++)*+\.?",
    re.IGNORECASE | re.ASCII,
)


def quick_answer(text: str, choices: Choices | None) -> Answer | None:
    """None if the text needs the full reading."""
    if len(text) > _LONGEST or isinstance(choices, NumberedChoices):
        return None
    if not choices:
        key = normalise(text) if _WORDS.fullmatch(text) else ""
        return Answer(key, key, text=text, pick=text) if key else None
    if (found := _LETTER.fullmatch(text)) and found[1] in choices:
        is_plain = found[2] is None or found[2].removesuffix(".") == choices[found[1]]
        return Answer(found[1], found[1]) if is_plain else None
    letters = [letter for letter, option in choices.items() if option == text.removesuffix(".")]
    return Answer(letters[0], letters[0]) if len(letters) == 1 and len(text) > 3 else None
