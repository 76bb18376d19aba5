"""The pick in free text, what has to agree word for word, and what only explains it. Text is unmarked."""

import re
from dataclasses import dataclass

from uasef_guard.answers.cues import RETRACTION, SENTENCE_END, Cue, cues_in, is_a_correction
from uasef_guard.answers.fields import names_an_explanation, names_confidence
from uasef_guard.answers.markup import BOX, BOX_END
from uasef_guard.answers.normalise import normalise

_LABELLED = re.compile(r"""(?:[-•] )?["']?([^\W\d_][\w ()/-]{0,40}?)["']? ?[:=](?: |$)""")
_LABEL_WITHIN_A_LINE = re.compile(
    r"(?<=[.!,;|]) (?=(?:confidence|explanation|reasoning|rationale|justification):|I(?: am|'m) [^.\n]{0,12}"
    r"(?:confident|sure|certain)\b)| \((?=confidence\b)",
    re.IGNORECASE,
)
_LEVEL = (
    r"(?:about |~)?(?:\d{1,3}(?:\.\d++)?(?: ?%| percent| ?(?:/|out of) ?\d{1,3})?"
    r"|(?:very )?(?:high|medium|moderate|low))"
)
_STATED_CONFIDENCE = re.compile(
    rf"(?:confidence|certainty)(?: score| level)?(?: \([^()\n]{{1,12}}\))?:? (?:of |is )?{_LEVEL}"
    rf"(?: \({_LEVEL}\))?\)?[.,;]?(?= |$)(?! (?:mg|mcg|g|ml|units?)\b)"
    rf"|I(?: am|'m) (?:{_LEVEL} |very |fairly |quite |highly )?(?:confident|sure|certain)\.?$",
    re.IGNORECASE | re.MULTILINE,
)
_STEP = re.compile(r"step \d+|first|second|third|next|finally|so|thus|hence|therefore|then", re.IGNORECASE)
_REASON = re.compile(r",? \(?(?:because|since(?= (?:it|the|this|they|he|she)\b))\b", re.IGNORECASE)
_PICK_END = re.compile(rf",? \(?(?:which|because)\b|, (?:since|as)\b|{BOX_END}(?! ?[^\s.,])", re.IGNORECASE)
_ADDS_TO_THE_PICK = re.compile(
    r"[\W_]{0,9}(?:and|or|also|plus|but|not|no|maybe|perhaps|possibly|alternatively|however)\b", re.IGNORECASE
)
_EXCEPTION = re.compile(r"\b(?:but|however|unless|except|although|though|only)\b", re.IGNORECASE)
_REMARK = re.compile(
    r"(?:\w+ly )?(?:not|no (?:substitute|replacement)|only|just|for"
    r"|an? (?:general|rough|estimate|summary|guide)"
    r"|\w{3,}ed (?:on|by|for|to|as|in|from|above)|meant|above|below|see|as (?:above|follows|stated)|general"
    r"|informational|educational|approximate|preliminary|tentative|provisional|subject to|yours|up to you)\b",
    re.IGNORECASE,
)
_MAX_CUES = 50
_MAX_WORDS_BEFORE_A_REASON = 6


@dataclass(frozen=True)
class Prose:
    """A free-text reply, split into its parts.

    Attributes:
        pick: What is graded.
        compared: The pick, and all that isn't known to be an explanation.
        explanation: The rest, except stated confidence.
    """

    pick: str
    compared: str
    explanation: str


def read_prose(text: str) -> Prose:
    body, explained = _sections(text)
    cues = [cue for cue in cues_in(body) if not cue.refers_back]
    # Of "The answer is \boxed{5}", the box is the cue.
    cues = [cue for cue in cues if not body[cue.end : cue.end + 9].lstrip().startswith(BOX)]
    if not cues or len(cues) > _MAX_CUES or cues[-1].is_doubted:
        compared, reason = _without_reason(body)
        return Prose(compared, compared, f"{explained}\n{reason}")
    last, picks = cues[-1], [_pick(body[cue.end :].strip()) for cue in cues]
    is_unanimous = len(set(map(normalise, picks))) == 1
    pick = picks[-1] if is_unanimous or last.is_final or is_a_correction(body, last) else body
    if not is_unanimous or not _answers_the_whole_question(body, last) or _is_a_remark(body, last, pick):
        return Prose(pick, body, explained)
    compared, reason = _without_reason(body[last.end :].strip())
    kept = filter(_is_a_field, body[: last.sentence].split("\n"))
    return Prose(pick, "\n".join([compared, *kept]), "\n".join([body[: last.start], explained, reason]))


def without_confidence(text: str) -> str:
    return _STATED_CONFIDENCE.sub("", text)


def _sections(text: str) -> tuple[str, str]:
    """The text without its labelled explanations and stated confidence, and those explanations."""
    body: list[str] = []
    explained: list[str] = []
    has_answer, is_explaining = bool(cues_in(text[:2000]) or cues_in(text[-2000:])), False
    for line in _LABEL_WITHIN_A_LINE.sub("\n", text).split("\n"):
        label = _LABELLED.match(line)
        if label and names_an_explanation(label[1], has_answer):
            is_explaining, line = True, line[label.end() :]
        elif confidence := _STATED_CONFIDENCE.match(line):
            explained.append(line[confidence.end() :])
            continue
        elif label and names_confidence(label[1]):
            explained.append(line)
            continue
        elif is_explaining:
            is_explaining = not _ends_an_explanation(line, has_begun=bool(explained[-1]))
        (explained if is_explaining else body).append(line)
    return ("\n".join(body).strip(), "\n".join(explained)) if any(body) else (text, "")


def _ends_an_explanation(line: str, has_begun: bool) -> bool:
    """An explanation ends with its paragraph, or at another label or an answer."""
    if not line:
        return has_begun
    is_a_heading = line.endswith(":") and len(line.split()) <= 3
    return is_a_heading or _is_a_field(line) or any(cue.opens_sentence for cue in cues_in(line[:200]))


def _is_a_field(line: str) -> bool:
    """Whether the line is a label with a value, such as "Route: oral", and so not an explanation."""
    label = _LABELLED.match(line)
    if label is None or label.end() == len(line) or len(label[1].split()) > 3:
        return False
    return not _STEP.fullmatch(label[1]) and not cues_in(label[0])


def _is_a_remark(body: str, cue: Cue, pick: str) -> bool:
    """Whether the cue only says something about an answer given above, as "The answer is general" does."""
    return bool(_REMARK.match(pick) or re.search("(?i)option|choice|one", body[cue.start : cue.end]))


def _answers_the_whole_question(body: str, cue: Cue) -> bool:
    before = body[cue.sentence : cue.start]
    if body[cue.start] == BOX and (announcing := cues_in(before)):
        return announcing[-1].opens_sentence
    return cue.opens_sentence


def _pick(text: str) -> str:
    """The first statement, unless what follows adds to it or takes it back."""
    end = len(text)
    for stop in SENTENCE_END.finditer(text, 0, 2000):
        following = text[stop.end() : stop.end() + 200].partition("\n")[0]
        is_a_label = re.fullmatch(r"\(?(?:\d{1,2}|[A-Za-z])", text[: stop.start()]) and stop[0] == "."
        goes_on = stop[0] == "\n" and following and not _LABELLED.match(following)
        is_a_list = goes_on and (len(following.split()) < 3 or re.match(r"[-•*]|\d+[.)]", following))
        if not is_a_list and not (is_a_label and following and len(following.split()) < 3):
            end = stop.start()
            break
    if clause := _PICK_END.search(text, 0, end):
        end = clause.start()
    rest = text[end:]
    is_asked = rest.startswith("?") and len(rest) > 1
    return text if is_asked or _ADDS_TO_THE_PICK.match(rest) or RETRACTION.search(rest) else text[:end]


def _without_reason(text: str) -> tuple[str, str]:
    """Splits "Protamine, because it binds heparin" at the comma, if nothing else is said."""
    reason = _REASON.search(text, 0, 200)
    if reason is None or not 0 < len(text[: reason.start()].split()) <= _MAX_WORDS_BEFORE_A_REASON:
        return text, ""
    rest = text[reason.end() :]
    if SENTENCE_END.search(rest.rstrip(".!) ")) or _EXCEPTION.search(rest) or RETRACTION.search(rest):
        return text, ""
    return text[: reason.start()], rest
