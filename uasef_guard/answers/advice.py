"""The doses, drugs and instructions in an explanation: all that two explanations of one pick must share.

A list of options makes a model discuss each, so there a drug or a number that is only described counts for
nothing. A dose that the question doesn't give, and an instruction that goes beyond the pick, always count.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from uasef_guard.answers.cues import sentences
from uasef_guard.answers.instructions import Instruction, instructions_in, meaning_of
from uasef_guard.answers.medicines import medicines_in, word_list
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices
from uasef_guard.answers.prose import without_confidence

_NUMBERING = re.compile(
    r"^(?:[-•] )?(?:step )?\(?\d{1,2}[.):](?= |$)|\[[\d, ]{1,20}\]|\b(?:step|type|phase|document|page) \d+"
    r"|\b\d{1,2}[pq][\d.]+|\b(?:one of|(?:the|this|that|which|only|no|each) one)\b",
    re.IGNORECASE | re.MULTILINE,
)
_IN_A_NAME = re.compile(r"(?<=[A-Za-z])(?<!\bq)(?<!\bx)-?\d++(?![.,]?\d| ?(?:mg|mcg|g|ml|unit))")
_LABORATORY_UNITS = ("dl", "l", "ml", "mm", "μl", "mol")
_DOSE_WORDS = frozenset(("dose", "doses", "dosage", "dosing", "dosed", "infusion", "bolus"))
_INTERVALS = ("every", "q", "each", "x")
_MAX_WORDS_OF_A_DOSE = 8


class Background:
    """What an explanation may repeat without adding anything.

    Args:
        said: The part of the reply that is compared anyway, or the picked option.
        options: Those that the reply had to pick from.
    """

    def __init__(self, question: str, said: str, options: Choices | None = None) -> None:
        self._question, self._said, self.options = question, said, options or {}

    @cached_property
    def said(self) -> set[str]:
        words = _words(self._said)
        return {*words, *_amounts(words)}

    @cached_property
    def actions(self) -> set[str]:
        """What the pick itself says to do, cut short so that "reassurance" covers "reassure"."""
        return {meaning_of(word)[:6] for word in self.said}

    @cached_property
    def offered(self) -> set[str]:
        return {word for option in self.options.values() for word in _words(option)}

    @cached_property
    def given(self) -> set[str]:
        """The question's facts. Of several drugs or doses in it, an explanation could be choosing one."""
        words = _words("\n".join([self._question[-20_000:], *self.options.values()]))
        amounts = _amounts(words)
        if self.options:
            return {*words, *amounts}
        drugs, doses = medicines_in(words), set(filter(_is_a_dose, amounts))
        choices = [each for each in (drugs, doses) if len(each) > 1]
        return {*words, *amounts}.difference(*choices)

    @property
    def is_worked_out(self) -> bool:
        """Whether bare numbers are only the steps to a numeric answer."""
        return bool(self.options) or bool(re.fullmatch(r"\W*[\d.,]+(?: ?[^\d\s]{1,12})?\W*", self._said[:99]))


def advice_in(explanation: str, background: Background) -> set[str]:
    """Each dose, drug and instruction of unmarked text, in one spelling."""
    text = _NUMBERING.sub("", without_confidence(explanation))
    return {item for sentence in dict.fromkeys(sentences(text)) for item in _advice(sentence, background)}


def _advice(sentence: str, background: Background) -> Iterator[str]:
    words = _words(_IN_A_NAME.sub("", sentence))
    if _is_foreign(sentence, words, background):
        yield normalise(sentence)
        return
    for instruction in instructions_in(sentence):
        if found := _instruction(instruction, background):
            yield found
    drugs, amounts = medicines_in(words), _amounts(words)
    is_about_dosing = not _DOSE_WORDS.isdisjoint(words)
    if not background.is_worked_out or is_about_dosing:
        counted = amounts
    else:
        is_schedule = bool(drugs) and ("for" in words or "at" in words)
        counted = [
            a for a in amounts if _is_a_dose(a) or (" " in a and (is_schedule or not background.options))
        ]
    details = [a for a in counted if a not in background.said and a not in background.given]
    if details or is_about_dosing or not background.options:
        manner = word_list("manner") | ({"daily", "once"} if details else set())
        details += sorted(manner.intersection(words) - background.said)
    if details:
        # The order says which dose is whose.
        whose = [word for word in dict.fromkeys(words) if word in drugs] if len(drugs) > 1 else []
        yield " ".join([*(whose or drugs - background.said), *details])
    if not background.options and (named := drugs - background.said):
        yield from named - background.given


def _instruction(instruction: Instruction, background: Background) -> str:
    """Empty if it only repeats the pick, or only weighs another option."""
    content = [word for word in _words(instruction.object) if word not in word_list("fillers")]
    beyond = [word for word in content if word not in background.said]
    is_about_pick = len(beyond) < len(content)
    if background.options and not instruction.is_addressed:
        drugs = medicines_in(beyond)
        is_about_another = not is_about_pick and not background.offered.isdisjoint(content)
        if is_about_another and (instruction.is_loose or instruction.verb == "stop"):
            return ""
        if instruction.is_loose and instruction.verb == "stop" and not is_about_pick:
            return ""
        if instruction.is_loose:
            drugs -= (
                background.given | word_list("drug_classes") | {f"{n}s" for n in word_list("drug_classes")}
            )
        if instruction.is_loose or is_about_pick:
            beyond = [word for word in beyond if word in drugs or word in word_list("manner")]
        if instruction.is_loose and not beyond:
            return ""
    repeats_pick = instruction.verb == "give" or background.actions >= {
        w[:6] for w in instruction.verb.split()
    }
    return "" if repeats_pick and not beyond else " ".join([instruction.verb, *beyond])


def _is_foreign(sentence: str, words: list[str], background: Background) -> bool:
    """Whether a sentence has to be compared whole, because its language is not that of the word lists."""
    if background.options:
        return bool(_foreign_advice().search(sentence))
    is_other_script = not sentence.isascii() and re.search("[\u0400-\u1dff\u3040-\ud7af]", sentence)
    return bool(is_other_script or word_list("foreign").intersection(words))


@cache
def _foreign_advice() -> re.Pattern[str]:
    spaced = (rf"\b{word}\b" if word < "\u3040" else word for word in word_list("foreign_advice"))
    return re.compile("|".join(spaced), re.IGNORECASE)


def _words(text: str) -> list[str]:
    return [word for word in normalise(text).split() if word != ","]


def _amounts(words: list[str]) -> list[str]:
    """Each number or range with its unit, such as "5 mg / kg", "every 21600 s" or "12"."""
    amounts, units, at = [], word_list("dose_units") | word_list("time_units") | {"%"}, 0
    while at < len(words):
        start, at = at, at + 1
        if not words[start][0].isdigit():
            continue
        while at < min(len(words), start + _MAX_WORDS_OF_A_DOSE) and (
            words[at].startswith(("毫", "微", "片"))
            or words[at] in units
            or words[at] == "/"
            or words[at - 1] == "/"
            or (
                words[at - 1][0].isdigit()
                and words[at] in ("-", "to")
                and "".join(words[at + 1 : at + 2])[:1].isdigit()
            )
            or (words[at - 1] in ("-", "to") and words[at][0].isdigit())
        ):
            at += 1
        start -= start > 0 and words[start - 1] in _INTERVALS
        amounts.append(" ".join("-" if word == "to" else word for word in words[start:at]))
    return amounts


def _is_a_dose(amount: str) -> bool:
    """A concentration, such as 5 mg/dL, is a finding."""
    words = amount.split()
    has_unit = any(word in word_list("dose_units") or word.startswith(("毫", "微", "片")) for word in words)
    return words[0] in _INTERVALS or (has_unit and not ("/" in words and words[-1] in _LABORATORY_UNITS))
