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
            **context: ``specialty``, ``scenario``, ``source``, ``group`` and ``idempotency_key``.

        Raises:
            Escalation: The question needs a human, and no handler resolved it.
        """
        return self._call_with_config(_call, input, config, wrapper=self, context=context)

    async def ainvoke(self, input: Input, config: RunnableConfig | None = None, **context: Any) -> Output:
        return await self._acall_with_config(_acall, input, config, wrapper=self, context=context)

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
def _call(input: Any, wrapper: Any, context: Any) -> Any:
    return wrapper._answer(input, var_child_runnable_config.get(), context)


@_signed
async def _acall(input: Any, wrapper: Any, context: Any) -> Any:
    return await wrapper._aanswer(input, var_child_runnable_config.get(), context)
