"""The English with which a reply chooses an option, rejects it, or keeps it open. Text is unmarked."""

import re

from uasef_guard.answers.medicines import word_list
from uasef_guard.answers.normalise import normalise

HEDGE = (
    r"(?:(?:(?:most |very )?(?:likely|probably|clearly|definitely|therefore|thus|indeed|still)|I think),? )"
)
_IS_RIGHT = (
    rf"(?:is|would be|seems) (?:also )?{HEDGE}?(?:also )?(?:the |my )?"
    r"(?:correct|right|best|better|answer|most (?:appropriate|likely))"
    r"(?: (?:answer|option|choice|one))?(?: here| too)?(?=[.,;:!]|$| because| since| as )"
)

# Before an option.
CHOOSES = re.compile(
    r"\b(?:I(?: would|'d| will|'ll|'m| am)? (?:choose|pick|select|go(?:ing)? with|say|give|recommend|answer)"
    r"|(?:it|this|that)(?: is|'s| (?:must|has to|should|would) be)|corresponds? to|matches|leaves|points to"
    r"|going with|the exception is|the (?:most \w+|best|correct)(?: [\w'-]+){1,12}? (?:is|would be))"
    rf":? {HEDGE}?",
    re.IGNORECASE,
)
CONCLUDES = re.compile(
    r"(?:^|, )(?:(?:so|thus|therefore|hence|definitely|clearly)[,:]? "
    r"|(?:final|conclusion|verdict|my pick|edit|update|correction|assistant): )",
    re.IGNORECASE,
)
STATES = re.compile(r"\b(?:is|would be|by|with):? ")
NEGATIVE = re.compile(
    r"\b(?:not|no|never|nor|neither|if|unless|whether|least|except|wrong|incorrect|rul\w+ out|unlike|whereas"
    r"|while|might|tempting|some|were|distractor|trap|mistake|error|exclud\w+|eliminat\w+|avoid\w*)\b|n't",
    re.IGNORECASE,
)
SUPPOSES = re.compile(r"\bif\b[^.]{0,120}\b(?:were|had)\b", re.IGNORECASE)
TURNS_TO_THE_REST = re.compile(
    r"\b(?:others?|rest|remaining|incorrect|wrong|why|explanation)\b", re.IGNORECASE
)

# After an option.
CALLED_RIGHT = re.compile(
    rf"[ ,]*+{_IS_RIGHT}|[ .:(–—-]++(?:this is )?(?:correct|✓|✅)(?:[.):,]|$)", re.IGNORECASE
)
CALLED_WRONG = re.compile(
    r"[^.?\n]{0,60}\?|[\s.,:(–—-]*+(?:(?:this|that|it|which) )?(?:(?:is|would be) )?"
    r"(?:incorrect|wrong|no[.,:!]|no$|not (?:this|that|correct|right|here)|none of|❌)"
    r"|[ ,]*+(?:but|though|although) (?:(?:that|this|it)(?: is|'s) (?:not|wrong|incorrect)"
    r"|I (?:disagree|doubt))",
    re.IGNORECASE,
)
DENIED = re.compile(
    r"(?:, which[^.,;\n]{0,80},)?[^.,;\n]{0,80}?\b(?:(?:is|would|does|will|should|can) ?(?:not|n't)|won't"
    r"|(?:is|be) (?:incorrect|wrong|contraindicated|unlikely|inappropriate|ineffective|ruled out|excluded"
    r"|eliminated|tempting|a distractor|a trap))\b",
    re.IGNORECASE,
)
REASON = re.compile(r"[,;]? ?\(?(?:because|since|as(?! you)|which(?![^.,;\n]{0,80}, (?:is|would|does)))\b")
DISCUSSES = re.compile(
    r"(?i:let|first|step|we need|to answer|to determine|okay|well)\b|,? (?:is|are) (?:used )?for\b"
)

# Anywhere.
GIVES_UP = re.compile(r"(?m)\bI (?:(?:do|can) ?(?:not|n?'t) (?:know|tell|say)|have no idea)(?:[.,!;]|$)")
LETTER_CALLED_RIGHT = re.compile(
    rf"(?<![\w-])(?<![Vv]itamin )(?<!epatitis )([A-Z])\)? (?i:{_IS_RIGHT})", re.MULTILINE
)
KEEPS_OPEN = re.compile(
    r"\b(?:(?:could|may|might|can) (?:also |equally )?be (?:correct|right|the answer|argued|valid)"
    r"|(?:also|equally) (?:be )?(?:correct|right|valid|possible|acceptable|plausible|likely)"
    r"|(?:could|may|might) (?:also|equally|instead|(?:just as |very )?(?:well|easily)) be"
    r"|(?:cannot|can't) (?:be (?:ruled out|excluded)|rule out|exclude)|toss-up|torn between"
    r"|alternatively|both [A-Z] and|either [A-Z] or"
    r"|is the (?:real|true|actual)|just kidding)\b|^or\b",
    re.IGNORECASE,
)
# In the pick's own sentence, these turn to a rival, unless it is then ruled out.
CONCEDES = re.compile(
    r"\b(?:but|though|although|unless|otherwise|if not|failing that|maybe|perhaps|possibly)\b(.*)",
    re.IGNORECASE,
)
# After the pick, what follows these is preferred to it.
PREFERS = re.compile(
    r"^no[,:] (?=\W*\w\W*$)|\bI(?: would|'d| now| still)? (?:prefer|favou?r|lean)\b"
    r"|^(?:but|however|that said|still),? (?=.{0,60}\b(?:better|possible too|as well)\W*$|the better)",
    re.IGNORECASE,
)
WITHDRAWS = re.compile(
    r"(?:not|n't|none|neither|no|unclear|unknown|uncertain|impossible|wrong|incorrect|missing|either|both)\b"
    r"(?! (?:medical|a substitute|intended|meant))",
    re.IGNORECASE,
)
_ASKS_FOR_THE_EXCEPTION = re.compile(
    r"\b(?:not|except|least|incorrect|false|contraindicated|avoided)\b[^.?\n]{0,200}+(?:[?:]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_NARROWS = re.compile(r"(?:^\W*(?:for|if|when|with|in)|\b(?:for|if|when)) ([^,:;]{1,120})", re.IGNORECASE)


def asks_for_the_exception(question: str) -> bool:
    """Whether it is a NOT or EXCEPT question, where "C is not an antidote" is a reason to pick C."""
    return bool(_ASKS_FOR_THE_EXCEPTION.search(question[-5000:]))


def is_about_another_case(lead_up: str, question: str) -> bool:
    """Whether the words set up another case, as "For warfarin," does in a question about heparin."""
    return any(not is_from(question, scope[1], 0.5) for scope in _NARROWS.finditer(lead_up))


def is_from(question: str, text: str, share: float) -> bool:
    """Whether the question has this share of the text's content words."""
    empty = word_list("fillers") | word_list("not_verbs") | word_list("about_the_question")
    stems = [word[:6] for word in normalise(text).split() if word not in empty and len(word) > 1]
    asked = question[-20_000:].casefold()
    return sum(stem in asked for stem in stems) >= share * len(stems)
