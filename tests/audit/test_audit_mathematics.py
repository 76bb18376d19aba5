"""Influence and suspicion, against refitting and enumeration."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from uasef_guard import Calibration, ErrorRate, EscalationBudget, InvalidInput, NotEnoughData, SafetyRecall
from uasef_guard.audit import cooks_distance, data_shapley, knn_shapley, label_issue_scores, leave_one_out
from uasef_guard.audit.significance import holm
from uasef_guard.calibration.projection import projected_load
from uasef_guard.conformal import weights


def enumerated(count, worth):
    values = np.zeros(count)
    for size in range(count):
        for subset in itertools.combinations(range(count), size):
            for player in set(range(count)) - set(subset):
                gain = worth(sorted([*subset, player])) - worth(list(subset))
                values[player] += gain / count / math.comb(count - 1, size)
    return values


def refitted(scores, labels, target, rows):
    """The threshold of these rows alone, and the load that it gives on all of them."""
    if getattr(target, "planned_cases", None):
        target = replace(target, planned_cases=len(scores[rows]))
    try:
        calibration = Calibration.from_scores(scores[rows], labels[rows], target)
    except NotEnoughData:
        return math.nan, 1
    return calibration.threshold, np.mean([calibration.should_escalate(score) for score in scores])


@pytest.mark.parametrize("levels", [6, 10**9], ids=["ties", "distinct"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "target",
    [
        SafetyRecall(0.8, None),
        SafetyRecall(0.7),
        EscalationBudget(0.2),
        ErrorRate(0.4, 0.7),
        ErrorRate(0.3, 0.7, 49),
    ],
    ids=str,
)
def test_leave_one_out_equals_refitting(target, seed, levels):
    chance = np.random.default_rng(seed)
    scores = chance.integers(levels, size=49) / levels
    labels = chance.random(49) < 0.02 + 0.7 * scores**2
    found = leave_one_out(Calibration.from_scores(scores, labels, target))
    _, load = refitted(scores, labels, target, np.arange(49))
    expected = np.array([refitted(scores, labels, target, np.arange(49) != row) for row in range(49)])
    np.testing.assert_array_equal(found.thresholds["wrong"], expected[:, 0])
    np.testing.assert_allclose(found.load_change, expected[:, 1] - load, atol=1e-12)


def test_without_the_last_case_that_it_needs_everything_escalates():
    found = leave_one_out(Calibration.from_scores(range(6), [0, 0, 1, 1, 1, 1], SafetyRecall(0.8, None)))
    assert found.load_change == pytest.approx([0, 0, *[2 / 6] * 4])
    assert np.isnan(found.thresholds["wrong"][2:]).all()


@pytest.mark.parametrize(
    "target", [SafetyRecall(0.6, None), SafetyRecall(0.5, 0.7), EscalationBudget(0.4)], ids=str
)
def test_data_shapley_agrees_with_enumeration(target, monkeypatch):
    scores, labels = np.array([0, 1, 1, 2, 3, 5, 8]), np.array([0, 1, 1, 0, 1, 1, 1])
    exact = enumerated(7, lambda rows: 1 - refitted(scores, labels, target, rows)[1] if rows else 0)
    calibration = Calibration.from_scores(scores, labels, target)
    draws = [data_shapley(calibration, 100, seed) for seed in range(100)]
    values, errors = np.array([(each.values, each.standard_errors) for each in draws]).swapaxes(0, 1)
    assert values.mean(axis=0) == pytest.approx(exact, abs=0.01)
    assert values.std(axis=0) == pytest.approx(errors.mean(axis=0), rel=0.25)
    # Over every order there is no sampling error left.
    count = len(calibration.rules.pooled.ladders[0].rows)
    orders = map(np.array, itertools.permutations(range(count)))
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: SimpleNamespace(permutation=lambda n: next(orders))
    )
    assert data_shapley(calibration, math.factorial(count)).values == pytest.approx(exact)


def test_shapley_sees_the_twins_that_leave_one_out_misses():
    scores, labels = [0, 0, *range(1, 50), *range(50, 63)], [1, 1, *[0] * 49, *[1] * 13]
    calibration = Calibration.from_scores(scores, labels, SafetyRecall(0.9, None))
    found = data_shapley(calibration)
    assert not leave_one_out(calibration).load_change.any()
    assert (found.values[:2] < -5 * found.standard_errors[:2]).all()


@given(st.integers(1, 6), st.integers(1, 8), st.integers(0, 1000))
def test_knn_shapley_equals_enumeration(count, k, seed):
    chance = np.random.default_rng(seed)
    x, y = chance.integers(3, size=(count + 2, 2)), chance.choice(["a", "b", "c"], count + 2)

    def worth(rows):
        nearest = [sorted(rows, key=lambda row: ((x[row] - x[test]) ** 2).sum())[:k] for test in (-2, -1)]
        return sum((y[near] == label).sum() for near, label in zip(nearest, y[-2:], strict=True)) / k / 2

    for form in (np.ndarray.tolist, sparse.csr_matrix):
        found = knn_shapley(form(x[:-2]), y[:-2], form(x[-2:]), list(y[-2:]), k=k)
        assert found == pytest.approx(enumerated(count, worth))


@pytest.mark.parametrize(
    "arguments",
    [
        ([1, 2], [0], [1], [0]),
        ([], [], [1], [0]),
        ([1], [0], [], []),
        ([math.nan], [0], [1], [0]),
        (["text"], [0], ["text"], [0]),
        ([[1, 2]], [0], [[1]], [0]),
        ([1], [None], [1], [0]),
        ([1], [0], [1], [0], 0),
    ],
)
def test_knn_shapley_names_bad_input(arguments):
    with pytest.raises(InvalidInput):
        knn_shapley(*arguments)


def test_cooks_distance_equals_refitting():
    chance = np.random.default_rng(0)
    labels = chance.random(60) < 0.3
    readings = (chance.random((60, 3)) < 0.2 + np.outer(labels, [0.6, 0.4, 0.1])).astype(float)

    def fused(rows):
        covariance = np.cov(readings[rows & ~labels], rowvar=False)
        return readings @ weights.discriminant(covariance, np.ones(3, bool), np.ones(3), 0)

    scores = fused(np.ones(60, bool))
    variance = sum(((scores[kind] - scores[kind].mean()) ** 2).sum() for kind in (labels, ~labels)) / 58
    expected = [((fused(np.arange(60) != row) - scores) ** 2).sum() / 3 / variance for row in range(60)]
    assert cooks_distance(readings, labels) == pytest.approx(expected)


def test_agreement_against_a_reference_is_more_suspect_than_scatter():
    answers = [
        list("BBBB"),
        list("BBBA"),
        ["B", None, "", math.nan],
        list("BCDE"),
        [],
        ["a.", " A", "A", "**A**"],
    ]
    scores = label_issue_scores(["A"] * 6, answers)
    assert (scores[0], scores[4], scores[5]) == (1, 0.5, 0)
    assert scores[0] > scores[1] > max(scores[2:4]) >= min(scores[2:4]) > 0.5
    assert label_issue_scores(np.array([0, 1, 2]), np.array([[0, 0], [2, 2], [2.0, 2.0]])).tolist() == [
        0,
        1,
        0,
    ]
    assert (label_issue_scores([None], [["A"]]).tolist(), label_issue_scores([], []).tolist()) == ([0], [])
    for wrong in ([["A"]] * 2, ["A"], "A", [[0.9, 0.1]]):
        with pytest.raises(InvalidInput):
            label_issue_scores(["A"], wrong)


def test_a_reliable_model_outweighs_a_guessing_one():
    answers = [["A", guess] for guess in "ABCD" * 25] + [["B", "A"], ["A", "B"]]
    scores = label_issue_scores(["A"] * 102, answers)
    assert scores[-2] > 0.7 > 0.3 > scores[-1]


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_projected_load_is_what_calibrations_of_that_size_give():
    chance = np.random.default_rng(0)
    labels = chance.random(20_000) < 0.2
    scores = chance.normal(1.5 * labels)
    whole = Calibration.from_scores(scores, labels).rules
    for size in (400, 2000):
        draws = chance.integers(20_000, size=(100, size))
        loads = [
            (scores >= Calibration.from_scores(scores[rows], labels[rows]).threshold).mean() for rows in draws
        ]
        assert projected_load(whole, size / 20_000) == pytest.approx(np.mean(loads), abs=0.03)
    assert projected_load(whole, 0.005) is None
