"""What an app sets up as it starts is in the fingerprint, and how it is deployed is not."""

import runpy

import pytest

from uasef_guard.calling.anatomy import describe
from uasef_guard.engine.fingerprint import NO_CODE, code_of

HEAD = """
import configparser, contextlib, datetime, logging, os, types
from operator import itemgetter
from pathlib import Path

from fastapi import FastAPI
from langchain_core.messages import trim_messages
from langchain_core.output_parsers import JsonOutputParser, PydanticOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from pydantic import create_model

from uasef_guard.models import ScriptedModel

llm, logger, prompt = ScriptedModel("B"), logging.getLogger(), PromptTemplate.from_template("{a}{q}")
"""
LIFESPAN = """
P = {}
@contextlib.contextmanager
def lifespan():
    P["prompt"] = "v@@"
    yield
    P.clear()
(running := lifespan()).__enter__()
"""
BUILDER = """
class Builder:
    def __init__(self): self.parts = []
    def add(self, text): self.parts.append(text); return self
P = Builder().add("v@@")
"""


@pytest.fixture
def answer_of(tmp_path):
    def answer_of(source, value):
        (path := tmp_path / f"app{value}.py").write_text(HEAD + source.replace("@@", value))
        return runpy.run_path(str(path), run_name="__main__")["answer"]

    return answer_of


@pytest.mark.parametrize(
    ("start_up", "body"),
    [
        ("P = []\ndef rule(f): P.append(f); return f\n@rule\ndef one(): return 'v@@'", "P"),
        ("P = []\ndef add(text): P.append(text)\nadd('v@@')", "P"),
        (BUILDER, "P.parts"),
        (LIFESPAN, "P"),
        ("P = {'temperature': 0.5}\nP['max_tokens'] = @@", "P"),
        ("P = {'old': 1}\nP['prompt'] = 'v@@'\nP.pop('old')", "P"),
        ("def dated(day): return f'{day} v@@'\nP = dated(datetime.date.today())", "P"),
        ("P = str(datetime.date.today())\nP += 'v@@'", "P"),
        ("SYSTEM = 'v@@'\nP = [SYSTEM]", "P.append(q); P.pop()"),
        ("MODEL = 'v@@'\nP = {'model': MODEL}", "P['input'] = q"),
        ("MODEL_PATH = '/srv/models/v@@.gguf'", "MODEL_PATH"),
        ("PROMPT_FILE = Path(__file__).parent / 'v@@.txt'", "PROMPT_FILE"),
        ("app = FastAPI()\napp.state.prompt = 'v@@'", "app.state.prompt"),
        ("P = configparser.ConfigParser()\nP['a'] = {'prompt': 'v@@'}", "P"),
        ("settings = types.SimpleNamespace(model='v@@')", "q.model = settings.model"),
        ("P = 'v@@'", "print(P, file=q)"),
        ("P = 'v@@'\ndef ask(q): q.append(P)", "print(ask(q))"),
    ],
)
def test_an_edit_at_start_up_is_seen(answer_of, start_up, body):
    source = f"{start_up}\ndef answer(q):\n    {body}\n"
    first, again, edited = (code_of([answer_of(source, value)]).text for value in "112")
    assert first == again != edited


@pytest.mark.parametrize(
    ("start_up", "body"),
    [
        ("STAGE = 'v@@'", "logger.info('On %s', str(STAGE))"),
        ("settings = types.SimpleNamespace(stage='v@@')", "print(f'{settings.stage}')"),
        ("TIMEOUT, MAX_RETRIES, DEBUG = @@, @@, @@", "TIMEOUT, MAX_RETRIES, DEBUG"),
        ("OPTIONS = {'model': 'small', 'request_timeout': @@}", "OPTIONS"),
        ("MODEL_PATH = '/srv/v@@/small.gguf'", "MODEL_PATH"),
    ],
)
def test_a_deployments_own_settings_are_not(answer_of, start_up, body):
    source = f"{start_up}\ndef answer(q):\n    {body}\n"
    assert len({code_of([answer_of(source, value)]).text for value in "12"}) == 1


@pytest.mark.parametrize(
    "chain",
    [
        "prompt.partial(a=@@) | llm",
        "prompt.partial(a=['v@@']) | llm",
        "{'q': itemgetter('v@@')} | prompt | llm",
        "RunnableLambda('v@@ {}'.format) | llm",
        "trim_messages(max_tokens=@@, token_counter=len) | llm",
        "(prompt | llm).with_config(configurable={'style': 'v@@'})",
        "(llm | JsonOutputParser()).pick('v@@')",
        "llm | PydanticOutputParser(pydantic_object=create_model('Dose', v@@=(str, ...)))",
        "RunnableLambda(os.path.join).bind(style='v@@') | llm",
    ],
)
def test_the_settings_of_a_chains_own_steps_count(answer_of, chain):
    first, again, edited = (answer_of(f"answer = {chain}", value) for value in "112")
    assert describe(first) == describe(again) != describe(edited)


def test_such_a_chain_still_has_no_code_of_the_users(answer_of):
    assert code_of([answer_of("answer = {'q': itemgetter('v@@')} | prompt | llm", "1")]).text == NO_CODE
