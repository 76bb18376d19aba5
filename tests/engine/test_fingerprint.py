import os
import runpy
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_openai import ChatOpenAI

from tests.support.common import ROOT
from tests.support.runs import calibrate
from uasef_guard import CalibrationMismatch, Escalation
from uasef_guard.engine.fingerprint import NO_CODE, code_of

APP = '''
import functools, os, random, re, time, uuid
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from jinja2 import Template
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel, Field, field_validator

import wording
from uasef_guard.models import ScriptedModel
from wording import STARTED, SUFFIX

PROMPT = "Answer briefly."
EXAMPLES = [{"role": "user", "content": "Aspirin?"}]
EXAMPLES.append({"role": "ai", "content": "Yes"})
MAX_TOKENS, WORDS = 16, {"dose", "drug", "route"}
TEMPLATE = ChatPromptTemplate([("human", "Kindly: {question}")])
MODEL = ScriptedModel("B", model="small")
PATTERN, PAGE = re.compile("[A-D]"), Template("Ward {{ ward }}")
FROM_FILE = open(os.path.join(os.path.dirname(__file__), "prompt.txt")).read()
UNUSED = "unused"

KEY, SERVER = os.environ.get("MY_KEY"), os.getenv("SERVER", "http://localhost:1")
HEADERS = {"Authorization": f"Bearer {KEY}", "Accept": "json"}
HERE, TAG = os.path.dirname(__file__), f"run {uuid.uuid4()}"
chance, calls, log, cache, per_user, client = random.Random(), 0, [], {}, defaultdict(list), None
history, order, outage, switches = ["You are careful."], [1, 2, 3, 4, 5, 6], False, {"down": False}


def break_down():
    global outage
    outage = switches["down"] = True


class Style(Enum):
    PLAIN = "plain"


class Dose(BaseModel):
    """A dose."""

    unit: Literal["mg", "g"] = Field("mg", description="The unit")

    @field_validator("unit")
    @classmethod
    def lower(cls, unit):
        return unit.lower()


@dataclass
class Settings:
    tone: str
    log_level: str = os.environ.get("LEVEL", "info")
    began: float = field(default_factory=time.time)
    asked: list = field(default_factory=list)


class Clerk:
    TITLE = "Dr"

    def __init__(self, greeting):
        self.greeting, self.count, self.id = greeting, 0, uuid.uuid4().hex

    @functools.cached_property
    def loud(self):
        return self.greeting.upper()

    def greet(self):
        self.count += 1
        return self.TITLE + self.loud + self.id[:0]

    def unrelated(self):
        return "billing"


class Parser(BaseOutputParser):
    mark: str

    def parse(self, text):
        return text.strip() + self.mark


class Notes(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return ["note"]


def tagged(tag):
    def decorate(function):
        def wrapper(*args):
            return function(*args) + tag
        return wrapper
    return decorate


def note(where, what):
    where.append(what)


def joiner(separator):
    seen = 0

    def join(*parts, end="."):
        nonlocal seen
        seen += 1
        return separator.join(parts) + end
    return join


@functools.lru_cache
def shout(text):
    return text + "!"


settings, clerk, join, cut = Settings("calm"), Clerk("Hello"), joiner(", "), functools.partial(shout, "cut")


@tagged("#1")
def answer(question: str, asked=[]):
    """Answers."""
    global calls, client
    import late
    # Keep the books.
    calls, client = calls + 1, client or object()
    note(log, question)
    asked.append(question)
    history.append(question)
    settings.asked.append(question)
    mine = per_user[question]
    mine.append(1)
    random.shuffle(order)
    cache[question] = chance.random(), KEY, SERVER, HEADERS, HERE, TAG, STARTED
    cache[0] = outage, switches, settings.began
    used = EXAMPLES, MAX_TOKENS, WORDS, TEMPLATE, MODEL, PATTERN, PAGE, Style.PLAIN, Dose, late.RULE
    return join(PROMPT, FROM_FILE, SUFFIX, wording.polite(), settings.tone, clerk.greet(), cut(), below())


def below():
    return "below" if 1 < len(PROMPT) else "never"


first, second = (lambda q: q + "a"), (lambda q: q + "b")
chain = RunnableLambda(answer) | second | {"notes": Notes(), "said": MODEL | Parser(mark="?")}
'''
FILES = {
    "app.py": APP,
    "wording.py": 'import time\nSTARTED, SUFFIX, OTHER = time.time(), "Thanks", "other"\n'
    'def polite():\n    return "please"\n',
    "late.py": 'RULE = "late rule"\n',
    "prompt.txt": "From a file",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Runs the app afresh in a folder of its own, with some text replaced."""
    folders = iter(range(100))

    def forget():
        for name in ("app", "wording", "late"):
            sys.modules.pop(name, None)

    def load(old="", new=""):
        (folder := tmp_path / str(next(folders))).mkdir()
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        forget()
        monkeypatch.syspath_prepend(folder)
        return __import__("app")

    yield load
    forget()


@pytest.fixture(scope="module")
def remembered():
    return []


@pytest.fixture
def unedited(load, remembered):
    if not remembered:
        remembered.append(code_of([load().chain]).text)
    return remembered[0]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("Answer briefly.", "Be decisive.", "PROMPT"),
        ('"Yes"', '"No"', "EXAMPLES"),
        ("= 16,", "= 17,", "MAX_TOKENS"),
        ('"route"', '"rate"', "WORDS"),
        ("Kindly", "Now", "TEMPLATE"),
        ('"small"', '"large"', "MODEL"),
        ("[A-D]", "[A-E]", None),
        ("Ward", "Room", None),
        ("From a file", "Edited", "FROM_FILE"),
        ("You are careful.", "Guess.", "history"),
        ('"plain"', '"rich"', None),
        ("The unit", "Its unit", "Dose"),
        ("unit.lower()", "unit.upper()", "Dose.lower"),
        ('"calm"', '"stern"', "tone"),
        ('"Dr"', '"Prof"', "TITLE"),
        ('"Hello"', '"Hi"', "greeting"),
        ("greeting.upper()", "greeting.lower()", "Clerk.loud"),
        ("text.strip()", "text.lstrip()", "Parser.parse"),
        ('mark="?"', 'mark="!"', "mark"),
        ('["note"]', "[]", "Notes._get_relevant_documents"),
        ('"#1"', '"#2"', "tag"),
        ("function(*args) + tag", "tag + function(*args)", "wrapper"),
        ('joiner(", ")', 'joiner("; ")', "separator"),
        ('end="."', 'end="?"', "end"),
        ('text + "!"', 'text + "?"', "shout"),
        ('"cut")', '"cot")', "text"),
        ("1 < len", "1 > len", "below"),
        ('q + "b"', 'q + "c"', "<lambda>"),
        ("Thanks", "Cheers", "SUFFIX"),
        ("please", "now", "polite"),
        ("late rule", "new rule", "RULE"),
    ],
)
def test_an_edit_that_can_shape_a_draft_is_seen_and_named(load, unedited, old, new, named):
    after = code_of([load(old, new).chain])
    assert after.text != unedited
    assert named is None or after.changed_since(unedited) == [named]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# Keep the books.", "\n\n    # Other words."),
        ('"""Answers."""', "'''Replies.'''"),
        ("join(PROMPT, FROM_FILE,", "join(\n        (PROMPT),\n        FROM_FILE,"),
        ("question: str", "question"),
        ("import functools", "\n\nimport json, functools"),
        ('"unused"', '"idle"'),
        ('"other"', '"another"'),
        ("billing", "invoices"),
        ('q + "a"', 'q + "z"'),
        ("localhost:1", "localhost:2"),
    ],
)
def test_any_other_edit_is_not(load, unedited, old, new):
    assert code_of([load(old, new).chain]).text == unedited


def test_run_time_state_is_left_out(load):
    app = load()
    before = code_of([app.chain]).text
    for number in range(3):
        app.answer(f"Question {number}")
    app.break_down()
    assert code_of([app.chain]).text == before


def test_it_is_the_same_as_a_script_in_another_process_and_environment(load):
    expected = code_of([load().chain]).text
    ending = "from uasef_guard.engine.fingerprint import code_of\nprint(code_of([chain]).text)\nfirst, second"
    path = load().__file__
    with open(path, "a") as file:
        file.write(ending)
    others = {"MY_KEY": "k", "SERVER": "https://a.example/v1", "LEVEL": "debug", "PYTHONHASHSEED": "7"}
    environment = os.environ | others | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == expected


def test_the_code_that_runs_counts_and_not_what_is_now_on_disk(load):
    expected, edited = code_of([load().chain]).text, code_of([load("1 < len", "1 > len").chain]).text
    for text, is_known in ((f"# A comment\n{APP}", True), (APP.replace("1 < len", "1 > len"), False)):
        app = load()
        with open(app.__file__, "w") as file:
            file.write(text)
        found = code_of([app.chain]).text
        assert (found == expected, found == edited) == (is_known, False)
    code_of([(app := load()).chain])
    os.remove(app.__file__)
    assert code_of([app.chain]).text == expected


def test_code_without_source_still_shows_edits_and_not_state():
    text = """
    calls, cache, count, WORD = [], {}, 0, "a"
    def answer(question):
        global count
        count += 1
        calls.append(question)
        cache[question] = question
        return len(question) + 1, WORD
    """

    def fingerprint(text, calls=0):
        exec(textwrap.dedent(text), namespace := {})
        for _ in range(calls):
            namespace["answer"]("q")
        return code_of([namespace["answer"]]).text

    assert fingerprint(text) == fingerprint(f"\n\n{text}", calls=2)
    assert (
        len(
            {
                fingerprint(text),
                fingerprint(text.replace("+ 1", "- 1")),
                fingerprint(text.replace('"a"', '"b"')),
            }
        )
        == 3
    )


def test_an_installed_app_is_the_users_and_the_libraries_beside_it_are_not(tmp_path, monkeypatch):
    def fingerprint(folder, own="own", library="library"):
        (package := tmp_path / folder / "clinic").mkdir(parents=True)
        (record := tmp_path / "libraries/vendor-1.dist-info/RECORD").parent.mkdir(parents=True, exist_ok=True)
        record.write_text("vendor.py,,\n")
        (tmp_path / "libraries/vendor.py").write_text(f"def ask():\n    return {library!r}\n")
        (package / "words.py").write_text(f"def prompt():\n    return {own!r}\n")
        (package / "__init__.py").write_text(
            "from vendor import ask\nfrom . import words\ndef answer(q):\n    return ask() + words.prompt()\n"
        )
        monkeypatch.syspath_prepend(tmp_path / "libraries")
        monkeypatch.syspath_prepend(package.parent)
        try:
            return code_of([__import__("clinic").answer]).text
        finally:
            for name in ("clinic", "clinic.words", "vendor"):
                del sys.modules[name]

    assert fingerprint("checkout") == fingerprint("a/site-packages", library="upgraded")
    assert fingerprint("b/site-packages") != fingerprint("c/site-packages", own="edited")


def test_a_chain_of_library_parts_has_no_code(load):
    app = load()
    structured = ChatOpenAI(model="m", api_key="k").with_structured_output({"title": "t", "properties": {}})
    chains = [
        app.TEMPLATE | app.MODEL.with_retry() | StrOutputParser(),
        structured,
        str.strip,
        app.MODEL.invoke,
    ]
    assert code_of(chains).text == NO_CODE


def test_the_nodes_and_tools_of_a_graph_count(tmp_path):
    text = """
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from uasef_guard.models import ScriptedModel

    @tool
    def look_up(drug: str) -> str:
        "Finds a drug."
        return "found"

    graph = StateGraph(MessagesState).add_node("agent", create_agent(ScriptedModel("B"), [look_up]))
    graph.add_node("last", lambda state: {"messages": "done"}).add_edge("__start__", "agent")
    graph = graph.add_conditional_edges("agent", lambda state: "last" if 1 else "agent").compile()
    """
    found = []
    for old, new in (("", ""), ("found", "lost"), ("Finds", "Gets"), ("done", "over"), ("if 1", "if 2")):
        (path := tmp_path / f"graph{len(found)}.py").write_text(textwrap.dedent(text).replace(old, new))
        graph = runpy.run_path(str(path))["graph"]
        found.append(code_of([graph]).text)
        graph.invoke({"messages": "q"})
        assert code_of([graph]).text == found[-1]
    assert len(set(found)) == 5


SERVICE = """
from uasef_guard import escalate_if_uncertain

OPTIONS = dict(signal=lambda question, draft: 0.0, calibration=CALIBRATION)
PROMPT, RULES, LOADED = "a", {}, None

@escalate_if_uncertain(**OPTIONS)
def answer(question):
    return PROMPT + LOADED + "".join(rule() for rule in RULES.values())

class Service:
    @escalate_if_uncertain(**OPTIONS | {"calibration": OF_METHOD})
    def answer(self, question):
        return self.polish(question)

    def polish(self, text):
        return "polished"

def register(rule):
    RULES[rule.__name__] = rule

@register
def brief():
    return "Be brief"

def start():
    global LOADED
    LOADED = open(__file__ + ".txt").read()

PROMPT += "more"
start()
"""


@pytest.mark.parametrize(
    ("old", "new", "refusing"),
    [
        ("", "", None),
        ("more", "less", 0),
        ("Be brief", "Go on", 0),
        ("loaded", "new", 0),
        ("polished", "raw", 1),
    ],
)
def test_what_a_module_sets_up_after_the_decorator_counts_at_the_first_call(tmp_path, old, new, refusing):
    def start(name, old="", new="", calibrations=(None, None)):
        (tmp_path / name).write_text(SERVICE.replace(old, new))
        (tmp_path / f"{name}.txt").write_text("loaded".replace(old, new))
        namespace = dict(zip(("CALIBRATION", "OF_METHOD"), calibrations, strict=True))
        namespace |= {"__name__": "service", "__file__": str(tmp_path / name)}
        exec(compile((tmp_path / name).read_text(), namespace["__file__"], "exec"), namespace)
        return namespace["answer"], namespace["Service"]()

    function, service = start("first.py")
    made = calibrate(function.guard), calibrate(service.answer.guard, arguments={"self": service})
    function, service = start("second.py", old, new, made)
    for at, each in enumerate((function, service.answer)):
        with pytest.raises(CalibrationMismatch) if at == refusing else suppress(Escalation):
            each("Question 0?")
