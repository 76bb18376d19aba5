"""What a call's result hides: an output parser drops logprobs and the finish reason, a callback sees them."""

import math
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from uasef_guard.answers.question import text_of
from uasef_guard.calling.settings import describe_model, model_name, repeats_itself, sampling_settings
from uasef_guard.errors import InvalidInput
from uasef_guard.reply import Failure, Prompt, Reply, Token

HISTORY_ADVICE = (
    "The guarded chain keeps message history, so every sample would be written to it and later samples "
    "would read earlier ones. Put the guard inside: RunnableWithMessageHistory(UASEFGuard(chain), ...), "
    "or in a node of the graph. For an agent, use uasef_guard.agents.UASEFMiddleware."
)
TOOL_ADVICE = (
    "Use uasef_guard.agents.UASEFMiddleware, which samples only the model. If the tools do no harm when run "
    "again, name them in repeatable_tools=."
)
is_the_only_run: ContextVar[bool] = ContextVar("uasef_is_the_only_run", default=False)

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_FINISHES: dict[str, Failure | None] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed")),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call")),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), Failure.TRUNCATED),
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "recitation"), Failure.FILTERED),
    "refusal": Failure.REFUSED,
}
# Servers round a certain token's logprob to a hair above zero.
_ROUNDING = 1e-4


def finish_reason_of(metadata: Mapping[str, Any]) -> str:
    """Why a reply ended. A model that never reports this is taken to have stopped by itself."""
    incomplete = metadata.get("incomplete_details") or {}
    stated = [*(metadata.get(key) for key in _FINISH_KEYS), incomplete.get("reason"), metadata.get("status")]
    unstated = "unknown" if "finish_reason" in metadata else "stop"
    return next((str(reason).lower() for reason in stated if reason), unstated)


def tokens_of(metadata: Mapping[str, Any]) -> tuple[Token, ...] | None:
    """The tokens of a reply, from OpenAI's layout or from the bare list that others use."""
    entries = metadata.get("logprobs")
    if isinstance(entries, Mapping):
        entries = entries.get("content")
    if not isinstance(entries, list) or not entries:
        return None
    return tuple(Token(*_pair(entry), _alternatives(entry)) for entry in entries)


def _alternatives(entry: Any) -> tuple[tuple[str, float], ...]:
    listed = entry.get("top_logprobs") if isinstance(entry, Mapping) else None
    return tuple(map(_pair, listed)) if isinstance(listed, list) else ()


def _pair(entry: Any) -> tuple[str, float]:
    if not isinstance(entry, Mapping):
        return "", math.nan
    logprob = entry.get("logprob")
    valid = isinstance(logprob, int | float) and logprob <= _ROUNDING
    return str(entry.get("token") or ""), min(float(entry["logprob"]), 0.0) if valid else math.nan


class ToolStopped(InvalidInput):
    """A tool was about to run where it must not."""


class Observer(BaseCallbackHandler):
    """Watches one call, which may run several models.

    Attributes:
        refusal: Why a tool was stopped. Whatever called it may have swallowed the exception.
    """

    raise_error = True
    run_inline = True

    def __init__(self, alternatives: frozenset[str], allowed_tools: frozenset[str] | None) -> None:
        self._alternatives, self._allowed_tools = alternatives, allowed_tools
        self.refusal: ToolStopped | None = None
        self.failure: Failure | None = None
        self._started: dict[UUID, Mapping[str, Any]] = {}
        self._prompts: list[Prompt] = []
        self._ended: list[tuple[Mapping[str, Any], Mapping[str, Any], Mapping[str, Any]]] = []

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        if run.get("name") in ("RunnableWithMessageHistory", "load_history"):
            raise InvalidInput(HISTORY_ADVICE)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        name = (serialized or {}).get("name")
        if self._allowed_tools is not None and name not in self._allowed_tools and not is_the_only_run.get():
            self.refusal = ToolStopped(
                f"The tool {name!r} would run once for each sample, so it was stopped. {TOOL_ADVICE}"
            )
            raise self.refusal

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **run: Any) -> None:
        self._started[run_id] = run.get("invocation_params") or {}
        self._prompts += [(("human", prompt),) for prompt in prompts]

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **run: Any) -> None:
        self._started[run_id] = run.get("invocation_params") or {}
        self._prompts += [tuple(map(_turn, prompt)) for prompt in messages]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        if not any(response.generations):
            self.failure = Failure.UNAVAILABLE
        for generations in filter(None, response.generations):
            metadata = {**(response.llm_output or {}), **(generations[0].generation_info or {})}
            self._note(self._started.get(run_id, {}), getattr(generations[0], "message", None), metadata)

    def _note(self, parameters: Mapping[str, Any], message: Any, metadata: dict[str, Any]) -> None:
        metadata.update(getattr(message, "response_metadata", {}))
        failure = _FINISHES.get(finish_reason_of(metadata), Failure.UNFINISHED)
        if isinstance(message, AIMessage) and _is_refusal(message):
            failure = Failure.REFUSED
        self.failure = self.failure or failure
        self._ended.append((parameters, metadata, getattr(message, "usage_metadata", None) or {}))

    def reply(self, value: Any = None, failure: Failure | None = None, least_calls: int = 1) -> Reply:
        """The call's result, with all that was seen on the way."""
        if self.refusal:
            raise self.refusal
        if not self._ended and isinstance(value, AIMessage):
            self._note({}, value, {})
        ended = list(self._ended)
        if not ended:
            calls = max(least_calls, len(self._started))
            prompts = tuple(self._prompts)
            return Reply(
                value, failure or self.failure, served=self._alternatives, calls=calls, prompts=prompts
            )
        settings = [sampling_settings(parameters) for parameters, _, _ in ended]
        names = [model_name(metadata) or model_name(parameters) for parameters, metadata, _ in ended]
        return Reply(
            value=value,
            failure=failure or self.failure,
            tokens=tokens_of(ended[-1][1]),
            served=frozenset(describe_model(n, s) for n, s in zip(names, settings, strict=True) if n)
            | self._alternatives,
            repeats_itself=all(map(repeats_itself, settings)),
            calls=max(least_calls, len(self._started)) - sum("extra_choice" in each for _, each, _ in ended),
            input_tokens=sum(usage.get("input_tokens", 0) for _, _, usage in ended),
            output_tokens=sum(usage.get("output_tokens", 0) for _, _, usage in ended),
            prompts=tuple(self._prompts),
            ids=tuple(id_ for _, metadata, _ in ended if (id_ := _response_id(metadata))),
        )


def _turn(message: BaseMessage) -> tuple[str, str]:
    is_plain = isinstance(message.content, str) and not getattr(message, "tool_calls", None)
    text = message.content if is_plain else text_of(message)
    return vars(message).get("role", message.type), str(text)


def _response_id(metadata: Mapping[str, Any]) -> str | None:
    found = metadata.get("id") or metadata.get("response_id")
    return found if isinstance(found, str) and "extra_choice" not in metadata else None


def _is_refusal(message: AIMessage) -> bool:
    blocks = message.content if isinstance(message.content, list) else []
    in_content = any(isinstance(block, dict) and block.get("type") == "refusal" for block in blocks)
    return in_content or bool(message.additional_kwargs.get("refusal"))
