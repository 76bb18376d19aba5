"""OpenAI, or any server that speaks its API."""

import asyncio
import os
import time
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from pydantic import ConfigDict, Field, PrivateAttr, SecretStr
from tenacity import AsyncRetrying, Retrying

from uasef_guard.calling.options import current_options
from uasef_guard.errors import InvalidInput
from uasef_guard.models.openai_wire import chat_request, read_response, responses_request
from uasef_guard.models.portable import Portable
from uasef_guard.models.retries import retry_policy
from uasef_guard.models.shared_request import SharedRequest

_REFUSED = ("n", "stream", "tools", "functions")


class OpenAIModel(Portable):
    """A text model behind the Chat Completions or the Responses API.

    It sends only the parameters that you or the signal ask for. For tool calls, use ``ChatOpenAI``.

    Args:
        base_url: A compatible server. The default is ``OPENAI_BASE_URL``, else OpenAI.
        api_key: The default is ``OPENAI_API_KEY``. A server given by ``base_url`` needs none.
        timeout: Seconds for all attempts together. A guard's deadline applies too.
        attempts: Requests at most, for time-outs, broken connections or bodies, 408, 409, 429 and 5xx.
        use_n: Get a guard's samples in one request, with ``n``, so that the prompt is paid for once. Choices
            that don't come are asked for singly. Some models reject ``n``, and Responses has none.
        client: Your own ``openai`` client, such as an ``AzureOpenAI``. Its retries are turned off.
        **parameters: Sent with each request, such as ``temperature=0.7`` or ``max_tokens=50``.
    """

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    model: str
    api: Literal["chat", "responses"] = "chat"
    base_url: str | None = Field(default=None, repr=False)
    api_key: SecretStr | None = Field(default=None, exclude=True)
    timeout: float = Field(default=120, gt=0)
    attempts: int = Field(default=3, ge=1)
    use_n: bool = False
    client: Any = Field(default=None, exclude=True, repr=False)
    parameters: dict[str, Any] = {}

    _ignores_n: bool = PrivateAttr(default=False)
    _sync_client: Any = PrivateAttr()
    _async_clients: dict[asyncio.AbstractEventLoop, Any] = PrivateAttr(default_factory=dict)

    def __init__(self, model: str, **settings: Any) -> None:
        import openai

        own = {name: settings.pop(name) for name in list(settings) if name in type(self).model_fields}
        own["parameters"] = _checked({**own.get("parameters", {}), **settings})
        super().__init__(**{"model": model, **own})
        if self.use_n and self.api != "chat":
            raise InvalidInput("The Responses API has no n. Leave out use_n.")
        if isinstance(self.client, openai.AsyncOpenAI):
            raise InvalidInput("Pass a sync client, such as openai.OpenAI(...). It serves async calls too.")
        self._sync_client = (self.client or openai.OpenAI(**self._connection())).with_options(max_retries=0)

    def _connection(self) -> dict[str, Any]:
        key = self.api_key.get_secret_value() if self.api_key else os.environ.get("OPENAI_API_KEY")
        has_server = self.base_url or os.environ.get("OPENAI_BASE_URL")
        return {
            "base_url": self.base_url,
            "api_key": key or ("none" if has_server else None),
            "max_retries": 0,
        }

    @property
    def _llm_type(self) -> str:
        return "uasef-openai"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model, **self.parameters}

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **bound: Any,
    ) -> ChatResult:
        request, deadline = self._request(messages, stop, bound), self._deadline()

        def ask(count: int) -> list[ChatResult]:
            def attempt() -> list[ChatResult]:
                return self._read(self._create(self._sync_client, request, count, deadline), count)

            return Retrying(**retry_policy(self.attempts, deadline))(attempt)

        if joined := self._join(request):
            shared, place = joined
            if place == 0:
                with shared.sending():
                    shared.choices.set_result(ask(shared.count))
            if place < len(choices := shared.choices.result()):
                return choices[place]
        return ask(1)[0]

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **bound: Any,
    ) -> ChatResult:
        if self.client is not None:
            return await super()._agenerate(messages, stop, run_manager, **bound)
        request, deadline = self._request(messages, stop, bound), self._deadline()

        async def ask(count: int) -> list[ChatResult]:
            async def attempt() -> list[ChatResult]:
                return self._read(await self._create(self._async_client(), request, count, deadline), count)

            return await AsyncRetrying(**retry_policy(self.attempts, deadline))(attempt)

        if joined := self._join(request):
            shared, place = joined
            if place == 0:
                with shared.sending():
                    shared.choices.set_result(await ask(shared.count))
            if place < len(choices := await asyncio.wrap_future(shared.choices)):
                return choices[place]
        return (await ask(1))[0]

    def _join(self, request: dict[str, Any]) -> tuple[SharedRequest, int] | None:
        if self.use_n and not self._ignores_n:
            return SharedRequest.join(str(self._sync_client.base_url), request)
        return None

    def _read(self, response: Any, count: int) -> list[ChatResult]:
        choices = read_response(response.content, self.api, self.model, count)
        if len(choices) == 1 < count:
            # Waiting for such a server's one choice would add a round trip to every decision.
            self._ignores_n = True
        return choices

    def _request(
        self, messages: list[BaseMessage], stop: list[str] | None, bound: dict[str, Any]
    ) -> dict[str, Any]:
        settings = {"model": self.model, **self.parameters, **_checked({**bound, "stop": stop})}
        build = chat_request if self.api == "chat" else responses_request
        return build(messages, settings, current_options().top_logprobs)

    def _deadline(self) -> float:
        own = time.monotonic() + self.timeout
        return min(own, current_options().deadline or own)

    def _create(self, client: Any, request: dict[str, Any], count: int, deadline: float) -> Any:
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError("The deadline passed before the request was sent.")
        resource = client.chat.completions if self.api == "chat" else client.responses
        return resource.with_raw_response.create(
            **request, **({"n": count} if count > 1 else {}), timeout=seconds
        )

    def _async_client(self) -> Any:
        """One for each event loop, since connections can't outlive theirs."""
        import openai

        loop = asyncio.get_running_loop()
        if loop not in self._async_clients:
            for closed in [other for other in list(self._async_clients) if other.is_closed()]:
                self._async_clients.pop(closed, None)
            self._async_clients[loop] = openai.AsyncOpenAI(**self._connection())
        return self._async_clients[loop]


def _checked(parameters: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in parameters.items() if value is not None}
    if refused := [name for name in _REFUSED if name in given]:
        raise InvalidInput(
            f"OpenAIModel doesn't take {refused[0]!r}: it sends one request for one whole text reply. "
            "Use Agreement(samples=...) for more replies, use_n=True to get them in one request, and "
            "ChatOpenAI for tools."
        )
    return given
