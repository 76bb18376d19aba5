"""Small stand-ins that many tests share."""

import json
import re
from pathlib import Path

from uasef_guard import UASEFGuard
from uasef_guard.models import ScriptedModel

ROOT = Path(__file__).parents[2]
DATA, FORMATS = ROOT / "tests/data", ROOT / "tests/compatibility/formats"


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text("utf-8").splitlines()]


def sure():
    return ScriptedModel("B")


def unsure():
    return ScriptedModel(["SECRET one", "SECRET two"])


def decide(replies, signal=None, question="Which?", **options):
    return UASEFGuard(ScriptedModel(replies), signal, **options).decide(question)


def numbered_cases(count=120, **columns):
    return [{"question": f"Question {n}?", "reference": "right", **columns} for n in range(count)]


def number_in(text):
    return int(re.findall(r"Question (\d+)", text)[-1])


def odd_ones_wrong(prompt):
    """Five replies: unanimous and right for an even question, split and wrong for an odd one."""
    return ["wrong", "wrong", "wrong", "other", "third"] if number_in(prompt) % 2 else ["right"] * 5


def student(**settings):
    return ScriptedModel(odd_ones_wrong, **settings)


def no_doubt(question, draft):
    return 0.0
