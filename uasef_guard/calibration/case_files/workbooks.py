"""The rows of an xlsx workbook, as its author saw them."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

from uasef_guard.calibration.case_files.headers import HEADER_ROWS, Header, Row, by_position, named, rank
from uasef_guard.calibration.case_files.text import check_size
from uasef_guard.core.errors import InvalidInput

_ROW_END = re.compile(rb"</(?:\w+:)?row>")
_VALUE_END = re.compile(rb"</(?:\w+:)?(?:v|is)>")


def longest_sheet(path: Path, enough: int) -> int:
    """Count the longest sheet's rows, up to ``enough``, in the raw XML. openpyxl would load all the text."""
    longest = 0
    with _readable(), zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            count, rest = 0, b""
            with archive.open(name) as sheet:
                for block in iter(partial(sheet.read, 1 << 20), b""):
                    *rows, rest = _ROW_END.split(rest[-1000:] + block)
                    if (count := count + sum(1 for row in rows if _VALUE_END.search(row))) > enough:
                        return count
            longest = max(longest, count)
    return longest


def workbook_rows(path: Path, header: Header) -> Iterator[Row]:
    from openpyxl import load_workbook

    with _readable(), closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        found: dict[str, tuple[int, Any]] = {}
        first_rows = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()
            top = list(enumerate(sheet.iter_rows(max_row=HEADER_ROWS, values_only=True), 1))
            first_rows += (filled := [cells for _, cells in top if any(cells)][:1])
            if header.by_position and filled:
                found[sheet.title] = 0, ()
            elif headers := [(number, cells) for number, cells in top if header.is_in(cells)]:
                found[sheet.title] = max(headers, key=lambda each: rank(*each))
        if len(found) > 1:
            raise InvalidInput(
                f"several sheets have a {header.key} column ({', '.join(found)}). Save one by itself"
            )
        if not found:
            raise header.missing(max(first_rows, key=len, default=()))
        ((title, (number, names)),) = found.items()
        below = enumerate(workbook[title].iter_rows(min_row=number + 1), number + 1)
        rows = ((f"row {n}", list(map(_as_shown, cells))) for n, cells in below)
        yield from by_position(header, rows) if header.by_position else named(names, rows)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError):
        raise InvalidInput(
            "it is not an xlsx workbook, or it is damaged or protected by a password"
        ) from None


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
