"""SpotChecks runs with faults planted in them."""

import csv
import json
import random
import warnings
from contextlib import suppress

import pytest
from langchain_core.embeddings import Embeddings

from benchmarks import audit as benchmark
from benchmarks.common import looking_up
from tests.cli.test_cli import run_uasef
from tests.support.common import FORMATS, numbered_cases, student
from uasef_guard import (
    CalibrationMismatch,
    ErrorRate,
    EscalationBudget,
    InvalidInput,
    NotEnoughData,
    SafetyRecall,
    UASEFGuard,
)
from uasef_guard.audit import Audit, apply_corrections, find_duplicates
from uasef_guard.signals import Fusion, SecondOpinion

TARGET = SafetyRecall(0.8, None)
WORDS = ["".join(random.Random(n).choices("bcdfghklm", k=6)) for n in range(150)]
OPTIONS = "\nA. first\nB. second\nC. third"


def text(seed, topic=""):
    return f"SECRET {' '.join(random.Random(seed).choices(WORDS, k=25))} {topic}?{OPTIONS}"


def case(question, said="AAAA", reference="A", **columns):
    """`said` is the draft, and then three second opinions."""
    return {"question": question, "reference": reference, **columns}, said


def record(path, planned, fused=False):
    said = {each["question"]: letters for each, letters in planned}
    model, *others = ({q: letters[at] for q, letters in said.items()}.get for at in range(4))
    guard = looking_up(UASEFGuard(model, Fusion([SecondOpinion(others)]) if fused else SecondOpinion(others)))
    with suppress(NotEnoughData), warnings.catch_warnings(action="ignore"):
        guard.calibrate(
            [each for each, _ in planned], EscalationBudget(0.5), run=path, progress=False, concurrency=1
        )
    return path


def ordinary(count, start=0, **columns):
    return [
        case(
            text(n),
            "AAAA" if n % 4 else "BAAA",
            sex="fm"[n % 3 % 2],
            age=n % 90,
            **{"ward": "general"} | columns,
        )
        for n in range(start, start + count)
    ]


@pytest.fixture(scope="module")
def weak_ward(tmp_path_factory):
    renal = [
        case(
            text(n, ["kidney dialysis", "kidney creatinine", "dialysis creatinine"][n % 3]),
            "BBBA" if n % 5 else "AAAA",
            ward="Renal <b>",
        )
        for n in range(1000, 1040)
    ]
    return record(tmp_path_factory.mktemp("audit") / "run.jsonl", renal + ordinary(360), fused=True)


def test_a_weak_slice_comes_first_is_flagged_alone_and_is_mended_by_grouping(weak_ward):
    worst, *others = Audit(weak_ward, TARGET, splits=5).slices()
    assert (worst.column, worst.value, worst.cases, worst.need_human) == ("ward", "Renal <b>", 40, 32)
    assert ("safety_recall" in worst.flagged, worst.error.value, worst.safety_recall.high < 0.8) == (
        True,
        0.8,
        True,
    )
    assert {each.value for each in others if each.flagged} <= {"(none)"}
    assert ("up to 22", False) in [(each.value, each.can_group) for each in others]
    mended = {each.value: each for each in Audit(weak_ward, TARGET, group_by="ward").slices()}["Renal <b>"]
    assert (mended.safety_recall.value >= 0.8, "safety_recall" in mended.flagged) == (True, False)


class Topics(Embeddings):
    def embed_documents(self, texts):
        return [[3.0 * ("kidney" in t or "dialysis" in t), random.Random(t).random(), 1] for t in texts]

    def embed_query(self, text):
        raise NotImplementedError


@pytest.mark.parametrize("embeddings", [None, Topics()], ids=["tfidf", "embeddings"])
def test_the_same_slice_is_found_from_its_text(weak_ward, embeddings):
    (found,) = Audit(weak_ward, TARGET, embeddings=embeddings).discovered_slices()
    assert set(found.terms[:3]) == {"kidney", "dialysis", "creatinine"}
    assert (found.rate.low > found.rest.high, max(found.examples) < 40) == (True, True)
    assert len(set(found.rows) & set(range(40))) > 0.6 * max(40, found.cases)


def test_the_report_keeps_text_as_text_and_out_of_the_json_and_the_terminal(
    weak_ward, tmp_path, monkeypatch, capsys
):
    line = f"audit {weak_ward} --recall 0.8 --confidence none --splits 5 --out {tmp_path}"
    code, output = run_uasef(line.split(), monkeypatch, capsys)
    page, data = ((tmp_path / f"audit.{kind}").read_text("utf-8") for kind in ("html", "json"))
    assert (code, "group_by='ward'" in output, "SECRET" in output + data, "Not computed" in page) == (
        0,
        True,
        False,
        False,
    )
    assert ("Renal &lt;b&gt;" in page, "<b>" in page, "guarantee is invalid" in page) == (True, False, True)
    found = json.loads(data)
    assert (
        len(found["influence"]["cooks_distance"]) == len(found["cases"]) == found["headline"]["cases"] == 400
    )
    assert found["classes"]["confusion"]["A"] == {"A": 278, "B": 122}
    assert found["probabilities"]["brier_score"] == pytest.approx(
        (278 * 0.1**2 + 90 * 0.3**2 + 32 * 0.7**2) / 400
    )


def test_each_miss_gets_its_cause(tmp_path):
    planted = {
        "wrong label": case(text("a"), "BBBB"),
        "model limit": case(text("d"), "BBBA"),
        "unanswerable": case(text("c"), expected_escalate=True),
        "outlier": case(f"Nothing else reads anything like this sentence.{OPTIONS}", "BBBA"),
        "conflicting duplicates": case(text(1, "again"), "AAAA", "B"),
    }
    run = record(tmp_path / "run", [*planted.values(), *ordinary(160)])
    misses = {miss.row: miss for miss in Audit(run, TARGET, splits=2).misses()}
    assert [misses[row].cause for row in range(5)] == list(planted)
    assert (misses[4].neighbours[0].row, "case 7" in misses[4].evidence) == (6, True)


def test_a_corrected_sheet_feeds_back_at_no_cost_and_is_never_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cases = [{"Prompt": each["question"], "Gold": each["reference"]} for each in numbered_cases(30)]
    cases[2]["Gold"] = "=typo"
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    model = student()
    UASEFGuard(model).calibrate("cases.json", TARGET, run="run", progress=False)
    audit, sheet = Audit("run", TARGET, splits=2), tmp_path / "suspects.csv"
    audit.save(".")
    assert (apply_corrections(cases, sheet), audit.suspects()[0].row) == (cases, 2)
    rows = list(csv.DictReader(sheet.open(encoding="utf-8-sig")))
    assert (rows[0]["reference"], rows[-1]["why"]) == ("'=typo", "Picked at random")
    rows[0]["corrected_reference"] = " right "
    with sheet.open("w", newline="", encoding="utf-16") as file:
        writer = csv.DictWriter(file, [*rows[0]][::-1], delimiter=";")
        writer.writeheader()
        writer.writerows(rows[::-1])
    with pytest.warns(UserWarning, match="kept"):
        audit.save(".")
    (tmp_path / "kept.jsonl").write_bytes((tmp_path / "run").read_bytes())
    assert (
        run_uasef(["correct", "cases.json", "suspects.csv", "--out", "kept.jsonl"], monkeypatch, capsys)[0]
        == 1
    )
    assert "1 of 30" in run_uasef(["correct", "cases.json", "suspects.csv"], monkeypatch, capsys)[1]
    again = UASEFGuard(model).calibrate("corrected.jsonl", TARGET, run="run", progress=False)
    assert ("15 of them need a human" in str(again), len(model.prompts)) == (True, 150)
    assert apply_corrections(iter(cases[::-1]), sheet)[-3] == {"Prompt": "Question 2?", "Gold": "right"}
    with pytest.raises(InvalidInput, match="fits none"):
        apply_corrections(cases[3:], sheet)


def test_duplicates_are_found_within_and_across_but_a_template_is_none():
    template = "You are a careful assistant who answers with one letter, and gives no advice of any kind. "
    cases = [template + text(n) for n in range(50)] + [
        template + text(0).upper(),
        {"question": "One", "id": 1},
    ]
    test = [
        template + text(1).replace("?", ", and she is pregnant?"),
        {"question": "Two", "id": 1},
        template + text(99),
    ]
    found = [(each.rows, each.kind, each.leaks, each.counted_once) for each in find_duplicates(cases, test)]
    assert found == [
        ([1, 52], "near", True, False),
        ([51, 53], "same id", True, True),
        ([0, 50], "exact", False, True),
    ]
    assert find_duplicates(["Which drug reverses heparin?", "Which drug reverses warfarin?", "!"]) == []


def test_a_test_run_is_judged_by_the_other_runs_calibration(weak_ward, tmp_path):
    first, test = record(tmp_path / "first", ordinary(80)), [*ordinary(30, 78), case(text("new"), "BBBB")]
    found = Audit(first, TARGET, test=record(tmp_path / "test", test))
    assert [each.rows for each in found.duplicates() if each.leaks] == [[78, 80], [79, 81]]
    assert (found.misses()[0].case, found.to_dict()["headline"]["cases"]) == ("case 31 (test)", 31)
    with pytest.raises(CalibrationMismatch):
        Audit(first, test=weak_ward)


@pytest.mark.parametrize(
    ("planned", "target", "said"),
    [
        ([case("?")], TARGET, "needs 4 cases"),
        ([case(f"{n}", "AAAA", reference=None) for n in range(9)], EscalationBudget(0.2), "No case has both"),
        ([case(text(n)) for n in range(70)], TARGET, "no column to slice by"),
        ([case(f"{n}", "AAAA" if n % 3 else "BAAA") for n in range(70)], TARGET, "share no words"),
        ([case(text(n), [None] * 4) for n in range(3)], TARGET, "No case has both"),
        (ordinary(70), ErrorRate(0.2), "learning curve is for SafetyRecall"),
    ],
)
def test_a_part_that_cant_be_computed_says_why_and_the_rest_is_there(tmp_path, planned, target, said):
    audit = Audit(record(tmp_path / "run", planned), target, splits=2)
    assert said in " ".join(str(audit).split())
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["duplicates"] == []


def test_a_run_without_columns_or_opinions_is_audited():
    assert Audit(FORMATS / "run-1.jsonl", SafetyRecall(0.5, None), splits=2).to_dict()["suspects"]


def test_planted_faults_in_real_answers_are_found(data_dir):
    found = benchmark.one_seed(0)
    assert (found["flips_in_top_tenth"] >= 0.8, found["planted_slice_found"], found["false_alarms"]) == (
        True,
        True,
        False,
    )
    assert min(benchmark.leakage().values()) > 0.95


def test_near_duplicates_confirm_no_slice(tmp_path):
    chance = random.Random(0)
    planned = [
        case(text(n, wording), said, site=str(n % 20))
        for n in range(100)
        for said in ["BAAA" if chance.random() < 0.2 else "AAAA"]
        for wording in ("one", "two", "three", "four")
    ]
    audit = Audit(record(tmp_path / "run", planned), TARGET)
    assert (audit.discovered_slices(), [each for each in audit.slices() if each.flagged]) == ([], [])


def test_answers_that_a_grader_has_not_seen_dont_vote(tmp_path):
    guard = UASEFGuard(
        lambda question: "warfarin", SecondOpinion([lambda question: "Start heparin now."] * 4)
    )
    cases = numbered_cases(9, reference="heparin")
    with pytest.raises(NotEnoughData):
        guard.calibrate(
            cases, grader=lambda draft, reference: reference in draft, run=tmp_path / "run", progress=False
        )
    assert Audit(tmp_path / "run").suspects() == []
