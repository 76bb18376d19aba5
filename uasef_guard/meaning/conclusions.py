"""The conclusion of a long answer."""

import re
from typing import Any

from uasef_guard.answers.cues import after_cue
from uasef_guard.answers.markup import unmarked
from uasef_guard.answers.values import plain

_CUE = re.compile(
    r"(?:^|(?<=[.!?] ))[ \t#*_]{0,8}(?:(?:conclusion|summary|bottom line|recommendation|impression)"
    r"[*_]{0,2}(?::|$)|(?:in conclusion|in summary|in short|to sum up|overall|therefore|thus|hence)\b[,:]?)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[a-z\d%)]{2}[.!?])(?<!\bvs\.)\s+(?=[A-Z])")
# "Give aspirin. This is not medical advice." must not agree with "Give heparin." and the same close.
_SIGN_OFF = re.compile(
    r"\b(?:consult|disclaimer|medical advice|(?:healthcare|health care|medical) (?:provider|professional)"
    r"|your (?:doctor|physician)|let me know|hope (?:this|that) helps|feel free|further questions)\b",
    re.IGNORECASE,
)


def conclusion(reply: Any) -> Any:
    """The conclusion of a long answer, for use as ``extract=``.

    That is what follows the last "Answer:", "In conclusion" or the like, or else the last sentence or list.
    A closing disclaimer is skipped.

    Args:
        reply: What the model returned. If it is neither text nor a message, it is returned unchanged.
    """
    text = plain(reply)
    if not isinstance(text, str):
        return reply
    lines = [_SENTENCE_END.split(line) for line in text.splitlines() if line.strip()]
    while lines and _SIGN_OFF.search(lines[-1][-1]):
        lines[-1].pop()
        lines = lines if lines[-1] else lines[:-1]
    if not lines:
        return text
    body = "\n".join(map(" ".join, lines))
    cued = [
        after_cue(unmarked(body)),
        *(body[cue.end() :].strip(" \n*_") for cue in list(_CUE.finditer(body))[-1:]),
    ]
    if found := next(filter(None, cued), None):
        return found
    listed = re.search(r"(?:^[ \t]*(?:[-*•]|\d+[.)]) .*\n?)+\Z", body[-5000:], re.MULTILINE)
    return listed.group() if listed else lines[-1][-1].strip()
