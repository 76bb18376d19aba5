"""A guarantee for each value of a column."""

import numpy as np
import pytest

from tests.support.common import number_in, numbered_cases, student
from uasef_guard import Calibration, ErrorRate, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.evaluation import evaluate
from uasef_guard.review import ReviewQueue

TARGET = SafetyRecall(0.8, None)


def test_a_group_that_the_average_hides_gets_its_own_guarantee():
    chance, groups, short = np.random.default_rng(0), ["few"] * 50 + ["most"] * 450, []
    for _ in range(300):
        scores = chance.random(500) + (np.arange(500) >= 50)
        both = [Calibration.from_scores(scores, [True] * 500, groups=each) for each in (groups, None)]
        # The few's scores are uniform, so a threshold is their miss rate.
        short.append([each.rule_for("moderate", None, "few").thresholds["wrong"] > 0.05 for each in both])
    grouped, pooled = np.mean(short, axis=0)
    assert (grouped < 0.1 + 0.04, pooled) == (True, 1)


def test_a_call_of_no_known_group_gets_the_strictest_and_a_small_group_no_guarantee(tmp_path):
    groups = ["Low"] * 4 + ["high"] * 40 + ["tiny", None]
    Calibration.from_scores(range(46), [True] * 46, TARGET, groups=groups).save(tmp_path / "c.json")
    guard = UASEFGuard(str.upper, lambda question, draft: 3, calibration=tmp_path / "c.json")
    decisions = [guard.decide("q", group=name) for name in ("low", "HIGH", "tiny", "other", None)]
    assert [each.escalated for each in decisions] == [True, False, False, True, True]
    assert [each.guarantee.group for each in decisions] == ["low", "high", None, None, None]
    assert not guard.calibration.should_escalate(3, group="high")
    assert "tiny: no guarantee of its own until it has 3 more" in str(guard.calibration)
    with pytest.raises(InvalidInput, match="SafetyRecall"):
        guard.calibration.retarget(ErrorRate(0.5))


def by_number(question, draft):
    return number_in(question)


@pytest.mark.parametrize(("column", "keyword"), [("Age Band", "group"), ("specialty", "specialty")])
def test_a_column_groups_calibration_evaluation_and_recalibration(column, keyword, tmp_path):
    cases = [c | {column: "surgery" if n < 20 else "pediatrics"} for n, c in enumerate(numbered_cases(100))]
    queue, run = ReviewQueue("sqlite://"), tmp_path / "run"
    guard = UASEFGuard(student(), by_number, on_escalate=queue, audit_rate=1)
    old = guard.calibrate(cases, TARGET, group_by=column.lower(), run=run, progress=False)
    decisions = [guard.decide(case["question"], **{keyword: case[column]}) for case in cases]
    assert (decisions[0].threshold, decisions[0].guarantee.group, decisions[-1].threshold) == (
        3,
        "surgery",
        19,
    )
    for ticket in queue.pending():
        queue.resolve(ticket.id, "approve" if ticket.decision.draft == "right" else "reject", reviewer="r")
    assert queue.recalibrate(old).rule_for("moderate", None, "surgery").thresholds == {"wrong": 3}
    plain, grouped = (
        evaluate(run, target=TARGET, group_by=each, splits=20).overall for each in (None, column)
    )
    assert grouped.safety_recall.value > plain.safety_recall.value + 0.05


@pytest.mark.parametrize(("column", "target"), [("colour", TARGET), ("age", TARGET), ("sex", ErrorRate(0.2))])
def test_what_cant_be_grouped_is_refused_before_any_call(column, target):
    model, cases = student(), [case | {"age": n, "sex": "f"} for n, case in enumerate(numbered_cases())]
    with pytest.raises(InvalidInput):
        UASEFGuard(model).calibrate(cases, target, group_by=column)
    assert model.prompts == []


def test_a_sign_tells_groups_apart():
    calibration = Calibration.from_scores(range(20), [True] * 20, TARGET, groups=["-1"] * 4 + ["1"] * 16)
    assert [calibration.should_escalate(1, group=name) for name in ("-1", "1")] == [True, False]
