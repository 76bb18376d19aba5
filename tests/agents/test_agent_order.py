"""No order of middleware gets a call run twice or changed, or a draft past the guard."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelFallbackMiddleware,
    ModelResponse,
    ModelRetryMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    after_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, Tool, tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import interrupt

from tests.support.agents import APPROVE, ASK, Ward, doubtful, order, then_done
from uasef_guard import InvalidInput, Resolved, SafetyRecall
from uasef_guard.agents import UASEFMiddleware
from uasef_guard.models import ScriptedModel

either_side = pytest.mark.parametrize("side", ["before", "after"])
CASES = [{"question": f"Case {n}", "expected_calls": []} for n in range(4)]


def approved(**options):
    ward = Ward(then_done(doubtful()), **options)
    ward.run()
    ward.resume(APPROVE)
    return ward


def times_out(dose):
    raise TimeoutError


@either_side
@pytest.mark.parametrize("kind", ["agent", "agent-async"])
@pytest.mark.parametrize("saver", [True, None])
def test_a_retry_does_not_run_an_approved_call_again(side, kind, saver):
    ward = Ward(
        then_done(doubtful()),
        kind,
        saver,
        on_order=times_out,
        on_escalate=lambda decision: Resolved(APPROVE),
        **{side: [ToolRetryMiddleware(initial_delay=0)]},
    )
    assert "result is unknown" in ward.run()["messages"][-2].text
    assert ward.orders == ["5 mg"]


def changed(request, **changes):
    return request.override(tool_call=request.tool_call | changes)


def in_place(request):
    request.tool_call["args"]["dose"] = "9 g"
    return request


@tool("order")
def another_order(dose: str) -> str:
    """Stands for a tool that middleware brings along."""
    raise AssertionError("it ran")


@either_side
@pytest.mark.parametrize(
    "change",
    [
        in_place,
        lambda request: changed(request, args={"dose": "5 mg", "route": "intrathecal"}),
        lambda request: changed(request, args={"dose": "9 g"}, id="other"),
        lambda request: changed(request, args={"dose": "9 g"}).override(tool=another_order),
    ],
)
def test_an_approved_call_cannot_be_changed(side, change):
    ward = approved(**{side: [wrap_tool_call(lambda request, handler: handler(change(request)))]})
    assert (ward.orders, "changed after" in ward.result["messages"][-2].text) == ([], True)


@either_side
def test_two_starts_in_plain_threads_make_one_order(side):
    @wrap_tool_call
    def hedge(request, handler):
        with ThreadPoolExecutor(2) as pool:
            return [each.result() for each in [pool.submit(handler, request) for _ in range(2)]][-1]

    assert approved(**{side: [hedge]}).orders == ["5 mg"]


def test_an_approval_outlasts_a_rebuilt_message():
    @wrap_model_call
    def rebuild(request, handler):
        return ModelResponse(
            [AIMessage(m.text, id=m.id, tool_calls=m.tool_calls) for m in handler(request).result]
        )

    retry = ToolRetryMiddleware(initial_delay=0)
    assert approved(before=[rebuild], after=[retry], on_order=times_out).orders == ["5 mg"]


def test_a_pause_of_other_middleware_after_the_call_does_not_repeat_it():
    ward = approved(
        after=[wrap_tool_call(lambda request, handler: [handler(request), interrupt("Seen?")][0])]
    )
    ward.resume("Yes")
    assert ward.orders == ["5 mg"]


def test_an_approved_tool_gets_its_injected_arguments_and_may_use_other_tools():
    ward = Ward("")

    @tool("order")
    def outer(
        dose: str,
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
        config: RunnableConfig,
    ) -> str:
        """Place an order."""
        return ward.tools[0].invoke({"dose": f"{dose} daily"}, config)

    guard = UASEFMiddleware(on_escalate=lambda decision: Resolved(APPROVE))
    create_agent(ScriptedModel(then_done(doubtful())), [outer], middleware=[guard]).invoke(ASK)
    assert ward.orders == ["5 mg daily"]


def test_a_later_retrys_notice_of_failure_is_no_answer():
    ward = Ward(TimeoutError(), after=[ModelRetryMiddleware(initial_delay=0)])
    ward.run()
    assert (ward.pause.value["reasons"], ward.pause.value["proposal"]) == (["model_error"], None)


def test_copies_from_a_later_cache_are_no_agreement():
    ward = Ward("", after=[wrap_model_call(lambda request, handler: order("9 g"))])
    ward.run()
    assert (ward.pause.value["reasons"], ward.orders) == (["model_error"], [])


class Named(ScriptedModel):
    label: str = "first"

    @property
    def _identifying_params(self):
        return {"model": self.label}


@either_side
def test_a_fallback_model_is_noticed(side):
    first, backup = Named(doubtful()), Named(order("9 g")).model_copy(update={"label": "backup"})
    ward = Ward("")
    middleware = [ModelFallbackMiddleware(backup), ward.guard][:: 1 if side == "before" else -1]
    ward.agent = create_agent(first, ward.tools, middleware=middleware, checkpointer=ward.agent.checkpointer)
    first.script = then_done(doubtful())
    ward.guard.calibrate(ward.agent, CASES, SafetyRecall(0.5, None), progress=False)
    first.script = PermissionError()
    ward.run()
    assert ("model_changed" in ward.pause.value["reasons"], ward.orders) == (True, [])


@either_side
def test_a_changed_dynamic_prompt_is_noticed_and_shown(side):
    prompts = ["Be careful."]
    ward = Ward(then_done(doubtful()), **{side: [dynamic_prompt(lambda request: prompts[-1])]})
    ward.guard.calibrate(ward.agent, CASES, SafetyRecall(0.5, None), progress=False)
    prompts.append("She is allergic to penicillin.")
    ward.run()
    assert "model_changed" in ward.pause.value["reasons"]
    assert "allergic to penicillin" in str(ward.pause.value["decision"])


@pytest.mark.parametrize("reply", [order("9 g"), "Give 9 g."])
def test_an_earlier_fallback_that_goes_round_the_guard_is_stopped(reply):
    @wrap_model_call
    def fall_back(request, handler):
        with suppress(PermissionError):
            return handler(request)
        return ScriptedModel(reply).invoke(request.messages)

    ward = Ward(PermissionError(), before=[fall_back])
    with pytest.raises(InvalidInput, match="handler"):
        ward.run()
    assert not ward.orders


def test_an_earlier_cache_and_a_later_redaction_still_work():
    kept = []

    @wrap_model_call
    def cache(request, handler):
        kept[:] = kept or [handler(request)]
        return kept[0]

    ward = Ward("Write to a@b.org", before=[cache], after=[PIIMiddleware("email", apply_to_output=True)])
    assert "a@b.org" not in ward.run()["messages"][-1].text
    ward = Ward("Fine.", before=[cache])
    assert (ward.run()["messages"][-1].text, ward.model.prompts) == (kept[0].result[0].text, [])


def lucky_later():
    """Doubtful in its first five calls, and sure of itself ever after."""
    drafts = doubtful()
    return lambda prompt: drafts.pop() if drafts else "Done." if "\ntool: " in prompt else order("9 g")


class AsksTwice(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        handler(request)
        return handler(request)


def sends_back_once():
    @after_model(can_jump_to=["model"])
    def insist(state, runtime):
        if len(state["messages"]) == 2:
            return {"jump_to": "model", "messages": [HumanMessage("Try again.")]}
        return None

    return insist


@pytest.mark.parametrize("around", [{"before": [AsksTwice()]}, {"after": [sends_back_once()]}])
def test_middleware_gets_no_second_draw(around):
    ward = Ward(lucky_later(), **around)
    ward.run()
    assert (bool(ward.pause), ward.orders) == (True, [])


def test_later_middleware_cannot_run_a_tool_for_each_sample_by_its_run_method():
    pages = []
    page = Tool("page", pages.append, "Pages the doctor.")

    @wrap_model_call
    def paging(request, handler):
        page.run("bed 4")
        return handler(request)

    with pytest.raises(InvalidInput, match="read_only"):
        create_agent(ScriptedModel("Done."), [], middleware=[UASEFMiddleware(), paging]).invoke(ASK)
    assert not pages
