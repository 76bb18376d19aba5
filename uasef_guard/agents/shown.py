"""What a step's model was given that the text of its conversation only names, or leaves out."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, ToolMessage

from uasef_guard.core.storage import digest

_ENCODED = ("base64", "data", "file_data", "bytes")


def own_state(request: ModelRequest[Any]) -> dict[str, Any]:
    """The texts in the graph's state, such as a patient's id. Counters and lists change in every run."""
    state: Mapping[str, Any] = request.state
    return {
        f"state.{name}": text for name, text in state.items() if isinstance(text, str) and name != "jump_to"
    }


def attachments(request: ModelRequest[Any]) -> Iterator[tuple[str, Any]]:
    """Each block that isn't text, under the name that it has in the conversation, and each failed result."""
    for message in (*filter(None, [request.system_message]), *request.messages):
        blocks = message.content if isinstance(message.content, list) else []
        for block in blocks if not isinstance(message, AIMessage) else ():
            if isinstance(block, dict) and block.get("type") != "text":
                yield f"[{block.get('type')} {digest(block)[:8]}]", _readable(block)
        if isinstance(message, ToolMessage) and (message.status == "error" or not message.content):
            yield f"{message.name} ({message.tool_call_id})", "failed" if message.content else "gave nothing"


def _readable(value: Any) -> Any:
    """A document's text stays, as do names and addresses. Encoded bytes go."""
    if isinstance(value, Mapping):
        is_text = "text" in (value.get("type"), value.get("source_type"))
        return {
            name: "[bytes]" if name in _ENCODED and isinstance(item, str) and not is_text else _readable(item)
            for name, item in value.items()
        }
    is_inline = isinstance(value, str) and value.startswith("data:")
    return f"[{value[5:100].partition(';')[0]}]" if is_inline else value
