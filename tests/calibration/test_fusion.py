import json
import random

import numpy as np
import pytest

from tests.support.common import FORMATS, number_in, numbered_cases
from uasef_guard import (
    Calibration,
    CalibrationMismatch,
    ErrorRate,
    EscalationBudget,
    GuardError,
    InvalidInput,
    NotEnoughData,
    RiskPolicy,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.calibration.scored import Scored
from uasef_guard.calibration.thresholds import Thresholds
from uasef_guard.evaluation import evaluate
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Fusion, Logprob, SecondOpinion, SelfCheck

TARGET = SafetyRecall(0.9, None)


def model(question):
    return "wrong" if number_in(question) % 4 == 0 else "right"


def expert(question):
    return "right" if random.Random(question).random() < 0.97 else "other"


def guesser(question):
    return random.Random(f"guess {question}").choice(["right", "wrong"])


def noise(question, draft):
    return 1e6 + 1e3 * random.Random(f"noise {question}").random()


def guard_of(opinions=(guesser, expert), **options):
    return UASEFGuard(model, Fusion([SecondOpinion(opinions), noise]), **options)


@pytest.fixture(scope="module")
def calibration():
    return guard_of().calibrate(numbered_cases(200), TARGET, progress=False)


def test_the_useful_model_gets_the_weight_whatever_the_scales(calibration):
    weights = calibration.weights["wrong"]
    assert list(weights) == ["opinion 1 (guesser)", "opinion 2 (expert)", "function noise"]
    assert (weights["opinion 2 (expert)"] > 0.6, sum(weights.values())) == (True, pytest.approx(1, abs=1e-4))
    assert "opinion 2 (expert)" in str(calibration)
    assert calibration.review_load < 0.3


def test_a_case_gets_in_use_the_score_that_it_had_in_calibration(calibration, tmp_path):
    calibration.retarget(SafetyRecall(0.8)).save(tmp_path / "c.json", include_questions=False)
    guard, stored = guard_of(calibration=tmp_path / "c.json"), json.loads((tmp_path / "c.json").read_text())
    scores = [guard.decide(case["question"]).score for case in numbered_cases(200)]
    assert scores == stored["cases"]["scores"]["wrong"]


@pytest.mark.filterwarnings("ignore:This calibration still decides")
def test_a_version_1_file_gives_its_scores_and_no_guarantee():
    path = FORMATS / "calibration-1-fusion.json"
    guard, stored = guard_of(calibration=path), json.loads(path.read_text())
    assert [guard.decide(q).score for q in stored["cases"]["questions"]] == stored["cases"]["scores"]["wrong"]
    assert (Calibration.load(path).guarantee, guard.decide("Question 1?").guarantee) == (None, None)


def test_retargeting_a_file_fits_the_weights_for_the_new_target(calibration, tmp_path):
    calibration.save(tmp_path / "c.json")
    direct = guard_of().calibrate(numbered_cases(200), EscalationBudget(), progress=False)
    direct.save(tmp_path / "budget.json")
    for each in (
        Calibration.load(tmp_path / "c.json").retarget(EscalationBudget()),
        Calibration.load(tmp_path / "budget.json"),
    ):
        assert (each.weights, each.threshold) == (direct.weights, direct.threshold)
    assert direct.retarget(TARGET).weights == calibration.weights != direct.weights


@pytest.mark.parametrize("count", [120, 600])
@pytest.mark.parametrize("target", [TARGET, ErrorRate(0.7), EscalationBudget()], ids=str)
def test_no_case_that_sets_the_threshold_has_a_say_in_the_weights(target, count):
    generator = np.random.default_rng(0)
    labels = generator.random(count) < 0.4
    readings = generator.normal(labels[:, None], size=(count, 4))
    names = list(map(str, range(count)))
    cases = Scored.of(
        {"h": [0] * count},
        labels,
        ["h"] * count,
        questions=names,
        ids=[n[:-1] + str(int(n) % 10 // 2) for n in names],
    )

    def fitted(readings):
        return Thresholds(cases.fused({"h": readings}), target, RiskPolicy())

    (view,) = fitted(readings).views
    rows = view.needing_human("h") if target == TARGET else view.one_of_each(view.has_score)
    with_variants = np.isin(cases.duplicates, cases.duplicates[rows])[:, None]
    before, after, others = (
        fitted(readings * np.where(changed, [9, 1, 1, 1], 1)).cases.weights["h"]
        for changed in (False, with_variants, ~with_variants)
    )
    np.testing.assert_equal(vars(after), vars(before))
    assert others.high[0] > 2 * before.high[0]


def scenario(kind, generator, wrong):
    """Readings on which weights fitted in sample, or refitted for serving, break the promise."""
    if kind == "noise":
        return generator.normal(size=(len(wrong), 40))
    if kind == "rare flags":
        flags = np.eye(40)[generator.integers(40, size=len(wrong))] * wrong[:, None]
        return np.column_stack([generator.normal(wrong), flags])
    if kind == "few values":
        return (generator.random((len(wrong), 2)) < np.where(wrong, 0.85, 0.1)[:, None]).astype(float)
    return 1e4 + generator.standard_t(2, (len(wrong), 6)) + np.outer(wrong, [3, 2, 1, 0, 0, -1])


@pytest.mark.parametrize("kind", ["noise", "rare flags", "few values", "heavy tails"])
def test_the_promises_hold(kind):
    generator, size, runs = np.random.default_rng(1), 300, 150
    questions = list(map(str, range(size + 3000)))
    blank = Scored.of(
        {"h": [0] * len(questions)}, [0] * len(questions), ["h"] * len(questions), questions=questions
    )
    recalls, confident, errors = [], [], []
    for _ in range(runs):
        wrong, order = generator.random(len(questions)) < 0.2, generator.permutation(len(questions))
        everyone = Scored(
            **{**vars(blank), "labels": wrong * 1.0, "readings": {"h": scenario(kind, generator, wrong)}}
        )
        cases = everyone.take(order[:size])
        new = everyone.take(order[size:], cases)
        for found, target in ((recalls, TARGET), (confident, SafetyRecall(0.9)), (errors, ErrorRate(0.15))):
            try:
                thresholds = Thresholds(cases, target, RiskPolicy())
                escalated = thresholds.pooled.escalated(new.under(thresholds.cases))
            except NotEnoughData:
                continue
            is_recall = isinstance(target, SafetyRecall)
            found.append(
                escalated[new.is_positive].mean() if is_recall else new.is_positive[~escalated].mean()
            )
    assert np.mean(recalls) > 0.9 - 0.01
    # One in ten may fall short, and the margin is two standard errors of this many runs.
    assert np.mean(np.array(confident) < 0.9) < 0.15
    assert np.sum(np.array(errors) > 0.15) / runs < 0.15


def test_without_labels_the_model_that_agrees_most_counts_most():
    cases = [{"question": f"Question {n}?"} for n in range(200) if n % 4]
    guard = UASEFGuard(model, Fusion([SecondOpinion([guesser, expert])]))
    first, second = guard.calibrate(cases, EscalationBudget(), progress=False).weights["wrong"].values()
    assert second > 3 * first


def test_evaluation_learns_the_weights_in_each_split(calibration, tmp_path):
    result = evaluate(guard_of(), numbered_cases(200), TARGET, splits=20, run=tmp_path / "r", progress=False)
    assert (result.overall.safety_recall.value > 0.87, result.overall.over_escalation.value < 0.1) == (
        True,
        True,
    )
    assert evaluate(tmp_path / "r", target=TARGET, splits=20).overall == result.overall
    result.save(tmp_path)
    others = numbered_cases(260)[200:]
    tested = evaluate(guard_of(), others, calibration=calibration, progress=False)
    answered = [not guard_of(calibration=calibration).decide(case["question"]).escalated for case in others]
    assert tested.overall.answered.value == pytest.approx(np.mean(answered))
    with pytest.raises(CalibrationMismatch, match="the parts"):
        guard_of((expert, guesser)).calibrate(others, run=tmp_path / "r")


def test_an_unreadable_judge_is_the_greatest_doubt_and_a_nan_escalates():
    def judge(prompt):
        return "Hmm" if number_in(prompt) == 1001 else "yes 90" if model(prompt) == "right" else "no 90"

    def length(question, draft):
        return float("nan") if number_in(question) == 1003 else 0

    guard = UASEFGuard(model, Fusion([SelfCheck(judge), length]))
    guard.calibrate(numbered_cases(100), TARGET, progress=False)
    reasons = [guard.decide(f"Question {n}?").reasons for n in (1001, 1002, 1003)]
    assert reasons[1:] == [(), ("model_error",)]
    assert (
        guard.decide("Question 1001?").score
        >= guard.decide("Question 1000?").score
        > guard.decide("Question 1002?").score
    )


def test_misuse_is_refused(calibration, tmp_path):
    with pytest.raises(CalibrationMismatch, match="in their order"):
        guard_of((expert, guesser), calibration=calibration)
    with pytest.raises(CalibrationMismatch, match="weights for nothing"):
        guard_of(calibration=Calibration.from_scores(range(20), target=EscalationBudget()))
    with pytest.raises(InvalidInput, match="takes no threshold"):
        guard_of(threshold=0.5)
    with pytest.raises(GuardError, match="calibrate"):
        guard_of().decide("Question 1?")
    with pytest.raises(GuardError, match="no logprobs"):
        UASEFGuard(ScriptedModel("B"), Fusion([Agreement(), Logprob()])).calibrate(
            numbered_cases(), progress=False
        )
    for signals in ([], Agreement(), [1]):
        with pytest.raises(InvalidInput):
            Fusion(signals)
    calibration.save(tmp_path / "c.json")
    stored = json.loads((tmp_path / "c.json").read_text())
    stored["weights"]["wrong"]["low"].pop()
    (tmp_path / "c.json").write_text(json.dumps(stored))
    with pytest.raises(InvalidInput, match="weights don't fit"):
        Calibration.load(tmp_path / "c.json")
