"""Noticing a model's reply that reached the conversation without going through the guard."""

from langchain_core.messages import AIMessage, BaseMessage

from uasef_guard.agents.memory import Memory
from uasef_guard.core.errors import InvalidInput

# In the metadata of a message, so that a cache in front of the guard can give it again.
_STAMP = "uasef_guarded"


def stamped(message: BaseMessage) -> BaseMessage:
    if not isinstance(message, AIMessage):
        return message
    return message.model_copy(update={"response_metadata": {**message.response_metadata, _STAMP: True}})


def check_was_guarded(message: BaseMessage | None, memory: Memory, read_only: frozenset[str]) -> None:
    """A message that middleware wrote itself, such as a notice of failure, bears no trace of a model."""
    if not isinstance(message, AIMessage):
        return
    was_guarded = _STAMP in message.response_metadata or message.id in memory.latest
    is_a_models = message.response_metadata or message.usage_metadata or str(message.id).startswith("lc_run")
    only_looks_up = message.tool_calls and all(call["name"] in read_only for call in message.tool_calls)
    if is_a_models and not (was_guarded or only_looks_up):
        raise InvalidInput(
            "Other middleware gave a model's reply that UASEFMiddleware never saw, so the run was stopped. "
            "To use another model, it must call handler(request.override(model=...))."
        )
