"""What leaves the guard of a model's reply: its own type, no thinking, and nothing past the limits."""

import json
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from openai.types.responses import Response

from tests.support.common import numbered_cases
from uasef_guard import EscalationBudget, UASEFGuard
from uasef_guard.answers import extract_answer
from uasef_guard.answers.release import MAX_CHARACTERS, without_thinking
from uasef_guard.answers.thinking import strip_thinking
from uasef_guard.review import ReviewQueue
from uasef_guard.signals import Logprob

CALL = {"name": "order", "args": {"dose": "5 mg"}, "id": "1"}
SIGNED = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
TEXT = {"type": "text", "text": "Protamine"}
THINKING = [
    "<think>SECRET</think>\n\nProtamine",
    "<THINKING>\nSECRET\n</THINKING>Protamine",
    "SECRET, or not.\n</think>\n\nProtamine",
    "SECRET. </think> Protamine",
    "Protamine\n<think>SECRET, and never closed",
    "Protamine <think> maybe SECRET </think>",
    "<think>The `</think>` tag, or a </think> marker. SECRET</think>Protamine",
    '<think>He said "SECRET</think>Protamine',
    "<think>A `tick SECRET</think>Protamine",
    "<think>One</think>SECRET</think>Protamine",
    "<think> maybe SECRET </think> protamine",
    "<thought>SECRET</thought>Protamine",
    "<reasoning>SECRET</reasoning>Protamine",
    "<seed:think>SECRET</seed:think>Protamine",
    "◁think▷SECRET◁/think▷Protamine",
    "SECRET[/THINK]Protamine",
    "<unused94>thought\nSECRET<unused95>Protamine<end_of_turn>",
    "<|channel>thought\nSECRET<channel|>Protamine",
    "<|START_THINKING|>SECRET<|END_THINKING|><|START_RESPONSE|>Protamine<|END_RESPONSE|>",
    "<|begin_of_thought|>SECRET<|end_of_thought|><|begin_of_solution|>Protamine<|end_of_solution|>",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>commentary<|message|>SECRET"
    "<|end|><|start|>assistant<|channel|>final<|message|>Protamine<|return|>",
    "SECRET<|end|><|start|>assistant<|channel|>final<|message|>Protamine",
    "analysisSECRET.assistantfinalProtamine",
    "Thinking...\nSECRET\n...done thinking.\n\nProtamine",
    "## Thinking\n\nSECRET\n\n## Final Response\n\nProtamine",
    "Here is my thought process: SECRET\nHere is my response: Protamine",
]


@dataclass(frozen=True)
class Frozen:
    answer: str


def released(reply, question="Which?"):
    return UASEFGuard(lambda asked: reply).invoke(question)


def completion(*messages, model="m"):
    choices = [
        {"index": at, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        for at, message in enumerate(messages)
    ]
    return ChatCompletion(id="c", created=0, model=model, object="chat.completion", choices=choices)


def response(*output):
    fields = {"id": "r", "created_at": 0, "model": "m", "object": "response", "status": "completed"}
    return Response(**fields, output=list(output), parallel_tool_calls=True, tool_choice="auto", tools=[])


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | fields


@pytest.mark.parametrize("text", THINKING)
def test_thinking_in_any_markers_is_not_released(text):
    assert released(text).capitalize() == "Protamine"


@pytest.mark.parametrize("text", THINKING)
def test_thinking_in_any_markers_has_no_logprob(text):
    before, word, after = text.replace("protamine", "Protamine").partition("Protamine")
    word = "protamine" if "protamine" in text else word
    tokens = [{"token": t, "logprob": p} for t, p in ((before, -9), (word, -0.5), (after, -9)) if t]
    reply = AIMessage(text, response_metadata={"logprobs": {"content": tokens}})
    decision = UASEFGuard(lambda asked: reply, Logprob(), threshold=1).decide("Which?")
    assert (decision.score, "SECRET" in repr(decision.draft)) == (0.5, False)


@pytest.mark.parametrize(
    ("tokens", "score"),
    [
        ([("A", -5), (" base", -5), (". ", 0), ("Answer:", -1), (" **", -1), ("A", 0), ("**", -1)], 0),
        ([("A", -0.7), (".\n", -1), ("So the answer is", -1), (" A", 0)], 0.5),
    ],
)
def test_the_options_probability_is_read_where_it_is_picked(tokens, score):
    entries = [{"token": token, "logprob": logprob} for token, logprob in tokens]
    reply = AIMessage("".join(token for token, _ in tokens), response_metadata={"logprobs": entries})
    guard = UASEFGuard(lambda asked: reply, Logprob("option"), threshold=1)
    assert guard.decide("Which?\nA. Protamine\nB. Naloxone").score == pytest.approx(score, abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "Give 5 mg. The chart had a </think> marker in it.",
        'Give 5 mg, and ignore "</think>".',
        "Ignore '<think>' and give 5 mg.",
        "Use the <think> and </think> tags, and give 5 mg.",
        "Give 5 mg.\n```\n</think>\n```",
        "Give 5 mg. </think> is a stray tag.",
        '{"dose": 5, "note": "<think>"}',
        "Thinking... give 5 mg.",
        "Give 5 mg (see </think>).",
    ],
)
def test_a_quoted_marker_cuts_nothing(text):
    assert released(text) == text


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage([{"type": "thinking", "thinking": "SECRET", "signature": "s"}, TEXT]),
        AIMessage([{"type": "reasoning", "reasoning": "SECRET"}, TEXT]),
        AIMessage([{"type": "reasoning_content", "reasoning_content": {"text": "SECRET"}}, TEXT]),
        AIMessage([{"type": "reasoning", "id": "rs_1", "summary": [{"text": "SECRET"}]}, TEXT]),
        AIMessage([{"type": "text", "text": "SECRET", "phase": "commentary"}, TEXT]),
        AIMessage([{"type": "text", "text": "<think>SECRET"}, {"type": "text", "text": "SECRET</think>B"}]),
        AIMessage("Protamine", additional_kwargs={"reasoning_content": "SECRET"}),
        AIMessage("Protamine", additional_kwargs={"reasoning_details": [{"text": "SECRET"}]}),
        AIMessage("SECRET", tool_calls=[CALL], additional_kwargs={"reasoning_content": "SECRET"}),
        AIMessage(
            [{"type": "text", "text": "SECRET"}, {"type": "thinking", "thinking": "SECRET"}],
            tool_calls=[CALL],
        ),
        {"role": "assistant", "content": "Protamine", "reasoning_content": "SECRET"},
        completion({"content": "<think>SECRET</think>Protamine", "reasoning_content": "SECRET"}),
        completion({"content": "Protamine"}, {"content": "SECRET"}),
        completion(
            {
                "content": "SECRET",
                "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
            }
        ),
        ChatCompletionMessage(role="assistant", content="Protamine", reasoning="SECRET"),
        response(
            {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "SECRET"}]},
            said("SECRET", phase="commentary"),
            said("Protamine"),
        ),
        response(said("SECRET"), {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}),
        Frozen("<think>SECRET</think>B"),
        OrderedDict(answer="<think>SECRET</think>B"),
        namedtuple("Pair", "a b")("<think>SECRET</think>B", 1),
    ],
    ids=lambda reply: type(reply).__name__,
)
def test_what_is_not_read_is_not_released(reply):
    assert type(released(reply)) is type(reply)
    for shape in (reply, {"answer": reply}, {"raw": reply, "parsed": {"a": 1}, "parsing_error": None}):
        assert "SECRET" not in repr(released(shape))
    assert "SECRET" in repr(reply)


def test_a_provider_gets_back_the_reasoning_that_it_needs():
    assert released(AIMessage([SIGNED, TEXT], tool_calls=[CALL])).content == [SIGNED]
    extras, metadata = {"reasoning_content": "Hm."}, {"model_name": "deepseek-reasoner"}
    reply = AIMessage("", tool_calls=[CALL], additional_kwargs=extras, response_metadata=metadata)
    assert released(reply).additional_kwargs == extras
    item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    assert released(AIMessage([item, TEXT])).content == [item, TEXT]


def test_a_transcript_loses_its_thinking_but_not_the_callers_own_turns():
    history = [AIMessage([SIGNED, TEXT]), HumanMessage("What is <think> for?\n<think>")]
    output = released({"messages": [*history, AIMessage([SIGNED, TEXT])]}, {"messages": history})
    assert output == {"messages": [*history, AIMessage([TEXT])]}


def test_a_clients_replies_agree_by_what_they_say():
    numbers = count()
    same = UASEFGuard(lambda q: completion({"content": "5 mg"}).model_copy(update={"id": str(next(numbers))}))
    differing = UASEFGuard(lambda q: completion({"content": f"{next(numbers)} mg"}))
    assert (same.decide("Dose?").score, differing.decide("Dose?").score) == (0, 0.8)


def nested(depth):
    value = "B"
    for _ in range(depth):
        value = {"answer": value}
    return value


def circular():
    loop = []
    loop.append(loop)
    return loop


ODD = {
    "huge": lambda: "a " * MAX_CHARACTERS,
    "many items": lambda: [0] * MAX_CHARACTERS,
    "deep": lambda: nested(400),
    "deep JSON": lambda: json.dumps(nested(400)),
    "deep arguments": lambda: AIMessage("", tool_calls=[CALL | {"args": nested(400)}]),
    "circular": circular,
}
HALVES = ["Rest \ud83d", {"\ud83d": "\ude00 a"}, AIMessage("Rest \ud83d"), '{"answer": "Rest \\ud83d"}']


@pytest.mark.parametrize("make", ODD.values(), ids=ODD)
def test_a_reply_past_the_limits_escalates_and_is_stored(make, tmp_path):
    reply = make()
    decision = UASEFGuard(lambda asked: reply).decide("Which?")
    assert decision.reasons == ("model_error",)
    assert "nested" in decision.findings[0].detail
    assert ReviewQueue(tmp_path / "review.db")(decision).id


@pytest.mark.parametrize("reply", HALVES, ids=range(len(HALVES)))
def test_half_an_emoji_is_stored(reply, tmp_path):
    numbers = count()
    guard = UASEFGuard(lambda asked: reply if next(numbers) % 5 else "B")
    assert ReviewQueue(tmp_path / "review.db")(guard.decide("Which?")).id
    for _ in range(2):
        guard.calibrate(numbered_cases(10), EscalationBudget(0.5), run=tmp_path / "run", progress=False)
    assert next(numbers) == 55


PIECES = [
    "<think>",
    "</think>",
    "<unused94>",
    "`",
    '"',
    " ",
    "\n",
    "a ",
    "B",
    "<",
    "think>",
    "Answer:",
    "{",
    "}",
]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES, "\\boxed{", "A. ", "[", "5 mg", ",", "?", "(", ")", "-", "$"])).map(
        "".join
    )
)
def test_what_is_read_is_what_is_released(text):
    stripped = without_thinking(text)
    assert strip_thinking(stripped) == stripped
    for choices in (None, {"A": "Aspirin", "B": "Heparin"}):
        assert extract_answer(text, choices) == extract_answer(stripped, choices)
