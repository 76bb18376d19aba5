"""Input that can't be calibrated on is refused with its cause, and a damaged file never loads."""

import json

import numpy as np
import pytest

from tests.support.common import numbered_cases, student
from uasef_guard import (
    Calibration,
    ErrorRate,
    EscalationBudget,
    InvalidInput,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.calibration import reweighting, stored
from uasef_guard.models import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:Too few cases", "ignore:A sample of fewer")
COUNT = 60
SCORES, WRONG, QUESTIONS = list(range(COUNT)), [True] * COUNT, [f"Question {n}?" for n in range(COUNT)]
EVEN = [n % 2 == 0 for n in range(COUNT)]
TWO_HAZARDS = {"scores": {"wrong": SCORES, "harm": SCORES}, "needs_human": {"wrong": WRONG, "harm": EVEN}}
TARGET = SafetyRecall(0.8, None)


def calibrated(**changes):
    usual = {"scores": SCORES, "needs_human": WRONG, "target": TARGET, "questions": QUESTIONS}
    return Calibration.from_scores(**usual | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": {}}, "name no hazard"),
        ({"scores": "0.5"}, "sequence of scores"),
        ({"scores": ["high"] * COUNT}, "must be one number"),
        ({"scores": np.zeros((COUNT, 2))}, "must be one number"),
        ({"questions": [" ", *QUESTIONS[1:]]}, "not empty"),
        ({"questions": QUESTIONS[1:]}, "60 labels but 59 questions"),
        ({"specialties": [1] * COUNT}, "specialties must be strings"),
        ({"needs_human": {"harm": WRONG}}, "map each hazard"),
        ({"source": 7}, "source must be a string"),
        ({"target": 0.95}, "target must be"),
        ({**TWO_HAZARDS, "target": ErrorRate()}, "one signal"),
    ],
)
def test_columns_and_options_that_make_no_sense(changes, message):
    with pytest.raises(InvalidInput, match=message):
        calibrated(**changes)


def test_a_question_needs_a_score_for_each_hazard_and_a_specialty_in_words():
    both = calibrated(**TWO_HAZARDS)
    assert not both.should_escalate({"wrong": -1, "harm": -1})
    with pytest.raises(InvalidInput, match="score for each hazard"):
        both.should_escalate(-1)
    with pytest.raises(InvalidInput, match="specialty must be a string"):
        calibrated().should_escalate(0, specialty=7)


def test_a_sample_for_reweighting_is_a_list_of_limited_length(monkeypatch):
    with pytest.raises(InvalidInput, match="as a list"):
        calibrated().reweighted({"question": "New?"})
    monkeypatch.setattr(reweighting, "MAX_QUESTIONS", 30)
    with pytest.raises(InvalidInput, match="at most 30 questions"):
        calibrated().reweighted(QUESTIONS)


def test_two_sources_cannot_use_different_functions_of_one_name():
    first, second = (lambda question: 1), (lambda question: 2)
    weighted = calibrated().reweighted(["New?"], "notes", by=first)
    assert weighted.reweighted(["New?"], "letters", by=first).threshold == weighted.threshold
    with pytest.raises(InvalidInput, match="name of its own"):
        weighted.reweighted(["New?"], "letters", by=second)


def test_a_file_whose_weights_are_for_other_cases_does_not_load(tmp_path):
    calibrated().reweighted(["New?"], by=len).save(path := tmp_path / "c.json")
    data = json.loads(path.read_text())
    data["reweightings"][0]["cases"].pop()
    path.write_text(json.dumps(data))
    with pytest.raises(InvalidInput, match="doesn't fit its cases"):
        Calibration.load(path, by=len)


def test_a_file_past_the_size_limit_is_not_read(tmp_path, monkeypatch):
    calibrated().save(path := tmp_path / "c.json")
    monkeypatch.setattr(stored, "MAX_BYTES", path.stat().st_size - 1)
    with pytest.raises(InvalidInput, match="larger than"):
        Calibration.load(path)


def in_words(calibration):
    return " ".join(str(calibration).split())


def test_the_summary_warns_if_nearly_every_answer_was_graded_wrong():
    calibration = UASEFGuard(ScriptedModel(["wrong", "other"])).calibrate(
        numbered_cases(20), TARGET, progress=False
    )
    assert "Nearly every case needs a human" in in_words(calibration)
    assert "of 20 cases" in repr(calibration)


def test_the_summary_says_how_many_answers_were_not_checked():
    unchecked = [{"question": f"Question {n}?", "expected_escalate": False} for n in range(100, 106)]
    calibration = UASEFGuard(student()).calibrate(numbered_cases(20) + unchecked, TARGET, progress=False)
    assert "In 6 cases only the label counts" in in_words(calibration)


def test_a_run_with_failed_calls_cannot_be_retargeted_to_a_budget():
    model = ScriptedModel(
        {"Question 0?": [ConnectionError(), *["wrong"] * 9], "Question": ["wrong", "other"]}
    )
    calibration = UASEFGuard(model).calibrate(numbered_cases(20), TARGET, progress=False)
    with pytest.raises(InvalidInput, match="Some calls failed"):
        calibration.retarget(EscalationBudget(0.5))
