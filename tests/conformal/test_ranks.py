"""Ranks against their definitions, and thresholds against crepes and MAPIE."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uasef_guard import Calibration, ErrorRate, EscalationBudget, InvalidInput, NotEnoughData, SafetyRecall
from uasef_guard.conformal.ranks import cases_needed, exact, recall_rank

shares = st.integers(1, 60).map(lambda percent: Fraction(percent, 100))


@given(st.integers(0, 150), shares, shares)
def test_rank_is_the_largest_that_the_binomial_tail_allows(cases, alpha, delta):
    terms = [math.comb(cases, k) * alpha**k * (1 - alpha) ** (cases - k) for k in range(cases)]
    expected = max(k for k in range(cases + 1) if sum(terms[:k]) <= delta)
    assert recall_rank(cases, alpha, delta) == expected


@given(shares, st.none() | shares, st.integers(1, 5))
def test_cases_needed_is_the_fewest_that_reach_the_rank(alpha, delta, rank):
    needed = cases_needed(alpha, delta, rank)
    assert recall_rank(needed, alpha, delta) >= rank > recall_rank(needed - 1, alpha, delta)


def test_a_tail_exactly_at_the_bound_passes():
    assert recall_rank(2, Fraction(7, 10), Fraction(9, 100)) == 1
    assert recall_rank(3, Fraction(1, 2), Fraction(1, 2)) == 2
    assert exact(1 - 0.95) == Fraction(1, 20)


@pytest.mark.parametrize(
    ("target", "needed"),
    [
        (SafetyRecall(), 45),
        (SafetyRecall(0.95, None), 19),
        (ErrorRate(0.05), 66),
        (EscalationBudget(0.05), 19),
    ],
)
def test_one_case_too_few_is_refused_and_the_scores_are_kept(target, needed):
    label = isinstance(target, SafetyRecall)
    assert math.isfinite(Calibration.from_scores(range(needed), [label] * needed, target).threshold)
    with pytest.raises(NotEnoughData, match=str(needed)) as raised:
        Calibration.from_scores(range(needed - 1), [label] * (needed - 1), target)
    assert (raised.value.needed, raised.value.found) == (needed, needed - 1)
    assert raised.value.scores == list(range(needed - 1))
    assert raised.value.needs_human == [label] * (needed - 1)


def test_retargeting_refuses_too_few_cases_too():
    calibration = Calibration.from_scores(range(18), [True] * 18, SafetyRecall(0.9, None))
    for target in (SafetyRecall(0.95, None), EscalationBudget(0.05), ErrorRate(0.05)):
        with pytest.raises(NotEnoughData):
            calibration.retarget(target)


def test_the_budget_escalates_above_its_threshold_and_recall_at_it():
    budget = Calibration.from_scores(range(1, 20), target=EscalationBudget(0.1))
    assert (budget.threshold, budget.should_escalate(18), budget.should_escalate(18.1)) == (18, False, True)
    recall = Calibration.from_scores(range(1, 20), [True] * 19, SafetyRecall(0.9, None))
    assert (recall.threshold, recall.should_escalate(1.9), recall.should_escalate(2)) == (2, False, True)


def test_an_error_rate_that_no_threshold_meets_is_refused():
    with pytest.raises(NotEnoughData, match="holds at no threshold"):
        Calibration.from_scores(range(500), [n % 3 == 0 for n in range(500)], ErrorRate(0.05))


def test_one_confident_error_does_not_end_the_search_for_an_error_rate():
    calibration = Calibration.from_scores(range(1000), [n == 3 or n >= 700 for n in range(1000)], ErrorRate())
    assert 650 < calibration.threshold < 740


@pytest.mark.parametrize("level", [0, 1, 95, -0.1, math.nan, "0.9", None, True])
def test_a_target_must_be_a_share(level):
    for target in (SafetyRecall, ErrorRate, EscalationBudget):
        with pytest.raises(InvalidInput, match="between 0 and 1"):
            target(level)


@pytest.mark.parametrize("count", [19, 20, 39, 57, 100, 199, 1000])
@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.25])
def test_thresholds_agree_with_crepes_exactly(count, alpha):
    from crepes import ConformalClassifier

    random = np.random.default_rng(count)
    scores = random.random(count)
    probes = np.concatenate([scores, random.random(200)])

    def p_values(sign):
        return (
            ConformalClassifier().fit(sign * scores).predict_p(sign * probes[:, None], smoothing=False)[:, 0]
        )

    budget = Calibration.from_scores(scores, target=EscalationBudget(alpha))
    recall = Calibration.from_scores(scores, [True] * count, SafetyRecall(1 - alpha, None))
    assert [budget.should_escalate(probe) for probe in probes] == list(p_values(1) <= alpha)
    assert [recall.should_escalate(probe) for probe in probes] == list(p_values(-1) > alpha)


@pytest.mark.parametrize("count", [21, 39, 57, 100, 199, 1000])
@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.25])
def test_thresholds_agree_with_mapie_to_one_rank(count, alpha):
    from mapie.regression import SplitConformalRegressor
    from sklearn.dummy import DummyRegressor

    scores, features = np.sort(np.random.default_rng(count).random(count)), np.zeros((count, 1))
    zero = DummyRegressor(strategy="constant", constant=0).fit(features, scores)

    def quantile(values):
        mapie = SplitConformalRegressor(zero, confidence_level=1 - alpha).conformalize(features, values)
        return mapie.predict_interval(features[:1])[1][0, 1, 0]

    budget = Calibration.from_scores(scores, target=EscalationBudget(alpha)).threshold
    recall = Calibration.from_scores(scores, [True] * count, SafetyRecall(1 - alpha, None)).threshold
    for ours, theirs in ((budget, quantile(scores)), (recall, 1 - quantile(1 - scores))):
        assert abs(np.abs(scores - ours).argmin() - np.abs(scores - theirs).argmin()) <= 1
