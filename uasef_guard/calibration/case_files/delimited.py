"""The rows of a CSV or TSV file."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from uasef_guard.calibration.case_files.headers import HEADER_ROWS, Header, Row, by_position, named, rank
from uasef_guard.calibration.case_files.text import MAX_BYTES, TextFile
from uasef_guard.core.errors import InvalidInput

_DELIMITERS = ",;\t|"


def delimited_rows(file: TextFile, header: Header, to_count: bool = False) -> Iterator[Row]:
    """Yield the rows. With ``to_count``, the cells are left unnamed, which is several times faster."""
    # The csv module allows 128 kB in a field, and a question may be longer. Never lower the limit.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    with file.open() as text:
        top = list(islice(text, HEADER_ROWS))
        top[:1] = [line.removeprefix("\ufeff") for line in top[:1]]
        if header.by_position:
            yield from by_position(header, _records(chain(top, text), _likeliest_delimiter(top), 0))
            return
        headers = [
            (number, delimiter, cells)
            for number, line in enumerate(top, 1)
            for delimiter in _DELIMITERS
            if header.is_in(cells := _cells([line[:100_000]], delimiter)[0])
        ]
        if not headers:
            raise header.missing(next(filter(any, _cells(top, _likeliest_delimiter(top))), []))
        number, delimiter, names = max(headers, key=lambda found: rank(found[0], found[2]))
        records = _records(chain(top[number:], text), delimiter, number)
        yield from records if to_count else named(names, records)


def _cells(lines: list[str], delimiter: str) -> list[list[str]]:
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [[]]


def _likeliest_delimiter(top: list[str]) -> str:
    """Prefer a delimiter that gives every row the same number of columns, and then the most columns."""

    def evenness(delimiter: str) -> tuple[bool, int]:
        rows = _cells(top, delimiter)[: -1 if len(top) == HEADER_ROWS else None]
        widths = {len(cells) for cells in rows if any(cells)} or {0}
        return len(widths) == 1 and min(widths) > 1, min(widths)

    return max(_DELIMITERS, key=evenness)


def _records(lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            if any(cells):
                yield f"line {start}", cells
            start = skipped + reader.line_num + 1
    except csv.Error:
        raise InvalidInput(
            f'line {start} has a quote that is not closed, or text after one. Write a quote as ""'
        ) from None
