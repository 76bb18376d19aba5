"""The spreadsheet in which a person corrects suspect references, and how the corrections are applied."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from uasef_guard.audit.labels import MISSING
from uasef_guard.audit.subject import Subject
from uasef_guard.calibration.case_files.cells import by_key, column_key, is_blank
from uasef_guard.calibration.case_files.headers import Header
from uasef_guard.calibration.cases import Cases, Columns, read_cases, rows_of, with_reference
from uasef_guard.calibration.tables import read_rows
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import InvalidInput, NotEnoughData
from uasef_guard.core.storage import StrPath
from uasef_guard.evaluation.report import Cell, Table
from uasef_guard.guard.reviewing import as_text

CORRECTED = "corrected_reference"
_RANDOM_CASES = 20


class Suspect(Record):
    """A case whose reference is outvoted. ``rival`` is the answer with the most votes against it."""

    row: int
    case: str
    score: float
    rival: str = Field(repr=False, exclude=True)
    for_rival: int
    for_reference: int
    votes: int


def suspects_of(subject: Subject) -> list[Suspect]:
    references, votes = subject.votes
    if (references == MISSING).all():
        raise NotEnoughData("No case has both an answer and a reference.")
    if votes.shape[1] < 2:
        raise NotEnoughData("This takes several answers for each case, as Agreement and SecondOpinion give.")
    rows = np.argsort(-subject.suspicion, kind="stable")[: (subject.suspicion > 0.5).sum()]
    return [each for each in (_suspect(subject, row) for row in rows.tolist()) if each.for_rival > 1]


def _suspect(subject: Subject, row: int) -> Suspect:
    votes, reference = subject.votes_of(row), subject.references[row]
    rivals = Counter(key for key in votes if key not in (None, reference))
    rival, count = rivals.most_common(1)[0] if rivals else ("", 0)
    counts = {"for_rival": count, "for_reference": votes.count(reference), "votes": len(votes)}
    return Suspect(row=row, case=subject.name(row), score=subject.suspicion[row], rival=rival, **counts)


def sheet_of(subject: Subject, suspects: Sequence[Suspect], seed: int) -> Table:
    """List the suspects and some random cases: a wrong reference that the model shares is never suspect."""
    others = np.flatnonzero((subject.votes[0] != MISSING) & (subject.suspicion <= 0.5))
    at_random = np.random.default_rng(seed).permutation(others)[:_RANDOM_CASES].tolist()
    rows: list[list[str | Cell]] = []
    for at, each in enumerate([*suspects, *(_suspect(subject, row) for row in at_random)]):
        entry = subject.run.entries[each.row]
        why = f"{each.for_rival} of {each.votes} answers say {subject.spelt(each.row, each.rival)}"
        texts = [each.case, subject.question(each.row), as_text(entry.reference), ""]
        why = why if at < len(suspects) else "Picked at random"
        rows.append([*texts, why, Cell(f"{each.score:.2f}"), entry.place, entry.fingerprint])
    return Table("", ["case", "question", "reference", CORRECTED, "why", "suspicion", "place", "key"], rows)


def apply_corrections(cases: Cases, sheet: StrPath, columns: Columns | None = None) -> list[dict[str, Any]]:
    """Return all the cases, with the references that a person has corrected in an audit's sheet.

    No file is changed. Calibrating on the result with the same ``run`` makes no model call.

    Args:
        cases: The cases that the run was made from.
        sheet: ``suspects.csv``, with its ``corrected_reference`` column filled in.
        columns: As for ``calibrate``. The returned cases no longer need it.

    Raises:
        InvalidInput: A correction fits no case, or contradicts another.
    """
    return corrected(cases, Path(sheet), columns)[0]


def corrected(cases: Cases, sheet: Path, columns: Columns | None = None) -> tuple[list[dict[str, Any]], int]:
    """The cases, and how many have a correction."""
    is_once_only = isinstance(cases, Iterator) and not isinstance(cases, os.PathLike)
    cases = list(cases) if is_once_only else cases  # type: ignore[arg-type]
    read, positions = read_cases(cases, columns=columns), defaultdict(list)
    rows = [dict(row) for _, row in rows_of(cases, columns)]
    for at, case in enumerate(read):
        positions[case.fingerprint].append(at)
    done: dict[int, Any] = {}
    for line, key, place, reference in corrections_in(sheet):
        fitting = [at for at in positions[key] if len(positions[key]) == 1 or read[at].place == place]
        if not fitting:
            raise InvalidInput(
                f"The correction at {line} of {sheet} fits none of these cases. Use the file that the run "
                "was made from, and leave the sheet's key and place as they are."
            )
        if done.setdefault(fitting[0], reference) != reference:
            raise InvalidInput(f"The correction at {line} of {sheet} contradicts an earlier one of its case.")
    for at, reference in done.items():
        rows[at] = with_reference(rows[at], reference)
    return rows, len(done)


def corrections_in(sheet: Path) -> list[tuple[str, str, str, Any]]:
    """Return each correction's line in the sheet, its case's key and place, and the new reference."""
    found, header = [], Header(lambda cell: column_key(cell) == column_key(CORRECTED), CORRECTED)
    try:
        for line, row in read_rows(sheet, header):
            cells = by_key(row) if isinstance(row, dict) else {}
            if not is_blank(new := cells.get(column_key(CORRECTED))):
                key, place = (" ".join(str(cells.get(name)).lower().split()) for name in ("key", "place"))
                found.append((line, key, place, new.strip() if isinstance(new, str) else new))
    except InvalidInput as error:
        raise InvalidInput(f"Can't use {sheet}: {error}.") from None
    return found
