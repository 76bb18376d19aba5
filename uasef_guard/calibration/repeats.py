"""Which cases are not independent of each other."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from uasef_guard.conformal.tie_hashes import Hashes


def linked(hashes: Hashes, ids: Sequence[str | None]) -> list[int] | None:
    """For each case, the first row that shared questions and ids link it to; None if there are no links."""
    named = [id_ for id_ in ids if id_ is not None]
    if np.diff(np.sort(hashes)).all() and len(set(named)) == len(named):
        return None
    parents = list(range(len(hashes)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    first_row: dict[Hashable, int] = {}
    for row, (question, id_) in enumerate(zip(hashes.tolist(), ids, strict=True)):
        for link in [question] if id_ is None else [question, id_]:
            low, high = sorted((root(first_row.setdefault(link, row)), root(row)))
            parents[high] = low
    return _unless_all_differ([root(row) for row in range(len(hashes))])


def variants(questions: Sequence[Hashable], ids: Sequence[Hashable]) -> list[int] | None:
    """For each case, the first row of which it is a variant: the same id with another question.

    A question that comes again under its id is traffic, and begins a new set of variants.
    """
    asked: Counter[Hashable] = Counter()
    first_row: dict[Hashable, int] = {}
    found = []
    for row, (question, id_) in enumerate(zip(questions, ids, strict=True)):
        asked[question, id_] += 1
        found.append(row if id_ is None else first_row.setdefault((id_, asked[question, id_]), row))
    return _unless_all_differ(found)


def _unless_all_differ(rows: list[int]) -> list[int] | None:
    return rows if len(set(rows)) < len(rows) else None
