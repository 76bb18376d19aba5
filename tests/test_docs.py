"""The examples, and the code in the README and the docs, run as written. The provider is a mock."""

import csv
import random
import re
import runpy
import shlex

import pytest

from tests.cli.test_cli import run_uasef
from tests.support.common import ROOT, numbered_cases
from tests.support.mock_server import chat

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def newcomer(tmp_path, monkeypatch, server):
    """A folder with cases, and a provider that is right on two questions in five and guesses the rest."""
    chance = random.Random(0)

    def reply(request):
        question = request["messages"][-1]["content"]
        return chat("right" if re.search(r"[05]\?|[16]\?|heparin", question) else str(chance.random()))

    server.script = reply
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setattr("builtins.input", lambda prompt: "the clinician's answer")
    with open("cases.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["question", "reference"])
        writer.writeheader()
        writer.writerows(numbered_cases(105))
    with open("ward_questions.csv", "w") as file:
        file.write("\n".join(["question", *(f"Question {n}?" for n in range(200, 250))]))


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("README.md", ["With 90% confidence", "\nright\n", "\nthe clinician's answer\n"]),
        ("quick-start.md", ["With 90% confidence", "\nright\n"]),
        ("evaluation.md", ["Never escalate", "Which α to use"]),
        ("costs.md", ["opinion 2", "Which signal to use"]),
        ("shift.md", ["Reweighted", "out_of_scope"]),
        ("agents.md", ["With 90% confidence", "final_answer", "__interrupt__"]),
        ("review.md", ["Vitamin K"]),
        ("audit.md", ["Nothing was dropped", "What more labels would save"]),
        ("signals.md", ["('Consider', 'dialysis')"]),
    ],
)
def test_python_blocks_run(newcomer, capsys, name, printed):
    with_code = {page.name: page for page in PAGES if blocks(page, "python")}
    assert len(with_code) == 9, "add the new page to this test"
    exec("\n".join(blocks(with_code[name], "python")), {})
    output = capsys.readouterr().out
    assert [words for words in printed if words not in output] == []


def test_the_readmes_commands_run(newcomer, monkeypatch, capsys):
    installing, using = blocks(ROOT / "README.md", "sh")
    for line in using.splitlines():
        code, output = run_uasef(shlex.split(line)[1:], monkeypatch, capsys)
        assert (code, "With 90% confidence" in output) == (0, True)
    # These can't run inside the tests, so CI runs them.
    continuous_integration = (ROOT / ".ci/run").read_text()
    for line in installing.splitlines():
        assert all(
            command.strip() in continuous_integration for command in line.partition("#")[0].split("&&")
        )


@pytest.mark.parametrize(
    "path",
    sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/simulated.py"}),
    ids=lambda path: path.stem,
)
def test_each_example_answers_and_escalates(path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(path.parent)
    runpy.run_path(str(path), run_name="__main__")
    output = capsys.readouterr().out
    assert (output.count("Answered:"), output.count("Escalated:")) == (1, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
