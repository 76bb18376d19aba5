"""The private parts of LangChain that we rely on. ``test_internals.py`` fails if they change."""

import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel

# LangChain's models report a 200 with a broken body as whatever built-in error these functions run into.
RESPONSE_READERS = (
    "_create_chat_result",
    "_construct_lc_result_from_responses_api",
    "_format_output",
    "_parse_response",
    "_response_to_result",
)


def listed_parameters(model: Any) -> Mapping[str, Any]:
    """The public ``asdict()`` gives these and the type too, but not every ``BaseLanguageModel`` has it."""
    return dict(model._identifying_params)  # noqa: SLF001


def model_type(model: Any) -> str:
    return str(model._llm_type)  # noqa: SLF001


def has_own_async(model: BaseChatModel) -> bool:
    return type(model)._agenerate is not BaseChatModel._agenerate  # noqa: SLF001


def uses_responses_api(model: Any, bound: Mapping[str, Any]) -> bool | None:
    """None if the model is not a ``ChatOpenAI``. Many settings besides ``use_responses_api`` turn it on."""
    decides = getattr(model, "_use_responses_api", None)
    return decides and bool(decides({**listed_parameters(model), **bound}))


def starting_model() -> Any:
    """From within a callback, the model that is starting its call, even if a function hides it.

    LangChain gives a callback only a description of the model. That description is cached, so a copy
    with another seed would show the original's seed.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        is_candidate = frame.f_globals.get("__name__", "").startswith("langchain_core.language_models")
        if is_candidate and isinstance(model := frame.f_locals.get("self"), BaseLanguageModel):
            return model
    return None
