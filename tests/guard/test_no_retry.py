"""No retry or fallback gets round an escalation."""

import asyncio
from functools import partial

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import ConfigurableField, RunnableBranch, RunnableLambda

from tests.guard.test_guard import every_way
from tests.support.common import sure, unsure
from uasef_guard import Escalation, InvalidInput, UASEFGuard, escalate_if_uncertain
from uasef_guard.models import ScriptedModel

AT_ONCE = {"wait_exponential_jitter": False}


async def listener(run):
    pass


DERIVED = {
    "itself": lambda guard: guard,
    "bind": lambda guard: guard.bind(specialty="oncology"),
    "with_config": lambda guard: guard.with_config(tags=["a"]).with_config(run_name="b"),
    "with_types": lambda guard: guard.with_types(input_type=str),
    "with_listeners": lambda guard: guard.with_listeners(on_end=lambda run: None),
    "with_alisteners": lambda guard: guard.with_alisteners(on_end=listener),
    "with_retry": lambda guard: guard.with_retry(**AT_ONCE),
    "with_fallbacks": lambda guard: guard.with_fallbacks([UASEFGuard(sure())]),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_whatever_derives_from_a_guard_keeps_its_escalations(derive):
    model, fallback = unsure(), sure()
    wrapped = derive(UASEFGuard(model)).with_retry(**AT_ONCE).with_fallbacks([UASEFGuard(fallback)])
    with pytest.raises(Escalation):
        asyncio.run(wrapped.ainvoke("q"))
    assert (len(model.prompts), fallback.prompts) == (5, [])


@every_way
def test_naming_escalation_does_not_make_it_retried(call):
    model = unsure()
    wrapped = UASEFGuard(model).with_retry(retry_if_exception_type=(Escalation,), **AT_ONCE)
    with pytest.raises(Escalation):
        call(wrapped.with_fallbacks([UASEFGuard(sure())], exceptions_to_handle=(Escalation,)), "q")
    assert len(model.prompts) == 5


def test_a_mapped_guard_keeps_its_escalations():
    with pytest.raises(Escalation):
        UASEFGuard(unsure()).map().with_fallbacks([UASEFGuard(sure()).map()]).invoke(["q"])


def test_other_errors_are_retried_and_fall_back():
    flaky = ScriptedModel([KeyError()] + ["B"] * 20)
    assert UASEFGuard(flaky).with_retry(**AT_ONCE).invoke("q").text == "B"
    broken = UASEFGuard(ScriptedModel(KeyError()))
    assert broken.with_fallbacks([UASEFGuard(sure())]).invoke("q").text == "B"
    with pytest.raises(Escalation):
        broken.with_fallbacks([UASEFGuard(unsure()), UASEFGuard(sure())]).invoke("q")


@every_way
def test_the_specialty_reaches_a_retried_guard(call):
    with pytest.raises(Escalation) as raised:
        call(UASEFGuard(unsure()).with_retry(**AT_ONCE).bind(specialty="icu"), "q")
    assert raised.value.decision.tier == "critical"


@escalate_if_uncertain
def decorated(question, style="short"):
    return "B"


BACKUP = UASEFGuard(sure() | StrOutputParser())
GUARDED = {
    "bound": BACKUP.bind(specialty="icu").with_retry(),
    "in a chain": (RunnableLambda(str.strip) | BACKUP | str.strip).with_config(tags=["a"]),
    "decorated": decorated,
    "in a lambda": RunnableLambda(partial(decorated, style="long")),
    "in every branch": RunnableBranch((bool, BACKUP), decorated),
}
UNGUARDED = {
    "a model": sure(),
    "a function": lambda question: "B",
    "a model after the guard": BACKUP | sure(),
    "one branch": RunnableBranch((bool, BACKUP), sure()),
    "one of two outputs": RunnableLambda(str.strip) | {"checked": BACKUP, "other": sure()},
    "its own fallback": (BACKUP | str.strip).with_fallbacks([sure()]),
    "an alternative": (BACKUP | str.strip).configurable_alternatives(ConfigurableField("id"), other=sure()),
}


@pytest.mark.parametrize("fallback", GUARDED.values(), ids=GUARDED)
def test_a_guarded_fallback_answers(fallback):
    assert UASEFGuard(ScriptedModel(KeyError())).with_fallbacks([fallback]).invoke("q") == "B"


@pytest.mark.parametrize("fallback", UNGUARDED.values(), ids=UNGUARDED)
def test_a_fallback_that_could_answer_unchecked_is_refused(fallback):
    with pytest.raises(InvalidInput, match=r"Fallback 2 is not guarded.*UASEFGuard\(backup\)"):
        UASEFGuard(sure()).bind(specialty="icu").with_fallbacks([BACKUP, fallback])
