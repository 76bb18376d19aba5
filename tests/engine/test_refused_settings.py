"""Settings that don't go together are refused when the guard is built, before any call."""

import pytest

from tests.support.common import no_doubt
from uasef_guard import Calibration, CalibrationMismatch, ErrorRate, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Fusion

SCORES, WRONG, QUESTIONS = range(99), [True] * 99, [f"Question {n}?" for n in range(99)]
TARGET = SafetyRecall(0.8, None)


async def awaited(decision):
    pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extract": "answer"}, "extract must be a function"),
        ({"signal": {"wrong": Agreement(3), "harm": Agreement(5)}}, "one count and one match"),
        ({"tie_breaker": Fusion([Agreement(), no_doubt])}, "Fusion can't be the tie_breaker"),
        ({"signal": Fusion([Agreement(), no_doubt]), "threshold": 0.5}, "takes no threshold"),
        ({"signal": {"wrong": Agreement(), "harm": no_doubt}, "threshold": 0.5}, "as a mapping"),
        ({"calibration": "calibration.json", "threshold": 0.5}, "not both"),
        ({"monitor": True}, "must be a DriftMonitor"),
        ({"audit_rate": 5}, "Write 5% as 0.05"),
        ({"audit_rate": 0.1, "on_audit": awaited}, "sync function"),
    ],
)
def test_options_that_make_no_sense(options, message):
    with pytest.raises(InvalidInput, match=message):
        UASEFGuard(ScriptedModel("B"), **options)


def test_a_calibration_must_have_the_guards_hazards_and_tie_breaker():
    plain = Calibration.from_scores(SCORES, WRONG, TARGET)
    with pytest.raises(CalibrationMismatch, match="the guard has wrong, harm"):
        UASEFGuard(ScriptedModel("B"), {"wrong": Agreement(), "harm": no_doubt}, calibration=plain)
    with_ties_broken = Calibration.from_scores(SCORES, WRONG, TARGET, tie_breaks=SCORES)
    with pytest.raises(CalibrationMismatch, match="Give the guard a tie_breaker"):
        UASEFGuard(ScriptedModel("B"), calibration=with_ties_broken)


def test_an_error_rate_takes_no_check_of_scope():
    calibration = Calibration.from_scores(SCORES, [False] * 99, ErrorRate(0.05), QUESTIONS)
    with pytest.raises(InvalidInput, match="doesn't go with ErrorRate"):
        UASEFGuard(str.lower, no_doubt, calibration=calibration, triggers=False, out_of_scope_rate=0.05)


def test_a_calls_context_must_be_text():
    model = ScriptedModel("B")
    with pytest.raises(InvalidInput, match="source must be a string"):
        UASEFGuard(model).decide("q", source=7)
    assert model.prompts == []
