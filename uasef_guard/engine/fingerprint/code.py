"""A digest of the user's code: the same in every process, and different after any edit."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from uasef_guard.core.storage import digest
from uasef_guard.engine.fingerprint.facts import Facts
from uasef_guard.engine.fingerprint.walk import Walk

NO_CODE = "none"
# Every spot check stores the fingerprint, so it lists only the first pieces, each in a few characters.
_MAX_PIECES, _PIECE_LENGTH = 60, 4


@dataclass(frozen=True)
class Code:
    """The user's code behind some models or functions.

    Attributes:
        text: A digest of all of it, then a short one of each function and constant. It holds no name.
        pieces: The name and the short digest of each of those.
        is_settled: False if it uses something that the program has yet to define.
    """

    text: str
    pieces: Sequence[tuple[str, str]]
    is_settled: bool
    facts: Facts

    def changed_since(self, recorded: str) -> list[str]:
        """The names of the functions and constants that are new or edited, as far as they can be told."""
        known = recorded.partition(":")[2].split(".")
        return list(dict.fromkeys(name for name, short in self.pieces if short not in known))


def code_of(roots: Sequence[Any], beside: Code | None = None, may_import: bool = True) -> Code:
    """The code of these functions, Runnables or objects, and all that it reaches.

    Args:
        beside: Other code of the same guard, which shows what is the user's and what changes at run time.
        may_import: Import the user's modules that a function imports only when it runs.
    """
    facts = Facts()
    if beside:
        facts.state = deepcopy(beside.facts.state)
    while True:
        before = deepcopy(facts)
        walk = Walk(facts, may_import)
        found = walk.over(roots)
        if facts == before:
            break
        if facts.state != before.state:
            # What only a cache's contents led to must not count.
            facts = Facts(state=facts.state)
    if not walk.has_code:
        return Code(NO_CODE, (), True, facts)
    pieces = [(name, each[:_PIECE_LENGTH]) for name, each in walk.pieces[:_MAX_PIECES]]
    text = f"{digest(found)}:{'.'.join(short for _, short in pieces)}"
    return Code(text, pieces, walk.is_settled, facts)
