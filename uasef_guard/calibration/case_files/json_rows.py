"""The rows of a JSON or JSON Lines file, one in memory at a time."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from uasef_guard.calibration.case_files.headers import IsKey, Row
from uasef_guard.calibration.case_files.text import TextFile
from uasef_guard.core.errors import InvalidInput

_BLOCK = 1 << 18
# Joining two exports leaves a byte order mark between them.
_SPACE = re.compile(r"[\s\ufeff]*")
_MARKS = frozenset('{}[],:"')
_WRAPPERS = ("cases", "data", "questions")
# These names could also be a column of a file's only row.
_WEAK_WRAPPERS = ("examples", "items", "records", "rows", "samples", "tests")
# A list this long must be the rows themselves, so the rest of the file need not be checked.
_SURELY_ROWS = 100_000
_DECODER = json.JSONDecoder(strict=False)


def json_rows(file: TextFile, is_key: IsKey) -> Iterator[Row]:
    """Read JSON Lines, a list, an object that wraps a list, or an object that maps ids to rows."""
    with file.open() as text:
        wrapper, is_by_id = _outline(_Reader(text), is_key)
    with file.open() as text:
        reader = _Reader(text)
        if is_by_id:
            yield from _numbered(reader.value() for _ in reader.members())
        elif wrapper:
            for name in reader.members():
                if name == wrapper:
                    yield from _numbered(reader.items())
                else:
                    reader.value()
        while first := reader.peek():
            if first == "[":
                yield from _numbered(reader.items())
            else:
                yield f"line {reader.line}", reader.value()


def _numbered(items: Iterator[Any]) -> Iterator[Row]:
    return ((f"item {number}", item) for number, item in enumerate(items, 1))


def _outline(reader: "_Reader", is_key: IsKey) -> tuple[str | None, bool]:
    """Return the key of the list that holds the rows, if any, and whether the rows are keyed by id."""
    lists, is_a_row, by_id = [], False, 0
    for at, name in enumerate(reader.members() if reader.peek() == "{" else ()):
        if name in _WRAPPERS + _WEAK_WRAPPERS and reader.peek() == "[":
            if sum(1 for _ in islice(reader.items(), _SURELY_ROWS)) == _SURELY_ROWS:
                return name, False
            lists.append(name)
            continue
        value, is_a_row = reader.value(), is_a_row or is_key(name)
        by_id += isinstance(value, dict) and any(map(is_key, value)) and any(map(str.isdigit, name))
        if by_id == at + 1 == 2:
            return None, True
    found = [name for name in lists if name in _WRAPPERS] or ([] if is_a_row else lists)
    return (found[0] if len(found) == 1 and not reader.peek() else None), False


class _Reader:
    """Steps through the outer list or object, and leaves each value in it to the json module."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        if (first := self._text[self._at : self._at + 1]) in _MARKS:
            return first
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = self._is_near_the_end(error.pos) or error.msg.startswith("Unterminated")
                if may_be_cut and self._read_more():
                    continue
                line = self.line + self._text.count("\n", self._at, error.pos)
                since = f", in the value that starts at line {self.line}" if line != self.line else ""
                raise InvalidInput(f"line {line} is not valid JSON ({error.msg}){since}") from None
            except (ValueError, RecursionError):
                raise InvalidInput(
                    f"line {self.line} is nested too deeply, or has too long a number"
                ) from None
            if not (self._is_near_the_end(end) and self._read_more()):
                self._move(end)
                return value

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._entries("[", "]"))

    def members(self) -> Iterator[str]:
        """Each name. The caller reads its value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._expecting("a name in double quotes")
            name = self.value()
            self._take(":")
            yield name

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",")
                yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._expecting(f"'{mark}'")
        self._at += 1

    def _expecting(self, what: str) -> InvalidInput:
        cause = f"Expecting {what}" if self.peek() else "the file ends too soon"
        return InvalidInput(f"line {self.line} is not valid JSON ({cause})")

    def _is_near_the_end(self, at: int) -> bool:
        """A block may end inside a number, a word such as null, or an escape."""
        return at > len(self._text) - 16

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        # Doubling keeps the time for a long value linear.
        if more := self._file.read(max(_BLOCK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
