"""What happens within one sample of a step, where middleware that is listed after the guard runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.tracers.context import register_configure_hook

from uasef_guard.agents.tool_rules import ToolRules
from uasef_guard.calling.hosted import hosted_tools
from uasef_guard.core.errors import InvalidInput

# Unlike the ambient config, this also reaches a tool's run() and a call that has callbacks of its own.
_sampling: ContextVar[BaseCallbackHandler | None] = ContextVar("uasef_sampling", default=None)
register_configure_hook(_sampling, inheritable=True)


class Sampling(BaseCallbackHandler):
    """Watches the calls of one sample.

    Attributes:
        prompt: What the last model was really sent; None if no model was asked.
    """

    raise_error = True
    run_inline = True

    def __init__(self, rules: ToolRules) -> None:
        self._rules = rules
        self.prompt: list[BaseMessage] | None = None
        self._error: BaseException | None = None
        self._refusal: InvalidInput | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises what middleware swallowed: its notice of a failure is the same in every sample."""
        token = _sampling.set(self)
        try:
            yield
        finally:
            _sampling.reset(token)
        if error := self._refusal or self._error:
            raise error

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        self.prompt, self._error = list(messages[0]), None
        try:
            self._rules.check_hosted(hosted_tools(serialized or {}, run.get("invocation_params") or {}))
        except InvalidInput as refusal:
            self._refusal = refusal
            raise

    def on_llm_error(self, error: BaseException, **run: Any) -> None:
        self._error = error

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        if (name := serialized.get("name")) not in self._rules.read_only:
            self._refusal = InvalidInput(
                f"Middleware would run the tool {name!r} in every sample. If it is harmless, name it in "
                "read_only=. If not, list that middleware before UASEFMiddleware."
            )
            raise self._refusal
