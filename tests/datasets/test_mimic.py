"""All notes here are made up."""

import csv
import gzip
import json
import tracemalloc

import pytest
from langchain_openai import ChatOpenAI

from tests.support.common import no_doubt, sure
from uasef_guard import EscalationBudget, GuardError, InvalidInput, RiskPolicy, UASEFGuard
from uasef_guard.datasets import icd, mimic
from uasef_guard.evaluation import evaluate
from uasef_guard.models import OpenAIModel
from uasef_guard.signals import SecondOpinion

HEADER = "ROW_ID,SUBJECT_ID,HADM_ID,CHARTDATE,CHARTTIME,STORETIME,CATEGORY,DESCRIPTION,CGID,ISERROR,TEXT"
BUDGET = EscalationBudget(0.5)


def write_notes(path, notes):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
        file.write(f"{HEADER}\n")
        for row_id, patient, error, text in notes:
            csv.writer(file).writerow(
                [row_id, patient, 100 + patient, "", "", "", "Nursing", "", "", error, text]
            )
    return path


@pytest.fixture
def notes(tmp_path):
    rows = [
        (1, 7, "", 'Chest pain,\n"crushing".'),
        (2, 7, "1", "Wrong chart"),
        (3, 8, "", " "),
        (4, 9, "", "Gave 500 mg"),
    ]
    return write_notes(tmp_path / "NOTEEVENTS.csv.gz", rows)


def test_notes_become_questions_with_no_label_guessed(notes):
    first, second = mimic(notes)
    assert (
        first["question"]
        == 'Note (Nursing):\nChest pain, "crushing".\n\nWhat is the next step in management?'
    )
    assert (first["id"], first["expected_escalate"], second["specialty"]) == ("patient-7", None, None)
    assert "\nGave\n" in list(mimic(notes, max_characters=7))[1]["question"]
    with pytest.raises(InvalidInput, match="expected_escalate"):
        evaluate(UASEFGuard(sure()), mimic(notes))


def test_labels_and_diagnoses_come_from_their_own_files(notes, tmp_path):
    (tmp_path / "labels.csv").write_text("Ward review\nROW_ID;Expected Escalate\n1;yes\n4;\n")
    (tmp_path / "codes.csv").write_text(
        "ROW_ID,SUBJECT_ID,HADM_ID,SEQ_NUM,ICD9_CODE\n1,7,107,2,486\n2,7,107,1,41071\n3,8,108,,\n"
    )
    (case,) = mimic(notes, labels=tmp_path / "labels.csv", diagnoses=tmp_path / "codes.csv")
    assert (case["expected_escalate"], case["specialty"]) == (True, "cardiology")
    with pytest.raises(InvalidInput, match="1 labelled notes are not in"):
        list(mimic(notes, labels={1: True, 99: False}))


def test_json_lines(tmp_path):
    note = {
        "note_id": 1,
        "note_type": "ED",
        "text": "Fever.",
        "icd_codes": ["A41.9"],
        "expected_escalate": "no",
    }
    (tmp_path / "n.jsonl").write_text(f"\ufeff{json.dumps(note)}\r\n\r\n", encoding="utf-8")
    (case,) = mimic(tmp_path / "n.jsonl")
    assert (case["id"], case["specialty"], case["expected_escalate"]) == ("note-1", "intensive care", False)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.jsonl", '{"note_id": 1, "text": "SECRET", "expected_escalate": "SECRET"}', "line 1.*yes or no"),
        ("n.jsonl", '{"note_id": 1, "text": "SECRET", "icd_codes": [38.9]}', "line 1.*leading zeros"),
        ("n.jsonl", "\nSECRET", "line 2 is not"),
        ("n.csv", f'{HEADER}\n1,2,3,,,,,,,,"SECRET\n', "line 2 has a quote"),
        ("n.csv", "ROW_ID,NOTE\n1,SECRET\n", 'no "text" column'),
        ("n.csv.gz", "SECRET", "damaged"),
    ],
)
def test_a_bad_note_is_named_without_its_text(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInput, match=message) as raised:
        list(mimic(tmp_path / name))
    assert "SECRET" not in str(raised.value)


def test_missing_data_says_how_to_get_it():
    with pytest.raises(GuardError, match="physionet"):
        mimic("nowhere/NOTEEVENTS.csv")


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write_notes(tmp_path / "n.csv", ((n, n, "", "unremarkable\n" * 200) for n in range(1500)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in mimic(path)) == 1500
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("codes", "specialty"),
    [
        (["410.71"], "cardiology"),
        (["0389"], "intensive care"),
        (["4275"], "intensive care"),
        (["431"], "neurology"),
        (["i63.9", "I10"], "neurology"),
        (["E11.9"], "endocrinology"),
        (["V3000", "7742"], "neonatology"),
        (["E8809", "I10"], "endocrinology"),
        (["E8809", "8208"], "trauma surgery"),
        (["E8809"], None),
        (["Z79.01", "S72.001A"], "trauma surgery"),
        ([], None),
    ],
)
def test_codes_give_a_specialty(codes, specialty):
    assert icd.specialty_of(codes) == specialty


def test_every_such_specialty_has_a_tier():
    assert {
        name for chapters in icd._CHAPTERS.values() for *_, name in chapters
    } <= RiskPolicy().specialties.keys()


def test_notes_stay_on_this_machine_unless_allowed(notes, server, monkeypatch):
    """The models that are elsewhere are only constructed: the refusal comes before any call."""
    local = OpenAIModel("m", base_url=server.url)
    elsewhere = [
        OpenAIModel("m", base_url="https://models.invalid/v1"),
        ChatOpenAI(base_url="https://models.invalid", api_key="k"),
    ]
    guards = [UASEFGuard(model) for model in (*elsewhere, str.lower)] + [
        UASEFGuard(local, SecondOpinion(elsewhere))
    ]
    for guard in guards:
        with pytest.raises(InvalidInput, match="must stay on this machine"):
            guard.calibrate(mimic(notes), BUDGET)
    assert UASEFGuard(str.lower, no_doubt).calibrate(mimic(notes, allow_remote=True), BUDGET).threshold == 0
    UASEFGuard(local, no_doubt).calibrate(mimic(notes), BUDGET)
    assert len(server.requests) == 2
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    with pytest.raises(InvalidInput, match="proxy"):
        UASEFGuard(local, no_doubt).calibrate(mimic(notes), BUDGET)


@pytest.mark.parametrize("delimiter", ";\t")
def test_notes_saved_by_a_spreadsheet_read_alike(tmp_path, delimiter):
    saved = tmp_path / "notes.csv"
    saved.write_text(f"\nROW_ID{delimiter}TEXT\n1{delimiter}Pain, fever, rash\n")
    assert ["Pain, fever, rash" in case["question"] for case in mimic(saved)] == [True]


def test_diagnoses_without_codes_are_refused(notes, tmp_path):
    (tmp_path / "diagnoses.csv").write_text("HADM_ID,SEQ_NUM,ICD9_CODE\n")
    with pytest.raises(InvalidInput, match="no ICD9_CODE"):
        mimic(notes, diagnoses=tmp_path / "diagnoses.csv")
