"""Weights that make a calibration's cases stand for other traffic, fitted on a sample of its questions."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat

from uasef_guard.answers.question import Question
from uasef_guard.answers.vectors import name_of_embeddings
from uasef_guard.calibration.cases import Columns, read_cases
from uasef_guard.calibration.scored import Numbers, Scored
from uasef_guard.conformal.tie_hashes import hash_questions, salted_hashes
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import InvalidInput, NotEnoughData
from uasef_guard.core.storage import StrPath
from uasef_guard.shift import classifier
from uasef_guard.shift.classifier import Classifier
from uasef_guard.signals.function import name_of

MIN_QUESTIONS, MAX_QUESTIONS = 20, 100_000
# On fewer, a classifier finds too little of a shift for recall to hold.
RELIABLE_FROM = 200
BY_WORDS = "a classifier over TF-IDF"
_Weights = list[Annotated[FiniteFloat, Field(ge=0)]]


class Reweighting(Record):
    """The stored weights for one source.

    Attributes:
        by: What gives a question its weight, in words. Unless that is the words, it has to be given again.
        cases: The weight of each of the calibration's cases.
        sample: That of each question in the sample.
        distinct: How many different questions those are.
    """

    source: str | None
    by: str
    cases: _Weights = Field(repr=False)
    sample: _Weights = Field(repr=False)
    classifier: Classifier | None = Field(repr=False)
    distinct: int | None = None

    @cached_property
    def of_cases(self) -> Numbers:
        return np.array(self.cases)

    @cached_property
    def is_reliable(self) -> bool:
        """Whether it can carry a guarantee. The user's own weights owe nothing to the sample."""
        return self.classifier is None or (self.distinct or len(self.sample)) >= RELIABLE_FROM

    def of_question(self, question: str, tie_hash: float, by: Any) -> float:
        """NaN if the user's function gave no usable weight."""
        return self.classifier.ratio(question, tie_hash, by) if self.classifier else _checked(by(question))


def describe(by: Any) -> str:
    if by is None:
        return BY_WORDS
    if hasattr(by, "embed_documents"):
        return f"a classifier over the embeddings {name_of_embeddings(by)}"
    if callable(by):
        return f"the function {name_of(by)}"
    raise InvalidInput("by must be a LangChain Embeddings, or a function from a question to its weight.")


def fit(
    cases: Scored,
    questions: Sequence[str],
    sample: StrPath | Iterable[Any],
    source: str | None,
    by: Any,
    columns: Columns | None,
) -> Reweighting:
    description, new = describe(by), _texts(sample, columns)
    texts, fitted = [*questions, *new], None
    distinct = len(set(hash_questions(new).tolist()))
    if by is None or hasattr(by, "embed_documents"):
        if distinct < MIN_QUESTIONS:
            message = (
                f"Reweighting needs {MIN_QUESTIONS} distinct questions of the new traffic, not {distinct}."
            )
            raise NotEnoughData(f"{message} A guarantee needs {RELIABLE_FROM}.", MIN_QUESTIONS, distinct)
        # Repeats count as they do in the sample.
        old_rows = replace(cases, duplicates=cases.units).one_of_each()
        new_rows = np.arange(len(cases), len(texts))
        fitted, weights = classifier.fit(
            texts, salted_hashes(cases.salt, hash_questions(texts)), old_rows, new_rows, by
        )
    else:
        weights = np.array([_checked(by(text)) for text in texts])
        if len(bad := np.flatnonzero(np.isnan(weights))):
            place = f"case {bad[0] + 1}" if bad[0] < len(cases) else f"question {bad[0] + 1 - len(cases)}"
            raise InvalidInput(f"A weight must be a finite number from 0, but that of {place} is not.")
    of_cases, of_sample = weights[: len(cases)].tolist(), weights[len(cases) :].tolist()
    return Reweighting(
        source=source, by=description, cases=of_cases, sample=of_sample, classifier=fitted, distinct=distinct
    )


def _checked(weight: Any) -> float:
    is_number = isinstance(weight, Real | np.bool_)
    return float(weight) if is_number and 0 <= float(weight) < math.inf else math.nan


def _texts(sample: StrPath | Iterable[Any], columns: Columns | None) -> list[str]:
    """As a guard would see them, with their choices."""
    if not isinstance(sample, str | os.PathLike) and not hasattr(sample, "columns"):
        if isinstance(sample, Mapping) or not isinstance(sample, Iterable):
            raise InvalidInput("Give the new questions as a list, or as the path of a case file.")
        sample = [
            item if isinstance(item, Mapping) else {"question": item}
            for item in islice(sample, MAX_QUESTIONS + 1)
        ]
    cases = [] if isinstance(sample, list) and not sample else read_cases(sample, [], columns)
    if len(cases) > MAX_QUESTIONS:
        raise InvalidInput(f"Reweighting takes at most {MAX_QUESTIONS:,} questions. Draw a random sample.")
    return [Question.of(case.question).text for case in cases]
