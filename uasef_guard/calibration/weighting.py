"""Which weights a question gets, if any, and the rule that follows from them."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from uasef_guard.calibration.guarantees import weighted_guarantee, with_note
from uasef_guard.calibration.questions import HOW_TO_GIVE, questions_from
from uasef_guard.calibration.reweighting import BY_WORDS, Reweighting
from uasef_guard.calibration.scored import Numbers
from uasef_guard.calibration.thresholds import Rule, Thresholds
from uasef_guard.calibration.tiers import canonical
from uasef_guard.conformal import ErrorRate, SafetyRecall, Target, weighted
from uasef_guard.conformal.cutoff import Cutoff
from uasef_guard.conformal.tie_hashes import tie_hash_of
from uasef_guard.core.errors import InvalidInput
from uasef_guard.shift.similarity import Similarity, index_of

Weights: TypeAlias = tuple[float, Numbers]
"""The question's own weight, and each case's."""

DEFAULT_SIMILARITY = Similarity()


@dataclass(frozen=True)
class Choice:
    """The weights for a call.

    Attributes:
        is_quick: Whether ``weigh`` waits for nothing, and so needs no thread or deadline.
        is_fitted: They were fitted on a sample of the traffic that is large enough for a guarantee.
        only_adds: The plain threshold applies as well.
    """

    weigh: Callable[[str], Weights]
    is_fitted: bool
    is_quick: bool
    only_adds: bool


def check_can_weigh(target: Target) -> None:
    if isinstance(target, ErrorRate):
        raise InvalidInput(
            "ErrorRate can't be weighted. Use SafetyRecall, or label cases of the new traffic."
        )


def is_same_source(a: str | None, b: str | None) -> bool:
    return canonical(a or "") == canonical(b or "")


class Weighting:
    """A calibration's reweightings, from the oldest to the latest.

    Args:
        given: The user's embeddings and functions, by their descriptions.
        run: Where to look for the questions, if the cases lack them.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        source: str | None,
        fitted: Sequence[Reweighting],
        given: Mapping[str, Any],
        run: str | None,
    ) -> None:
        if fitted:
            check_can_weigh(thresholds.target)
        self.rules, self._source, self._run = thresholds, source, run
        self.fitted, self.given = fitted, given
        self._indexes: dict[Similarity, tuple[Any, Callable[[str], Numbers]]] = {}

    def is_other(self, source: str | None) -> bool:
        """Whether the caller says that a question is not from the traffic that was calibrated."""
        return bool(source) and not is_same_source(source, self._source)

    def choose(
        self, source: str | None, use_weighted_cp: bool, similarity: Similarity | None
    ) -> Choice | None:
        is_other = self.is_other(source)
        matching = [each for each in self.fitted if is_same_source(each.source, source)]
        if is_other or not source:
            matching = matching or [each for each in self.fitted if not each.source]
        if use_weighted_cp and not source:
            matching = matching or list(self.fitted)
        if matching:
            return self._fitted_choice(matching[-1])
        has_questions = self.rules.cases.questions is not None or similarity is not None
        is_possible = has_questions and not isinstance(self.rules.target, ErrorRate)
        if not (use_weighted_cp or (is_other and is_possible)):
            return None
        check_can_weigh(self.rules.target)
        chosen = similarity or DEFAULT_SIMILARITY
        is_quick = isinstance(chosen.by, str) and chosen in self._indexes
        return Choice(lambda question: self._by_similarity(chosen, question), False, is_quick, is_other)

    @cached_property
    def questions(self) -> Sequence[str]:
        """Raises InvalidInput, which says how to give them, if they are not to be had."""
        cases = self.rules.cases
        if cases.questions is not None:
            return cases.questions
        if not (self._run and os.path.isfile(self._run)):
            raise InvalidInput(HOW_TO_GIVE)
        return questions_from(self._run, cases)

    def check_given(self) -> None:
        for each in self.fitted:
            self._fitted_choice(each)

    def _fitted_choice(self, fitted: Reweighting) -> Choice:
        if fitted.by != BY_WORDS and fitted.by not in self.given:
            raise InvalidInput(
                f"This calibration is reweighted by {fitted.by}, which a file can't hold. "
                "Pass it again, as in Calibration.load(path, by=...)."
            )

        def weigh(question: str) -> Weights:
            tie_hash = tie_hash_of(self.rules.cases.salt, question)
            return fitted.of_question(question, tie_hash, self.given.get(fitted.by)), fitted.of_cases

        is_fitted = fitted.is_reliable
        return Choice(weigh, is_fitted, is_quick=fitted.by == BY_WORDS, only_adds=not is_fitted)

    def index(self, similarity: Similarity) -> tuple[Any, Callable[[str], Numbers]]:
        """The rows that can count for the target, and their similarity to a question. It is built once."""
        if similarity not in self._indexes:
            cases, is_recall = self.rules.cases, isinstance(self.rules.target, SafetyRecall)
            rows = np.flatnonzero(cases.has_score & (cases.may_be_positive | (not is_recall)))
            texts = [self.questions[row] for row in rows.tolist()]
            self._indexes[similarity] = rows, index_of(similarity.by, texts)
        return self._indexes[similarity]

    def _by_similarity(self, similarity: Similarity, question: str) -> Weights:
        (rows, similarities), weights = self.index(similarity), np.ones(len(self.rules.cases))
        weights[rows] += similarity.k * similarities(question)
        return 1.0 + similarity.k, weights

    def rule(self, plain: Rule, choice: Choice, weights: Weights | None) -> tuple[Rule, Rule]:
        """The weighted rule, and the one that applies. Without usable weights, everything escalates."""
        cutoffs = weighted_cutoffs(self.rules, plain, weights)
        is_guaranteed = choice.is_fitted and isinstance(self.rules.target, SafetyRecall)
        guarantee = weighted_guarantee(plain.guarantee) if plain.guarantee and is_guaranteed else None
        guarantee = guarantee and with_note(guarantee, self.rules.note)
        alone = Rule(cutoffs, guarantee, plain.lacking)
        if not choice.only_adds:
            return alone, alone
        both = {hazard: _strictest([cutoff, plain.cutoffs[hazard]]) for hazard, cutoff in cutoffs.items()}
        return alone, Rule(both, guarantee, plain.lacking)


def weighted_cutoffs(
    thresholds: Thresholds, plain: Rule, weights: Weights | None
) -> dict[str, Cutoff | None]:
    if weights is None or math.isnan(weights[0]):
        return dict.fromkeys(plain.cutoffs)
    is_recall = isinstance(thresholds.target, SafetyRecall)
    rank_of = weighted.recall_rank if is_recall else weighted.budget_rank
    found: dict[str, list[Cutoff | None]] = {hazard: [] for hazard in plain.cutoffs}
    for ladder in plain.ladders:
        rank = rank_of(weights[0], weights[1][ladder.rows], ladder.alpha)
        key = thresholds.cases.key(ladder.hazard, ladder.rows[rank - 1])
        found[ladder.hazard].append(Cutoff(key, is_recall, is_recall) if rank else None)
    if not is_recall:
        return {hazard: max(filter(None, each), key=Cutoff.strictness) for hazard, each in found.items()}
    return {hazard: _strictest(each) for hazard, each in found.items()}


def _strictest(cutoffs: Sequence[Cutoff | None]) -> Cutoff | None:
    return min(filter(None, cutoffs), key=Cutoff.strictness) if cutoffs and all(cutoffs) else None
