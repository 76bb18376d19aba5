"""A model's turn with other tool calls, in a form that its provider will take back."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

# Providers repeat each call as a block of the content. For each type, the key of its arguments.
_CALL_BLOCKS = {"tool_use": "input", "function_call": "arguments", "tool_call": "args"}
_COPIES_OF_CALLS = {"tool_calls", "function_call"}
# OpenAI refuses a conversation in which an item's id comes twice.
_ITEMS_WITH_IDS = {"reasoning", "__openai_function_call_ids__"}


def with_calls(
    message: AIMessage, calls: Sequence[ToolCall], note: str = "", is_sequel: bool = False
) -> AIMessage:
    """It keeps the signed reasoning, and has no trace of the other calls or of the model's text.

    Args:
        note: Its only text.
        is_sequel: An earlier message has the rest of the turn, and with it the reasoning blocks.
    """
    by_id = {call["id"]: call for call in calls}
    content = message.content if isinstance(message.content, list) and not is_sequel else []
    blocks = [block for block in content if isinstance(block, dict) and block.get("type") != "text"]
    reasoning = [block for block in blocks if block.get("type") not in _CALL_BLOCKS]
    repeated = [
        _with_arguments(block, call)
        for block in blocks
        if block.get("type") in _CALL_BLOCKS and (call := by_id.get(block.get("call_id") or block.get("id")))
    ]
    said = [{"type": "text", "text": note}] if note else []
    # Anthropic wants its reasoning first, and OpenAI wants its own right before the calls.
    is_openai = any(str(block.get("id")).startswith("rs_") for block in reasoning)
    kept: list[Any] = [*said, *reasoning, *repeated] if is_openai else [*reasoning, *said, *repeated]
    dropped = _COPIES_OF_CALLS | (_ITEMS_WITH_IDS if is_sequel else set())
    return AIMessage(
        kept if reasoning else note,
        tool_calls=list(calls),
        name=message.name,
        additional_kwargs={
            key: value for key, value in message.additional_kwargs.items() if key not in dropped
        },
        # By the response's id, a provider would go on from the turn as it first was.
        response_metadata={key: value for key, value in message.response_metadata.items() if key != "id"},
        usage_metadata=None if is_sequel else message.usage_metadata,
    )


def _with_arguments(block: dict[str, Any], call: ToolCall) -> dict[str, Any]:
    key = _CALL_BLOCKS[block["type"]]
    kept = {name: value for name, value in block.items() if name != "partial_json"}
    return kept | {key: json.dumps(call["args"]) if key == "arguments" else call["args"]}
