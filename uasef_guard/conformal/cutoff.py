"""A threshold, with what settles a tie at it."""

import hashlib
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple


class Key(NamedTuple):
    """What cases are ordered by. A part that is unknown is None."""

    score: float
    tie_break: float | None = None
    lot: float | None = None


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

    def escalates(self, key: Key) -> bool:
        if key.score != self.key.score:
            return key.score > self.key.score
        for theirs, ours in zip(key[1:], self.key[1:], strict=True):
            if ours is None:
                continue
            if theirs is None:
                return self.escalates_unknown
            if theirs != ours:
                return theirs > ours
        return self.escalates_equal

    def strictness(self) -> tuple[float, ...]:
        """Sorts the cutoffs of one calibration, strictest first."""
        return tuple(part for part in self.key if part is not None)


def same_question(question: str) -> str:
    """One spelling for a question, so that retyping it draws no new lot."""
    return " ".join(unicodedata.normalize("NFC", question).casefold().split())


def lot(salt: str, question: str) -> float:
    """A number in [0, 1) that looks random and is fixed for a question."""
    text = f"{salt}\n{same_question(question)}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest()) / 2**48
