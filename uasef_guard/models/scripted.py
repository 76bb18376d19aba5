"""A model that says what a test tells it to."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ConfigDict, PrivateAttr

from uasef_guard.answers.question import text_of
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.core.threads import PerProcess
from uasef_guard.models.results import chat_result

# Not one for each model, which could then not be sent to an executor.
_lock = PerProcess(threading.Lock)


class ScriptedModel(BaseChatModel):
    """A stand-in for tests, safe across threads.

    A reply is a string, an ``AIMessage``, an exception to raise, or ``(text, logprob)``.

    Args:
        script: A reply; a list of replies, given in turn and then again; a mapping from part of a prompt
            to either of those; or a function from the prompt's text to either of those.
        model: The name that it reports.
    """

    model_config = ConfigDict(extra="forbid")

    script: Any
    model: str = "scripted"

    _prompts: list[str] = PrivateAttr(default_factory=list)
    _turns: Counter[str] = PrivateAttr(default_factory=Counter)

    def __init__(self, script: Any, **settings: Any) -> None:
        super().__init__(**{"script": script, **settings})

    @property
    def prompts(self) -> list[str]:
        """The text of each call so far."""
        return list(self._prompts)

    @property
    def _llm_type(self) -> str:
        return "uasef-scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model}

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> Runnable[Any, AIMessage]:
        """The script doesn't see them: have it give an ``AIMessage`` with ``tool_calls``."""
        return self.bind(tools=list(map(convert_to_openai_tool, tools)), **settings)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **bound: Any,
    ) -> ChatResult:
        reply = self._next_reply(text_of(messages))
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, AIMessage):
            return ChatResult(generations=[ChatGeneration(message=reply.model_copy(deep=True))])
        if isinstance(reply, str):
            return chat_result(reply, model=self.model, finish_reason="stop")
        if isinstance(reply, tuple) and len(reply) == 2 and not isinstance(reply[1], str):
            token = {"token": reply[0], "logprob": reply[1]}
            logprobs = [{**token, "top_logprobs": [token]}]
            return chat_result(reply[0], model=self.model, finish_reason="stop", logprobs=logprobs)
        raise InvalidInput("A scripted reply is a string, an AIMessage, an exception or (text, logprob).")

    def _next_reply(self, prompt: str) -> Any:
        self._prompts.append(prompt)
        replies, turn_of = self.script, ""
        if isinstance(replies, Mapping):
            matching = [part for part in replies if part in prompt]
            if not matching:
                raise GuardError("The script has no reply to this prompt.")
            replies, turn_of = replies[max(matching, key=len)], prompt
        elif callable(replies):
            replies, turn_of = replies(prompt), prompt
        if not isinstance(replies, list) or not replies:
            return replies
        with _lock.get():
            self._turns[turn_of] += 1
            return replies[(self._turns[turn_of] - 1) % len(replies)]
