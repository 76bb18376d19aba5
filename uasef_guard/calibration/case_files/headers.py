"""Finding a table's header, and naming each row's cells by it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from uasef_guard.calibration.case_files.cells import column_key, is_blank
from uasef_guard.core.errors import InvalidInput

# A header may lie this many rows below titles and notes.
HEADER_ROWS = 30
_MOST_LISTED = 12

Row: TypeAlias = tuple[str, Any]
IsKey: TypeAlias = Callable[[str], bool]


@dataclass(frozen=True)
class Header:
    """How to recognise a table's header.

    Attributes:
        is_key: Whether a cell names the column that every such table has.
        key: That column's name, for messages.
        advice: What to do if there is no such column.
        by_position: The table need have no header, and its columns are named "1", "2" and so on.
    """

    is_key: IsKey
    key: str
    advice: str = ""
    by_position: bool = False

    def is_in(self, cells: Iterable[Any]) -> bool:
        return any(isinstance(cell, str) and self.is_key(cell[:100]) for cell in cells)

    def missing(self, first_row: Sequence[Any]) -> InvalidInput:
        if not first_row:
            return InvalidInput(f"it is empty, or its first {HEADER_ROWS} rows are")
        found = f". The first row has {described(first_row)}"
        return InvalidInput(
            f'none of its first {HEADER_ROWS} rows is a header with a column named "{self.key}"{found}'
            + (f". {self.advice}" if self.advice else "")
        )


def rank(number: int, cells: Iterable[Any]) -> tuple[bool, int]:
    """Rank possible headers. The first wins, unless it has only one cell, and so may be a title."""
    return sum(not is_blank(cell) for cell in cells) > 1, -number


def described(cells: Sequence[Any]) -> str:
    """Describe a row for a message. It may hold patient data, so quote it only if it is clearly a header."""
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    are_names = all(re.fullmatch(r"(?:[^\W\d][\w.-]{0,30} ?){0,3}", text[:200]) for text in texts) and any(
        "_" in text or column_key(text) in ("id", "answer", "reference", "label") for text in texts
    )
    shown = [f'"{text}"' if are_names else f"{at} ({_kind(text)})" for at, text in enumerate(texts, 1)]
    more = ", …" if len(shown) > _MOST_LISTED else ""
    return f"{len(shown)} column{'s' * (len(shown) != 1)}: {', '.join(shown[:_MOST_LISTED])}{more}"


def _kind(text: str) -> str:
    if not text or re.fullmatch(r"[\d.,+-]+", text):
        return "a number" if text else "empty"
    if len(text) == 1 and text.isalpha():
        return "a letter"
    return "a question" if text.endswith("?") else f"text of {len(text):,} characters"


def by_position(header: Header, rows: Iterable[tuple[str, list[Any]]]) -> Iterator[Row]:
    for at, (place, cells) in enumerate(rows):
        if at or not header.is_in(cells):
            yield place, {str(position): cell for position, cell in enumerate(cells, 1)}


def named(header: Iterable[Any], rows: Iterable[tuple[str, list[Any]]]) -> Iterator[Row]:
    names = ["" if name is None else str(name).strip() for name in header]
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        raise InvalidInput(f'two columns are named "{twice[:40]}". Rename one')
    width = max(at for at, name in enumerate(names, 1) if name)
    for place, cells in rows:
        if not all(map(is_blank, cells[width:])):
            raise InvalidInput(
                f"{place} has more values than the header has names. Put quotes around text that holds the "
                "separator, or name the column"
            )
        row = {name: cell for name, cell in zip(names, [*cells, *[None] * width], strict=False) if name}
        # Joining two exports repeats the header.
        if any(name != str(cell).strip().lstrip("\ufeff") for name, cell in row.items()):
            yield place, row
