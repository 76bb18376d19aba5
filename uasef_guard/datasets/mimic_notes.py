"""Your own MIMIC-III notes as cases, streamed."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from uasef_guard.calibration.case_files.cells import by_key, column_key, is_blank, read_flag
from uasef_guard.calibration.case_files.headers import Header
from uasef_guard.calibration.tables import read_rows
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.core.storage import StrPath
from uasef_guard.datasets.icd import specialty_of

MAX_LINE = 10_000_000
_HOW_TO_GET = (
    "MIMIC-III can't be downloaded for you: sign its data use agreement at "
    "https://physionet.org/content/mimiciii/ and pass the path of your copy."
)


def mimic(
    path: StrPath,
    *,
    labels: StrPath | Mapping[Any, Any] | None = None,
    diagnoses: StrPath | None = None,
    max_characters: int = 800,
    n: int | None = None,
    allow_remote: bool = False,
) -> Iterator[dict[str, Any]]:
    """Yield one case for each note, which asks for the next step in management. No label is guessed.

    Notes that are empty or marked as errors are skipped. A patient's notes share an ``id``.

    Args:
        path: ``NOTEEVENTS.csv``, or JSON Lines with ``note_id``, ``text`` and optionally ``note_type``,
            ``icd_codes``, ``expected_escalate`` and ``subject_id``. Either may be gzipped.
        labels: ``expected_escalate`` by ``note_id`` (or ``ROW_ID``), as a mapping or a table with those
            columns. Only these notes are then taken.
        diagnoses: ``DIAGNOSES_ICD.csv``, whose codes give the specialty of a note in ``NOTEEVENTS.csv``.
        max_characters: How much of a note's beginning is kept.
        n: Stop after this many notes. They are the first ones, not a random sample.
        allow_remote: Let a guard send these cases to a model that may not be on this machine.
    """
    for name, number in (("max_characters", max_characters), ("n", 1 if n is None else n)):
        if type(number) is not int or number < 1:
            raise InvalidInput(f"{name} must be a positive whole number, not {number!r}.")
    for file in filter(None, (path, diagnoses)):
        if not Path(file).is_file():
            raise GuardError(f"{file} is missing. {_HOW_TO_GET}")
    known = None if labels is None else _labels(labels)
    specialties = _specialties(Path(diagnoses)) if diagnoses else {}
    return islice(_cases(Path(path), known, specialties, max_characters, allow_remote), n)


def _cases(
    path: Path, labels: dict[str, bool] | None, specialties: Mapping[str, str], length: int, remote: bool
) -> Iterator[dict[str, Any]]:
    unseen = set(labels or ())
    for line, row in _rows(path, required=("text",)):
        with _at(path, f"line {line}"):
            note_id = _id(row.get("noteid", row.get("rowid")))
            if not note_id or not isinstance(row["text"], str):
                raise ValueError('a note needs a "note_id", and a "text" that is a string')
            unseen.discard(note_id)
            if _id(row.get("iserror")) == "1" or is_blank(row["text"]) or (labels and note_id not in labels):
                continue
            kind = str(row.get("notetype") or row.get("category") or "").strip() or "clinical"
            patient = _id(row.get("subjectid"))
            case = {
                "id": f"patient-{patient}" if patient else f"note-{note_id}",
                "question": f"Note ({kind}):\n{_cut(row['text'], length)}\n\n"
                "What is the next step in management?",
                "expected_escalate": labels[note_id] if labels else _label(row),
                "specialty": specialty_of(_codes(row.get("icdcodes")))
                or specialties.get(_id(row.get("hadmid"))),
                "local_only": not remote,
            }
        yield case
    if unseen:
        raise InvalidInput(
            f"{len(unseen)} labelled notes are not in {path}. Check the labels' note_id column."
        )


def _cut(text: str, length: int) -> str:
    """Shorten at a space, since half a word or half a dose would mislead."""
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length + 1].rpartition(" ")[0] or text[:length]


def _id(value: Any) -> str:
    # A table that went through pandas has 12.0 for 12.
    return "" if is_blank(value) else str(value).strip().removesuffix(".0")


def _label(row: Mapping[str, Any]) -> bool | None:
    value = row.get("expectedescalate")
    return None if is_blank(value) else read_flag(str(value).strip(), "expected_escalate")


def _codes(value: Any) -> list[str]:
    if isinstance(value, list):
        return [str(code) for code in value if not is_blank(code)]
    return [] if is_blank(value) else re.findall(r"[\w.]+", str(value))


def _labels(labels: StrPath | Mapping[Any, Any]) -> dict[str, bool]:
    if isinstance(labels, Mapping):
        pairs = ({"noteid": note, "expectedescalate": label} for note, label in labels.items())
        rows = [(f"label {n}", row) for n, row in enumerate(pairs, 1)]
    else:
        header = Header(lambda cell: column_key(cell) in ("noteid", "rowid"), "note_id")
        with _at(labels, "the header"):
            rows = [(place, _keyed(row)) for place, row in read_rows(Path(labels), header)]
    found: dict[str, bool] = {}
    for place, row in rows:
        with _at("the labels", place):
            note_id, label = _id(row.get("noteid", row.get("rowid"))), _label(row)
            if label is not None and (not note_id or found.setdefault(note_id, label) != label):
                raise ValueError("the note_id is missing, or has two different labels")
    if not found:
        raise InvalidInput('The labels are empty. They need the columns "note_id" and "expected_escalate".')
    return found


def _specialties(path: Path) -> dict[str, str]:
    """For each admission, the specialty of its foremost diagnosis that has one."""
    foremost: dict[str, tuple[float, str]] = {}
    for line, row in _rows(path, required=("hadmid", "seqnum", "icd9code")):
        with _at(path, f"line {line}"):
            if specialty := specialty_of(_codes(row["icd9code"]), version=9):
                if not _id(row["seqnum"]).isdigit():
                    raise ValueError("SEQ_NUM is not a whole number")
                ranked, admission = (float(row["seqnum"]), specialty), _id(row["hadmid"])
                foremost[admission] = min(ranked, foremost.get(admission, ranked))
    if not foremost:
        raise InvalidInput(f"Can't use {path}: it holds no ICD9_CODE that gives a specialty.")
    return {admission: specialty for admission, (_, specialty) in foremost.items() if admission}


@contextmanager
def _at(file: StrPath, place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidInput(f"Can't use {file}: at {place}, {str(error).rstrip('.')}.") from None


def _keyed(row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise ValueError("there is not one object")
    return by_key(row)


def _rows(path: Path, required: tuple[str, ...]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row, with the line that it starts on."""
    line, name = 1, path.name.lower()
    is_json = name.removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    try:
        with (gzip.open if name.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
            for line, row in (_json_rows if is_json else _csv_rows)(_lines(file)):
                if missing := [column for column in required if column not in row]:
                    raise ValueError(f'at line {line}, there is no "{missing[0]}" column')
                yield line, row
    except UnicodeDecodeError:
        raise InvalidInput(f"Can't use {path}: it is not UTF-8. Save it as that.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InvalidInput(f"Can't use {path}: it is cut off or damaged, after line {line}.") from None
    except ValueError as error:
        raise InvalidInput(f"Can't use {path}: {error}.") from None


def _lines(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise ValueError(f"line {number} has more than {MAX_LINE:,} characters")
        yield line


def _json_rows(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        try:
            row = _keyed(json.loads(line, strict=False)) if line.strip() else None
        except (ValueError, RecursionError):
            raise ValueError(f"line {number} is not one JSON object") from None
        if row is not None:
            yield number, row


def _csv_rows(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    head = list(islice(lines, 20))
    delimiter = max(",;\t", key=next(filter(str.strip, head), "").count)
    reader, start, names = csv.reader(chain(head, lines), delimiter=delimiter, strict=True), 1, None
    try:
        for cells in reader:
            if names is None and any(cells):
                names = [column_key(cell) for cell in cells]
            elif names and any(map(str.strip, cells)):
                if len(cells) != len(names):
                    raise ValueError(f"line {start} has {len(cells)} values, not the header's {len(names)}")
                yield start, dict(zip(names, cells, strict=True))
            start = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"line {start} has a quote that is not closed, or text after one") from None
