"""How a guard looks to LangChain: one run for each call, with the types of the model that it wraps."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.utils import Input, Output


class Wrapper(Runnable[Input, Output]):
    _model: Any

    def invoke(self, input: Input, config: RunnableConfig | None = None, **context: Any) -> Output:
        """The model's answer, or the handler's.

        Args:
            input: What the model is given.
            config: LangChain's config. It may hold the context too, as in ``uasef_specialty``.
            **context: ``specialty``, ``scenario``, ``source``, ``group`` and ``idempotency_key``.

        Raises:
            Escalation: The question needs a human, and no handler resolved it.
        """
        return self._call_with_config(_call, input, config, answer=self._answer, context=context)

    async def ainvoke(self, input: Input, config: RunnableConfig | None = None, **context: Any) -> Output:
        """``invoke``, on the caller's event loop."""
        return await self._acall_with_config(_acall, input, config, answer=self._aanswer, context=context)

    @abstractmethod
    def _answer(self, input: Any, config: RunnableConfig, context: Any) -> Any: ...

    @abstractmethod
    async def _aanswer(self, input: Any, config: RunnableConfig, context: Any) -> Any: ...

    @property
    def InputType(self) -> Any:
        return self._model.InputType if isinstance(self._model, Runnable) else Any

    @property
    def OutputType(self) -> Any:
        return self._model.OutputType if isinstance(self._model, Runnable) else Any

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        if isinstance(self._model, Runnable):
            return self._model.get_input_schema(config)
        return super().get_input_schema(config)


def _signed(function: Callable[..., Any]) -> Any:
    """LangChain inspects the signature twice in every call, which takes longer than scoring."""
    vars(function)["__signature__"] = inspect.signature(function)
    return function


# Neither takes ``config``, which LangChain would then derive a second time.
@_signed
def _call(input: Any, answer: Any, context: Any) -> Any:
    return answer(input, var_child_runnable_config.get(), context)


@_signed
async def _acall(input: Any, answer: Any, context: Any) -> Any:
    return await answer(input, var_child_runnable_config.get(), context)
