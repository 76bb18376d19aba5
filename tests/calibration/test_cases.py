import json

import numpy as np
import pytest
from openpyxl import Workbook

from uasef_guard import InvalidInput
from uasef_guard.calibration import tables
from uasef_guard.calibration.case_files.text import MAX_BYTES
from uasef_guard.calibration.cases import read_cases

CLEAN = 'question,reference,expected_escalate\n"Café, or tea?",NA,yes\nWhich code?,007,no\nAllergy?,None,\n'
EXPECTED = [("Café, or tea?", "NA", True), ("Which code?", "007", False), ("Allergy?", "None", None)]
RECORDS = [dict(zip(("Prompt", "gold", "expected escalate"), row, strict=True)) for row in EXPECTED]
SEMICOLONS = CLEAN.replace(",", ";").replace('"Café; or tea?"', "Café, or tea?")
SAVED = {
    "clean.csv": CLEAN.encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CLEAN.replace("\n", "\r").encode(),
    "unicode.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "semicolons.csv": f"sep=;\n{SEMICOLONS}".encode(),
    "tabs.tsv": SEMICOLONS.replace(";", "\t").encode(),
    "title.csv": f"Questions,,\nExported on Monday,,\n\n{CLEAN}".encode(),
    "blank-rows.csv": CLEAN.replace("\n", ",\n\n,,\n").encode(),
    "names.csv": CLEAN.replace("question,reference,expected_e", " PROMPT , Answer ,Expected E").encode(),
    "flags.csv": CLEAN.replace("yes", "TRUE").replace("no\n", "0\n").encode(),
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "wrapped.json": json.dumps({"cases": RECORDS}).encode(),
    "lines.jsonl": "\r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in RECORDS).encode(),
}


def essentials(source):
    return [(case.question, case.reference, case.expected_escalate) for case in read_cases(source)]


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert essentials(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["½ € ±", "µg °C", "“é” – Sjögren’s"])
def test_a_few_symbols_in_a_short_file_are_not_misread(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(f"question\n{text}\n".encode(encoding))
    assert read_cases(tmp_path / "a.csv")[0].question == text


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Notes on this file"])
    sheet = workbook.create_sheet("Cases")
    rows = [["Ward 7"], [], ["Question", "Answer", "Escalate"], EXPECTED[0], [], ["Which code?", 7, 0]]
    for row in [*rows, EXPECTED[2], ["Share?", 0.5], ["Dose?", 0.1 + 0.2]]:
        sheet.append(row)
    sheet["B6"].number_format, sheet["B8"].number_format = "000", "0%"
    workbook.save(tmp_path / "cases.xlsx")
    assert essentials(tmp_path / "cases.xlsx") == [*EXPECTED, ("Share?", "50%", None), ("Dose?", "0.3", None)]
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "cases.xlsx")
    with pytest.raises(InvalidInput, match="several sheets"):
        read_cases(tmp_path / "cases.xlsx")


@pytest.mark.parametrize(
    "columns",
    [
        {"choices": ["x", "y"]},
        {"options": {"a": "x", "b": "y"}},
        {"choices": np.array(["A. x", "B. y"])},
        {"choices": '["x", "y"]'},
        {"choices": "x | y"},
        {"choices": "A) x\nB) y"},
        {"A": "x", "B": "y", "C": ""},
        {"Option A": "x", "Option B": "y"},
        {"question": "Which?\n\nA. x\nB. y", "choices": ["x", "y"]},
    ],
)
def test_choices_are_listed_once_below_the_question(columns):
    assert read_cases([{"question": "Which?", **columns}])[0].question == "Which?\n\nA. x\nB. y"


def test_values_from_a_data_frame():
    row = {"question": "q", "reference": float("nan"), "expected_escalate": np.True_, "id": np.int64(3)}
    assert essentials([row, {"question": "q", "reference": 0}]) == [("q", None, True), ("q", 0, None)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'question,reference\n"SECRET\ntwo lines",x\n,SECRET\n', "line 4, there is no question"),
        ("a.csv", "Title\nquestion,escalate\nSECRET,SECRET\n", "line 3.*yes or no"),
        ("a.csv", "question,reference\nSECRET, with a comma,x\n", "line 2 has more values"),
        ("a.csv", 'question,reference\nq,x\n"SECRET,x\nq,x\n', "line 3 has a quote"),
        ("a.csv", "question,answer,gold\nSECRET,x,y\n", 'both "answer" and "gold"'),
        ("a.csv", "question,Question\nSECRET,x\n", "differ only in case"),
        ("a.csv", "SECRET,x\nSECRET,y\n", 'column named "question"'),
        ("a.csv", "question,reference\n", "no cases"),
        ("a.csv", "question,choices\nq,SECRET\n", "line 2.*choices"),
        ("a.csv", "\0\1\2", "not text"),
        ("a.xlsx", "SECRET", "not an xlsx"),
        ("a.jsonl", '{"question": "q"}\n\n{"question": SECRET}\n', "line 3 is not valid JSON"),
        ("a.jsonl", '{"question": "q"}\n"SECRET"\n', "line 2 is a str"),
        ("a.json", '[{"question": "q"}, {"text": "SECRET"}]', "item 2"),
        ("a.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_place_and_the_cause_but_no_text(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInput, match=message) as raised:
        read_cases(tmp_path / name)
    assert name in str(raised.value)
    assert "SECRET" not in str(raised.value)


def test_limits(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text(f"question\n{'x' * 1_000_000}\n")
    assert len(read_cases(path)[0].question) == 1_000_000
    path.write_text(f"question\n{'x' * 1_000_001}\n")
    with pytest.raises(InvalidInput, match=r"line 2.*limit"):
        read_cases(path)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match="limit"):
        read_cases(path)
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    with pytest.raises(InvalidInput, match="more than 10"):
        read_cases(iter(lambda: {"question": "q"}, None))
