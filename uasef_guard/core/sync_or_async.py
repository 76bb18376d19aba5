"""Writing a step once, as a coroutine. In a sync run it never suspends, and so needs no event loop."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Mode:
    is_async: bool

    async def call(
        self, blocking: Callable[..., T], awaiting: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any
    ) -> T:
        return await awaiting(*args, **kwargs) if self.is_async else blocking(*args, **kwargs)

    async def handle(self, handler: Callable[[Any], Any], request: Any) -> Any:
        """LangChain's handlers are of the run's own kind."""
        return await self.call(handler, handler, request)


SYNC, ASYNC = Mode(False), Mode(True)


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def finish(hook: Coroutine[Any, Any, T]) -> T:
    try:
        hook.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a sync hook suspended")
