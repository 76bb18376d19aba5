"""Where a model's thinking lies in its text, in the markers of any family."""

import re
from bisect import bisect
from dataclasses import dataclass

_TAG = (
    r"(?:\w{1,12}[:_])?(?:think|thinking|thoughts?|reasoning|reflection|scratch_?pad|(?:inner_)?monologue)"
    r"(?:_\w{1,60})?"
)
_HARMONY = r"(?:<\|start\|>assistant ?)?<\|channel\|> ?"
_MESSAGE = r"[^<\n]{0,80}(?:<\|constrain\|>\w{0,20})?<\|message\|>"
# The opening and the closing of each family. Each has a bounded length, so the scan is linear.
_FAMILIES = (
    (rf"<{_TAG}(?: [^<>\n]{{0,80}})?>", rf"</{_TAG} ?>"),
    (r"\[(?:THINK|THINKING|THOUGHT)\]", r"\[/(?:THINK|THINKING|THOUGHT)\]"),
    ("◁think▷", "◁/think▷"),
    ("<unused94>", "<unused95>"),
    (r"<\|channel>", r"<channel\|>"),
    (
        r"<\|(?:begin_of_thought|start_thinking|think(?:ing)?(?:_start)?|inner_prefix)\|>",
        r"<\|(?:end_of_thought|end_thinking|/think(?:ing)?|think(?:ing)?_end|inner_suffix)\|>",
    ),
    (rf"{_HARMONY}(?:analysis|commentary)", rf"{_HARMONY}final{_MESSAGE}"),
    # Harmony, from a server that leaves out special tokens.
    (r"\A(?-i:analysis(?=[A-Z]))", "(?-i:assistantfinal)"),
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
)
# These are ordinary words unless both are there, the first at the very start.
_HEADED = (
    (r"Here is my thought process:", r"Here is my response:"),
    (r"Thinking\.\.\.", r"\.\.\.done thinking\."),
    (r"#{1,3} Thinking\b", r"#{1,3} Final Response\b:?"),
    (r'<details type="reasoning"', r"</details>"),
)
_CONTROL = (
    r"<\|(?:return|end|im_end|eot_id|endoftext|(?:start|end)_response|(?:begin|end)_of_(?:solution|box))\|>"
    r"|<end_of_turn>|</s>\Z|<｜end▁of▁sentence｜>|\[END FINAL RESPONSE\]"
)
_MARKER = re.compile(
    "|".join(f"(?P<open{n}>{start})|(?P<shut{n}>{end})" for n, (start, end) in enumerate(_FAMILIES))
    + f"|(?P<control>{_CONTROL})",
    re.IGNORECASE,
)
_MAY_HOLD_A_MARKER = re.compile(r"[<\[◁]|assistantfinal|\Aanalysis|\AHere are")
_HEADING = re.compile(r"\s*+(?:" + "|".join(f"({start})" for start, _ in _HEADED) + ")")
_QUOTATION = re.compile(
    r'```(?s:.*?)```|`[^`\n]*+`|(?<![\w\\])"(?:[^"\\\n]|\\.)*+"(?!\w)|“[^“”\n]*+”|(?<!\w)\'[^\'\s]++\''
)
_WORD_BEFORE = re.compile(r"(?:[^\W_][,:]? |\()\Z")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[,.;:)?!]{1,3}(?:\s|\Z)")
_NAMED_AS_A_MARKER = re.compile(r" (?:tag|marker|token|block|is|was|appears|means)s?\b")
_ARTICLE_BEFORE = re.compile(r"\b(?:an?|[Tt]he|tag|marker|token|string|literal|stray) \Z")
_MAX_PASSES = 4

Span = tuple[int, int]


@dataclass(frozen=True)
class _Marker:
    """A tag or token that opens or closes thinking, or a control token.

    Attributes:
        is_quoted: It stands in quotation marks, a JSON string or code.
        is_mentioned: It stands in a sentence, like a word.
    """

    kind: str
    family: str
    span: Span
    is_quoted: bool
    is_mentioned: bool


def strip_thinking(text: str) -> str:
    """The text without thinking. Stripping it again changes nothing, so what is read is what is released."""
    for _ in range(_MAX_PASSES):
        spans = thinking_spans(text)
        if not spans:
            return text
        starts, ends = zip(*spans, strict=True)
        text = "".join(text[a:b] for a, b in zip((0, *ends), (*starts, len(text)), strict=True)).strip()
    return ""


def thinking_spans(text: str) -> list[Span]:
    """Thinking and control tokens, in order. A block may be unclosed, or opened by the chat template."""
    headed = _headed(text)
    spans = [(0, headed)] if headed else []
    if not _MAY_HOLD_A_MARKER.search(text):
        return spans
    markers = _markers(text, headed)
    at = 0
    while at < len(markers):
        marker = markers[at]
        at += 1
        if marker.is_quoted:
            continue
        if marker.kind == "open":
            closing = _closing(markers, at - 1)
            if closing is not None:
                spans.append((marker.span[0], markers[closing].span[1]))
                at = closing + 1
            elif not marker.is_mentioned:
                return [*spans, (marker.span[0], len(text))]
        elif not marker.is_mentioned:
            spans = [(0, marker.span[1])] if marker.kind == "shut" else [*spans, marker.span]
    return spans


def _headed(text: str) -> int:
    """Where thinking under a heading ends; 0 if there is none."""
    heading = _HEADING.match(text)
    closing = heading and re.search(_HEADED[(heading.lastindex or 1) - 1][1], text)
    return closing.end() if closing else 0


def _markers(text: str, start: int) -> list[_Marker]:
    found = list(_MARKER.finditer(text, start))
    edges = [edge for quotation in _QUOTATION.finditer(text) for edge in quotation.span()] if found else []
    markers = []
    for match in found:
        name, (begin, end) = match.lastgroup or "", match.span()
        before = text[max(0, begin - 10) : begin]
        is_mentioned = bool(
            (_WORD_BEFORE.search(before) and _SENTENCE_GOES_ON.match(text, end))
            or _ARTICLE_BEFORE.search(before)
            or (before[-1:] in " \n" and _NAMED_AS_A_MARKER.match(text, end))
        )
        is_quoted = bisect(edges, begin) % 2 == 1
        markers.append(_Marker(name[:4], name[4:], (begin, end), is_quoted, is_mentioned))
    return markers


def _closing(markers: list[_Marker], opening: int) -> int | None:
    """The marker that closes a block. Thinking may speak of its own closing marker before it ends."""
    start, mentioned = markers[opening], None
    # A marker in a sentence opens a block only if the very next one plainly closes it.
    for at in range(opening + 1, min(opening + 2, len(markers)) if start.is_mentioned else len(markers)):
        marker = markers[at]
        if marker.kind != "shut" or marker.family != start.family or marker.is_quoted:
            continue
        if not marker.is_mentioned:
            return at
        mentioned = at
    return None if start.is_mentioned else mentioned
