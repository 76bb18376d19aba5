"""No retry or fallback gets round an escalation."""

import asyncio

import pytest

from tests.support import sure, unsure
from tests.test_guard import every_way
from uasef_guard import Escalation, UASEFGuard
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
    "with_fallbacks": lambda guard: guard.with_fallbacks([sure()]),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_whatever_derives_from_a_guard_keeps_its_escalations(derive):
    model, fallback = unsure(), sure()
    wrapped = derive(UASEFGuard(model)).with_retry(**AT_ONCE).with_fallbacks([fallback])
    with pytest.raises(Escalation):
        asyncio.run(wrapped.ainvoke("q"))
    assert (len(model.prompts), fallback.prompts) == (5, [])


@every_way
def test_naming_escalation_does_not_make_it_retried(call):
    model = unsure()
    wrapped = UASEFGuard(model).with_retry(retry_if_exception_type=(Escalation,), **AT_ONCE)
    with pytest.raises(Escalation):
        call(wrapped.with_fallbacks([sure()], exceptions_to_handle=(Escalation,)), "q")
    assert len(model.prompts) == 5


def test_a_mapped_guard_keeps_its_escalations():
    with pytest.raises(Escalation):
        UASEFGuard(unsure()).map().with_fallbacks([sure().map()]).invoke(["q"])


def test_other_errors_are_retried_and_fall_back():
    flaky = ScriptedModel([KeyError()] + ["B"] * 20)
    assert UASEFGuard(flaky).with_retry(**AT_ONCE).invoke("q").text == "B"
    broken = UASEFGuard(ScriptedModel(KeyError()))
    assert broken.with_fallbacks([UASEFGuard(sure())]).invoke("q").text == "B"
    with pytest.raises(Escalation):
        broken.with_fallbacks([UASEFGuard(unsure()), sure()]).invoke("q")


@every_way
def test_the_specialty_reaches_a_retried_guard(call):
    with pytest.raises(Escalation) as raised:
        call(UASEFGuard(unsure()).with_retry(**AT_ONCE).bind(specialty="icu"), "q")
    assert raised.value.decision.tier == "critical"
