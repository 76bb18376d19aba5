"""Encodings, streaming and the row limit."""

import gzip
import json
import tracemalloc

import pandas as pd
import pytest

from uasef_guard import InvalidInput
from uasef_guard.calibration import cases, tables
from uasef_guard.calibration.case_files import json_rows
from uasef_guard.calibration.cases import read_cases

QUESTIONS = ["Give 5 µg?", "Is 39 °C a fever?", "Is it Sjögren’s?", "Is Müller due ½ a tablet?"]
TABLE = "\r\n".join(["question", *QUESTIONS, ""])
RECORDS = [{"question": f"Is {n} µg\nenough?", "answer": n + 0.125, "escalate": None} for n in range(30)]


def questions(tmp_path, data, name="a.csv"):
    (tmp_path / name).write_bytes(data)
    return [case.question for case in read_cases(tmp_path / name)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_what_excel_saves_is_read_also_far_into_a_file(tmp_path, encoding):
    assert questions(tmp_path, TABLE.encode(encoding)) == QUESTIONS
    late = TABLE.replace("question", "question\r\n" + "plain " * 50_000)
    assert questions(tmp_path, gzip.compress(late.encode(encoding)), "a.csv.gz")[1:] == QUESTIONS


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode() + b"It\x92s due?\r\n",
        TABLE.encode("utf-8-sig") + b"It\x92s due?\r\n",
        TABLE.encode() + b"plain " * 50_000 + b"\xb5g\r\n",
        TABLE.encode("cp1252") + b"plain " * 50_000 + "5 µg\r\n".encode(),
        TABLE.encode("utf-16")[:-1],
        "question\rIs 39 °C a fever?\rIs it Sjögren’s?\r".encode("mac-roman"),
        "question\r\nКакой препарат нейтрализует гепарин?\r\n".encode("cp1251"),
        "question\r\nJaką dawkę podać dziecku z gorączką?\r\n".encode("cp1250"),
        "question\r\nヘパリンの拮抗薬は何ですか\r\n".encode("shift-jis"),
    ],
    ids=range(9),
)
def test_what_would_be_garbled_is_refused_with_the_way_out(tmp_path, data):
    with pytest.raises(InvalidInput, match="Save it as UTF-8"):
        questions(tmp_path, data)


def test_old_line_ends_do_not_turn_degrees_into_infinity(tmp_path):
    assert questions(tmp_path, "question\rIs 39 °C a fever?\r".encode("cp1252")) == ["Is 39 °C a fever?"]


@pytest.mark.parametrize("block", [1, 7, 64])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=1),
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps({"version": 1.25, "examples": RECORDS, "notes": ["x"]}),
        json.dumps({str(1000 + n): record for n, record in enumerate(RECORDS)}),
    ],
    ids=["list", "lines", "wrapped", "by id"],
)
def test_json_is_the_same_wherever_a_block_ends(tmp_path, monkeypatch, text, block):
    monkeypatch.setattr(json_rows, "_BLOCK", block)
    assert questions(tmp_path, text.encode(), "a.json") == [record["question"] for record in RECORDS]
    with pytest.raises(InvalidInput, match="not valid JSON"):
        questions(tmp_path, text[:-1].encode(), "a.json")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json", "xlsx", "frame"])
def test_too_many_rows_are_refused_before_any_case_is_built(tmp_path, monkeypatch, kind):
    frame, path = pd.DataFrame(RECORDS), tmp_path / f"a.{kind}"
    if kind in ("csv", "xlsx"):
        (frame.to_csv if kind == "csv" else frame.to_excel)(path, index=False)
    elif kind != "frame":
        frame.to_json(path, orient="records", lines=kind == "jsonl")
    source = frame if kind == "frame" else path
    monkeypatch.setattr(tables, "MAX_ROWS", len(RECORDS))
    assert len(read_cases(source)) == len(RECORDS)
    monkeypatch.setattr(tables, "MAX_ROWS", len(RECORDS) - 1)
    monkeypatch.delattr(cases, "_case")
    with pytest.raises(InvalidInput, match="more than 29 rows"):
        read_cases(source)


def test_counting_does_not_hold_the_file_in_memory(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text(json.dumps({"data": [{"question": "x" * 4000}] * 5000}))
    monkeypatch.setattr(tables, "MAX_ROWS", 4999)
    questions(tmp_path, TABLE.encode())
    tracemalloc.start()
    with pytest.raises(InvalidInput, match="more than 4,999 rows"):
        read_cases(tmp_path / "a.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.json").stat().st_size / 4
