import re
import sys

import pytest

from tests.cli.test_cli import run_uasef
from uasef_guard.cli.demo import setup
from uasef_guard.cli.demo.prompt import PROMPT, questions
from uasef_guard.models import ScriptedModel
from uasef_guard.review import ReviewQueue


@pytest.fixture
def uasef(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(setup, "live_model", lambda: pytest.fail("The live model was loaded."))
    return lambda line: run_uasef(line.split(), monkeypatch, capsys)


def install(monkeypatch, *packages):
    monkeypatch.setattr(
        sys.modules["uasef_guard.cli.demo.command"], "find_spec", lambda name: name in packages
    )


def test_without_the_local_extra_every_unseen_question_has_a_recorded_answer(uasef, monkeypatch):
    install(monkeypatch, "torch")
    code, output = uasef("demo --questions 60")
    assert code == 0
    assert output.startswith(f"Replaying recorded answers of {setup.MODEL}")
    assert "(no reply)" not in output
    for draft in ("Sodium chloride (NaCl)", "Vitamin B6 (Pyridoxine)", "C1 or Atlas"):
        assert f"{draft} (right)" in output
    assert "inhibits aldehyde dehydrogenase, (not graded)" in output
    assert "pip install torch --index-url https://download.pytorch.org/whl/cpu" in output
    answered, escalated, wrong = map(output.count, ("ANSWERED", "ESCALATED", "(wrong,"))
    assert re.search(f"Answered {answered} of 60, .* Escalated {escalated}, .* of the {wrong} wrong", output)
    assert len(ReviewQueue().pending()) == escalated


def test_the_recording_can_be_asked_for_and_fits_a_narrow_terminal(uasef, monkeypatch):
    install(monkeypatch, "torch", "transformers")
    monkeypatch.setenv("COLUMNS", "50")
    code, output = uasef("demo --recorded --questions 1")
    assert (code, "Warning" in output) == (0, False)
    assert " ".join(str(setup.recorded_guard().calibration).split()) in output


def test_flags_that_do_not_go_together_are_refused(uasef):
    assert "--recorded doesn't apply" in uasef("demo --recorded --model openai:m")[1]
    assert "--samples doesn't apply" in uasef("demo --samples 3")[1]


def test_the_demos_parts_do_not_overlap():
    asked = [case["question"] for part in ("choice", "calibration", "unseen") for case in questions(part)]
    assert len(asked) == len(set(asked)) == 540


def test_the_demo_calibrates_from_its_recording_and_shows_text_as_text(uasef, monkeypatch):
    """The live model is scripted here; tests/live runs the real one."""

    class StandIn(ScriptedModel):
        @property
        def _identifying_params(self):
            return {"model": setup.MODEL, "temperature": 0, "max_tokens": 16}

    first = questions("unseen")[0]["reference"][0]
    model = StandIn([(first, -1e-9), ("[red]\x1b[2Jx", -9.0)], model=setup.MODEL)
    monkeypatch.setattr(setup, "live_model", lambda: model)
    install(monkeypatch, "torch", "transformers")
    code, output = uasef("demo --questions 2")
    assert (code, "[red]?[2Jx" in output, "uncertain: The score, 9," in output) == (0, True, True)
    assert "Answered 1 of 2, of which 0 wrong. Escalated 1, which caught 1 of the 1 wrong" in output
    assert [ticket.decision.draft for ticket in ReviewQueue().pending()] == ["[red]\x1b[2Jx"]


def test_the_demo_says_so_when_a_model_is_too_good_for_a_recall_guarantee(uasef, tmp_path):
    (tmp_path / "expert.py").write_text(
        "from uasef_guard.cli.demo.prompt import questions\n"
        "from uasef_guard.models import ScriptedModel\n"
        "cases = questions('calibration') + questions('unseen')\n"
        "model = ScriptedModel({c['question']: (c['reference'][0], -0.1) for c in cases})\n"
    )
    code, output = uasef("demo --model python:expert:model --signal logprob --questions 3")
    assert (code, "only 0 gradable answers wrong" in output) == (0, True)
    prompts = sys.modules["expert"].model.prompts
    assert len(prompts) == 363
    assert PROMPT.messages[0].prompt.template in prompts[0]
