"""Questions that are the same or nearly so, found without comparing every pair."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from uasef_guard.answers.question import text_of
from uasef_guard.audit.text import Texts
from uasef_guard.calibration.cases import Columns, read_cases
from uasef_guard.calibration.scored import Rows, Scored
from uasef_guard.core.decision import Record
from uasef_guard.core.storage import StrPath
from uasef_guard.evaluation.splits import groups_of

# A phrase in more questions than this comes from a template. Skipping it also keeps the work linear.
_MOST_USES = 30
_PHRASE, _BLOCK = 3, 500
_OF_THE_SHORTER, _OF_THE_LONGER, _FEWEST_SHARED = 0.6, 0.25, 5


class Duplicates(Record):
    """A set of cases that are the same question.

    Attributes:
        rows: Their positions. The test cases are numbered after the others.
        leaks: Some of them are calibration cases, and some are test cases.
        counted_once: They share an id or a question, so calibration and random splits keep them together.
    """

    rows: list[int]
    kind: Literal["exact", "near", "same id"]
    leaks: bool
    counted_once: bool


def find_duplicates(
    cases: StrPath | Iterable[Any],
    test: StrPath | Iterable[Any] | None = None,
    columns: Columns | None = None,
) -> list[Duplicates]:
    """Find duplicate questions within and across two sets of cases. Those that leak come first.

    Questions are compared by their three-word phrases. Two are near duplicates if they share at least five,
    which make up 60% of the shorter question and a quarter of the longer. Phrases that occur in more than 30
    questions are skipped.

    Args:
        cases: A case file, or a list of cases or of questions.
        test: The test cases, in the same forms.
        columns: Where to find each value, as for ``calibrate``.
    """
    sides = [
        read_cases(
            side
            if isinstance(side, str | os.PathLike) or hasattr(side, "columns")
            else ({"question": case} if isinstance(case, str) else case for case in side),
            columns=columns,
        )
        for side in (cases, test)
        if side is not None
    ]
    questions, ids = zip(*((text_of(case.question), case.id) for side in sides for case in side), strict=True)
    blank = [None] * len(ids)
    groups = groups_of(Scored.of({"": blank}, blank, blank, questions=questions, ids=ids))
    return duplicates_in(Texts(questions), groups, len(sides[0]))


def duplicates_in(texts: Texts, groups: Rows, calibrating: int) -> list[Duplicates]:
    firsts: dict[Any, int] = {}
    spans = zip(texts.ends, texts.ends[1:], texts.texts, strict=False)
    same = np.array(
        [firsts.setdefault(texts.words[a:b].tobytes() or text, row) for row, (a, b, text) in enumerate(spans)]
    )
    everyone = np.arange(len(same))
    by_text = _linked(len(same), [(everyone, same), *_near_pairs(texts, same == everyone)])
    _, first_of_text = np.unique(by_text, return_index=True)
    clusters = defaultdict(list)
    by_text_or_id = _linked(len(same), [(everyone, first_of_text[by_text]), (everyone, groups)])
    for row, cluster in enumerate(by_text_or_id):
        clusters[cluster].append(row)
    found = [
        Duplicates(
            rows=rows,
            kind="exact" if _is_one(same[rows]) else "near" if _is_one(by_text[rows]) else "same id",
            leaks=rows[0] < calibrating <= rows[-1],
            counted_once=_is_one(groups[rows]),
        )
        for rows in clusters.values()
        if len(rows) > 1
    ]
    return sorted(found, key=lambda each: (not each.leaks, each.counted_once))


def _is_one(values: Rows) -> bool:
    return bool((values == values[0]).all())


def _linked(count: int, pairs: Sequence[tuple[Rows, Rows]]) -> Rows:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = tuple(map(np.concatenate, zip(*pairs, strict=True)))
    links = coo_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def _near_pairs(texts: Texts, is_distinct: Any) -> Iterator[tuple[Rows, Rows]]:
    from scipy.sparse import csr_array

    owners = np.repeat(np.arange(len(is_distinct), dtype=np.int32), np.diff(texts.ends))
    count = max(len(owners) - _PHRASE + 1, 0)
    hashes = np.zeros(count, dtype=np.uint64)
    for at in range(_PHRASE):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + texts.words[at : at + count].astype(np.uint64)
    is_whole = (owners[:count] == owners[_PHRASE - 1 :]) & is_distinct[owners[:count]]
    hashes, owners = hashes[is_whole], owners[:count][is_whole]
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.diff(hashes[order], prepend=hashes[order[:1]] + np.uint64(1)))
    bounds = np.append(starts, len(order)).astype(np.int32)
    entries = np.ones(len(order), dtype=np.int32), owners[order], bounds
    users = csr_array(entries, shape=(len(starts), len(is_distinct)))
    users.sum_duplicates()
    users.data[:] = 1
    uses = np.diff(users.indptr)
    sizes = (uses <= _MOST_USES) @ users
    users = users[(uses > 1) & (uses <= _MOST_USES)]
    phrases = users.T.tocsr()
    for start in range(0, len(is_distinct), _BLOCK):
        shared = (phrases[start : start + _BLOCK] @ users).tocoo()
        a, b = shared.row + start, shared.col
        shorter, longer = np.minimum(sizes[a], sizes[b]), np.maximum(sizes[a], sizes[b])
        needed = np.maximum(_OF_THE_SHORTER * shorter, _OF_THE_LONGER * longer).clip(_FEWEST_SHARED)
        is_near = shared.data >= needed
        yield a[is_near], b[is_near]
