"""Differences that keep two answers apart, whatever a model says. The rules read normalised text."""

import re
from itertools import pairwise

_NEGATION = re.compile(
    r"no|not|non|none|never|neither|nor|nothing|without|cannot|false|negative|absent|absence|unlikely|except"
    r"|(?:do|does|did|is|are|was|were|ca|wo|has|have|had|should|would|could|must|need)nt|instead|rather"
    r"|(?:avoid|stop|withh[eo]ld|h[eo]ld|discontinu|ceas|omit|skip|refrain|contraindicat|exclud|lack)\w{0,4}"
    r"|den(?:y|ies|ied)|rule[sd]?|free|\w*[不无無没沒非否别勿未禁]\w*"
    r"|nicht|kein\w{0,2}|ohne|pas|sans|jamais|sin|nunca|não|sem|не|нет|без"
)
_WORDS_OF_DOSES = (
    "once twice thrice half double triple quarter dozen hundred thousand million billion",
    "hourly daily nightly weekly monthly yearly annually biweekly alternate qd od bd bid tid tds qid qds prn",
    "ng mcg μg ug mg g kg ml l dl mmol μmol mol meq iu unit units mmhg kpa mm cm celsius fahrenheit",
    "milligram milligrams microgram micrograms gram grams",
)
_DOSE_WORDS = frozenset(" ".join(_WORDS_OF_DOSES).split())
_CHINESE_AMOUNT = re.compile("[零一二两三四五六七八九十百千万半]+[毫微]?.?")
# Two answers differ if they use different words of one row. Slashes join the spellings of one word.
_CONTRASTS = [
    [frozenset(cell.split("/")) for cell in row.split()]
    for row in (
        "left right bilateral",
        "before after",
        "high/higher/raised/elevated/increase/increased/increases/raise/above/over/more/max/maximum "
        "low/lower/decrease/decreased/decreases/reduce/reduced/below/under/less/min/minimum",
        "iv/intravenous/intravenously im/intramuscular/intramuscularly po/oral/orally "
        "sc/subcutaneous/subcutaneously intrathecal/intrathecally",
        "a b c d e k t",
        "i ii iii iv v vi vii viii ix x xi xii xiii",
    )
]
_NEGATING_PREFIXES = ("un", "in", "im", "ir", "il", "non", "dis", "anti", "ab", "a", "an")
_OPPOSED_PREFIXES = (("hyper", "hypo"), ("tachy", "brady"), ("micro", "macro"), ("pre", "post"))
_FILLERS = frozenset(("a", "an", "the", "of", "is", "are", "to", "and", "with", "do", "it", ","))


def are_incompatible(a: str, b: str) -> bool:
    """Whether two answers differ in an amount, a unit, a negation, or a word with a plain opposite."""
    first, second = a.split(), b.split()
    amounts, negations = _amounts(first), _negations(first)
    if amounts != _amounts(second) or negations != _negations(second):
        return True
    ours, theirs = set(first), set(second)
    if negations or sum(token[0].isdigit() for token in first) > 1:
        # Order says what is denied, and which dose is whose.
        shared = (ours & theirs) - _FILLERS
        if _outline(first, shared) != _outline(second, shared):
            return True
    return _contrast(ours, theirs) or _opposes(ours - theirs, theirs) or _opposes(theirs - ours, ours)


def _amounts(tokens: list[str]) -> list[str]:
    """Numbers, signs and words of dosage. What follows a number or a slash may be a unit, so it counts."""
    counted = [
        token
        for before, token in pairwise(["", *tokens])
        if token in _DOSE_WORDS
        or not (token.isalpha() or token == ",")
        or ((before == "/" or before[:1].isdigit()) and token not in _FILLERS)
    ]
    return counted + _CHINESE_AMOUNT.findall("".join(tokens))


def _negations(tokens: list[str]) -> int:
    return sum(bool(_NEGATION.fullmatch(token)) for token in tokens)


def _outline(tokens: list[str], shared: set[str]) -> list[str]:
    return [
        "not" if is_negation else token
        for token in tokens
        if (is_negation := _NEGATION.fullmatch(token)) or token in shared
    ]


def _contrast(ours: set[str], theirs: set[str]) -> bool:
    for row in _CONTRASTS:
        first, second = ({cell for cell in row if cell & words} for words in (ours, theirs))
        if first and second and first != second:
            return True
    return False


def _opposes(words: set[str], others: set[str]) -> bool:
    """Whether the others have one of these words negated, as in "unstable", or reversed, as in "hypo-"."""
    negated = (prefix + word for word in words if len(word) > 3 for prefix in _NEGATING_PREFIXES)
    turned = (b + word[len(a) :] for word in words for a, b in _OPPOSED_PREFIXES if word.startswith(a))
    return not others.isdisjoint([*negated, *turned])
