"""Repeats, undecided cases and backup models, by seeded simulation where a guarantee is at stake."""

import json
from contextlib import suppress

import numpy as np
import pytest

from tests.calibration.test_guarantees import at_most, questions
from tests.support.common import FORMATS, number_in, numbered_cases, odd_ones_wrong, student
from uasef_guard import (
    Calibration,
    ErrorRate,
    EscalationBudget,
    NotEnoughData,
    RiskPolicy,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.calibration.scored import Scored
from uasef_guard.calibration.stored import Origin
from uasef_guard.evaluation import evaluate
from uasef_guard.models import ScriptedModel
from uasef_guard.review import ReviewQueue

TARGET = SafetyRecall(0.8, None)


def calibration_of(scores, labels, target, **columns):
    cases = Scored.of({"wrong": scores}, labels, ["wrong"] * len(labels), **columns)
    return Calibration(cases, target, RiskPolicy(), Origin())


def with_a_common_question(random, count, share, score):
    """The others' scores are uniform."""
    is_common = random.random(count) < share
    return (
        is_common,
        np.where(is_common, score, random.random(count)),
        np.where(is_common, "common", questions(count)),
    )


def test_recall_holds_by_volume():
    random, broken = np.random.default_rng(0), []
    for _ in range(200):
        _, scores, asked = with_a_common_question(random, 300, 0.06, 0.01)
        calibration = Calibration.from_scores(scores, [True] * 300, questions=asked)
        missed = 0.94 * calibration.threshold + 0.06 * (not calibration.should_escalate(0.01, "common"))
        broken.append(missed > 0.05)
    assert np.mean(broken) < at_most(0.1, 200)


@pytest.mark.parametrize("planned", [None, 800])
def test_the_error_rate_holds_by_volume(planned):
    """A common question, always wrong, takes the error to over 8% once it is released."""
    random, released = np.random.default_rng(1), []
    for _ in range(100):
        is_common, scores, asked = with_a_common_question(random, 800, 0.08, 0.6)
        with suppress(NotEnoughData):
            calibration = Calibration.from_scores(scores, is_common, ErrorRate(planned_cases=planned), asked)
            released.append(not calibration.should_escalate(0.6, "common"))
    assert len(released) > 90
    assert np.mean(released) <= 0.1


def test_the_budget_holds_by_volume():
    random, loads = np.random.default_rng(2), []
    for _ in range(100):
        _, scores, asked = with_a_common_question(random, 200, 0.3, 0.95)
        calibration = Calibration.from_scores(scores, None, EscalationBudget(0.1), asked)
        loads.append(0.7 * (1 - calibration.threshold) + 0.3 * calibration.should_escalate(0.95, "common"))
    assert np.mean(loads) <= 0.1


def test_variants_of_an_id_count_once_but_a_question_asked_again_under_it_is_traffic():
    scores, ids = [0] * 10 + list(range(1, 20)), ["a"] * 10 + list(map(str, range(19)))
    variants = calibration_of(scores, [True] * 29, TARGET, questions=questions(29), ids=ids)
    repeats = calibration_of(scores, [True] * 29, TARGET, questions=["q"] * 10 + questions(19), ids=ids)
    assert (variants.threshold, repeats.threshold) == (3, 0)


def test_a_version_1_file_counts_its_repeats_and_keeps_its_error_rate_as_planned():
    repeats = Calibration.load(FORMATS / "calibration-1-repeats.json")
    assert (repeats.threshold, repeats.guarantee.level) == (0, 0.8)
    planned = Calibration.load(FORMATS / "calibration-1-error-rate.json")
    assert (planned.target, planned.threshold) == (ErrorRate(0.05, planned_cases=50), 49)


def test_recall_holds_whatever_the_undecided_cases_are():
    """The grader can't tell for the surest wrong answers."""
    random, broken = np.random.default_rng(3), []
    for _ in range(300):
        scores = random.random(200)
        labels = [None if score < 0.04 else True for score in scores]
        broken.append(calibration_of(scores, labels, SafetyRecall()).threshold > 0.05)
    assert np.mean(broken) < at_most(0.1, 300)


def test_undecided_cases_support_no_target():
    with pytest.raises(NotEnoughData, match=r"hold 44\. The grader couldn't tell for 50"):
        calibration_of(range(94), [True] * 44 + [None] * 50, SafetyRecall())
    labels = [False] * 150 + [None] * 50
    assert 149 <= calibration_of(range(200), labels, ErrorRate()).threshold < 155


def test_recall_holds_for_each_covered_model_alone():
    """The backup's errors look surer than the main model's."""
    random, broken = np.random.default_rng(4), []
    served = [["main"]] * 400 + [["backup"]] * 50
    for _ in range(200):
        scores = random.random(450) + (np.arange(450) < 400)
        calibration = calibration_of(scores, [True] * 450, SafetyRecall(), served=served)
        broken.append(calibration.threshold > 0.05)
    assert calibration.covers(frozenset(["backup"]))
    assert np.mean(broken) < at_most(0.1, 200)


@pytest.mark.parametrize("target", [SafetyRecall(0.8), ErrorRate(0.3), EscalationBudget()], ids=str)
def test_only_roles_that_enough_cases_filled_are_covered(target, tmp_path):
    judge, matcher, spare = "judge, as helper 1", "matcher, as helper 2", "spare, as helper 1"
    served = [["main", judge]] * 90 + [["main", judge, matcher]] * 8 + [["main", spare], ["backup", judge]]
    calibration_of(range(100), np.arange(100) > 60, target, served=served).save(tmp_path / "c.json")
    calibration = Calibration.load(tmp_path / "c.json")
    asked = [["main"], ["main", judge, matcher], ["main", spare], ["backup"], ["main", "backup"]]
    assert [calibration.covers(frozenset(names)) for names in asked] == [True, True, False, False, False]
    assert "too few to vouch" in " ".join(str(calibration).split())


def with_backup(fails):
    def first(prompt):
        if fails(number_in(prompt)):
            raise ConnectionError
        return odd_ones_wrong(prompt)

    return ScriptedModel(first, model="main").with_fallbacks([student(model="backup")])


def test_a_backup_that_answered_one_case_escalates_also_after_recalibrating(tmp_path):
    queue = ReviewQueue("sqlite://")
    guard = UASEFGuard(with_backup(lambda n: n % 100 == 0), on_escalate=queue, audit_rate=1)
    old = guard.calibrate(numbered_cases(40), TARGET, progress=False, run=tmp_path / "run")
    for number in range(100, 140):
        guard.decide(f"Question {number}?")
    for ticket in queue.pending():
        queue.resolve(ticket.id, "approve" if ticket.decision.draft == "right" else "reject", reviewer="r")
    for calibration in (old, queue.recalibrate(old)):
        guard.calibration = calibration
        backup, main = guard.decide("Question 200?"), guard.decide("Question 202?")
        assert (backup.reasons, backup.guarantee, main.escalated) == (("model_changed",), None, False)
    assert evaluate(tmp_path / "run", target=TARGET, splits=20).overall.over_escalation.value > 0


def test_following_the_message_after_an_alias_moves_works(tmp_path):
    class Alias(ScriptedModel):
        def _generate(self, *arguments, **options):
            result = super()._generate(*arguments, **options)
            result.generations[0].message.response_metadata["model"] = self.metadata["snapshot"]
            return result

    guard = UASEFGuard(model := Alias(odd_ones_wrong, metadata={"snapshot": "May"}))
    guard.calibrate(numbered_cases(20), TARGET, run=tmp_path / "run", progress=False)
    model.metadata["snapshot"] = "June"
    assert "new run file" in guard.decide("Question 100?").findings[0].detail
    guard.calibrate(numbered_cases(20), TARGET, run=tmp_path / "new run", progress=False)
    assert not guard.decide("Question 100?").escalated


def test_the_statement_says_when_no_answer_was_graded(tmp_path):
    cases = [{"question": f"Question {n}?", "expected_escalate": n % 2} for n in range(20)]
    UASEFGuard(student()).calibrate(cases, TARGET, progress=False).save(tmp_path / "c.json")
    guard = UASEFGuard(student(), calibration=tmp_path / "c.json")
    assert "no answer was checked" in guard.decide("Question 1?").guarantee.statement
    graded = guard.calibrate(numbered_cases(20), TARGET, progress=False)
    assert "checked" not in graded.guarantee.statement


@pytest.mark.parametrize(
    "origin", [{"mixed_models": True}, {"left_out": {"The grader gave no verdict.": ["line 2"]}}]
)
def test_a_version_1_file_that_vouched_for_too_much_has_no_guarantee(origin, tmp_path):
    stored, path = json.loads((FORMATS / "calibration-1.json").read_text()), tmp_path / "c.json"
    path.write_text(json.dumps(stored | {"origin": stored["origin"] | origin}))
    Calibration.load(path).save(path)
    loaded = Calibration.load(path)
    assert (loaded.guarantee, loaded.threshold, "Calibrate again" in str(loaded)) == (None, 0.4, True)
