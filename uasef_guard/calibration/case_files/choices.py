"""Read a case's options from one cell or from one column each, and list them under the question."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from uasef_guard.answers.options import as_choices, choices_in, listed
from uasef_guard.calibration.case_files.cells import flag, is_blank, structure_in
from uasef_guard.core.errors import InvalidInput

_LETTERED = ("", "option", "choice", "opt", "op", "answer")
_NUMBERED = ("option", "choice", "opt", "op", "ending")
_BEGINS_A_LIST = re.compile(r"""[\[{]\s*['"‘“]""")
_TEXTS = ("text", "value", "content", "option", "atext", "answer")
_LABELS = ("label", "key", "letter", "aid", "id")


@dataclass(frozen=True)
class Options:
    """``texts`` maps each letter to its text. ``letters`` maps the file's own labels to letters."""

    texts: dict[str, str] = field(default_factory=dict)
    letters: dict[str, str] = field(default_factory=dict)


def option_columns(keys: Collection[str]) -> list[str | None]:
    """The key of each option's column from A on, such as "optiona" or "ending0"; None for a gap."""
    for prefix in _LETTERED:
        if f"{prefix}a" in keys and f"{prefix}b" in keys:
            names = [prefix + letter for letter in (*ascii_lowercase, "aa")]
            # A column "N" or "X" is an option only if the letters before it are too.
            unbroken = list(takewhile(keys.__contains__, names))
            spelt_out = names[:26] if prefix in ("option", "choice") else names[:10]
            return [name if name in keys else None for name in max(unbroken, spelt_out, key=len)]
    for prefix in _NUMBERED:
        numbers = count(0 if f"{prefix}0" in keys else 1)
        if len(found := list(takewhile(keys.__contains__, (f"{prefix}{n}" for n in numbers)))) > 1:
            return list(found)
    return []


def options_in(cell: Any) -> Options:
    data = structure_in(cell)
    if isinstance(data, str):
        if _BEGINS_A_LIST.match(data):
            raise InvalidInput("the choices begin like a list, but its quotes or brackets are broken")
        parts = re.split(r"[|\n]" if re.search(r"[|\n]", data) else ";", data)
        return Options(as_choices(parts) if len(parts) > 1 else dict(choices_in(data)) or as_choices(parts))
    if data in (None, [], {}):
        return Options()
    if isinstance(data, Mapping) and isinstance(texts := _first(data, _TEXTS), list):
        return _labelled(_first(data, _LABELS), texts)
    if isinstance(data, list | tuple) and all(isinstance(item, Mapping) for item in data):
        labels, texts = ([_first(item, names) for item in data] for names in (_LABELS, _TEXTS))
        if None in texts:
            raise InvalidInput(f'the options have no "text". Pass {flag("choices", "COLUMN.FIELD")}')
        return _labelled(None if None in labels else labels, texts)
    if isinstance(data, Mapping):
        return _labelled(list(data), list(data.values()))
    return _labelled(None, data) if isinstance(data, list | tuple) else Options(as_choices(data))


def spread_options(texts: Sequence[Any]) -> Options:
    """Read options that have one column each. A row with fewer than two is not multiple choice."""
    if sum(text is not None for text in texts) < 2:
        return Options()
    if any(text is not None for text in texts[len(ascii_uppercase) :]):
        raise InvalidInput(f"there are more than {len(ascii_uppercase)} options, which is the limit")
    lettered = {
        letter: text for letter, text in zip(ascii_uppercase, texts, strict=False) if text is not None
    }
    return Options(as_choices(lettered))


def bare_label(label: str) -> str:
    """B for "b", "opb" and "Option B"."""
    return re.sub(r"^(?:OPTION|CHOICE|ANSWER|OP)[ _]?(?=[A-Z]$)", "", label.upper())


def _first(values: Mapping[Any, Any], names: Sequence[str]) -> Any:
    return next((values[name] for name in names if name in values), None)


def _labelled(labels: Any, texts: Sequence[Any]) -> Options:
    """An empty option is left out, and the others keep their letters."""
    names = [bare_label(str(label).strip(" ().")) for label in labels] if isinstance(labels, list) else []
    if (labels is not None and len(set(names)) != len(texts)) or len(texts) > len(ascii_uppercase):
        return Options(as_choices(None))
    if not names and not any(map(is_blank, texts)):
        return Options(as_choices(texts))
    are_letters = bool(names) and set(names) <= set(ascii_uppercase)
    if not are_letters and not all(re.fullmatch(r"\D{0,7}\d{1,9}|[IVX]+", name) for name in names):
        return Options(as_choices(None))
    letters = names if are_letters else ascii_uppercase
    given = {letter: text for letter, text in zip(letters, texts, strict=False) if not is_blank(text)}
    return Options(as_choices(given) if given else {}, dict(zip(names, letters, strict=False)))


def with_choices(question: Any, choices: Mapping[str, str]) -> Any:
    if not choices:
        return str(question) if isinstance(question, int | float) else question
    if isinstance(question, Mapping):
        return {"choices": choices, **question}
    if not isinstance(question, str):
        raise InvalidInput("choices need a question that is text. List them in the last message instead")
    on_one_line = {letter: " ".join(text.split()) for letter, text in sorted(choices.items())}
    return question if choices_in(question) == on_one_line else f"{question}\n\n{listed(on_one_line)}"
