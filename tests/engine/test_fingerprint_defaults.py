"""What a fingerprint's missing names stand for."""

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableParallel

from tests.support.common import numbered_cases
from uasef_guard import CalibrationMismatch, ErrorRate, EscalationBudget, SafetyRecall, UASEFGuard
from uasef_guard.engine.fingerprint import Fingerprint
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import SelfCheck

BASE = {"the signal": "SelfCheck()"}


@pytest.mark.parametrize(
    ("then", "now", "changed", "unrecorded"),
    [
        ({}, {"the sources": "tools"}, ["the sources"], []),
        ({"the sources": "tools"}, {}, ["the sources"], []),
        ({}, {"the sources": "none"}, [], []),
        ({"the unit": "episodes"}, {}, ["the unit"], []),
        ({"the model": "a"}, {"the model": "b"}, ["the model"], []),
        ({"the model": "a", "helper 1's prompt": "b"}, {}, [], []),
        ({}, {"the drafting code": "none"}, [], []),
        ({}, {"the drafting code": "abc", "the reading": "2"}, [], ["the drafting code", "the reading"]),
        ({}, {"helper 1's model's settings": "n=2"}, [], ["helper 1's model's settings"]),
        ({"the drafting code": "abc"}, {}, [], []),
        ({"the model": "a"}, {"the model": "a", "the steps' settings": "abc"}, [], []),
    ],
)
def test_every_name_is_compared_with_its_default(then, now, changed, unrecorded):
    found = Fingerprint(BASE | now).compare(BASE | then)
    assert (list(found.changed), found.unrecorded) == (changed, unrecorded)


def test_scores_that_a_user_supplied_have_nothing_to_compare():
    assert not Fingerprint(BASE).compare({}).changed


@pytest.mark.parametrize(("target", "fits"), [(SafetyRecall(), True), (ErrorRate(0.1), False)])
def test_triggers_matter_only_to_an_error_rate(target, fits):
    now, then = Fingerprint({"the triggers": "off"}), {"the triggers": "abc"}
    assert (not now.compare(then, target).changed, now.is_same(then, target)) == (fits, fits)


def test_a_bare_models_calibration_fits_only_a_chain_whose_steps_have_no_settings():
    model, signal = ScriptedModel("B"), SelfCheck(ScriptedModel("yes 80"))
    old = UASEFGuard(model, signal).calibrate(numbered_cases(4), EscalationBudget(0.5), progress=False)
    assert UASEFGuard(model | StrOutputParser(), signal, calibration=old).calibration.guarantee
    with pytest.raises(CalibrationMismatch, match="the steps' settings"):
        UASEFGuard(model | RunnableParallel(answer=StrOutputParser()), signal, calibration=old)
