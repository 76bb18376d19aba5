"""Weights without a sample of the new traffic: a case counts more the more like the question it is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from uasef_guard.answers.vectors import (
    Bag,
    Codes,
    Numbers,
    embedded,
    frequencies,
    inverse_frequency,
    look_up,
    sparse_rows,
    unit,
)
from uasef_guard.core.errors import InvalidInput

_METHODS = ("jaccard", "tfidf", "bm25")
_BM25_K1, _BM25_B = 1.5, 0.75


@dataclass(frozen=True, eq=False)
class Similarity:
    """Each case weighs 1 + k · its similarity to the question, which weighs 1 + k. This guarantees nothing.

    Args:
        by: ``jaccard``, as UASEF published it; ``tfidf``; ``bm25``; or a LangChain ``Embeddings``.
        k: How much more a similar case counts.
    """

    by: Any = "jaccard"
    k: float = 5

    def __post_init__(self) -> None:
        if not (hasattr(self.by, "embed_documents") or (isinstance(self.by, str) and self.by in _METHODS)):
            raise InvalidInput(f"Similarity goes by {', '.join(_METHODS)}, or a LangChain Embeddings.")
        if not isinstance(self.k, Real) or not 0 <= self.k < math.inf:
            raise InvalidInput(f"Similarity's k must be a number from 0, not {self.k!r}.")


def index_of(by: Any, texts: Sequence[str]) -> Callable[[str], Numbers]:
    """A function from a question to its similarity to each text, from 0 to 1."""
    if isinstance(by, str):
        return _WordIndex(by, list(map(Bag.of, texts))).similarities
    vectors = embedded(by, texts).astype(np.float32)
    return lambda question: (
        (vectors @ embedded(by, [question])[0].astype(np.float32)).clip(0, 1).astype(float)
    )


class _WordIndex:
    def __init__(self, method: str, bags: Sequence[Bag]) -> None:
        self._method, self._texts = method, len(bags)
        self._vocabulary, frequency = frequencies(bags)
        # The extra place is for the words that no text has.
        self._frequency = np.append(frequency, 0)
        self._sizes = np.array([len(bag.words) for bag in bags])
        self._mean_length = float(np.mean([bag.counts.sum() for bag in bags])) or 1
        rows = ((places := self._places(bag), self._values(bag, places)) for bag in bags)
        self._texts_by_word = sparse_rows(rows, len(self._frequency)).T.tocsr()

    def _places(self, bag: Bag) -> Codes:
        places, is_known = look_up(self._vocabulary, bag.words)
        return np.where(is_known, places, len(self._vocabulary))

    def _values(self, bag: Bag, places: Codes) -> Numbers:
        frequency = self._frequency[places]
        if self._method == "jaccard":
            return np.ones(len(places))
        if self._method == "tfidf":
            return unit((1 + np.log(bag.counts)) * inverse_frequency(frequency, self._texts))
        rarity = np.log(1 + (self._texts - frequency + 0.5) / (frequency + 0.5))
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * bag.counts.sum() / self._mean_length)
        return np.asarray(rarity * bag.counts * (_BM25_K1 + 1) / (bag.counts + damping))

    def similarities(self, question: str) -> Numbers:
        bag = Bag.of(question)
        places = self._places(bag)
        own = self._values(bag, places)
        shared = self._texts_by_word[places].T @ (own if self._method == "tfidf" else np.ones(len(own)))
        if self._method == "jaccard":
            return np.asarray(shared / np.maximum(self._sizes + len(places) - shared, 1))
        # BM25 has no upper bound, so it is taken as a share of the question's score against itself.
        return np.asarray((shared / (own.sum() or 1) if self._method == "bm25" else shared).clip(0, 1))
