"""The one option that a reply picks. Every statement of a pick is gathered, and they have to agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from uasef_guard.answers import stances
from uasef_guard.answers.cues import DISOWNS, RETRACTION, SENTENCE_END, Cue, cues_in, sentences
from uasef_guard.answers.mentions import SPECIES, Mention, Options
from uasef_guard.answers.options import Choices, NumberedChoices

_AFTER_CUE = re.compile(rf"[\s,]*+{stances.HEDGE}{{0,2}}", re.IGNORECASE)
_LINK = re.compile(r"\s*(?:(?:so|thus|therefore|hence|but|however|I (?:think|believe)),? )?", re.IGNORECASE)
_CLAUSE_START = re.compile(r""",? (?:so|but|therefore|thus|hence),? |; |", (?=")""")
_SPEAKER = re.compile("A: ")
_STARTS_WITH_A_LABEL = re.compile(r"\W*(?:option |choice )?\W?\w{1,2}\b", re.IGNORECASE)
_OPTION_LINE = re.compile(r"^(?:[-•*] )?(?:[Oo]ption )?\(?([A-Za-z]|\d{1,2})[.):] ", re.MULTILINE)
# A reply that states more picks than this is going round in circles.
_MAX_STATEMENTS = 200
_LONGEST_SENTENCE = 1000


@dataclass(frozen=True)
class Pick:
    """A statement of a pick.

    Attributes:
        letter: None if it names no single option.
        at: Where in the text the option is named.
    """

    letter: str | None
    at: int
    is_final: bool = False


def picked(text: str, choices: Choices, question: str = "") -> Pick | None:
    """None if unmarked text picks no option, several, or one that it takes back."""
    if text in choices and not isinstance(choices, NumberedChoices):
        return Pick(text, 0)
    reply = _Reply(text, Options(choices), question)
    stated = reply.statements()
    if not stated or stated[0].letter is None or len({pick.letter for pick in stated}) > 1:
        return None
    return None if stances.GIVES_UP.search(text) or reply.takes_back(stated[0]) else stated[0]


class _Reply:
    def __init__(self, text: str, options: Options, question: str) -> None:
        self._text, self._options, self._question = text, options, question
        self._listed = list(_OPTION_LINE.finditer(text))
        self._goes_through_options = len({line[1].upper() for line in self._listed}) > 1

    def statements(self) -> list[Pick]:
        """The statements of a pick that count, in order. A final answer overrules what came before it."""
        cues = cues_in(self._text)
        if len(cues) > _MAX_STATEMENTS:
            return []
        cued = list(self._cued(cues))
        if finals := [pick.at for pick in cued if pick.is_final]:
            stated, since = [pick for pick in cued if pick.at >= finals[0]], finals[0]
        else:
            since = min((pick.at for pick in cued if pick.letter), default=0)
            opening = self._opening()
            stated = [pick for pick in cued if pick.at >= since or self._is_left_unclear(pick, since)]
            stated += [opening] if opening else []
        stated += self._in_passing(since, is_alone=not stated)
        return sorted(stated, key=lambda pick: pick.at)

    def takes_back(self, pick: Pick) -> bool:
        """Whether what follows the pick rejects it, or keeps another option open."""
        after, others = self._text[pick.at :], self._options.choices.keys() - {pick.letter}
        doubts = [after[found.start() : found.start() + 300] for found in RETRACTION.finditer(after)]
        doubts += filter(stances.KEEPS_OPEN.search, sentences(after))
        doubts += filter(stances.PREFERS.search, sentences(after))
        conceded = stances.CONCEDES.search("".join(sentences(after[:_LONGEST_SENTENCE])[:1]))
        if conceded and not stances.NEGATIVE.search(conceded[1]):
            doubts.append(conceded[1])
        if DISOWNS.search(after) and not self._restates(pick):
            return True
        if len(doubts) > _MAX_STATEMENTS or any(others & self._options.named_in(text) for text in doubts):
            return True
        rejected = rf"(?<![\w-]){pick.letter}\)? is (?:incorrect|wrong|not (?:correct|right|the))\b"
        return bool(re.search(rejected, after)) and not stances.asks_for_the_exception(self._question)

    def _is_left_unclear(self, pick: Pick, until: int) -> bool:
        """Whether it names no single option and is never corrected. A later remark must not replace it."""
        return self._mention(pick.at) == Mention(None) and not RETRACTION.search(self._text, pick.at, until)

    def _restates(self, pick: Pick) -> bool:
        """Whether the reply comes back to the pick after it last disowned something."""
        return pick.letter in self._options.named_in(DISOWNS.split(self._text[pick.at :])[-1][:20_000])

    def _mention(self, at: int) -> Mention | None:
        return self._options.at_start_of(self._text[at : at + 2 * self._options.reach])

    def _cued(self, cues: list[Cue]) -> Iterator[Pick]:
        for cue in cues:
            hedge = _AFTER_CUE.match(self._text, cue.end)
            at = hedge.end() if hedge else cue.end
            mention = self._mention(at)
            lead_up = _CLAUSE_START.split(self._text[cue.sentence : cue.start])[-1]
            if mention is None:
                yield from [Pick(None, at)] if self._names_something_else(cue, at) else []
            elif stances.SUPPOSES.search(lead_up):
                continue
            elif cue.is_doubted or stances.is_about_another_case(lead_up, self._question):
                yield Pick(None, at)
            else:
                stands = self._stands(mention, at) and not self._begins_a_list(cue.end, at)
                yield Pick(mention.letter if stands else None, at, cue.is_final)

    def _names_something_else(self, cue: Cue, at: int) -> bool:
        """Whether a cue without an option gives another answer, and is no mere remark on the one given."""
        following = self._text[at : at + 200].partition("\n")[0]
        if cue.refers_back or cue.is_doubted or any(inner.sentence == 0 for inner in cues_in(following)):
            return False
        is_a_remark = re.match(r"(?:not )?(?:\w+ed|helpful|correct|consistent|medical|for|only)\b", following)
        return bool(not is_a_remark or stances.WITHDRAWS.match(following))

    def _begins_a_list(self, cue_end: int, at: int) -> bool:
        """Whether the line after this option is another one's."""
        end = self._text.find("\n", at)
        following = self._mention(end) if end > 0 else None
        if not following or not (following.is_whole_line or "\n" in self._text[cue_end:at]):
            return False
        return following.has_label and following.letter != getattr(self._mention(at), "letter", None)

    def _stands(self, mention: Mention, at: int) -> bool:
        """Whether the words right after it leave a pick standing."""
        if isinstance(self._options.choices, NumberedChoices) and not mention.has_words:
            # A number also begins a list or an amount.
            return mention.is_whole_line or bool(stances.REASON.match(mention.rest))
        below = self._text[at : at + self._options.reach].partition("\n")[2]
        if mention.is_whole_line:
            return not re.match(
                r"(?:no[.,:!]|(?:incorrect|wrong)[.:]? *$)", below, re.IGNORECASE | re.MULTILINE
            )
        if stances.CALLED_WRONG.match(mention.rest):
            return "?" not in mention.rest and stances.asks_for_the_exception(self._question)
        if stances.REASON.match(mention.rest) or not stances.DENIED.match(mention.rest):
            return True
        return stances.asks_for_the_exception(self._question)

    def _opening(self) -> Pick | None:
        """The option that the reply begins with, unless it only begins to go through them."""
        mention, at = self._mention(0), 0
        # "A:" also stands for "Answer:", after a question that began with "Q:".
        if (speaker := _SPEAKER.match(self._text)) and not (mention and mention.has_words):
            mention, at = self._mention(speaker.end()), speaker.end()
            return (
                Pick(mention.letter, at) if mention and mention.has_label and mention.is_whole_line else None
            )
        if mention is None or mention.letter is None or not self._stands(mention, at):
            return None
        if self._goes_through_options:
            return Pick(mention.letter, at) if self._is_set_apart(mention) else None
        if _ends_there(mention) or stances.CALLED_RIGHT.match(mention.rest):
            return Pick(mention.letter, at)
        if not _STARTS_WITH_A_LABEL.match(self._text) or not mention.has_label:
            return None
        may_be_reasoning = mention.has_words or mention.letter == "A"
        if may_be_reasoning and (
            stances.DISCUSSES.match(mention.rest) or self._affirmed() - {mention.letter}
        ):
            return None
        return Pick(mention.letter, at)

    def _is_set_apart(self, opening: Mention) -> bool:
        """Whether the first line stands before the list of options, and is not its first item."""
        others = [line for line in self._listed if line.start()]
        between = self._text[: others[0].start()].partition("\n")[2]
        turns = bool(stances.TURNS_TO_THE_REST.search(between))
        is_first = opening.letter == next(iter(self._options.choices))
        if not opening.is_whole_line:
            return turns and not is_first
        return (
            turns
            or any(line[1].upper() == opening.letter for line in others)
            or (bool(between) and not is_first)
        )

    def _affirmed(self) -> set[str]:
        """The options that the reply names without ruling them out."""
        plain = (
            s for s in sentences(self._text[:20_000]) if not stances.NEGATIVE.search(s) and " for " not in s
        )
        return {letter for sentence in plain for letter in self._options.named_in(sentence)}

    def _in_passing(self, since: int, is_alone: bool) -> Iterator[Pick]:
        """Picks without a cue: "B is correct", "I would choose B", and a last line that is only an option."""
        ends = [end.end() for end in SENTENCE_END.finditer(self._text)][-_MAX_STATEMENTS:]
        starts = [0, *(end for end in ends if not self._ends_a_label(end))]
        spans = [(a, b) for a, b in zip(starts, [*starts[1:], len(self._text)], strict=True) if b > since]
        spans = [(a, min(b, a + _LONGEST_SENTENCE)) for a, b in spans if self._text[a:b].strip()]
        for start, end in spans:
            if "?" not in self._text[start:end]:
                yield from self._called_right(start, end)
                yield from self._chosen(start, end, concludes=is_alone and (start, end) == spans[-1])
        last_line = self._text.rfind("\n") + 1
        mention = self._mention(last_line) if last_line > since else None
        if mention and mention.is_whole_line and self._closes(last_line, mention):
            yield Pick(mention.letter, last_line)

    def _ends_a_label(self, end: int) -> bool:
        """Whether this is the full stop of "B. Protamine", which doesn't end a sentence."""
        mention = self._mention(end - 2) if re.fullmatch(r" [A-Z]\.", self._text[end - 3 : end]) else None
        return bool(mention and mention.has_words)

    def _called_right(self, start: int, end: int) -> Iterator[Pick]:
        for found in stances.LETTER_CALLED_RIGHT.finditer(self._text, start, end):
            lead_up = _CLAUSE_START.split(self._text[start : found.start()])[-1]
            is_alone = not self._options.lettered_in(lead_up) - {found[1]}
            if found[1] in self._options.choices and is_alone and self._is_meant(lead_up):
                yield Pick(found[1], found.start())
        link = _LINK.match(self._text, start)
        at = link.end() if link else start
        if stances.CALLED_RIGHT.search(self._text[at : at + self._options.reach].partition("\n")[0]):
            mention = self._mention(at)
            if mention and mention.letter and stances.CALLED_RIGHT.match(mention.rest):
                yield Pick(mention.letter, at)

    def _chosen(self, start: int, end: int, concludes: bool) -> Iterator[Pick]:
        """Words alone pick an option only in a conclusion, since reasoning names them all."""
        indent = len(self._text[start:end]) - len(self._text[start:end].lstrip())
        start, sentence = start + indent, self._text[start + indent : end]
        for frame in (stances.CHOOSES, stances.CONCLUDES, *[stances.STATES] * concludes):
            for found in frame.finditer(sentence):
                mention = self._mention(start + found.end())
                lead_up = _CLAUSE_START.split(sentence[: found.end()])[-1]
                if not mention or not _ends_there(mention) or not self._is_meant(lead_up):
                    continue
                if frame is stances.STATES:
                    is_a_pick = len(lead_up.split()) > 2 and stances.is_from(self._question, lead_up, 1)
                else:
                    is_a_pick = concludes or found[0].startswith(("I ", "I'")) or mention.has_label
                if is_a_pick:
                    yield Pick(mention.letter, start + found.end())

    def _is_meant(self, lead_up: str) -> bool:
        return not stances.NEGATIVE.search(lead_up) and not stances.is_about_another_case(
            re.sub(r"\bgo(?:ing)? with\b", "", lead_up, flags=re.IGNORECASE), self._question
        )

    def _closes(self, last_line: int, mention: Mention) -> bool:
        """Whether the last line is a pick, and not the end of a list."""
        above = self._text[:last_line].rstrip().rpartition("\n")[2]
        if above.endswith(":") and (
            stances.NEGATIVE.search(above) or stances.TURNS_TO_THE_REST.search(above)
        ):
            return False
        labels = [line[1].upper() for line in self._listed if line.start() < last_line]
        previous = self._options.at_start_of(above)
        if previous and previous.is_whole_line and previous.letter != mention.letter and not labels:
            # Two lone options at the very start have to conflict; further down they are a list.
            return self._text.startswith(above)
        return not mention.has_words or mention.letter in labels or not labels


def _ends_there(mention: Mention) -> bool:
    """Whether the sentence says no more of the option than a reason."""
    return mention.is_whole_line or mention.rest[0] in ".!" or bool(stances.REASON.match(mention.rest))


def evident_letter(text: str) -> str | None:
    """The letter of "B) Metformin", when the options are not known."""
    match = re.fullmatch(r"(?:[Oo]ption )?[(\[]?([A-Ja-j])(?:[)\]]|(\.)) ([^\W\d_][^\n.,;:]{0,80})\.?", text)
    if match is None or (match[2] and (match[3][0].islower() or SPECIES.match(match[3]))):
        return None
    is_open = re.search(r"\b(?:or|and|not|wrong|incorrect)\b|\b[A-Ja-j]\)", match[3])
    return None if is_open else match[1].upper()
