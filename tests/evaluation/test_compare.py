import json
import random

import pytest

from benchmarks.common import looking_up
from tests.cli.test_cli import run_uasef
from tests.support.common import number_in, numbered_cases
from uasef_guard import (
    CalibrationMismatch,
    EscalationBudget,
    InvalidInput,
    NotEnoughData,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.evaluation import compare, evaluate
from uasef_guard.signals import Agreement, Fusion, SecondOpinion, SelfCheck

TARGET, CASES = SafetyRecall(0.8, None), numbered_cases(150)
QUIET = {"progress": False, "concurrency": 1}


def sampler():
    turns = {}

    def model(question):
        turns[question] = turns.get(question, 0) + 1
        chance = random.Random(f"{question} {turns[question]}")
        return (
            "right" if chance.random() < 0.3 + number_in(question) % 3 * 0.3 else chance.choice(["no", "nay"])
        )

    return model


def expert(question):
    return "right"


def guesser(question):
    return random.Random(question).choice(["right", "no"])


def judge(prompt):
    return "yes 80" if number_in(prompt) % 2 else "no 80"


def guard_of(signal, **options):
    return looking_up(UASEFGuard(sampler(), signal, **options))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "run.jsonl"
    signal = Fusion([Agreement(5), SecondOpinion([expert, guesser]), SelfCheck(judge)])
    guard_of(signal).calibrate(CASES, TARGET, run=path, **QUIET)
    return path


@pytest.mark.parametrize(
    ("signal", "tie_breaker", "calls"),
    [
        (Agreement(3), None, 3),
        (Agreement(5, "entropy"), None, 5),
        (SecondOpinion([expert, guesser]), None, 3),
        (SelfCheck(judge), Agreement(5), 6),
    ],
)
def test_a_row_is_what_a_run_of_that_signal_would_show(run, signal, tie_breaker, calls):
    guard = guard_of(signal, tie_breaker=tie_breaker)
    row = compare(run, TARGET, splits=3).signals[guard.engine.scorer.name]
    assert (row.measures, row.calls) == (evaluate(guard, CASES, TARGET, splits=3, **QUIET).overall, calls)


def test_the_cheapest_of_the_best_wins_and_is_calibrated_on_other_cases(run, tmp_path):
    result = compare(run, TARGET, calibrate=True, splits=10)
    assert "50 cases chose the signal, and the other 100 calibrated" in str(result)
    assert "SelfCheck()" in result.to_dict()["cautions"][0]
    assert result.signals[result.best].measures.cases <= 50
    best = min(each.review_load for each in result.signals.values())
    assert result.signals[result.best].review_load <= best + 0.01
    assert "100 with a score" in str(result.calibration)
    with pytest.raises(CalibrationMismatch):
        guard_of(Agreement(7), calibration=result.calibration)


def test_the_winners_calibration_fits_a_guard_with_that_signal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    guard_of(SecondOpinion([expert, guesser, guesser])).calibrate(CASES, TARGET, run="r.jsonl", **QUIET)
    line = "compare r.jsonl --recall 0.8 --confidence none --splits 10 --calibrate c.json"
    code, output = run_uasef(line.split(), monkeypatch, capsys)
    assert (code, "Use SecondOpinion(models=1)" in output) == (0, True)
    assert (
        "Fusion([SecondOpinion(models=3)])"
        in json.loads((tmp_path / "results/comparison.json").read_text())["signals"]
    )
    assert guard_of(SecondOpinion(expert), calibration="c.json").decide(CASES[0]["question"]).guarantee
    assert run_uasef(["compare", "r.jsonl", "--calibrate", "r.jsonl"], monkeypatch, capsys)[0] == 1


def test_a_users_grader_is_not_paid_for_other_drafts(tmp_path):
    graded = []

    def grader(draft, reference):
        graded.append(draft)
        return draft == reference

    guard_of(Agreement(5)).calibrate(CASES, TARGET, grader=grader, run=tmp_path / "r", **QUIET)
    result = compare(tmp_path / "r", EscalationBudget(0.3), splits=3)
    assert (len(graded), len(result.signals), "samples=2" in result.to_dict()["cautions"][0]) == (
        150,
        2,
        True,
    )


def test_runs_that_cannot_be_compared(run, tmp_path):
    with pytest.raises(NotEnoughData, match="No signal reaches"):
        compare(run, SafetyRecall(0.999), splits=2)
    guard_of({"wrong": Agreement(), "vague": SelfCheck(judge)}).calibrate(
        numbered_cases(30, vague=False), EscalationBudget(), run=tmp_path / "r", **QUIET
    )
    with pytest.raises(InvalidInput, match="Fusion"):
        compare(tmp_path / "r")
