"""How much likelier a question is in new traffic than among the cases, by a classifier of the two.

It is cross-fitted: a question's hash picks the fold, whose classifier never saw it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from uasef_guard.answers.vectors import (
    Bag,
    Codes,
    Numbers,
    embedded,
    inverse_frequency,
    look_up,
    sparse_rows,
    unit,
)
from uasef_guard.conformal.weights import fold_of
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import CalibrationMismatch, NotEnoughData

_FOLDS, _MAX_LOG_RATIO = 5, 30
# Many words share each bucket, and a bucket that few texts fill is left out, so that a stored classifier
# can't confirm that some name was among them.
_BUCKETS, _FEWEST_TEXTS = 1024, 5


class Classifier(Record):
    """A logistic regression for each fold, over embeddings or over TF-IDF.

    Attributes:
        words: In a file of version 1, checksums of the words, in place of buckets.
        rarities: The inverse frequency of each bucket; None for embeddings.
        folds: The coefficients, and last the intercept.
    """

    words: list[Annotated[int, Field(ge=0, lt=2**32)]] | None
    rarities: list[FiniteFloat] | None
    folds: Annotated[list[list[FiniteFloat]], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        widths = {len(fold) - 1 for fold in self.folds}
        if self.words is not None or self.rarities is not None:
            widths |= {_BUCKETS if self.words is None else len(self.words), len(self.rarities or ())}
        if len(widths) > 1 or -1 in widths:
            raise ValueError("the classifier's parts differ in length")
        return self

    @cached_property
    def _arrays(self) -> tuple[Codes, Numbers, Numbers]:
        words = np.array(range(_BUCKETS) if self.words is None else self.words, dtype=np.int64)
        return words, np.array(self.rarities or []), np.array(self.folds)

    def ratio(self, question: str, tie_hash: float, embeddings: Any) -> float:
        words, rarities, folds = self._arrays
        fold = folds[fold_of(np.array(tie_hash), len(folds))]
        if self.rarities is None:
            (values,) = embedded(embeddings, [question])
            if len(values) != len(fold) - 1:
                raise CalibrationMismatch("The weights were fitted on embeddings of another length.")
            return float(_ratios(values @ fold[:-1] + fold[-1]))
        bag = _bucketed(question) if self.words is None else Bag.of(question)
        places, values = _tf_idf(bag, words, rarities)
        return float(_ratios(values @ fold[places] + fold[-1]))


def fit(
    texts: Sequence[str], tie_hashes: Numbers, old_rows: Codes, new_rows: Codes, embeddings: Any
) -> tuple[Classifier, Numbers]:
    """The classifier, and every text's ratio. It learns from the texts in the two sets of rows."""
    from sklearn.linear_model import LogisticRegression

    rows = np.concatenate([old_rows, new_rows])
    is_new, fold_of_text = np.arange(len(rows)) >= len(old_rows), fold_of(tie_hashes, _FOLDS)
    features, rarities = (embedded(embeddings, texts), None) if embeddings else _by_words(texts, rows)
    folds = np.zeros((_FOLDS, features.shape[1] + 1))
    for fold in range(_FOLDS):
        teaches = fold_of_text[rows] != fold
        if len(set(is_new[teaches].tolist())) < 2:
            raise NotEnoughData(
                "There are too few distinct questions to tell the two kinds of traffic apart."
            )
        model = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0)
        model.fit(features[rows[teaches]], is_new[teaches])
        folds[fold] = [*model.coef_[0], *model.intercept_]

    def log_ratios() -> Numbers:
        by_fold = features @ folds[:, :-1].T + folds[:, -1]
        return np.asarray(by_fold[np.arange(len(texts)), fold_of_text])

    # The penalty flattens a real shift and leaves noise where there is none. Platt's scaling fixes both.
    slope = LogisticRegression(C=100).fit(log_ratios()[rows, None], is_new).coef_[0, 0]
    folds = (max(slope, 0) * folds).round(3)
    return Classifier(words=None, rarities=rarities, folds=folds.tolist()), _ratios(log_ratios())


def _by_words(texts: Sequence[str], rows: Codes) -> tuple[Any, list[float]]:
    bags, buckets = list(map(_bucketed, texts)), np.arange(_BUCKETS)
    frequency = np.bincount(np.concatenate([bags[row].words for row in rows]), minlength=_BUCKETS)
    rarities = (inverse_frequency(frequency, len(rows)) * (frequency >= _FEWEST_TEXTS)).round(3)
    return sparse_rows((_tf_idf(bag, buckets, rarities) for bag in bags), _BUCKETS), rarities.tolist()


def _bucketed(text: str) -> Bag:
    bag = Bag.of(text)
    buckets, places = np.unique(bag.words % _BUCKETS, return_inverse=True)
    return Bag(buckets, np.bincount(places, bag.counts).astype(float))


def _tf_idf(bag: Bag, words: Codes, rarities: Numbers) -> tuple[Codes, Numbers]:
    places, is_known = look_up(words, bag.words)
    return places[is_known], unit((1 + np.log(bag.counts[is_known])) * rarities[places[is_known]])


def _ratios(log_ratios: Any) -> Numbers:
    return np.asarray(np.exp(np.clip(log_ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)))
