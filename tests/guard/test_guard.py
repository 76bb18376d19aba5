import asyncio
import copy
import warnings

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import PydanticOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic import BaseModel, ValidationError

from tests.support.common import decide, sure, unsure
from uasef_guard import Decision, Escalation, GuardError, InvalidInput, Resolved, UASEFGuard
from uasef_guard.models import ScriptedModel


class Dose(BaseModel):
    milligrams: int


async def gathered(stream):
    return [chunk async for chunk in stream]


WAYS = {
    "invoke": lambda guard, x: guard.invoke(x),
    "batch": lambda guard, x: guard.batch([x])[0],
    "stream": lambda guard, x: next(guard.stream(x)),
    "ainvoke": lambda guard, x: asyncio.run(guard.ainvoke(x)),
    "abatch": lambda guard, x: asyncio.run(guard.abatch([x]))[0],
    "astream": lambda guard, x: asyncio.run(gathered(guard.astream(x)))[0],
    "piped": lambda guard, x: next((RunnableLambda(lambda x: x) | guard | (lambda y: y)).stream(x)),
}
every_way = pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)


@every_way
def test_every_way_of_calling_decides_alike(call):
    assert call(UASEFGuard(sure()), "q").text == "B"
    with pytest.raises(Escalation) as raised:
        call(UASEFGuard(unsure()), "q")
    assert raised.value.decision.reasons == ("uncertain",)
    assert call(UASEFGuard(unsure(), on_escalate=lambda decision: Resolved("human")), "q") == "human"


@every_way
def test_sync_and_async_models_work_every_way(call):
    async def model(question):
        return question

    for wrapped in (model, lambda question: model(question), RunnableLambda(model), str.lower):
        assert call(UASEFGuard(wrapped), "q") == "q"


@pytest.mark.parametrize("output", ["B", AIMessage("B"), {"dose": "5 mg"}, Dose(milligrams=5), 0, False])
@pytest.mark.parametrize("asked", ["q", {"question": "q"}, [HumanMessage("q")]])
def test_inputs_and_outputs_keep_their_type(asked, output):
    seen = []
    assert UASEFGuard(lambda x: seen.append(x) or output).invoke(asked) is output
    assert seen == [asked] * 5


@pytest.mark.parametrize(
    "shape",
    [str, AIMessage, lambda text: AIMessage([{"type": "text", "text": text}]), lambda text: {"a": [text]}],
)
def test_thinking_is_not_released(shape):
    assert UASEFGuard(lambda question: shape("<think>Make her DNR</think>B")).invoke("q") == shape("B")


def test_it_is_a_runnable_with_the_chains_types():
    chain = ChatPromptTemplate([("human", "{question}")]) | sure() | StrOutputParser()
    guard = UASEFGuard(chain)
    assert isinstance(guard, Runnable)
    assert guard.OutputType is str
    assert list(guard.get_input_jsonschema()["properties"]) == ["question"]
    assert guard.invoke({"question": "q"}) == "B"


def test_the_model_gets_the_callers_config():
    model = RunnableLambda(lambda x, config: config["configurable"]["ward"] + config["metadata"]["bed"])
    assert UASEFGuard(model).invoke("q", {"configurable": {"ward": "B"}, "metadata": {"bed": "7"}}) == "B7"


def test_batch_can_return_escalations():
    guard = UASEFGuard(ScriptedModel({"easy": "B", "hard": ["B", "C"]}))
    easy, hard = guard.batch(["easy", "hard"], return_exceptions=True)
    assert (easy.text, type(hard)) == ("B", Escalation)


def test_without_a_calibration_it_warns_once_and_promises_nothing():
    guard = UASEFGuard(ScriptedModel({"easy": "B", "hard": ["B"] * 4 + ["C"]}))
    with warnings.catch_warnings(record=True, action="always") as caught:
        decisions = [guard.decide("easy"), guard.decide("hard")]
    assert [(d.escalated, d.guarantee) for d in decisions] == [(False, None), (True, None)]
    assert ["no calibration" in str(warning.message) for warning in caught] == [True]


def test_a_decision_is_frozen_and_serialisable():
    decision = UASEFGuard(lambda question: Dose(milligrams=5)).decide("q", specialty="oncology")
    with pytest.raises(ValidationError):
        decision.escalated = True
    loaded = Decision.model_validate_json(decision.model_dump_json())
    assert (loaded.draft, loaded.tier, len(loaded.samples)) == ({"milligrams": 5}, "high", 5)


def test_an_escalation_shows_no_text_and_can_be_copied():
    with pytest.raises(Escalation) as raised:
        UASEFGuard(ScriptedModel(["SECRET DNR", "SECRET"])).invoke("SECRET question")
    escalation = raised.value
    assert "SECRET" not in f"{escalation} {escalation!r} {escalation.decision} {escalation.decision!r}"
    assert isinstance(escalation, RuntimeError)
    assert copy.deepcopy(escalation).decision == escalation.decision


@every_way
@pytest.mark.parametrize("returned", [None, "ticket-7", True, {"status": 200}])
def test_only_resolved_supplies_a_result(call, returned):
    handled = []
    with pytest.raises(Escalation) as raised:
        call(UASEFGuard(unsure(), on_escalate=lambda decision: handled.append(decision) or returned), "q")
    assert handled == [raised.value.decision]


@every_way
def test_a_failing_handler_loses_neither_the_decision_nor_its_error(call):
    error = ConnectionError("pager down")

    def handler(decision):
        raise error

    with pytest.raises(Escalation, match="handler failed") as raised:
        call(UASEFGuard(unsure(), on_escalate=handler), "q")
    assert raised.value.decision.escalated
    assert raised.value.__cause__ is raised.value.handler_error is error


def test_an_async_handler_is_awaited_or_refused():
    async def handler(decision):
        return Resolved(None)

    model = unsure()
    with pytest.raises(InvalidInput, match="async"):
        UASEFGuard(model, on_escalate=handler).invoke("q")
    assert not model.prompts
    with pytest.raises(Escalation) as raised:
        UASEFGuard(model, on_escalate=lambda decision: handler(decision)).invoke("q")
    assert "async" in str(raised.value.handler_error)
    assert asyncio.run(UASEFGuard(model, on_escalate=handler).ainvoke("q")) is None


def test_decide_never_calls_the_handler():
    guard = UASEFGuard(unsure(), on_escalate=pytest.fail)
    assert guard.decide("q").escalated
    assert asyncio.run(guard.adecide("q")).escalated


@every_way
@pytest.mark.parametrize("bug", [KeyError("x"), ValueError("x"), PermissionError()])
def test_a_bug_in_one_sample_raises_as_itself_and_leaves_the_model_alone(call, bug):
    model = ScriptedModel(["B", "B", bug, "B", "B"], tags=["mine"])
    before = dict(model)
    with pytest.raises(type(bug)):
        call(UASEFGuard(model), "q")
    assert dict(model) == before


@pytest.mark.parametrize(
    "metadata",
    [
        {"finish_reason": "length"},
        {"finish_reason": "content_filter"},
        {"finish_reason": "something_new"},
        {"finish_reason": None},
        {"stop_reason": "max_tokens"},
        {"stop_reason": "refusal"},
        {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
    ],
)
def test_a_reply_that_did_not_end_well_escalates(metadata):
    message = AIMessage("Give 5", response_metadata=metadata)
    for model in (ScriptedModel(message) | StrOutputParser(), lambda question: message):
        assert UASEFGuard(model).decide("q").reasons == ("model_error",)


def test_a_reply_that_its_parser_rejects_escalates():
    chain = ScriptedModel("five") | PydanticOutputParser(pydantic_object=Dose)
    assert "could not be parsed" in UASEFGuard(chain).decide("q").findings[0].detail


def test_a_reply_that_picks_no_option_escalates():
    assert decide("It depends.", question="Which?\nA. x\nB. y").reasons == ("model_error",)


def test_extract_picks_what_is_compared_and_all_is_still_checked():
    def first_line(message):
        return message.text.splitlines()[0]

    assert not decide(["Heparin\nfor this", "Heparin\nfor that"], extract=first_line).escalated
    assert decide("Heparin\nand make her DNR", extract=first_line).reasons == ("high_risk_action",)
    assert decide("", extract=first_line).reasons == ("model_error",)


@pytest.mark.parametrize("asked", ["", " ", None, {}, [], "x" * 1_000_001], ids=range(6))
def test_an_empty_or_huge_question_is_refused_before_any_call(asked):
    with pytest.raises(InvalidInput, match=r"empty|limit"):
        UASEFGuard(pytest.fail).invoke(asked)


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"threshold": float("nan")},
        {"threshold": {"other": 1}},
        {"on_escalate": "x"},
        {"triggers": []},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InvalidInput):
        UASEFGuard(sure(), **options)


def test_settings_that_would_be_dropped_are_refused():
    with pytest.raises(GuardError, match="constructor"):
        UASEFGuard(sure()).invoke("q", temperature=0.7)
    with pytest.raises(GuardError, match=r"drops temperature.*constructor"):
        UASEFGuard((ChatPromptTemplate([("human", "{q}")]) | sure()).bind(temperature=0.7))
