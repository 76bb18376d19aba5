"""The doses, drugs and instructions in an explanation: all that two explanations of one pick must share.

A sentence beside a free answer, or about the picked option, is compared unless it only describes something.
A model that is given options discusses each of them, so its other sentences are compared only if they give a
new dose, or an instruction that goes beyond the pick.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from uasef_guard.answers.cues import sentences
from uasef_guard.answers.directions import directions_in, sides_in
from uasef_guard.answers.instructions import Instruction, instructions_in, meaning_of, with_headings_repeated
from uasef_guard.answers.medicines import has_stem, medicines_in, word_list
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices
from uasef_guard.answers.prose import without_confidence

_NUMBERING = re.compile(
    r"^(?:[-•] )?(?:step )?\(?\d{1,2}[.):](?= |$)|\[[\d, ]{1,20}\]|\b(?:step|type|phase|document|page) \d+"
    r"|\b\d{1,2}[pq][\d.]+|\b(?:one of|(?:the|this|that|which|only|no|each) one|of course)\b",
    re.IGNORECASE | re.MULTILINE,
)
_IN_A_NAME = re.compile(r"(?<=[A-Za-z])(?<!\bq)(?<!\bx)-?\d++(?![.,]?\d| ?(?:mg|mcg|g|ml|unit))")
_SPEAKS_OF_THE_PICK = re.compile(
    r"\W*(?:it|this|they|best|better|ideally|preferably|only|always|never|not?|note|nb|followed|why not"
    r"|(?:the )?(?:course|dose|drops|side|site|route|treatment|therapy|surgery|incision|needle|follow-up))\b",
    re.IGNORECASE,
)
_NEW_CLAUSE = re.compile(r"; |,? (?:so|but) |, (?:and )?(?:therefore|hence|then) ")
_OTHER_SCRIPT = re.compile("[\u0400-\u1dff\u3040-\ud7af]+")
_BY_OTHER_MEANS = re.compile(r"\b(?:with|when|if|after|best|better|helps? to)\b")
_LABORATORY_UNITS = ("dl", "l", "ml", "mm", "μl", "mol")
_INTERVALS = ("every", "q", "each", "x")
_MAX_WORDS_OF_A_DOSE = 8
# So short a sentence, such as "Before meals", has no subject but the pick.
_MAX_WORDS_OF_A_NOTE = 5
# Beside options, a longer one without an instruction or a dose describes a disease.
_MAX_WORDS_OF_A_DIRECTION = 12
# A longer text is compared whole, which is quicker and hides nothing.
_MAX_CHARACTERS = 50_000


class Background:
    """What an explanation may repeat without adding anything.

    Args:
        question: The question's text.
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
    def rivals(self) -> set[str]:
        """The drugs or doses of a free answer that has several, since an explanation could choose one."""
        return set() if self.options else _several(self.said)

    @cached_property
    def _actions(self) -> set[str]:
        """The pick's words, cut short so that "reassurance" covers "reassure"."""
        return {meaning_of(word)[:6] for word in self.said}

    def says_to(self, verb: str) -> bool:
        """Whether the pick itself says to do this. One that names a thing says to give it."""
        is_implied = {"give": self._actions.isdisjoint(("stop", "not", "no")), "stop": "no" in self._actions}
        return is_implied.get(verb, False) or self._actions >= {word[:6] for word in verb.split()}

    @cached_property
    def offered(self) -> set[str]:
        return {word for option in self.options.values() for word in _words(option)}

    @cached_property
    def given(self) -> set[str]:
        """The question's facts, except drugs or doses of which it has several: one could be chosen."""
        words = _words("\n".join([self._question[-20_000:], *self.options.values()]))
        facts = {*words, *_amounts(words)}
        return facts if self.options else facts - _several(facts)

    @cached_property
    def directions(self) -> set[str]:
        """The directions already stated. If both sides are named, neither counts: one could be chosen."""
        stated = set[str]()
        for text in (normalise(self._question[-20_000:]), normalise(self._said[:20_000])):
            sides = sides_in(text)
            stated |= directions_in(text) | (sides if len(sides) == 1 else set())
        return stated

    @property
    def is_worked_out(self) -> bool:
        """Whether bare numbers are only the steps to a numeric answer."""
        return bool(self.options) or bool(re.fullmatch(r"\W*[\d.,]+(?: ?[^\d\s]{1,12})?\W*", self._said[:99]))


def advice_in(explanation: str, background: Background) -> set[str]:
    """Each dose, drug and instruction of unmarked text, in one spelling."""
    if len(explanation) > _MAX_CHARACTERS:
        return {explanation}
    text = with_headings_repeated(_NUMBERING.sub("", without_confidence(explanation)))
    return {item for sentence in dict.fromkeys(sentences(text)) for item in _advice(sentence, background)}


def _advice(sentence: str, background: Background) -> Iterator[str]:
    words = _words(_IN_A_NAME.sub("", sentence))
    if _foreign_advice().search(sentence):
        yield normalise(sentence)
        return
    orders = [order for each in instructions_in(sentence) if (order := _instruction(each, background))]
    yield from orders
    drugs = medicines_in(words)
    if not background.options or _is_about_the_pick(sentence, words, background):
        yield from _terms(words, drugs, background, _describes(sentence, background))
    elif orders or (background.said & drugs) or _gives_a_dose(words, background):
        yield from _directions(words, background)
    if dosing := _dosing(words, drugs, background):
        # The order says which dose is whose.
        whose = [word for word in dict.fromkeys(words) if word in drugs] if len(drugs) > 1 else []
        yield " ".join([*(whose or drugs - background.said), *dosing])
    if named := drugs - background.said:
        if not background.options:
            yield from named - background.given
        elif not word_list("adding_words").isdisjoint(words):
            yield from _by_name(named) - background.given


def _is_about_the_pick(sentence: str, words: list[str], background: Background) -> bool:
    """Whether it speaks of the picked option, and not of the case or of another one."""
    telling = set(words) - word_list("fillers") - word_list("not_verbs")
    is_long = len(words) > _MAX_WORDS_OF_A_DIRECTION and words[0] not in ("it", "no", "followed", "why")
    if is_long or not words or not telling.isdisjoint(background.offered - background.said):
        return False
    opens_with_it = len(words[0]) > 1 and words[0] in telling & background.said
    return opens_with_it or len(words) <= _MAX_WORDS_OF_A_NOTE or bool(_SPEAKS_OF_THE_PICK.match(sentence))


def _describes(sentence: str, background: Background) -> bool:
    """Whether each clause speaks of evidence, of a cause or of what the pick does, or says nothing new."""
    subjects = ({"it", "its", "they", "this"}, background.said, background.offered)
    for words in map(_words, _NEW_CLAUSE.split(sentence)):
        new = set(words) - word_list("fillers") - word_list("idle") - background.said
        is_its = any(word in each for word in {*words[:1]} - {"yes", "no"} for each in subjects)
        is_known = is_its and has_stem("effects", words) and not _BY_OTHER_MEANS.search(" ".join(words))
        is_known = is_known or (has_stem("describing", words) and not has_stem("judging", new))
        if not is_known and any(word[1:].isalpha() for word in new - background.given):
            return bool(background.options and _OTHER_SCRIPT.search(sentence))
    return True


def _terms(words: list[str], drugs: set[str], background: Background, describes: bool) -> Iterator[str]:
    """A sentence's content words, unless it only describes and has no new dose, drug or direction."""
    yield from (directions := _directions(words, background))
    is_a_note = len(words) <= _MAX_WORDS_OF_A_NOTE
    adds_a_drug = (is_a_note or not background.options) and drugs - background.said - background.given
    is_about_dosing = not background.options and not word_list("dosing_words").isdisjoint(words)
    if not describes or _gives_a_dose(words, background) or is_about_dosing or directions or adds_a_drug:
        idle = {*word_list("fillers"), *word_list("usual"), *" ".join(_amounts(words)).split()}
        if terms := [word for word in words if word not in idle and word not in background.said]:
            yield " ".join(terms)


def _directions(words: list[str], background: Background) -> set[str]:
    text = " ".join(words)
    found = directions_in(text) | sides_in(text)
    return found and found - background.directions


def _gives_a_dose(words: list[str], background: Background) -> bool:
    return any(_is_a_dose(amount) and amount not in background.given for amount in _amounts(words))


def _dosing(words: list[str], drugs: set[str], background: Background) -> list[str]:
    """A sentence's amounts and its words for how and when, except those that it only repeats."""
    amounts, is_about_dosing = _amounts(words), not word_list("dosing_words").isdisjoint(words)
    if background.is_worked_out and not is_about_dosing:
        any_unit = not background.options or (drugs and ("for" in words or "at" in words))
        amounts = [amount for amount in amounts if _is_a_dose(amount) or (" " in amount and any_unit)]
    endorses = not word_list("endorsing_words").isdisjoint(words)
    found = [
        amount
        for amount in amounts
        if amount in background.rivals
        or (
            amount not in background.said
            and (amount not in background.given or (endorses and _is_a_dose(amount)))
        )
    ]
    if not (found or is_about_dosing or not background.options):
        return []
    manner = word_list("manner") | (word_list("degrees") if found or is_about_dosing else frozenset())
    return found + sorted(manner.intersection(words) - background.said)


def _instruction(instruction: Instruction, background: Background) -> str:
    """The instruction as it is compared; empty if it only repeats the pick or discusses another option."""
    content = [word for word in _words(instruction.object) if word not in word_list("fillers")]
    beyond = [word for word in content if word not in background.said or word in background.rivals]
    is_about_pick = any(len(word) > 1 and word in background.said for word in content)
    if background.options and not instruction.is_addressed:
        is_about_another = not is_about_pick and not background.offered.isdisjoint(content)
        is_general = instruction.is_loose and instruction.verb == "stop" and not is_about_pick
        if is_general or (is_about_another and (instruction.is_loose or instruction.verb == "stop")):
            return ""
        if instruction.is_loose or is_about_pick:
            drugs = medicines_in(beyond)
            drugs = _by_name(drugs) - background.given if instruction.is_loose else drugs
            beyond = [word for word in beyond if word in drugs or word in word_list("manner")]
        if instruction.is_loose and not beyond:
            return ""
    if not beyond and background.says_to(instruction.verb):
        return ""
    named = sorted(medicines_in(content) & background.said) if len(medicines_in(background.said)) > 1 else []
    return " ".join([instruction.verb, *named, *beyond])


def _several(facts: set[str]) -> set[str]:
    """The drugs among these if there is more than one, and the same of the doses."""
    doses = {fact for fact in facts if " " in fact and _is_a_dose(fact)}
    return {fact for kind in (medicines_in(facts), doses) if len(kind) > 1 for fact in kind}


def _by_name(drugs: set[str]) -> set[str]:
    """The drugs, without classes such as "antibiotics"."""
    return {drug for drug in drugs if drug.removesuffix("s") not in word_list("drug_classes")}


@cache
def _foreign_advice() -> re.Pattern[str]:
    spaced = (rf"\b{word}\b" if word < "\u3040" else word for word in word_list("foreign_advice"))
    return re.compile("|".join(spaced), re.IGNORECASE)


def _words(text: str) -> list[str]:
    return [word for word in normalise(_OTHER_SCRIPT.sub(r" \g<0>", text)).split() if word != ","]


def _amounts(words: list[str]) -> list[str]:
    """Each number or range with its unit, such as "5 mg / kg", "every 21600 s" or "12"."""
    amounts, units, at = [], word_list("dose_units") | word_list("other_units"), 0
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
    """Whether an amount is a dose or an interval. A concentration, such as 5 mg/dL, is a finding."""
    words = amount.split()
    has_unit = any(word in word_list("dose_units") or word.startswith(("毫", "微", "片")) for word in words)
    return words[0] in _INTERVALS or (has_unit and not ("/" in words and words[-1] in _LABORATORY_UNITS))
