import itertools
import json
import sys
import warnings

import pytest
from langchain_core.prompts import ChatPromptTemplate

from tests.support.common import numbered_cases
from tests.support.mock_server import chat, error
from uasef_guard import Calibration, ErrorRate, EscalationBudget, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.cli import main, options
from uasef_guard.models import OpenAIModel
from uasef_guard.signals import Agreement


def run_uasef(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["uasef", *arguments])
    monkeypatch.setattr(sys, "path", list(sys.path))
    with warnings.catch_warnings(), pytest.raises(SystemExit) as exited:
        main()
    return exited.value.code, " ".join("".join(capsys.readouterr()).split())


@pytest.fixture
def uasef(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.json").write_text(json.dumps(numbered_cases(40)))
    (tmp_path / "my_app.py").write_text(
        "from tests.support.common import *\nmodel = student()\nguard = UASEFGuard(student(model='own'))\n"
    )
    return lambda line, *more: run_uasef([*line.split(), *more], monkeypatch, capsys)


def test_calibrate_resumes_and_its_file_fits_the_same_chain_in_python(uasef, server):
    replies = itertools.cycle(["right", "wrong", "wrong"])
    server.script = lambda request: chat(next(replies))
    line = f"calibrate cases.json --model openai:m --base-url {server.url} --samples 3 --temperature 0.7"
    code, output = uasef(f"{line} --concurrency 1", "--system", "Be brief.")
    assert (code, "NotEnoughData" in output, "kept in calibration.run.jsonl" in output) == (1, True, True)
    code, output = uasef(f"{line} --confidence none", "--system", "Be brief.")
    assert (code, len(server.requests), "On average, at least 95%" in output) == (0, 120, True)
    assert uasef("inspect calibration.json")[1] in output
    prompt = ChatPromptTemplate([("system", "Be brief."), ("human", "{question}")])
    model = OpenAIModel("m", base_url=server.url, temperature=0.7)
    assert UASEFGuard(prompt | model, Agreement(3), calibration="calibration.json").decide("q").guarantee


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ("--model python:my_app:model --recall 0.8", SafetyRecall(0.8)),
        ("--model python:my_app:guard --error-rate 0.3 --confidence 0.8", ErrorRate(0.3, 0.8)),
        ("--model python:my_app:model --signal python:my_app:no_doubt --budget 0.2", EscalationBudget(0.2)),
        (
            "--model python:my_app:model --signal second-opinion --helper python:my_app:model --recall .5",
            SafetyRecall(0.5),
        ),
    ],
)
def test_python_objects_and_each_target(uasef, flags, target):
    assert uasef(f"calibrate cases.json --out deep/c.json {flags}")[0] == 0
    assert Calibration.load("deep/c.json").target == target


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model gpt-4o", "openai:NAME"),
        ("--model python:nowhere:model", "no module"),
        ("--model python:my_app:typo", "has no 'typo'"),
        ("--model python:my_app:model --temperature 1", "--temperature doesn't apply"),
        ("--model python:my_app:guard --samples 3", "already set up"),
        ("--model python:my_app:model --signal self-check", "--helper"),
        ("--model python:my_app:model --signal logprob:typo", "least_likely"),
        ("--model python:my_app:model --recall 95", "0.95"),
        ("--model python:my_app:model --recall 0.9 --budget 0.1", "only one"),
        ("--model python:my_app:model --out cases.json", "different files"),
        ("--model openai:m", "OPENAI_API_KEY"),
    ],
)
def test_a_mistake_gives_one_clear_line(uasef, flags, message):
    code, output = uasef(f"calibrate cases.json {flags}")
    assert (code, message in output) == (1, True), output


def test_a_wrong_key_and_a_missing_file_are_named(uasef, server):
    server.script = [error(401)]
    assert "AuthenticationError" in uasef(f"calibrate cases.json --model openai:m --base-url {server.url}")[1]
    assert "No such file" in uasef("inspect nowhere.json")[1]


def test_evaluate_then_again_from_its_run_then_sweep(uasef, tmp_path):
    code, live = uasef(
        "evaluate cases.json --model python:my_app:model --recall 0.7 --confidence none --splits 9"
    )
    assert (code, "Never escalate" in live) == (0, True)
    first = (tmp_path / "results/evaluation.json").read_text()
    assert uasef("evaluate results/run.jsonl --recall 0.7 --confidence none --splits 9 --out again")[0] == 0
    assert (tmp_path / "again/evaluation.json").read_text() == first
    assert uasef("sweep results/run.jsonl --confidence none --splits 9 --max-escalation 0.9")[0] == 0
    assert (
        json.loads((tmp_path / "results/alpha_recommendations.json").read_text())["limits"]["max_escalation"]
        == 0.9
    )
    assert "add --model" in uasef("evaluate cases.json")[1]
    assert "physionet" in uasef("evaluate mimic:NOTEEVENTS.csv --model python:my_app:model")[1]


def test_fusion_meaning_and_limits_as_flags(server):
    flags = dict.fromkeys(("system", "timeout", "helper", "no_triggers", "requests_per_second"))
    flags |= {
        "signal": "agreement:entropy+logprob",
        "samples": 3,
        "match": "openai:judge",
        "max_concurrency": 2,
    }
    guard = options.GuardFlags(server.url, **flags).guard("openai:m")
    assert guard.engine.scorer.name == (
        "Fusion([Agreement(samples=3, method=entropy, match=Meaning(judge)), Logprob(method=mean)])"
    )
    assert guard.driver.limits.max_concurrency == 2
    with pytest.raises(InvalidInput, match="--match doesn't apply"):
        options.GuardFlags(server.url, **flags | {"signal": "logprob", "samples": None}).guard("openai:m")
