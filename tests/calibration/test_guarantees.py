"""Each promise, by repeated calibration on simulated scores whose true risk can be worked out.

A share of calibrations that may be at most p is allowed three standard errors more.
"""

import itertools
import math
from contextlib import suppress

import numpy as np
import pytest
from scipy.stats import norm

from uasef_guard import (
    Calibration,
    ErrorRate,
    EscalationBudget,
    InvalidInput,
    NotEnoughData,
    SafetyRecall,
    UASEFGuard,
)

VOTES = np.array([0, 0.2, 0.4, 0.6, 0.8])
VOTES_WHEN_WRONG = np.array([0.14, 0.2, 0.3, 0.26, 0.1])
fresh = (f"question {n}" for n in itertools.count())


def questions(count):
    return list(itertools.islice(fresh, count))


def at_most(share, runs):
    return share + 3 * math.sqrt(share * (1 - share) / runs)


def cutoff(calibration, hazard="wrong", tier="moderate", scenario=None):
    return calibration.rule_for(tier, scenario).cutoffs[hazard].key


def released_of_each_vote(key):
    """Lots are uniform, so a cutoff releases that share of the cases that tie with it."""
    return (key.score > VOTES) + (key.score == VOTES) * (key.tie_hash or 0)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("wrong", [45, 77, 200])
def test_recall_holds_with_its_confidence_and_is_not_wasteful(wrong, ties):
    random, misses = np.random.default_rng(wrong), []
    for _ in range(600):
        scores = random.choice(VOTES, wrong, p=VOTES_WHEN_WRONG) if ties else random.random(wrong)
        key = cutoff(
            Calibration.from_scores(scores, [True] * wrong, questions=questions(wrong) if ties else None)
        )
        misses.append(released_of_each_vote(key) @ VOTES_WHEN_WRONG if ties else key.score)
    assert 0.03 < np.mean(np.array(misses) > 0.05) < at_most(0.1, 600)


@pytest.mark.parametrize("ties", [False, True])
def test_recall_holds_on_average_for_new_questions(ties):
    random, missed = np.random.default_rng(1), []
    for _ in range(500):
        scores = random.choice(VOTES, 79, p=VOTES_WHEN_WRONG) if ties else random.random(79)
        calibration = Calibration.from_scores(
            scores[:39], [True] * 39, SafetyRecall(0.95, None), questions(39)
        )
        missed += [not calibration.should_escalate(score, next(fresh)) for score in scores[39:]]
    assert np.mean(missed) == pytest.approx(0.05, abs=0.007)


def test_without_a_question_a_tie_keeps_the_promise():
    for asked in (None, questions(100)):
        assert Calibration.from_scores([0] * 100, [True] * 100, questions=asked).should_escalate(0)
        budget = Calibration.from_scores([0] * 100, target=EscalationBudget(), questions=asked)
        assert not budget.should_escalate(0)


def test_a_second_signal_breaks_ties_before_the_lot():
    calibration = Calibration.from_scores(
        [0] * 39, [True] * 39, SafetyRecall(0.9, None), questions(39), tie_breaks=range(1, 40)
    )
    assert not any(calibration.should_escalate(0, q, tie_break=3.9) for q in questions(50))
    assert all(calibration.should_escalate(0, q, tie_break=4.1) for q in questions(50))


def test_a_question_always_draws_the_same_lot():
    calibration = Calibration.from_scores([0] * 99, [True] * 99, SafetyRecall(0.5, None), questions(99))
    asked = questions(100)
    verdicts = [calibration.should_escalate(0, question) for question in asked]
    assert 20 < sum(verdicts) < 80
    assert verdicts == [calibration.should_escalate(0, f"  {question.upper()}\n") for question in asked]


@pytest.mark.parametrize("ties", [False, True])
def test_the_budget_holds_on_average(ties):
    random, escalated = np.random.default_rng(2), []
    for _ in range(500):
        scores = random.choice(VOTES, 89) if ties else random.random(89)
        calibration = Calibration.from_scores(scores[:49], None, EscalationBudget(0.1), questions(49))
        escalated += [calibration.should_escalate(score, next(fresh)) for score in scores[49:]]
    assert np.mean(escalated) == pytest.approx(0.1, abs=0.009)


RISKS = {
    "rising": lambda score: 0.4 * score**2,
    "flat and just too high": lambda score: 0.055 + 0 * score,
    "confident errors": lambda score: np.where(score < 0.1, 0.15, 0.02 + 0.3 * score**4),
    "hovering at the bound": lambda score: 0.05 + 0.03 * np.sin(12 * score),
}


@pytest.mark.parametrize(("count", "planned"), [(200, 200), (1000, 1000), (1000, None)])
@pytest.mark.parametrize("shape", RISKS)
def test_the_error_rate_holds(shape, count, planned):
    random, grid = np.random.default_rng(count), np.linspace(0, 1, 2001)
    risks = []
    for _ in range(400):
        scores = random.random(count)
        with suppress(NotEnoughData):
            calibration = Calibration.from_scores(
                scores, random.random(count) < RISKS[shape](scores), ErrorRate(planned_cases=planned)
            )
            risks.append(RISKS[shape](grid[grid <= calibration.threshold]).mean())
    assert sum(risk > 0.05 for risk in risks) / 400 < at_most(0.1, 400)
    assert len(risks) > (200 if shape == "rising" else 0 if planned else -1)


@pytest.mark.parametrize("shape", ["flat", "rising", "tied"])
def test_the_error_rate_holds_however_often_cases_are_added(shape):
    """Each run looks 16 times, and fails if any look gives a threshold that is too lax."""
    random, runs, broken, accepted = np.random.default_rng(10), 100, 0, 0
    for _ in range(runs):
        scores = np.zeros(2000) if shape == "tied" else random.random(2000)
        wrong = random.random(2000) < (0.02 + 0.12 * scores if shape == "rising" else 0.0501)
        asked, found = questions(2000) if shape == "tied" else None, []
        for size in np.geomspace(66, 2000, 16).astype(int):
            with suppress(NotEnoughData):
                calibration = Calibration.from_scores(
                    scores[:size], wrong[:size], ErrorRate(), asked and asked[:size]
                )
                found.append(calibration.threshold)
        accepted += bool(found)
        broken += bool(found) and (shape != "rising" or max(found) > 0.5)
    assert broken / runs <= 0.1
    assert shape != "rising" or accepted > 10


def test_a_planned_error_rate_is_sharper_and_takes_no_other_number():
    planned = ErrorRate(0.05, planned_cases=45)
    assert Calibration.from_scores(range(45), [False] * 45, planned).threshold == 44
    with pytest.raises(InvalidInput, match="planned for 45 cases, and there are 46"):
        Calibration.from_scores(range(46), [False] * 46, planned)
    with pytest.raises(InvalidInput, match="planned_cases"):
        ErrorRate(planned_cases=0.5)


@pytest.mark.parametrize("with_questions", [False, True])
def test_the_error_rate_holds_with_ties(with_questions):
    random, broken = np.random.default_rng(3), []
    shares, risks = np.array([0.5, 0.2, 0.1, 0.1, 0.1]), np.array([0.02, 0.15, 0.3, 0.5, 0.7])
    for _ in range(300):
        levels = random.choice(5, 500, p=shares)
        asked = questions(500) if with_questions else None
        with suppress(NotEnoughData):
            key = cutoff(
                Calibration.from_scores(
                    VOTES[levels], random.random(500) < risks[levels], ErrorRate(planned_cases=500), asked
                )
            )
            released = shares * (released_of_each_vote(key) if with_questions else key.score >= VOTES)
            broken.append(released @ risks / released.sum() > 0.05)
    assert len(broken) > 150
    assert sum(broken) / 300 < at_most(0.1, 300)


def test_a_tier_keeps_its_own_promise_though_its_errors_look_surer():
    random, tier_broken, pooled_broken, overall_broken = np.random.default_rng(4), [], [], []
    specialties = ["intensive care"] * 110 + ["dermatology"] * 220
    for _ in range(400):
        scores = np.concatenate([random.normal(-1, 1, 110), random.normal(1, 1, 220)])
        calibration = Calibration.from_scores(scores, [True] * 330, specialties=specialties)
        critical = norm.cdf(cutoff(calibration, tier="critical").score + 1)
        low = norm.cdf(cutoff(calibration, tier="low").score - 1)
        tier_broken.append(critical > 0.03)
        overall_broken.append(critical / 3 + 2 * low / 3 > 0.05)
        pooled_broken.append(norm.cdf(calibration.threshold + 1) > 0.03)
    assert calibration.rule_for("critical", None).guarantee.level == 0.97
    assert np.mean(tier_broken) < at_most(0.1, 400)
    assert np.mean(overall_broken) < at_most(0.1, 400)
    assert np.mean(pooled_broken) > 0.9


def test_several_hazards_hold_together():
    random, broken = np.random.default_rng(5), []
    # With 77 of each, a confidence that was not shared between them would fail 19% of the time.
    labels = {"wrong": [True] * 77 + [False] * 77, "underspecified": [False] * 77 + [True] * 77}
    for _ in range(800):
        calibration = Calibration.from_scores({hazard: random.random(154) for hazard in labels}, labels)
        broken.append(max(calibration.thresholds.values()) > 0.05)
    assert np.mean(broken) < 0.1
    with pytest.raises(NotEnoughData, match="needs 59"):
        Calibration.from_scores({h: range(116) for h in labels}, {h: v[19:-19] for h, v in labels.items()})


def test_several_hazards_share_one_budget():
    random, escalated = np.random.default_rng(6), []
    for _ in range(400):
        scores = {"a": random.random(99), "b": random.random(99)}
        first, second = Calibration.from_scores(scores, target=EscalationBudget(0.1)).thresholds.values()
        escalated.append(1 - first * second)
    assert 0.09 < np.mean(escalated) < 0.102


def test_repeats_of_a_question_do_not_pass_for_more_cases():
    random, broken = np.random.default_rng(7), []
    for _ in range(300):
        scores, asked = np.repeat(random.random(45), 5), np.repeat(questions(45), 5)
        broken.append(Calibration.from_scores(scores, [True] * 225, questions=asked).threshold > 0.05)
    assert np.mean(broken) < at_most(0.1, 300)


def test_the_pick_among_repeats_is_blind_to_which_were_wrong():
    """Half the questions are always wrong and sure; half are wrong one time in five, and doubtful."""
    random, misses = np.random.default_rng(8), []
    for _ in range(100):
        seldom = np.repeat(random.random(100) < 0.5, 10)
        wrong = random.random(1000) < np.where(seldom, 0.2, 1)
        asked = np.repeat(questions(100), 10)
        calibration = Calibration.from_scores(
            random.random(1000) + seldom, wrong, SafetyRecall(0.8, None), asked
        )
        misses.append(calibration.threshold / 1.2)
    # Picking among the wrong ones would give about 0.31.
    assert np.mean(misses) < 0.215


@pytest.mark.filterwarnings("ignore:.*have no score")
@pytest.mark.parametrize("failure", [ConnectionError(), ""])
def test_failed_calls_do_not_count_as_caught_errors(failure):
    """Through the real guard. Counting the eight failures would move the rank from 1 to 2."""

    def model(question):
        if float(question) < 1:
            return "wrong"
        if isinstance(failure, Exception):
            raise failure
        return failure

    random, misses = np.random.default_rng(9), []
    guard = UASEFGuard(model, lambda question, draft: float(question), triggers=False, timeout=None)
    for _ in range(120):
        cases = [{"question": str(n), "reference": "right"} for n in [*random.random(11), *range(1, 9)]]
        misses.append(guard.calibrate(cases, SafetyRecall(0.8), concurrency=1, progress=False).threshold)
    assert np.mean(np.array(misses) > 0.2) < at_most(0.1, 120)
