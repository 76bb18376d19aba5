"""Lots: numbers that look random, and are fixed for a question and a calibration.

Stored calibrations depend on every detail here, so it uses none of NumPy's generators.
"""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def hash_questions(questions: Iterable[str]) -> Hashes:
    """Case and spacing don't matter, so that retyping a question draws no new lot."""
    spelt = (" ".join(unicodedata.normalize("NFC", question).casefold().split()) for question in questions)
    digests = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in spelt)
    return np.frombuffer(b"".join(digests), dtype="<u8").astype(np.uint64)


def salt_of(hashes: Hashes) -> int:
    """The same cases, in any order, give the same salt. It fits a JSON number exactly."""
    return int(hashes.sum()) % 2**48


def lots(salt: int, hashes: Hashes) -> NDArray[np.float64]:
    """A number in [0, 1) for each hash, by SplitMix64's mixing function."""
    mixed = hashes + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(16)) / 2**48)
