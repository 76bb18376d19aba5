"""The hash-based tie-break: a number that looks random, and is fixed for a question and a calibration.

Stored calibrations depend on every detail here, so it uses none of NumPy's generators.
"""

import hashlib
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_64_BITS = 2**64 - 1


def hash_questions(questions: Iterable[str]) -> Hashes:
    return np.frombuffer(b"".join(map(_digest, questions)), dtype="<u8").astype(np.uint64)


def _digest(question: str) -> bytes:
    """Case and spacing don't matter, so that retyping a question can't change its verdict."""
    spelt = " ".join(unicodedata.normalize("NFC", question).casefold().split())
    return hashlib.blake2b(spelt.encode(errors="surrogatepass"), digest_size=8).digest()


def salt_of(hashes: Hashes) -> int:
    """The same cases, in any order, give the same salt. It fits a JSON number exactly."""
    return int(hashes.sum()) % 2**48


def salted_hashes(salt: int, hashes: Hashes) -> NDArray[np.float64]:
    """A number in [0, 1) for each hash."""
    return np.asarray(_mixed(salt, hashes))


def tie_hash_of(salt: int, question: str) -> float:
    return float(_mixed(salt, int.from_bytes(_digest(question), "little")))


def _mixed(salt: int, hashed: Any) -> Any:
    """SplitMix64's mixing function, of a Python integer or of an array."""
    mixed = hashed + ((salt + 1) * 0x9E3779B97F4A7C15 & _64_BITS) & _64_BITS
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _64_BITS
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _64_BITS
    return ((mixed ^ mixed >> 31) >> 16) / 2**48
