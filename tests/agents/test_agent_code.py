"""An edit of an agent's tools or middleware ends its guarantee, and its saved episodes are played again."""

import asyncio
import runpy

import pytest

from tests.agents.test_agent_calibration import CASES, TARGET, rising_doubt
from tests.support.agents import ASK, Ward
from uasef_guard import InvalidInput

PROGRAM = '''
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, before_model, dynamic_prompt
from langgraph.checkpoint.memory import InMemorySaver

def look_up(topic: str) -> str:
    """Look something up."""
    return "Give 5 mg."  # a comment

@before_model
def trim(state, runtime):
    return None if len(state["messages"]) < 50 else {}

@dynamic_prompt
def per_patient(request):
    return f"{request.system_prompt} You were asked: {request.state['messages'][0].text}"

class Recent(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request.override(messages=request.messages[-20:]))

def build(model, guard):
    middleware = [trim, per_patient, Recent(), guard]
    options = {"system_prompt": "Be careful.", "checkpointer": InMemorySaver()}
    return create_agent(model, [look_up], middleware=middleware, **options)
'''
EDITS = [("5 mg", "9 mg"), ("< 50", "< 5"), ("You were", "We were"), ("-20:", "-2:"), ("careful", "bold")]


def built(path, source, **options):
    ward = Ward(["a", "a", "a", "b", "c"], **options)
    path.write_text(source)
    ward.agent = runpy.run_path(str(path))["build"](ward.model, ward.guard)
    return ward


@pytest.mark.parametrize(
    ("edit", "is_same"), [(("a comment", "another"), True), *((e, False) for e in EDITS)]
)
def test_an_edit(tmp_path, recwarn, edit, is_same):
    cases = [{"question": f"Case {n}", "reference": "z"} for n in range(2)]
    options = {"run": tmp_path / "run", "progress": False}
    old = built(tmp_path / "old.py", PROGRAM)
    old.guard.calibrate(old.agent, cases, TARGET, **options).save(tmp_path / "c.json")
    new = built(tmp_path / "new.py", PROGRAM.replace(*edit), calibration=tmp_path / "c.json")
    new.model.script = list("abcde")
    new.run(ASK)
    assert bool(new.pause.value["decision"]["guarantee"]) == is_same
    assert any("guarantees nothing" in str(warning.message) for warning in recwarn) != is_same
    new.guard.calibrate(new.agent, cases, TARGET, **options)
    assert len(new.model.prompts) == (5 if is_same else 15)


@pytest.mark.parametrize("kind", ["agent-async", "graph", "graph-async"])
def test_every_kind_of_graph_knows_its_own_code(kind):
    ward = Ward(list("abcde"), kind)
    ward.guard.calibrate(ward.agent, [{"question": "q", "reference": "z"}], TARGET, progress=False)
    ward.run()
    assert ward.pause.value["decision"]["guarantee"]


def test_a_stand_in_may_be_async_and_return_data():
    async def place(dose):
        return {"placed": dose}

    ward, options = Ward(rising_doubt), {"stand_ins": {"order": place}, "progress": False}
    with pytest.raises(InvalidInput, match="acalibrate"):
        ward.guard.calibrate(ward.agent, CASES[:1], TARGET, **options)
    asyncio.run(ward.guard.acalibrate(ward.agent, CASES[:1], TARGET, **options))
    assert any('{"placed": "1 mg"}' in prompt for prompt in ward.model.prompts)
