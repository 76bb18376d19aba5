"""Texts as counts of words, or as embeddings. Stored weights depend on every detail here."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uasef_guard.core.errors import InvalidInput

Numbers: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int64]

# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff?]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class Bag:
    """A text's distinct words, as checksums."""

    words: Codes
    counts: Numbers

    @classmethod
    def of(cls, text: str) -> Self:
        counted = Counter(words_of(text))
        codes = np.fromiter(map(zlib.crc32, map(str.encode, counted)), np.int64, len(counted))
        return cls(codes, np.fromiter(counted.values(), float, len(counted)))


def frequencies(bags: Sequence[Bag]) -> tuple[Codes, Codes]:
    """The words in ascending order, and how many of the texts have each."""
    return np.unique(np.concatenate([bag.words for bag in bags]), return_counts=True)


def look_up(vocabulary: Codes, words: Codes) -> tuple[Codes, NDArray[np.bool_]]:
    """Each word's place in an ascending vocabulary, and whether it is there at all."""
    places = np.searchsorted(vocabulary, words)
    is_known = places < len(vocabulary)
    is_known[is_known] = vocabulary[places[is_known]] == words[is_known]
    return places, is_known


def inverse_frequency(frequency: Any, texts: int) -> Numbers:
    return np.asarray(1 + np.log((1 + texts) / (1 + frequency)))


def unit(vector: Numbers) -> Numbers:
    return vector / (float(np.sqrt(vector @ vector)) or 1)


def sparse_rows(rows: Iterable[tuple[Codes, Numbers]], width: int) -> Any:
    """A sparse matrix, from the columns and the values of each row."""
    from scipy.sparse import csr_array

    columns, values = zip(*rows, strict=True)
    ends = np.cumsum([0, *map(len, columns)])
    indices = np.concatenate(columns).astype(np.int32), ends.astype(np.int32)
    return csr_array((np.concatenate(values), *indices), (len(columns), width))


def embedded(embeddings: Any, texts: Sequence[str]) -> Numbers:
    """Rows of length one. Cases and new questions are embedded alike, which ``embed_query`` might not do."""
    vectors = np.array(embeddings.embed_documents(list(texts)), dtype=float)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise InvalidInput("The embeddings must give one vector of finite numbers for each text.")
    return np.array(list(map(unit, vectors)))


def name_of_embeddings(embeddings: Any) -> str:
    name = getattr(embeddings, "model_name", None) or getattr(embeddings, "model", None)
    return name if isinstance(name, str) else type(embeddings).__name__
