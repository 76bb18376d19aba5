"""The one option that a reply picks. Every statement of a pick is gathered, and they have to agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from uasef_guard.answers.cues import RETRACTION, SENTENCE_END, Cue, cues_in, sentences
from uasef_guard.answers.mentions import SPECIES, Mention, Options
from uasef_guard.answers.options import Choices, must_pick

_HEDGE = r"(?:(?:most |very )?(?:likely|probably|clearly|definitely|therefore|thus|indeed|still),? )"
_AFTER_CUE = re.compile(rf"[\s,]*+{_HEDGE}{{0,2}}", re.IGNORECASE)
# What follows one of these is picked, if the sentence ends with it.
_CHOOSES = re.compile(
    r"\b(?:I(?: would|'d| will|'ll|'m| am)? (?:choose|pick|select|go(?:ing)? with|say|give|recommend|answer)"
    r"|(?:it|this|that)(?: is|'s| must be| has to be| should be)|(?:corresponds? to|matches|leaves|points to)"
    r"|the (?:most \w+|best|correct)(?: [\w'-]+){1,12}? (?:is|would be))"
    rf":? {_HEDGE}?",
    re.IGNORECASE,
)
_IS_RIGHT = (
    rf"(?:is|would be|seems) (?:also )?{_HEDGE}?(?:also )?(?:the )?"
    r"(?:correct|right|best|better|answer|most (?:appropriate|likely))"
    r"(?: (?:answer|option|choice|one))?(?: here| too)?(?=[.,;:!]|$| because| since| as )"
)
_CALLED_RIGHT = re.compile(
    rf"[ ,]*+{_IS_RIGHT}|[ .:(–—-]++(?:this is )?(?:correct|✓|✅)(?:[.):,]|$)", re.IGNORECASE
)
_LETTER_CALLED_RIGHT = re.compile(
    rf"(?<![\w-])(?<![Vv]itamin )(?<!epatitis )([A-Z])\)? (?i:{_IS_RIGHT})", re.MULTILINE
)
_CALLED_WRONG = re.compile(
    r"\?|[ .,:(–—-]*+(?:(?:this|that|it|which) )?(?:(?:is|would be) )?(?:incorrect|wrong|no[.,!]|no$|❌)"
    r"|[ ,]*+(?:but|though|although) (?:that|this|it)(?: is|'s) (?:not|wrong|incorrect)",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"[^.,;\n]{0,80}?\b(?:(?:is|would|does|will|should|can) ?(?:not|n't)|(?:is|be) (?:incorrect|wrong"
    r"|contraindicated|unlikely|inappropriate|ineffective|ruled out|tempting|a distractor))\b",
    re.IGNORECASE,
)
_REASON = re.compile(r"[,;]? ?\(?(?:because|since|as|which)\b", re.IGNORECASE)
_NEGATIVE = re.compile(
    r"\b(?:not|no|never|nor|neither|if|unless|whether|least|except|wrong|incorrect|rul\w+ out|unlike|whereas"
    r"|while|for|might|tempting|some|were)\b|n't",
    re.IGNORECASE,
)
_KEEPS_OPEN = re.compile(
    r"\b(?:(?:could|may|might|can) (?:also |equally )?be (?:correct|right|the answer|argued|valid)"
    r"|(?:also|equally) (?:be )?(?:correct|right|valid|possible|acceptable|plausible|likely)"
    r"|(?:could|may|might) also be|alternatively|both [A-Z] and|either [A-Z] or)\b|^or\b",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\bif\b[^.]*\b(?:were|had been)\b", re.IGNORECASE)
_TURNS_TO_THE_REST = re.compile(r"\b(?:others?|rest|remaining|incorrect|wrong|why|explanation)\b", re.I)
_ASKS_FOR_THE_EXCEPTION = re.compile(
    r"\b(?:not|except|least|incorrect|false|contraindicated|avoided)\b[^.?\n]{0,200}+(?:[?:]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_STARTS_WITH_A_LABEL = re.compile(r"\W*(?:option |choice )?\W?\w{1,2}\b", re.IGNORECASE)
_OPTION_LINE = re.compile(r"^(?:[-•*] )?(?:[Oo]ption )?\(?([A-Za-z]|\d{1,2})[.):] ", re.MULTILINE)
# A reply that states more picks than this is going round in circles.
_MAX_STATEMENTS = 200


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
    if text in choices and must_pick(choices):
        return Pick(text, 0)
    reply = _Reply(text, Options(choices), question)
    stated = reply.statements()
    if not stated or stated[0].letter is None or len({pick.letter for pick in stated}) > 1:
        return None
    return None if reply.takes_back(stated[0]) else stated[0]


class _Reply:
    def __init__(self, text: str, options: Options, question: str) -> None:
        self._text, self._options, self._question = text, options, question
        self._listed = list(_OPTION_LINE.finditer(text))
        self._goes_through_options = len({line[1].upper() for line in self._listed}) > 1

    def statements(self) -> list[Pick]:
        """Those that count, in order. A final answer overrules what came before it."""
        cues = cues_in(self._text)
        if len(cues) > _MAX_STATEMENTS:
            return []
        cued = list(self._cued(cues))
        finals = [pick.at for pick in cued if pick.is_final]
        if finals:
            stated, since = [pick for pick in cued if pick.at >= finals[0]], finals[0]
        else:
            since = min((pick.at for pick in cued if pick.letter), default=0)
            opening = self._opening()
            stated = [pick for pick in cued if pick.at >= since] + ([opening] if opening else [])
        if must_pick(self._options.choices):
            stated += self._in_passing(since, is_alone=not stated)
        return sorted(stated, key=lambda pick: pick.at)

    def takes_back(self, pick: Pick) -> bool:
        """Whether what follows the pick rejects it, or keeps another option open."""
        after, others = self._text[pick.at :], self._options.choices.keys() - {pick.letter}
        if (retraction := RETRACTION.search(after)) and others & self._options.named_in(
            after[retraction.start() :][:300]
        ):
            return True
        rejected = (
            rf"(?<![\w-]){pick.letter}\)? (?:is|would be) (?:incorrect|wrong|not (?:correct|right|the))\b"
        )
        if re.search(rejected, after) and not self._asks_for_the_exception():
            return True
        return any(others & self._options.named_in(s) for s in sentences(after) if _KEEPS_OPEN.search(s))

    def _mention(self, at: int) -> Mention | None:
        return self._options.at_start_of(self._text[at : at + 2 * self._options.reach])

    def _cued(self, cues: list[Cue]) -> Iterator[Pick]:
        for cue in cues:
            hedge = _AFTER_CUE.match(self._text, cue.end)
            at = hedge.end() if hedge else cue.end
            mention = self._mention(at)
            if mention is None:
                is_a_remark = cue.refers_back or self._text.startswith("⟦", at) or self._begins_a_cue(at)
                yield from [] if is_a_remark or cue.is_doubted else [Pick(None, at)]
            elif cue.is_doubted and _SUPPOSES.search(self._text, cue.sentence, cue.start):
                continue
            elif cue.is_doubted or self._begins_a_list(cue.end, at):
                yield Pick(None, at)
            else:
                yield Pick(mention.letter if self._stands(mention) else None, at, cue.is_final)

    def _begins_a_cue(self, at: int) -> bool:
        return any(cue.sentence == 0 for cue in cues_in(self._text[at : at + 200]))

    def _begins_a_list(self, cue_end: int, at: int) -> bool:
        """Whether the line after this option is another one's."""
        end = self._text.find("\n", at)
        following = self._mention(end) if end > 0 else None
        if not following or not (following.is_whole_line or "\n" in self._text[cue_end:at]):
            return False
        return following.has_label and following.letter != getattr(self._mention(at), "letter", None)

    def _stands(self, mention: Mention) -> bool:
        """Whether the rest of its sentence leaves a pick standing."""
        if not must_pick(self._options.choices):
            return mention.is_whole_line or (mention.has_label and mention.has_words)
        if _REASON.match(mention.rest) and not _CALLED_WRONG.match(mention.rest):
            return True
        is_denied = _CALLED_WRONG.match(mention.rest) or _DENIED.match(mention.rest)
        return not is_denied or (mention.rest[0] != "?" and self._asks_for_the_exception())

    def _asks_for_the_exception(self) -> bool:
        return bool(_ASKS_FOR_THE_EXCEPTION.search(self._question[-5000:]))

    def _opening(self) -> Pick | None:
        """The option that the reply begins with, unless it only begins to go through them."""
        mention = self._mention(0)
        if mention is None or mention.letter is None or not self._stands(mention):
            return None
        if self._goes_through_options:
            others = [line for line in self._listed if line.start()]
            between = self._text[: others[0].start()].partition("\n")[2]
            is_first = mention.letter == next(iter(self._options.choices))
            is_set_apart = _TURNS_TO_THE_REST.search(between) if is_first else between
            is_named_again = any(line[1].upper() == mention.letter for line in others)
            is_pick = (mention.is_whole_line and (is_set_apart or is_named_again)) or (
                not is_first and _TURNS_TO_THE_REST.search(between)
            )
            return Pick(mention.letter, 0) if is_pick else None
        ends_there = mention.is_whole_line or mention.rest[0] in ".!" or _REASON.match(mention.rest)
        if ends_there or _CALLED_RIGHT.match(mention.rest):
            return Pick(mention.letter, 0)
        # "A:" also stands for "Answer:", after a question that began with "Q:".
        is_a_speaker = mention.letter == "A" and mention.closer == ":" and not mention.has_words
        if not mention.has_label or is_a_speaker or not _STARTS_WITH_A_LABEL.match(self._text):
            return None
        is_doubtful = mention.has_words or mention.letter == "A"
        return None if is_doubtful and self._speaks_for_another(mention.letter) else Pick(mention.letter, 0)

    def _speaks_for_another(self, letter: str) -> bool:
        plain = (sentence for sentence in sentences(self._text[:5000]) if not _NEGATIVE.search(sentence))
        return any(self._options.named_in(sentence) - {letter} for sentence in plain)

    def _in_passing(self, since: int, is_alone: bool) -> Iterator[Pick]:
        """Picks without a cue: "B is correct", "I would choose B", and a last line that is only an option."""
        starts = [0, *(end.end() for end in SENTENCE_END.finditer(self._text))]
        spans = [(a, b) for a, b in zip(starts, [*starts[1:], len(self._text)], strict=True) if b > since]
        spans = [(a, b) for a, b in spans if self._text[a:b].strip()][-_MAX_STATEMENTS:]
        for start, end in spans:
            sentence = self._text[start:end]
            for found in _LETTER_CALLED_RIGHT.finditer(sentence[:1000]):
                if found[1] in self._options.choices:
                    before = sentence[: found.start()].rpartition(", so ")[2]
                    is_sure = not _NEGATIVE.search(before) and not self._options.lettered_in(before) - {
                        found[1]
                    }
                    yield from [Pick(found[1], start + found.start())] if is_sure else []
            is_last = (start, end) == spans[-1]
            yield from self._in_sentence(start, sentence, is_last and is_alone)
        last_line = self._text.rfind("\n") + 1
        mention = self._mention(last_line) if last_line > since else None
        if mention and mention.is_whole_line and self._closes(last_line, mention):
            yield Pick(mention.letter, last_line)

    def _in_sentence(self, start: int, sentence: str, concludes: bool) -> Iterator[Pick]:
        """Words alone pick an option only in a conclusion, since reasoning names them all."""
        linking = re.match(r"\s*(?:(?:so|thus|therefore|hence|but|however),? )?", sentence, re.IGNORECASE)
        at = start + (linking.end() if linking else 0)
        if re.search(
            "correct|right|best|better|answer|most |✓|✅", self._text[at : at + self._options.reach], re.I
        ):
            mention = self._mention(at)
            if mention and mention.letter and _CALLED_RIGHT.match(mention.rest):
                yield Pick(mention.letter, at)
        for found in _CHOOSES.finditer(sentence[:1000]):
            mention = self._mention(start + found.end())
            clause = re.split(r",? (?:so|but|therefore) ", sentence[: found.end()])[-1]
            is_own_view = found[0].startswith(("I ", "I'"))
            if not mention or _NEGATIVE.search(clause.replace(" for th", " ")) or "?" in sentence:
                continue
            ends_there = mention.is_whole_line or mention.rest[0] in ".!" or _REASON.match(mention.rest)
            is_a_pick = concludes or is_own_view or (mention.has_label and not mention.has_words)
            if is_a_pick and (ends_there or (mention.has_label and mention.closer == ".")):
                yield Pick(mention.letter, start + found.end())

    def _closes(self, last_line: int, mention: Mention) -> bool:
        """Whether the last line is a pick, and not the end of a list."""
        above = self._text[:last_line].rstrip().rpartition("\n")[2]
        if (above.endswith(":") and _NEGATIVE.search(above)) or _TURNS_TO_THE_REST.search(above[-40:]):
            return False
        if not mention.has_words:
            return True
        labels = [line[1].upper() for line in self._listed if line.start() < last_line]
        previous = self._options.at_start_of(above)
        if previous and previous.is_whole_line and previous.letter != mention.letter and not labels:
            return last_line == len(above) + 1
        return mention.letter in labels or not labels


def evident_letter(text: str) -> str | None:
    """The letter of "B) Metformin", when the options are not known."""
    match = re.fullmatch(r"(?:[Oo]ption )?[(\[]?([A-Ja-j])(?:[)\]]|(\.)) ([^\W\d_][^\n.,;:]{0,80})\.?", text)
    if match is None or (match[2] and (match[3][0].islower() or SPECIES.match(match[3]))):
        return None
    is_open = re.search(r"\b(?:or|and|not|wrong|incorrect)\b|\b[A-Ja-j]\)", match[3])
    return None if is_open else match[1].upper()
