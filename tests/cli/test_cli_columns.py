import itertools
import json

import pytest

from tests.cli.test_cli import run_uasef
from tests.support.mock_server import chat
from uasef_guard import Calibration, ErrorRate

COLUMNS = "--column question=1 --column context=2 --column reference=3 --column tolerance=4"


@pytest.fixture
def uasef(tmp_path, monkeypatch, capsys, server):
    """A model that is within the tolerance on 30 of 40 cases, in a file without a header."""
    monkeypatch.chdir(tmp_path)
    rows = [f"What is the BMI?,The patient in bed {n},{20 if n % 4 else 30},5%\n" for n in range(40)]
    (tmp_path / "cases.csv").write_text("".join(rows))
    replies = itertools.cycle(["20.4", "20.4", "19.8"])
    server.script = lambda request: chat(next(replies))
    model = f"--model openai:m --base-url {server.url} --samples 2"
    return lambda line: run_uasef(f"{line} {model}".split(), monkeypatch, capsys)


@pytest.mark.parametrize("command", ["calibrate", "evaluate --splits 2"])
def test_columns_reach_the_model_and_the_grading(uasef, server, tmp_path, command):
    code, output = uasef(f"{command} cases.csv --run run.jsonl --recall 0.5 --confidence none {COLUMNS}")
    assert code == 0, output
    assert r"The patient in bed 7\n\nWhat is the BMI?" in str(server.requests)
    labels = json.loads((tmp_path / "run.jsonl").read_text().splitlines()[-1])["cases"]
    assert [case["needs_human"] for case in labels] == [n % 4 == 0 for n in range(40)]


def test_planned_cases_and_questions_are_saved_only_if_asked_for(uasef, tmp_path):
    line, saved = f"calibrate cases.csv {COLUMNS} --error-rate 0.9", tmp_path / "calibration.json"
    assert uasef(line)[0] == 0
    assert "bed 7" not in saved.read_text()
    assert uasef(f"{line} --planned-cases 40 --include-questions")[0] == 0
    assert "bed 7" in saved.read_text()
    assert Calibration.load(saved).target == ErrorRate(0.9, planned_cases=40)


@pytest.mark.parametrize(
    ("flags", "message"), [("--column question", "NAME=SOURCE"), ("--planned-cases 40", "with --error-rate")]
)
def test_a_wrong_flag_is_refused_before_any_call(uasef, server, flags, message):
    code, output = uasef(f"calibrate cases.csv {flags}")
    assert (code, message in output, len(server.requests)) == (1, True, 0)
