"""The cases' questions as words, and as vectors."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from uasef_guard.answers.vectors import embedded, inverse_frequency, words_of
from uasef_guard.calibration.scored import Mask, Numbers, Rows
from uasef_guard.core.errors import NotEnoughData

_DIMENSIONS, _BLOCK, _BATCH = 60, 64, 1000


class Texts:
    """``words`` holds the words of all texts as indices into ``vocabulary``. ``ends`` separates them."""

    def __init__(self, texts: Sequence[str], embeddings: Any = None) -> None:
        self.texts, self._embeddings = texts, embeddings
        places: defaultdict[str, int] = defaultdict(lambda: len(places))
        words, ends = array("i"), [0]
        for text in texts:
            words.extend(map(places.__getitem__, words_of(text)))
            ends.append(len(words))
        self.vocabulary, self.words, self.ends = list(places), np.array(words, dtype=np.int32), np.array(ends)

    @cached_property
    def counts(self) -> Any:
        """How often each text has each word that can name a topic."""
        from scipy.sparse import csr_array
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        is_term = np.array(
            [
                w.isalpha() and (len(w) > 2 or not w.isascii()) and w not in ENGLISH_STOP_WORDS
                for w in self.vocabulary
            ]
        )
        entries = is_term[self.words].astype(np.float32), self.words.copy(), self.ends.astype(np.int32)
        counts = csr_array(entries, shape=(len(self.texts), max(len(self.vocabulary), 1)))
        counts.sum_duplicates()
        counts.eliminate_zeros()
        return counts

    @cached_property
    def has_term(self) -> Any:
        return self.counts.sign()

    @cached_property
    def frequencies(self) -> Numbers:
        return np.asarray(self.has_term.sum(axis=0))

    @cached_property
    def vectors(self) -> Any:
        """Rows of length one: TF-IDF, or the user's embeddings."""
        from sklearn.preprocessing import normalize

        if self._embeddings is not None:
            batches = (self.texts[at : at + _BATCH] for at in range(0, len(self.texts), _BATCH))
            return np.vstack([embedded(self._embeddings, batch).astype(np.float32) for batch in batches])
        weighted = self.counts.copy()
        rarity = inverse_frequency(self.frequencies, len(self.texts)).astype(np.float32)
        weighted.data = (1 + np.log(weighted.data)) * rarity[weighted.indices]
        return normalize(weighted, copy=False)

    @cached_property
    def topics(self) -> Numbers:
        """The vectors, reduced to a few dimensions without looking at any label."""
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        vectors = self.vectors if self._embeddings is not None else self.vectors[:, self.frequencies > 1]
        if not min(vectors.shape):
            raise NotEnoughData("The questions share no words to compare them by.")
        left, sizes, _ = randomized_svd(vectors, min(_DIMENSIONS, *vectors.shape), n_iter=4, random_state=0)
        return np.asarray(normalize(left * sizes))

    def terms(self, members: Mask, count: int = 6) -> list[str]:
        """The words that most set these texts apart. A rare one may be a name, and is left out."""
        inside, size = members.astype(np.float32) @ self.has_term, members.sum()
        outside = (self.frequencies - inside + 1) / (len(members) - size + 2)
        merit = inside / size * np.log((inside + 1) / (size + 2) / outside) * (inside >= 3)
        best = np.argsort(-merit, kind="stable")[:count]
        return [self.vocabulary[at] for at in best if merit[at] > max(merit.max() / 10, 0)]

    def nearest(self, rows: Rows, groups: Rows, count: int) -> Iterator[tuple[Rows, Numbers]]:
        """For each row, yield the most similar rows from other groups, and their cosines."""
        is_dense = isinstance(self.vectors, np.ndarray)
        columns, count = self.vectors.T if is_dense else self.vectors.T.tocsr(), min(count, len(groups))
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            product = self.vectors[block] @ columns
            for row, cosines in zip(block, product if is_dense else product.toarray(), strict=True):
                cosines[groups == groups[row]] = 0
                best = np.argpartition(-cosines, count - 1)[:count]
                best = best[np.argsort(-cosines[best], kind="stable")]
                yield best[cosines[best] > 0], cosines[best][cosines[best] > 0]
