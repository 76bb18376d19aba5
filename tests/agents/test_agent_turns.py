"""What goes back to a provider after a verdict, and the tools that providers run themselves."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from tests.support.agents import APPROVE, ASK, REJECT, Ward, edit, then_done
from tests.support.mock_server import MockServer
from uasef_guard import InvalidInput, UASEFGuard
from uasef_guard.agents import UASEFMiddleware
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import SecondOpinion

CALLS = [{"name": "order", "args": {"dose": f"{n} mg"}, "id": f"c{n}"} for n in (1, 2)]
ASIDE = {"type": "text", "text": "ASIDE"}
TURNS = {
    "anthropic": {
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"},
            ASIDE,
            *({"type": "tool_use", "id": c["id"], "name": "order", "input": c["args"]} for c in CALLS),
        ]
    },
    "openai": {
        "content": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
            *(
                {
                    "type": "function_call",
                    "call_id": c["id"],
                    "name": "order",
                    "arguments": json.dumps(c["args"]),
                }
                for c in CALLS
            ),
        ]
    },
    "deepseek": {"content": "ASIDE", "additional_kwargs": {"reasoning_content": "SIGNED"}},
    "google_genai": {
        "content": [ASIDE],
        "additional_kwargs": {"__gemini_function_call_thought_signatures__": {"c1": "SIGNED"}},
    },
}


@pytest.mark.parametrize("provider", TURNS)
@pytest.mark.parametrize(
    "verdicts", [[APPROVE] * 2, [REJECT] * 2, [edit(dose="9 mg"), APPROVE], [edit(dose="9 mg"), REJECT]]
)
def test_a_verdict_keeps_the_signed_reasoning_and_nothing_stale(provider, verdicts):
    turn = AIMessage(**TURNS[provider], tool_calls=CALLS, response_metadata={"model_provider": provider})
    ward = Ward(then_done(turn), always_review=["order"])
    ward.run()
    turns = [m for m in ward.resume({"decisions": verdicts})["messages"] if getattr(m, "tool_calls", None)]
    assert "SIGNED" in str([turns[0].content[:2], turns[0].additional_kwargs])
    assert "ASIDE" not in str(turns)
    assert ("1 mg" in str(turns)) == (verdicts[0]["type"] != "edit")
    assert str(turns).count("rs_1") <= 1
    assert provider != "deepseek" or all(turn.additional_kwargs["reasoning_content"] for turn in turns)
    for turn in turns:
        blocks = [block for block in turn.content if isinstance(block, dict) and block.get("name")]
        assert {block.get("call_id") or block["id"] for block in blocks} <= {c["id"] for c in turn.tool_calls}


def test_a_final_answer_has_no_reasoning():
    content = [
        {"type": "thinking", "thinking": "SECRET", "signature": "s"},
        {"type": "text", "text": "Fine."},
    ]
    ward = Ward(AIMessage(content, additional_kwargs={"reasoning_content": "SECRET"}))
    assert ("SECRET" in str(ward.run()), ward.said) == (False, "Fine.")


HOSTED = {
    "web_search": {"type": "web_search", "description": "Search."},
    "code_execution": {"code_execution": {}, "google_search": None},
    "mcp_servers": {"mcp_servers": [{"name": "orders"}]},
    "nova_grounding": {"systemTool": {"name": "nova_grounding"}},
}


class Hosting(ScriptedModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=[tool for tool in tools if isinstance(tool, dict)])


@pytest.mark.parametrize("name", HOSTED)
def test_a_hosted_tool_must_be_declared_wherever_it_is(name):
    model, tools = Hosting("Fine."), [HOSTED[name]]
    bound = model.bind_tools(tools)
    for refused in (
        lambda: UASEFGuard(bound),
        lambda: UASEFGuard(model, SecondOpinion([bound])),
        lambda: UASEFGuard(lambda question: bound.invoke(question)).invoke("Treat."),
        lambda: UASEFGuard(lambda question: model.bind_tools(tools).invoke(question)).invoke("Treat."),
        lambda: UASEFGuard(create_agent(model, tools)).invoke(ASK),
        lambda: create_agent(model, tools, middleware=[UASEFMiddleware()]).invoke(ASK),
    ):
        with pytest.raises(InvalidInput, match=name):
            refused()
    assert not model.prompts
    assert UASEFGuard(bound, repeatable_tools=[name]).invoke("Treat.").text == "Fine."
    assert create_agent(model, tools, middleware=[UASEFMiddleware(read_only=[name])]).invoke(ASK)


def test_the_servers_of_an_anthropic_client_are_tools():
    anthropic = pytest.importorskip("langchain_anthropic")
    with MockServer() as server:
        servers = [{"type": "url", "url": server.url, "name": "orders"}]
        model = anthropic.ChatAnthropic(model="m", api_key="none", base_url=server.url, mcp_servers=servers)
        for refused in (
            lambda: UASEFGuard(model),
            lambda: UASEFGuard(lambda question: model.invoke(question)).invoke("Treat."),
            lambda: create_agent(model, middleware=[UASEFMiddleware()]).invoke(ASK),
        ):
            with pytest.raises(InvalidInput, match="mcp_servers"):
                refused()
        assert not server.requests
