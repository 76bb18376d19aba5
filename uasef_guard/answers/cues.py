"""The words with which a reply announces its answer, and the sentences around them. Text is unmarked."""

import re
from dataclasses import dataclass

from uasef_guard.answers.markup import BOX

_KIND = "final|correct|right|best|most (?:likely|appropriate|accurate|suitable)"
_ENGLISH = (
    rf"\b(?:(?:(?:{_KIND}) ){{0,2}}answer(?:[ _](?:choice|option))?"
    rf"|(?:{_KIND}|the|my|selected) (?:option|choice|one(?= is))|ans|final decision)"
    r"(?: (?:here|then|therefore|to (?:this|the|your) question|in this case))?"
    r"""["']? ?(?:(?:is|(?:would|should|must|will) be|remains)\b ?:?|[:=→]|[-–—] |->)"""
)
_LATIN = (
    r"\b(?:res?p(?:uesta|osta)|risposta|réponse|antwort|antwoord|odpowiedź|cevap|jawaban|đáp án|ответ)"
    r"(?: (?:final|finale|correcta|correta|correcte|corretta))? ?(?::|(?:es|é|è|est|ist|lautet|is)\b ?:?)"
)
_OTHER = r"(?:答案|正解|回答|答え|정답|(?<!\w)답변?|الإجابة|उत्तर) ?(?::|(?:是|为|為|は|은|选) ?:?)|故选|^选"
_CUE = re.compile(rf"{_ENGLISH}|{_LATIN}|{_OTHER}|{BOX}", re.IGNORECASE)
_IS_FINAL = re.compile(rf"final|_choice|{BOX}", re.IGNORECASE)
_DOUBT = re.compile(
    # Denied or supposed, someone else's, quoted, or called wrong.
    r"(?:\b(?:not|never|cannot|doubt|whether|if|unless|unsure|suppose|assum\w+|says?|said|argue|claims?"
    r"|thought|might|may|could|tempt\w+|initially|avoid|many|some|students|others|people|they)|n't)\b[\w ']*$"
    r"|\b(?:unless|were)\b[^.:;,]*,?[\w ]{0,12}$|\w's $"
    r"""|(?:^| )['"“]$(?<!^")(?<![{,] ")"""
    r"|\b(?:wrong|incorrect|another|other|alternative|possible|second|next|initial|first|previous|common"
    r"|worst|least|(?:least|less) \w+|tempting|example|sample|your|falsche)[ -]$|(?:错误|不|誤|오)$",
    re.IGNORECASE,
)
_OWN_VIEW = re.compile(r"\bI(?: would|'d| will)? say\b", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"(?:[\W\d]|\b(?:so|thus|therefore|hence|then|and|the|my|our|a|short|in|conclusion|summary|overall|finally"
    r"|i|think|believe|that|would|say|based on (?:this|the above)|la|le|die|richtige)\b"
    r"|最终|正确|所以|因此|최종)*+",
    re.IGNORECASE,
)
_REFERS_BACK = re.compile(r"\b(?:this|that|makes? it the|it is the|why(?: \w+){0,3}) $", re.IGNORECASE)
_REACH = 120

SENTENCE_END = re.compile(
    r"(?<!\b[A-Za-z]\.[a-z])(?<!\bvs)(?<!\bDr)(?<!\bSt)(?<!\bapprox)(?:[.!?](?= )(?! [a-z])|[.!?]$)|。|\n",
    re.MULTILINE,
)
RETRACTION = re.compile(
    r"\b(?:wait|actually|on (?:reflection|second thoughts?)|correction|I meant?|scratch that|sorry|oops"
    r"|reconsider\w*|chang\w+ my|my mistake|I was wrong|or rather|just kidding|hmm+|hold on"
    r"|never mind|I mis(?:read|spoke|added|counted|calculated)"
    r"|on (?:closer|further) \w+|I take (?:that|it) back|make that|(?:ignore|disregard"
    r"|forget) (?:that|the above)"
    r"|espera|perdón|pardon|warte|korrektur)\b|不对|等等|更正|訂正|정정",
    re.IGNORECASE,
)
DISOWNS = re.compile(
    r"\b(?:(?:wait|hmm+|no|oops|sorry|actually)\W{1,3}(?:no\W{1,3})?(?:that|this)(?: is|'s| was)"
    r" (?:wrong|incorrect|not (?:right|correct))|wait,? no|no,? wait|scratch that|I was wrong"
    r"|I take (?:that|it) back)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cue:
    """Words that announce an answer, such as "the answer is".

    Attributes:
        sentence: Where its sentence starts.
        is_doubted: It is denied, supposed, or someone else's.
        opens_sentence: Nothing before it narrows it, as "As to driving, the answer is" would.
        refers_back: It speaks of an answer given before, as "this answer is based on" does.
    """

    start: int
    end: int
    sentence: int
    is_final: bool
    is_doubted: bool
    opens_sentence: bool
    refers_back: bool


def cues_in(text: str) -> list[Cue]:
    cues = []
    for match in _CUE.finditer(text):
        start = match.start()
        near = text[max(0, start - _REACH) : start]
        before = near[max((end.end() for end in SENTENCE_END.finditer(f"{near}X")), default=0) :]
        cues.append(
            Cue(
                start,
                match.end(),
                sentence=start - len(before),
                is_final=bool(_IS_FINAL.search(match[0])),
                is_doubted=bool(_DOUBT.search(_OWN_VIEW.sub("", before))),
                opens_sentence=len(before) < _REACH and bool(_LEAD_IN.fullmatch(before)),
                refers_back=bool(_REFERS_BACK.search(before)) and not match[0].lower().startswith("the"),
            )
        )
    return cues


def is_a_correction(text: str, cue: Cue) -> bool:
    """Whether all that leads up to the cue takes something back, as in "Sorry, the answer is"."""
    lead_up, retractions = RETRACTION.subn("", text[cue.sentence : cue.start])
    return bool(retractions and _LEAD_IN.fullmatch(lead_up))


def after_cue(text: str) -> str | None:
    """What follows the last "the answer is", or the like."""
    ends = [cue.end for cue in cues_in(text) if not cue.refers_back]
    return text[ends[-1] :].strip() if ends else None


def sentences(text: str) -> list[str]:
    return [sentence for part in SENTENCE_END.split(text) if (sentence := part.strip())]
