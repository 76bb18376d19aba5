"""Keeping LangChain's retries and fallbacks from handling an escalation."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda
from langchain_core.runnables.utils import Input, Output

from uasef_guard.errors import Escalation


class NeverRetried(Runnable[Input, Output]):
    """A Runnable whose escalations pass its retries and fallbacks, as do those of all that it derives."""

    def with_retry(self, **settings: Any) -> Runnable[Input, Output]:
        """Retries errors, and never an escalation."""
        return _released(_Holding(self).with_retry(**settings))

    def with_fallbacks(self, fallbacks: Sequence[Runnable[Input, Output]], **settings: Any) -> Any:
        """Falls back after errors, and never after an escalation. Only a guarded fallback is checked."""
        return _released(_Holding(self).with_fallbacks([_Holding(other) for other in fallbacks], **settings))

    def bind(self, **kwargs: Any) -> Runnable[Input, Output]:
        return RunnableBinding.bind(self._binding(), **kwargs)

    def with_config(self, config: RunnableConfig | None = None, **kwargs: Any) -> Runnable[Input, Output]:
        return RunnableBinding.with_config(self._binding(), config, **kwargs)

    def with_types(self, input_type: Any = None, output_type: Any = None) -> Runnable[Input, Output]:
        return RunnableBinding.with_types(self._binding(), input_type, output_type)

    def with_listeners(self, **listeners: Any) -> Runnable[Input, Output]:
        return RunnableBinding.with_listeners(self._binding(), **listeners)

    def with_alisteners(self, **listeners: Any) -> Runnable[Input, Output]:
        return _Binding(bound=super().with_alisteners(**listeners))

    def map(self) -> Runnable[Sequence[Input], list[Output]]:
        return _Binding(bound=super().map())

    def _binding(self) -> "_Binding[Input, Output]":
        return self if isinstance(self, _Binding) else _Binding(bound=self)


class _Binding(NeverRetried[Input, Output], RunnableBinding[Input, Output]):
    def __getattr__(self, name: str) -> Any:
        # RunnableBinding would hand decide() on to the guard without the bound specialty.
        attribute = super().__getattr__(name)
        if name not in ("decide", "adecide"):
            return attribute
        return lambda *args, **kwargs: attribute(*args, **{**self.kwargs, **kwargs})


class _Held:
    """An escalation dressed as a result, which no retry or fallback takes for a failure."""

    __slots__ = ("_escalation",)

    def __init__(self, escalation: Escalation) -> None:
        self._escalation = escalation

    def __repr__(self) -> str:
        return f"<{self._escalation}>"


class _Holding(Runnable[Any, Any]):
    def __init__(self, inner: Runnable[Any, Any]) -> None:
        self._inner = inner

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        try:
            return self._inner.invoke(input, config, **kwargs)
        except Escalation as escalation:
            return _Held(escalation)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        try:
            return await self._inner.ainvoke(input, config, **kwargs)
        except Escalation as escalation:
            return _Held(escalation)


def _release(result: Any) -> Any:
    if isinstance(result, _Held):
        raise result._escalation
    return result


def _released(holding: Runnable[Any, Any]) -> Runnable[Any, Any]:
    return _Binding(bound=holding | RunnableLambda(_release))
