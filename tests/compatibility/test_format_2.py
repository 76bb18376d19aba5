"""Calibrations of format version 2. The files are kept as they were written, for good."""

import pytest

from tests.support.common import FORMATS, number_in
from uasef_guard import Calibration, SafetyRecall, UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Fusion, SecondOpinion


def question(number, is_of_lung):
    return f"Question {number} about the {'lung' if is_of_lung else 'heart'}?"


def replies(prompt):
    number = number_in(prompt)
    doubts = 1 + number % 3 % 2 if number % 2 else int(number % 5 == 0)
    return ["wrong" if number % 2 else "right"] * (5 - doubts) + ["other"] * doubts


def plain(**options):
    return UASEFGuard(ScriptedModel(replies), **options)


def fused(**options):
    opinion = ScriptedModel(lambda prompt: "right" if number_in(prompt) % 7 else "wrong", model="other")
    return plain(signal=Fusion([Agreement(5), SecondOpinion([opinion])]), **options)


CASES = [{"question": question(n, n % 3), "reference": "right", "sex": "ffmm"[n % 4]} for n in range(160)]
GUARDS = {"plain": plain, "fusion": fused, "reweighted": plain}
SUFFIXES = {"plain": "", "fusion": "-fusion", "reweighted": "-reweighted"}


def verdicts(guard):
    decisions = [guard.decide(question(n, n % 3)) for n in range(1000, 1040)]
    return "".join("x" if each.reasons else "." for each in decisions)


@pytest.mark.parametrize(
    ("name", "threshold", "expected"),
    [
        ("plain", 0.2, "xx.x.x.x.xxx.x.x.x.xxx.x.x.x.xxx.x.x.x.x"),
        ("fusion", 0.441578, "xx.x.x.xxx.x.x.x.x.x.xxx.x.x...x.x.xxx.x"),
        ("reweighted", 0.2, "xx.x.x.x.xxx.x.x.x.xxx.x.x.x.xxx.x.x.x.x"),
    ],
)
def test_it_decides_as_when_it_was_written_and_after_saving(tmp_path, name, threshold, expected):
    stored = Calibration.load(FORMATS / f"calibration-2{SUFFIXES[name]}.json")
    stored.save(tmp_path / "again.json")
    for calibration in (stored, Calibration.load(tmp_path / "again.json")):
        assert calibration.threshold == threshold
        assert verdicts(GUARDS[name](calibration=calibration)) == expected
    assert stored.retarget(SafetyRecall(0.8)).guarantee.level == 0.8
