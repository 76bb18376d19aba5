"""The package as users get it, outside the checkout."""

import subprocess
import sys

import pytest

from tests.support.common import ROOT

pytestmark = pytest.mark.live

USES_ITS_DATA = """
import pathlib, uasef_guard
from uasef_guard.cli.demo import setup
folder = pathlib.Path(uasef_guard.__file__).parent
assert folder.parent == pathlib.Path.cwd() and (folder / "py.typed").exists()
from uasef_guard.review import ReviewQueue, web
assert web.create_app(ReviewQueue("sqlite://")) and (folder / "review/web/templates/ticket.html").exists()
print(setup.recorded_guard().calibration)
"""

TYPED_USE = """
from typing import assert_type
from langchain_core.messages import AIMessage
from uasef_guard import UASEFGuard, escalate_if_uncertain
from uasef_guard.models import ScriptedModel

@escalate_if_uncertain
def bare(question: str, *, age: int = 0) -> str: return ""

@escalate_if_uncertain(specialty="oncology")
async def later(question: str) -> int: return 0

class Assistant:
    @escalate_if_uncertain(threshold=0.5)
    def method(self, question: str) -> list[str]: return []

async def use() -> None:
    assert_type(bare("q", age=1), str)
    assert_type(await later("q"), int)
    assert_type(Assistant().method("q"), list[str])
    assert_type(Assistant().method.guard.decide("q").escalated, bool)
    assert_type(UASEFGuard(ScriptedModel("B")).invoke("q"), AIMessage)
    bare("q", age="1")  # type: ignore[arg-type]
    Assistant().method()  # type: ignore[call-arg]
    escalate_if_uncertain(speciality="typo")  # type: ignore[call-overload]
"""


def python(*arguments, cwd):
    finished = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_has_its_command_and_its_data(tmp_path, kind):
    source = f"git+{ROOT.as_uri()}"
    if kind == "wheel":
        python("-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--target", "site", source, cwd=tmp_path)
    assert "With 90% confidence" in python("-c", USES_ITS_DATA, cwd=tmp_path / "site")
    assert (tmp_path / "site/bin/uasef").exists()


def test_the_decorator_keeps_the_signature_for_type_checkers(tmp_path):
    (tmp_path / "use.py").write_text(TYPED_USE)
    assert "Success" in python("-m", "mypy", tmp_path / "use.py", cwd=ROOT)
