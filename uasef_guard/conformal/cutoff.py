"""A threshold, with what settles a tie at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Key(NamedTuple):
    """What cases are ordered by. A part that is unknown is None."""

    score: float
    tie_break: float | None = None
    tie_hash: float | None = None


@dataclass(frozen=True)
class Cutoff:
    """Keys above ``key`` escalate, and those below don't.

    Attributes:
        escalates_equal: The verdict on the very same key.
        escalates_unknown: The verdict on a tie that can't be broken for want of a part.
    """

    key: Key
    escalates_equal: bool = True
    escalates_unknown: bool = True

    def escalates(self, key: Sequence[Any]) -> Any:
        """The verdict on a key, or on many if its parts are arrays."""
        verdict: Any = self.escalates_equal
        # From the last part to the first, so that an earlier part overrules a later one.
        for theirs, ours in zip(reversed(key), reversed(self.key), strict=True):
            if ours is not None and theirs is None:
                verdict = self.escalates_unknown
            elif ours is not None:
                verdict = (theirs > ours) | ((theirs == ours) & verdict)
        return verdict

    def strictness(self) -> tuple[float, ...]:
        """Sorts the cutoffs of one calibration, strictest first."""
        return tuple(part for part in self.key if part is not None)
