"""Reports as a terminal shows them."""

import pytest

from uasef_guard.evaluation.report import Cell, Report, Table

NAME = "[bold red]renal[/] :smile: and a long tail of words"


def shown(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("FORCE_COLOR", "1")
    rows = [[f"{NAME} \x1b[31m", Cell("100.0%", "97–100"), Cell("1,234,567"), "A patient's question"]]
    table = Table("Slices", ["[i]Slice", "Safety recall", "Cases", "Question"], rows, terminal_columns=-1)
    return Report("Audit", "Fine.", [], [table], []).as_text()


@pytest.mark.parametrize("width", [10, 40, 200])
def test_text_stays_text_and_no_number_is_cut(monkeypatch, width):
    text = shown(monkeypatch, width)
    assert {*NAME.split(), "[i]Slice", "100.0%", "97–100", "1,234,567"} <= set(text.split())
    assert "\x1b" not in text
    assert "patient" not in text


def test_a_table_wraps_only_when_the_terminal_is_narrow(monkeypatch):
    assert NAME in shown(monkeypatch, 200)
    assert max(map(len, shown(monkeypatch, 40).splitlines())) <= 40
