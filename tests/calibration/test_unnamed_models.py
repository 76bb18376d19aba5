"""A function's reply names no model, and its cases don't vouch for a backup that does."""

import pytest
from langchain_core.runnables import RunnableLambda

from tests.support.common import number_in, numbered_cases, student
from uasef_guard import Calibration, UASEFGuard
from uasef_guard.core.decision import Reason
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import SecondOpinion

DOWN = 1000


def by_parity(question, draft):
    return number_in(question) % 2


def function(*down):
    def ask(question):
        if number_in(str(question)) in down:
            raise ConnectionError
        return "wrong" if number_in(str(question)) % 2 else "right"

    return RunnableLambda(ask)


def backed_up(down):
    return function(*down).with_fallbacks([ScriptedModel("right", model="backup")])


@pytest.mark.parametrize("down", [(DOWN,), (8, DOWN)])
@pytest.mark.parametrize(
    "build",
    [
        lambda down: UASEFGuard(backed_up(down), by_parity),
        lambda down: UASEFGuard(student(), SecondOpinion([backed_up(down)])),
    ],
)
def test_a_backup_is_not_covered_by_a_functions_cases(tmp_path, build, down):
    guard = build(down)
    guard.calibrate(numbered_cases(), progress=False).save(tmp_path / "calibration.json")
    guard.calibration = Calibration.load(tmp_path / "calibration.json")
    assert Reason.MODEL_CHANGED not in guard.decide("Question 998?").reasons
    assert Reason.MODEL_CHANGED in guard.decide(f"Question {DOWN}?").reasons


def test_a_function_is_not_covered_by_a_models_cases():
    def reply(prompt):
        if number_in(prompt) == DOWN:
            raise ConnectionError
        return "wrong" if number_in(prompt) % 2 else "right"

    guard = UASEFGuard(ScriptedModel(reply).with_fallbacks([function()]), by_parity)
    guard.calibrate(numbered_cases(), progress=False)
    assert guard.decide(f"Question {DOWN}?").reasons == (Reason.MODEL_CHANGED,)
