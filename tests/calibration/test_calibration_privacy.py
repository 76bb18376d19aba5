"""A calibration's file holds no text by default, and what needs the questions finds them elsewhere."""

import json
import shutil
import zlib

import pytest

from tests.support.common import FORMATS, student
from uasef_guard import Calibration, InvalidInput, SafetyRecall, UASEFGuard

CASES = [{"question": f"Question {n}: Mrs Quimby has a cough.", "reference": "right"} for n in range(40)]
ODD = "Entirely other words here, at far greater length than any one of those cases had."
SAMPLE = [f"Question {n}: a note on the ward" for n in range(200)]


@pytest.fixture
def path(tmp_path):
    run = tmp_path / "made" / "run.jsonl"
    calibration = UASEFGuard(student()).calibrate(CASES, SafetyRecall(0.8, None), run=run, progress=False)
    calibration.save(run.with_name("c.json"))
    return shutil.move(run.parent, tmp_path / "moved") / "c.json"


@pytest.mark.filterwarnings("ignore:Too few cases")
def test_the_file_holds_no_words_and_no_checksums_of_them(path):
    Calibration.load(path).reweighted(SAMPLE, "ward").save(path)
    text = path.read_text()
    for found in ("quimby", str(zlib.crc32(b"quimby")), str(path.parent).lower()):
        assert found not in text.lower()


def test_the_questions_come_from_the_run_the_cases_or_the_file(path):
    assert UASEFGuard(student(), calibration=path, out_of_scope_rate=0.1).decide(ODD).reasons == (
        "out_of_scope",
    )
    Calibration.load(path).save(whole := path.with_name("whole.json"), include_questions=True)
    run = path.with_name("run.jsonl").rename(path.with_name("elsewhere.jsonl"))
    with pytest.raises(InvalidInput, match="questions=RUN_OR_CASES"):
        UASEFGuard(student(), calibration=path, out_of_scope_rate=0.1)
    (cases := path.with_name("cases.json")).write_text(json.dumps([{"question": "Another"}, *CASES[::-1]]))
    for calibration in (
        Calibration.load(whole),
        *(Calibration.load(path, questions=q) for q in (run, cases, CASES)),
    ):
        assert calibration.is_out_of_scope(ODD, 0.1)
        assert not calibration.is_out_of_scope(CASES[0]["question"], 0.1)
    with pytest.raises(InvalidInput, match="1 of the calibration's 40 questions"):
        Calibration.load(path, questions=CASES[1:])


def test_a_small_sample_gives_no_guarantee_and_only_adds_escalations(path):
    with pytest.warns(UserWarning, match="carry no guarantee"):
        few = Calibration.load(path).reweighted(SAMPLE[:30] * 10)
    decision = UASEFGuard(student(), calibration=few).decide(CASES[0]["question"])
    assert (decision.weighted_cp_used, decision.guarantee) == (True, None)
    assert (decision.threshold or 0) <= few.threshold


def test_checksums_in_a_version_1_reweighting_are_saved_only_on_request(tmp_path):
    old = Calibration.load(FORMATS / "calibration-1-reweighted.json")
    with pytest.raises(InvalidInput, match="include_questions=True"):
        old.save(tmp_path / "c.json")
    old.save(tmp_path / "c.json", include_questions=True)
    assert str(Calibration.load(tmp_path / "c.json")) == str(old)


def test_a_version_1_reweighting_without_its_questions_can_be_saved(tmp_path):
    data = json.loads((FORMATS / "calibration-1-reweighted.json").read_text())
    data["cases"]["questions"] = None
    (path := tmp_path / "c.json").write_text(json.dumps(data))
    (old := Calibration.load(path)).save(path, include_questions=True)
    assert str(Calibration.load(path)) == str(old)


@pytest.mark.parametrize(("folder", "way"), [("jo/out", "../runs/run.jsonl"), ("service/v2", None)])
def test_only_the_way_to_a_nearby_run_is_kept(tmp_path, folder, way):
    (run := tmp_path / "jo/runs/run.jsonl").parent.mkdir(parents=True)
    (path := tmp_path / folder / "c.json").parent.mkdir(parents=True)
    UASEFGuard(student()).calibrate(CASES, SafetyRecall(0.8, None), run=run, progress=False).save(path)
    assert json.loads(path.read_text())["origin"]["run"] == way
