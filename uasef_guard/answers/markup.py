"""Text without its Markdown, LaTeX and tags. Every word, number and sign stays."""

import re

BOX, BOX_END = "⟦", "⟧"
"""These stand for ``\\boxed{`` and its end."""

_WIDE = str.maketrans(
    {"：": ": ", "（": "(", "）": ")", "，": ", ", "．": ". ", "\xa0": " ", "\r": "\n", "’": "'", "\t": " "}
    | {chr(ord(letter) + 0xFEE0): letter for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"}
    | dict.fromkeys("\u200b\ufeff", "")
)
_FONT = re.compile(r"\\(?:text(?:bf|it|rm|sf)?|math(?:rm|bf|it|sf)|mbox|operatorname|bm) ?\{([^{}]*+)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{([\w.]++)\}\{([\w.]++)\}")
_BOXED = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_DOLLARS = re.compile(r"\$\$|(?<![\w$])\$(?=\S)([^$\n]++)(?<=\S)\$(?!\d)|\$ ?(?=⟦)|(?<=⟧) ?\$")
_COMMANDS = {"mu": "μ", "times": "×", "cdot": "×", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "pm": "±"}
_COMMAND = re.compile(rf"\\({'|'.join(_COMMANDS)})(?![a-z]) ?|\\(?=[%$])|(\\[()\[\],;! ]|\\displaystyle)")
_STYLE_TAG = re.compile(r"</?(?:b|i|u|em|strong)>", re.IGNORECASE)
_ELEMENT = re.compile(r"<(/?)([A-Za-z][\w-]{1,40})>")
_DSPY_FIELD = re.compile(r"\[\[ ## (\w{1,40}) ## \]\]\n?")
_EMPHASIS = re.compile(r"\*\*++|(?<![\w*])\*(?=\S)|(?<=\S)\*(?![\w*])|(?<!\w)_++|(?<!_)_++(?!\w)|`++")
_FENCE = re.compile(r"^ ?```[a-z]{0,12} ?$", re.MULTILINE)
_HEADING = re.compile(r"^ ?(?:#{1,6} ([^\n]*+)|\*\*([^*\n]{1,40})\*\* ?$)", re.MULTILINE)
_NAMES_A_SECTION = re.compile(
    r"(?:(?:the |final |correct |best ){0,2}answer|explanation|reasoning|rationale|justification|confidence)",
    re.IGNORECASE,
)
_RESULT = re.compile(r"[-$€£]?\d[\d.,/]*+(?: ?[^\W\d][\w/]*+| ?%)?|\(?[A-Z]\)?|(?i:yes|no)")
_SPACES = re.compile(r" {2,}")
_BLANK_LINES = re.compile(r"\n{3,}")


def unmarked(text: str) -> str:
    """``<answer>B</answer>`` and a heading "Answer" both become a line that begins with "Answer:"."""
    text = _SPACES.sub(" ", text.replace("\r\n", "\n").translate(_WIDE)).strip()
    if "\\" in text:
        text = _FONT.sub(r"\1", _FONT.sub(r"\1", text.replace("{,}", ",")))
        text = _BOXED.sub(rf"{BOX}\1{BOX_END}", _FRACTION.sub(r"\1/\2", text))
        text = _COMMAND.sub(lambda found: _COMMANDS.get(found[1], " " if found[2] else ""), text)
    if "$" in text:
        text = _DOLLARS.sub(r"\1", text)
    if "[[" in text:
        text = _DSPY_FIELD.sub(lambda found: "" if found[1] == "completed" else f"{found[1]}: ", text)
    if "<" in text:
        text = _without_tags(_STYLE_TAG.sub("", text))
    text = _EMPHASIS.sub("", _HEADING.sub(_heading, _FENCE.sub("", text)))
    lines = (line.strip() for line in _SPACES.sub(" ", text).split("\n"))
    return _BLANK_LINES.sub("\n\n", "\n".join(lines)).strip()


def _without_tags(text: str) -> str:
    # A stop sequence takes the answer's closing tag with it.
    closed = {"answer", *(tag[2] for tag in _ELEMENT.finditer(text) if tag[1])}

    def label(tag: re.Match[str]) -> str:
        if tag[2] not in closed:
            return tag[0]
        return "\n\n" if tag[1] else f"\n\n{tag[2].replace('_', ' ')}: "

    return _ELEMENT.sub(label, text)


def _heading(found: re.Match[str]) -> str:
    title = (found[1] or found[2] or "").strip("* ")
    if _NAMES_A_SECTION.fullmatch(title):
        return f"{title}:"
    # "#### 12" ends a worked solution, but "#### 1. History" is a heading.
    is_result = found[0].lstrip().startswith("#### ") and found.end() == len(found.string)
    return f"Final answer: {title}" if is_result and _RESULT.fullmatch(title) else title
