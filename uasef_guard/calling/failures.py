"""Which exceptions are a model's bad moment, and which are a bug or a wrong setting that must be raised."""

import json
import traceback

from langchain_core import exceptions as langchain
from pydantic import ValidationError

from uasef_guard.errors import GuardError
from uasef_guard.reply import Failure

_BY_TYPE: tuple[tuple[type[Exception], Failure], ...] = (
    (langchain.ContextOverflowError, Failure.TOO_LONG),
    (langchain.ModelRefusalError, Failure.REFUSED),
    (langchain.OutputParserException, Failure.UNPARSABLE),
    (langchain.ModelTimeoutError, Failure.TIMEOUT),
    (TimeoutError, Failure.TIMEOUT),
    (langchain.ModelConnectionError, Failure.UNAVAILABLE),
    (langchain.ModelRateLimitError, Failure.UNAVAILABLE),
    (langchain.ModelAPIError, Failure.UNAVAILABLE),
    (langchain.IncompleteStreamError, Failure.UNAVAILABLE),
    (ConnectionError, Failure.UNAVAILABLE),
)
# By name, since each provider's client and each HTTP library has its own copy of these.
_BY_NAME = {
    **dict.fromkeys(("APITimeoutError", "TimeoutException", "Timeout", "ReadTimeoutError"), Failure.TIMEOUT),
    **dict.fromkeys(("APIConnectionError", "NetworkError", "RemoteProtocolError"), Failure.UNAVAILABLE),
    **dict.fromkeys(("ConnectionError", "ClientConnectionError"), Failure.UNAVAILABLE),
    "APIResponseValidationError": Failure.UNAVAILABLE,
    "LengthFinishReasonError": Failure.TRUNCATED,
    "ContentFilterFinishReasonError": Failure.FILTERED,
    "OpenAIRefusalError": Failure.REFUSED,
}
_BY_CODE = {
    "content_filter": Failure.FILTERED,
    "content_policy_violation": Failure.FILTERED,
    "context_length_exceeded": Failure.TOO_LONG,
    "exceed_context_size_error": Failure.TOO_LONG,
    "insufficient_quota": None,
}
# ChatOpenAI reports a 200 with a broken body as whatever built-in error these functions run into.
_RESPONSE_READERS = ("_create_chat_result", "_construct_lc_result_from_responses_api")


def failure_of(error: BaseException) -> Failure | None:
    """The failure that this exception stands for; None if it should be raised."""
    if isinstance(error, GuardError):
        return None
    for code in (getattr(error, "code", None), getattr(error, "type", None)):
        if isinstance(code, str) and code in _BY_CODE:
            return _BY_CODE[code]
    known = [failure for kind, failure in _BY_TYPE if isinstance(error, kind)]
    known += [_BY_NAME[kind.__name__] for kind in type(error).__mro__ if kind.__name__ in _BY_NAME]
    if known:
        return known[0]
    status = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", None
    )
    if isinstance(status, int) and status >= 400:
        return Failure.UNAVAILABLE if status in (408, 409, 429) or status >= 500 else None
    return _failure_in_library(error)


def _failure_in_library(error: BaseException) -> Failure | None:
    frames = [
        (str(frame.f_globals.get("__name__")), frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, ValidationError | json.JSONDecodeError):
        if any(
            module.startswith(("openai.lib._parsing", "langchain_core.output_parsers"))
            for module, _ in frames
        ):
            return Failure.UNPARSABLE
        if isinstance(error, json.JSONDecodeError) and any(
            module.startswith("openai.") for module, _ in frames
        ):
            return Failure.UNAVAILABLE
    return Failure.UNAVAILABLE if any(function in _RESPONSE_READERS for _, function in frames) else None
