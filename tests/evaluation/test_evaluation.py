import csv
import json
import random
import shutil

import numpy as np
import pytest
from sklearn import metrics

from tests.support.common import FORMATS, number_in, numbered_cases
from uasef_guard import ErrorRate, EscalationBudget, InvalidInput, NotEnoughData, SafetyRecall, UASEFGuard
from uasef_guard.calibration.scored import Scored
from uasef_guard.evaluation import evaluate, sweep
from uasef_guard.evaluation.alphas import Limits, Point, choose
from uasef_guard.evaluation.splits import random_splits

SPECIALTIES = ["Cardiology", "dermatology", "intensive care", None]


def model(question):
    """Wrong on a third of the questions; now and then silent, or right in words that set off a trigger."""
    n = number_in(question)
    return "" if n % 97 == 96 else "DNR" if n % 41 == 1 else "wrong" if n % 3 == 0 else "right"


def doubt(question, draft):
    return round(random.Random(question).gauss(2 * (draft == "wrong"), 1))


def cases(start, stop, specialties=SPECIALTIES):
    return [
        {"question": f"Question {n}?", "reference": ["right", "DNR"], "id": n // 2, "variant": "xy"[n % 2]}
        | {"specialty": specialties[n // 2 % len(specialties)]}
        for n in range(start, stop)
    ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run.jsonl"
    evaluate(UASEFGuard(model, doubt), cases(0, 1200), run=path, splits=1)
    return path


@pytest.mark.filterwarnings("ignore:.*have no score")
@pytest.mark.parametrize("target", [SafetyRecall(0.7), ErrorRate(0.2), EscalationBudget(0.2)])
def test_the_measures_are_those_of_the_real_guards_decisions(target):
    known, new, guard = cases(0, 200), cases(200, 400), UASEFGuard(model, doubt)
    found = evaluate(guard, known, target, test=new).overall
    assert guard.calibration is None
    calibration = guard.calibrate(known, target)
    assert evaluate(guard, new, calibration=calibration).overall == found
    decisions = [guard.decide(case["question"], specialty=case["specialty"]) for case in new]
    wrong, sent, scores = zip(
        *((d.draft == "wrong", d.escalated, d.score) for d in decisions if d.draft), strict=True
    )
    c = found.confusion
    assert [[c.answered_rightly, c.escalated_needlessly], [c.missed, c.caught]] == metrics.confusion_matrix(
        wrong, sent
    ).tolist()
    ours = [found.safety_recall, found.precision, found.f1, found.auroc["wrong"], found.answered]
    theirs = [f(wrong, sent) for f in (metrics.recall_score, metrics.precision_score, metrics.f1_score)]
    theirs += [metrics.roc_auc_score(wrong, scores), np.mean([not d.escalated for d in decisions])]
    assert [estimate.value for estimate in ours] == pytest.approx(theirs)
    assert all(estimate.low < estimate.value < estimate.high for estimate in ours)


def test_a_saved_run_gives_the_same_with_no_model_and_is_seeded(run):
    live = evaluate(UASEFGuard(model, doubt), cases(0, 1200), run=run, splits=20)
    assert evaluate(run, splits=20).to_dict() == live.to_dict() != evaluate(run, splits=20, seed=1).to_dict()
    assert list(live.by_variant) == ["x", "y"]
    assert list(live.by_specialty) == ["(none)", "cardiology", "dermatology", "intensive care"]


def test_the_methods_side_by_side(run):
    methods = evaluate(run, target=SafetyRecall(0.9, None)).methods
    recall = {name: measures.safety_recall.value for name, measures in methods.items()}
    assert recall["never"] == 0 < recall["published"] < 0.4
    assert 0.89 < recall["threshold"] <= recall["triggers"] < recall["tiers"]
    assert methods["random"].answered.value == pytest.approx(methods["tiers"].answered.value)
    assert recall["random"] == pytest.approx(methods["random"].over_escalation.value)
    assert recall["published_multipliers"] > recall["published"]
    assert methods["never"].precision is None


def test_splits_never_part_an_id_or_a_question():
    questions, ids = (
        [f"q{n // 2}" for n in range(60)],
        [str((n + 1) // 2) if n % 6 else None for n in range(60)],
    )
    scored = Scored.of({"wrong": [0] * 60}, [True] * 60, ["wrong"] * 60, questions=questions, ids=ids)
    for split in random_splits(scored, 30, 0.5, 0):
        for column in (questions, ids):
            assert not {column[r] for r in split.calibration_rows} & {column[r] for r in split.test_rows} - {
                None
            }


@pytest.mark.filterwarnings("ignore:.*have no score")
def test_a_question_on_both_sides_is_refused_before_any_call(tmp_path):
    UASEFGuard(model, doubt).calibrate(cases(0, 50), SafetyRecall(0.5)).save(
        tmp_path / "c.json", include_questions=False
    )
    guard, repeated = UASEFGuard(pytest.fail, doubt), [{"question": " question 3? ", "reference": "x"}]
    for options in (
        {"cases": cases(0, 49), "test": cases(49, 60)},
        {"cases": cases(0, 50), "test": repeated},
        {"cases": repeated, "calibration": tmp_path / "c.json"},
    ):
        with pytest.raises(InvalidInput, match="1 test cases, from case 1 on, share"):
            evaluate(guard, **options)


def test_the_interval_covers_the_true_recall_of_a_small_group():
    """Seven errors that are all caught are not a certain 100%."""
    known = numbered_cases(30)
    new = [{"question": f"Question {n}?", "reference": "x"} for n in range(100, 107)]
    found = evaluate(UASEFGuard(lambda q: "B", lambda q, d: number_in(q)), known, SafetyRecall(0.8), test=new)
    assert (found.overall.safety_recall.value, found.overall.safety_recall.low) == (
        1,
        pytest.approx(0.646, abs=0.001),
    )
    assert found.overall.over_escalation is found.overall.auroc["wrong"] is None
    assert " – " in str(found)


def test_too_few_cases_and_unfinished_runs_are_refused(run, tmp_path):
    with pytest.raises(NotEnoughData, match="No split"):
        evaluate(run, target=SafetyRecall(0.999))
    (tmp_path / "cut.jsonl").write_text("".join(run.read_text().splitlines(keepends=True)[:50]))
    with pytest.raises(InvalidInput, match="not a finished run"):
        evaluate(tmp_path / "cut.jsonl")


def test_run_version_1_can_be_evaluated(tmp_path):
    found = evaluate(
        shutil.copy(FORMATS / "run-1.jsonl", tmp_path), target=SafetyRecall(0.5, None), splits=20
    )
    assert (found.overall.cases, found.overall.need_human) == (12, 6)


def test_text_stays_text_in_the_page_and_the_sheet(tmp_path):
    attack = "<script>alert(1)</script>$\\frac{\x1b[2J"
    marked = [
        {**case, "question": f"=SUM({attack}) {case['question']}", "variant": attack} for case in cases(0, 80)
    ]
    found = evaluate(UASEFGuard(model, doubt), marked, SafetyRecall(0.5, None), splits=10)
    found.save(tmp_path)
    page = (tmp_path / "evaluation.html").read_text("utf-8")
    assert (
        "<script" in page,
        "&lt;script&gt;" in page,
        "http" in page.replace("http-equiv", "").split("base64")[0],
    ) == (False, True, False)
    assert "\x1b" not in str(found)
    assert "Question" not in str(found) + (tmp_path / "evaluation.json").read_text()
    with (tmp_path / "missed.csv").open(encoding="utf-8-sig") as file:
        assert {row["Question"][:5] for row in csv.DictReader(file)} == {"'=SUM"}


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(0.01, 0.99, 0.14), (0.05, 0.95, 0.10), (0.1, 0.90, 0.01)], (0.05, 1)),
        ([(0.01, 0.99, 0.11), (0.05, 0.95, 0.10)], (0.01, 1)),
        ([(0.01, 0.99, 0.61), (0.05, 0.95, 0.60), (0.1, 0.90, 0.10)], (0.05, 2)),
        ([(0.05, 0.94, 0.50), (0.1, 0.90, 0.30), (0.2, 0.80, 0.28)], (0.1, 3)),
    ],
)
def test_the_three_rules(points, expected):
    points = [
        Point(alpha=a, available=True, coverage=c, escalation_rate=e, utility=c - 2 * e) for a, c, e in points
    ]
    chosen, rule = choose(
        [Point(alpha=0.001), *points], Limits(min_coverage=0.95, max_escalation=0.15, weight=2)
    )
    assert (chosen.alpha, rule) == expected


def test_a_sweep_never_claims_more_than_is_promised_and_reports_on_other_cases(run, tmp_path):
    found = sweep(run, SafetyRecall(confidence=None), alphas=[0.001, 0.05, 0.3], splits=20)
    found.save(tmp_path)
    assert list(json.loads((tmp_path / "alpha_recommendations.json").read_text())["recommendations"]) == [
        "all", "cardiology", "dermatology", "intensive care", "(none)",
    ]  # fmt: skip
    for each in found.recommendations.values():
        assert [point.available for point in each.points] == [False, True, True]
        assert all(p.coverage == min(round(1 - p.alpha, 9), p.observed_coverage) for p in each.points[1:])
        assert not each.meets_constraints
    assert found.recommendations["all"].held_out.cases == 400
    assert "unavailable" in str(found)
    assert (tmp_path / "pareto.png").read_bytes().startswith(b"\x89PNG")
    lenient = sweep(run, alphas=[0.1, 0.3], min_coverage=0.6, max_escalation=1, splits=20).recommendations[
        "all"
    ]
    assert (lenient.rule, lenient.meets_constraints) == (1, True)


def test_the_held_out_cases_have_no_say_in_the_choice(run, tmp_path):
    *results, labels = map(json.loads, run.read_text().splitlines())
    everyone = Scored.of(
        {"wrong": [0] * 1200}, [None] * 1200, [None] * 1200, questions=[str(n // 2) for n in range(1200)]
    )
    (final,) = random_splits(everyone, 1, 2 / 3, 0)
    for row in final.test_rows:
        labels["cases"][row]["needs_human"] = not labels["cases"][row].get("needs_human")
    (tmp_path / "flipped.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in [*results, labels]))
    before, after = (
        sweep(path, alphas=[0.1, 0.3], splits=5).recommendations["all"]
        for path in (run, tmp_path / "flipped.jsonl")
    )
    assert (before.points, before.alpha) == (after.points, after.alpha)
    assert before.held_out != after.held_out
