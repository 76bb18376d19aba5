"""Rows from a CSV, TSV, xlsx, JSON or JSON Lines file, each with its place in the file."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from uasef_guard.errors import InvalidInput

MAX_BYTES = 200_000_000
# A header may lie this many rows below titles and notes.
_HEADER_ROWS = 30
_SPACE = re.compile(r"\s*")

Row: TypeAlias = tuple[str, Any]
IsKey: TypeAlias = Callable[[str], bool]


def read_rows(path: Path, is_key: IsKey, key: str) -> Iterator[Row]:
    """Each row as its place, such as "line 7", and its values by column name.

    Args:
        is_key: Whether a cell names the column by which the header row is known.
        key: That column's name, for messages.
    """
    _check_size(path.stat().st_size)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_rows(path, is_key, key)
    from ftfy import guess_bytes

    text = guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")
    if "\0" in text:
        raise InvalidInput("it has NUL characters, so it is not text. Save it as CSV UTF-8 or as xlsx")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    return _json_rows(text) if is_json else _delimited_rows(text, is_key, key)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(f"it holds {size:,} bytes, and the limit is {MAX_BYTES:,}")


def _json_rows(text: str) -> Iterator[Row]:
    decoder, at, line, counted_to = json.JSONDecoder(strict=False), 0, 1, 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            since = f", in the value that starts at line {line}" if error.lineno != line else ""
            raise InvalidInput(f"line {error.lineno} is not valid JSON ({error.msg}){since}") from None
        except (ValueError, RecursionError):
            raise InvalidInput(f"line {line} is nested too deeply, or has too long a number") from None
        if isinstance(value, dict) and len(wrapped := value.keys() & {"cases", "data", "questions"}) == 1:
            inner = value[wrapped.pop()]
            is_whole_file = not text[:counted_to].strip() and _SPACE.fullmatch(text, at)
            value = inner if is_whole_file and isinstance(inner, list) else value
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _delimited_rows(text: str, is_key: IsKey, key: str) -> Iterator[Row]:
    lines = io.StringIO(text)
    headers = [
        (number, delimiter, cells)
        for number, line in enumerate(islice(lines, _HEADER_ROWS), 1)
        for delimiter in ",;\t|"
        if any(
            map(
                is_key,
                cells := next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []),
            )
        )
    ]
    if not headers:
        raise _no_header(key)
    number, delimiter, header = max(headers, key=lambda found: _header_rank(found[0], found[2]))
    lines.seek(0)
    # The module's own limit of 128 kB a field is below that for a question. It is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(islice(lines, number, None), delimiter=delimiter, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[tuple[str, list[str]]]:
        start = number + 1
        try:
            for cells in reader:
                yield f"line {start}", cells
                start = number + reader.line_num + 1
        except csv.Error:
            raise InvalidInput(
                f'line {start} has a quote that is not closed, or text after one. Write a quote as ""'
            ) from None

    return _named(header, numbered())


def _header_rank(number: int, cells: Iterable[Any]) -> tuple[bool, int]:
    """The first row that names the key column wins, unless it may be a title: a lone cell."""
    return sum(not is_blank(cell) for cell in cells) > 1, -number


def _workbook_rows(path: Path, is_key: IsKey, key: str) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        workbook = load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InvalidInput("it is not an xlsx workbook, or it is protected by a password") from None
    try:
        found = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()
            top = enumerate(sheet.iter_rows(max_row=_HEADER_ROWS, values_only=True), 1)
            if headers := [(n, cells) for n, cells in top if any(is_key(str(cell)) for cell in cells)]:
                found[sheet.title] = max(headers, key=lambda header: _header_rank(*header))
        if len(found) > 1:
            raise InvalidInput(f"several sheets have a {key} column ({', '.join(found)}). Save one by itself")
        if not found:
            raise _no_header(key)
        ((title, (number, header)),) = found.items()
        rows = enumerate(workbook[title].iter_rows(min_row=number + 1), number + 1)
        yield from _named(header, ((f"row {n}", list(map(_as_shown, cells))) for n, cells in rows))
    finally:
        workbook.close()


def _as_shown(cell: Any) -> Any:
    """A cell as the text that its author saw: 50% is stored as 0.5, and 007 may be stored as 7."""
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if value is None or isinstance(value, str | bool) or not isinstance(value, int | float):
        return None if value is None else str(value)
    if cell.number_format.endswith("%"):
        return f"{100 * value:.12g}%"
    return f"{value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)


def _named(header: Iterable[Any], rows: Iterable[tuple[str, list[Any]]]) -> Iterator[Row]:
    names = ["" if name is None else str(name).strip() for name in header]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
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
        if list(row) != [str(cell).strip() for cell in row.values()]:
            yield place, row


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip()) or value != value


def _no_header(key: str) -> InvalidInput:
    return InvalidInput(f'none of its first {_HEADER_ROWS} rows is a header with a column named "{key}"')
