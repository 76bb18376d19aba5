import sys

import pytest

from tests.support.common import numbered_cases, student
from tests.support.mock_server import chat, logprobs
from uasef_guard import CalibrationMismatch, GuardError, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.models import LocalModel, OpenAIModel, ReplayModel, ScriptedModel
from uasef_guard.signals import Logprob


def test_a_script_keeps_a_turn_for_each_prompt():
    model = ScriptedModel({"dose": ["1", "2"], "dose of x": "3"})
    prompts = ["dose a", "dose b", "dose a", "dose a", "dose of x"]
    assert [model.invoke(prompt).text for prompt in prompts] == ["1", "1", "2", "1", "3"]
    assert model.prompts == prompts
    with pytest.raises(GuardError, match="no reply"):
        model.invoke("other")


def test_a_recording_resumes_and_its_calibration_fits_the_live_model(tmp_path):
    path, live, target = tmp_path / "recording.jsonl", student(), SafetyRecall(0.5, None)
    for count in (4, 8):
        recorded = UASEFGuard(ReplayModel(path, record=live)).calibrate(numbered_cases(count), target)
    assert len(live.prompts) == 40
    assert "Question" not in path.read_text()
    replayed = UASEFGuard(ReplayModel(path)).calibrate(numbered_cases(8), target)
    assert str(replayed) == str(recorded)
    assert UASEFGuard(live, calibration=replayed).decide("Question 100?").guarantee


def test_a_recording_keeps_logprobs_failures_and_usage(tmp_path, server):
    server.script = [chat(tokens=logprobs(("B", -0.25))), chat("Give 5", "length")]
    live, path = OpenAIModel("m", base_url=server.url), tmp_path / "recording.jsonl"
    for record in (live, None):
        guard = UASEFGuard(ReplayModel(path, record=record), Logprob(), threshold=1)
        first, second = guard.decide("first"), guard.decide("second")
        assert (first.score, first.calls, first.tokens, second.reasons) == (0.25, 1, 9, ("model_error",))
    assert [request["logprobs"] for request in server.requests] == [True, True]


def test_a_recording_never_makes_up_a_reply(tmp_path):
    path = tmp_path / "recording.jsonl"
    with pytest.raises(InvalidInput, match="no recording"):
        ReplayModel(path)
    ReplayModel(path, record=ScriptedModel("B")).invoke("q")
    with pytest.raises(GuardError, match="no reply"):
        UASEFGuard(ReplayModel(path)).invoke("another")
    with pytest.raises(CalibrationMismatch):
        ReplayModel(path, record=ScriptedModel("B", model="other"))


def test_a_local_model_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(GuardError, match=r"\[local\]"):
        LocalModel("any")
