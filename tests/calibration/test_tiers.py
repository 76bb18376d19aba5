import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.common import sure
from uasef_guard import Calibration, ErrorRate, EscalationBudget, RiskPolicy, SafetyRecall, UASEFGuard


def guard_with(calibration, **options):
    return UASEFGuard(sure(), lambda question, draft: -1, calibration=calibration, **options)


@pytest.mark.parametrize("name", ["emergency medicine", "Emergency_Medicine", " EMERGENCY-medicine ", "ICU"])
def test_a_specialty_is_known_in_any_spelling(name):
    with warnings.catch_warnings(action="error"):
        assert RiskPolicy().tier_of(name) == "critical"


def test_unknown_names_warn_and_count_as_the_strictest():
    with pytest.warns(UserWarning, match="cardiolgy.*critical"):
        assert RiskPolicy().tier_of("cardiolgy") == "critical"
    with pytest.warns(UserWarning, match="urgent"):
        assert RiskPolicy().scenario_of("urgent") == "emergency"
    assert RiskPolicy().tier_of(None) == "moderate"


def test_a_policy_is_editable_and_stored(tmp_path):
    policy = RiskPolicy(specialties={"Tax_Law": "high"})
    Calibration.from_scores(range(200), [True] * 200, policy=policy).save(tmp_path / "c.json")
    assert guard_with(tmp_path / "c.json").decide("q", specialty="tax law").tier == "high"
    for bad in ({"tiers": {"moderate": 1.3}, "specialties": {}}, {"specialties": {"a": "nowhere"}}):
        with pytest.raises(ValueError, match="tiers"):
            RiskPolicy(**bad)


def test_a_tier_scales_the_miss_rate():
    guard = guard_with(Calibration.from_scores(range(1, 1000), [True] * 999, SafetyRecall(0.9, None)))
    contexts = [(None, None), ("cardiology", None), ("icu", "routine"), ("icu", "rare_disease")]
    assert [guard.decide("q", specialty=a, scenario=b).threshold for a, b in contexts] == [100, 75, 60, 54]


def test_a_tier_gets_a_promise_only_from_its_own_cases():
    specialties = ["cardiology"] * 100 + ["icu"] * 10 + [None] * 10
    guard = guard_with(Calibration.from_scores(range(120), [True] * 120, specialties=specialties))
    own, pooled = (guard.decide("q", specialty=name).guarantee for name in ("neurology", "icu"))
    assert (own.level, own.tier) == (0.9625, "high")
    assert (pooled.level, pooled.tier) == (0.95, None)
    assert "over all traffic" in str(pooled)


def test_a_tier_that_the_pool_cannot_support_escalates_everything():
    calibration = Calibration.from_scores(range(50), [True] * 50)
    decision = guard_with(calibration).decide("q", specialty="intensive care")
    assert (decision.reasons, decision.threshold) == (("uncalibrated_tier",), None)
    assert calibration.should_escalate(-100, specialty="intensive care")
    assert "critical: escalates everything until there are 26 more" in str(calibration)


def test_a_riskier_tier_has_a_larger_budget_and_an_error_rate_has_no_tiers():
    budget = Calibration.from_scores(range(1, 120), [False] * 119, EscalationBudget(0.1))
    assert [guard_with(budget).decide("q", specialty=s).threshold for s in (None, "icu")] == [108, 100]
    assert "for a budget of 16.7%" in str(budget)
    rate = budget.retarget(ErrorRate())
    assert guard_with(rate, triggers=False).decide("q", specialty="icu").threshold == rate.threshold
    assert "ignores tiers" in str(rate)


def test_context_comes_from_the_call_then_the_config_then_the_constructor():
    guard = UASEFGuard(sure(), specialty="dermatology")
    config = {"configurable": {"uasef_specialty": "cardiology", "uasef_source": "notes"}}
    assert guard.decide("q").tier == "low"
    assert (guard.decide("q", config).tier, guard.decide("q", config).source) == ("high", "notes")
    assert guard.decide("q", config, specialty="icu").tier == "critical"
    assert guard.bind(specialty="icu").decide("q").tier == "critical"
    assert guard.with_config(config).decide("q").tier == "high"


@given(st.integers(0, 1000))
def test_no_tier_or_scenario_releases_what_the_pool_escalates(seed):
    random = np.random.default_rng(seed)
    specialties = random.choice(["icu", "oncology", "surgery", "psychiatry"], 80)
    calibration = Calibration.from_scores(
        random.integers(0, 30, 80),
        random.random(80) < 0.8,
        SafetyRecall(0.8),
        specialties=specialties,
        scenarios=random.choice(["emergency", "routine"], 80),
    )
    for specialty in set(specialties):
        for score in range(30):
            in_tier = calibration.should_escalate(score, specialty=specialty)
            in_emergency = calibration.should_escalate(score, specialty=specialty, scenario="emergency")
            assert (score >= calibration.threshold) <= in_tier <= in_emergency
