"""Guards around recorded free-text samples: JSON Lines with "question", "gold" and "samples"."""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.common import looking_up
from uasef_guard import UASEFGuard
from uasef_guard.answers.normalise import normalise


@cache
def rows(path: Path) -> dict[str, dict[str, Any]]:
    return {row["question"]: row for row in map(json.loads, path.read_bytes().splitlines())}


def cases(path: Path) -> list[dict[str, Any]]:
    return [{"question": question, "reference": row["gold"]} for question, row in rows(path).items()]


def guard_of(path: Path, signal: Any, **options: Any) -> UASEFGuard:
    """It draws a question's samples in their recorded order, so it can be asked each only once."""
    drawn: Counter[str] = Counter()

    def next_sample(question: str) -> str:
        drawn[question] += 1
        return rows(path)[question]["samples"][drawn[question] - 1]

    return looking_up(UASEFGuard(next_sample, signal, triggers=False, **options))


def names_the_gold(draft: str, reference: str) -> bool:
    """One grader for every matcher, so that none grades itself: either text's words lie within the other."""
    said, gold = (f" {normalise(text)} " for text in (draft, reference))
    return gold in said or said in gold
