"""Sorting exceptions into failures of the model, which escalate, and bugs or wrong settings, which raise.

An error about one question escalates that question. An outage escalates too, and may be tried again. An error
that every question would meet until someone acts, such as a wrong key or a spent quota, is raised.
"""

import json
import re
import traceback
from collections.abc import Mapping
from typing import Any

from langchain_core import exceptions as langchain
from pydantic import BaseModel, ValidationError

from uasef_guard.calling.client_internals import OLLAMA_STREAM_READER, PARSERS
from uasef_guard.calling.error_reports import Report
from uasef_guard.calling.langchain_internals import RESPONSE_READERS
from uasef_guard.core.calls import Failure
from uasef_guard.core.errors import GuardError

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


def _table(words: Mapping[Failure, str]) -> dict[str, Failure]:
    return {word: failure for failure, listed in words.items() for word in listed.split()}


# By name, since each provider's client and each HTTP library has its own copy of these.
_BY_NAME = _table(
    {
        Failure.TIMEOUT: "APITimeoutError TimeoutException Timeout ReadTimeoutError ModelTimeoutException",
        Failure.UNAVAILABLE: """APIConnectionError ConnectionError ClientConnectionError NetworkError
            ConnectionClosedError RemoteProtocolError ChunkedEncodingError ClientPayloadError
            ResponseStreamingError IncompleteReadError DecodingError APIResponseValidationError
            UnknownApiResponseError ResponseParserError ModelErrorException ModelStreamErrorException""",
        Failure.TRUNCATED: "LengthFinishReasonError",
        Failure.TOO_LONG: "ContextWindowExceededError",
        Failure.FILTERED: "ContentFilterFinishReasonError ContentPolicyViolationError",
        Failure.REFUSED: "OpenAIRefusalError",
    }
)
_BY_CODE = _table(
    {
        Failure.FILTERED: """content_filter content_policy_violation image_content_policy_violation
            invalid_prompt bio_policy cyber_policy misalignment_policy_violation moderation_blocked
            responsibleaipolicyviolation data_inspection_failed""",
        Failure.TOO_LONG: """context_length_exceeded exceed_context_size_error string_above_max_length
            request_too_large""",
        Failure.BAD_ATTACHMENT: """invalid_image invalid_image_format invalid_base64_image invalid_image_url
            invalid_image_mode image_too_large image_too_small image_file_too_large image_parse_error
            unsupported_image_media_type empty_image_file failed_to_download_image image_file_not_found""",
    }
)
# Many servers give every bad request the same code. Only the message tells these from a wrong setting.
_BY_WORDS = {
    Failure.TOO_LONG: re.compile(
        r"maximum (context|model|prompt) length|(prompt|input|request) (is )?too (long|large)"
        r"|(exceed|longer than|greater than).{0,40}context (length|window|size|limit)|too many input tokens"
        r"|input token count.{0,40}exceeds|`inputs` (tokens|must have less than)|reduce the length of the"
    ),
    Failure.FILTERED: re.compile(r"content (filter(ing)?|management) (policy|being)|content exists risk"),
    Failure.BAD_ATTACHMENT: re.compile(r"(could not|unable to) process (input )?image|image exceeds"),
    Failure.UNPARSABLE: re.compile(r"model produced invalid sequence|error parsing tool call"),
}
# Providers send these with the status of throttling, but waiting a moment doesn't help.
_SPENT_CODE = re.compile(r"insufficient_quota|(spend|usage|hard)_limit|credit_balance|billing|budget|perday")
_SPENT_WORDS = re.compile(
    r"insufficient_quota|spend_limit_reached|spend(ing)? (cap|limit)|reached your.{0,20} usage limit"
    r"|credits are depleted|too many tokens per day|perday"
)
# The codes of a wrong setting. An error inside a 200 has no status to tell it by.
_WRONG_SETTING = re.compile(r"authentication|permission|invalid_(api_key|request)|not_found|validationexc")
_ERRORS_INSIDE_A_200 = {
    ("openai", "APIError"),
    ("anthropic", "APIError"),
    ("ollama", "ResponseError"),
    ("botocore", "EventStreamError"),
}
_CLIENTS = ("openai.", "anthropic.", "ollama.", "google.genai.")
_PARSERS = (*PARSERS, "langchain_core.output_parsers")
_EMPTY_STREAM = re.compile(
    r"No (data received from Ollama stream|generations found in stream|generation chunks)"
)


def failure_of(error: BaseException) -> Failure | None:
    """The failure that this exception stands for; None if it should be raised."""
    if isinstance(error, GuardError):
        return None
    # LangChain's wrapper of Google's errors keeps only their words.
    is_wrapper = type(error).__module__.startswith("langchain") and error.__cause__ is not None
    report = Report.of_error(error.__cause__ if is_wrapper and error.__cause__ else error)
    if _is_spent(report):
        return None
    if known := _about_the_question(report) or _by_class(error):
        return known
    if report.status or any(
        (kind.__module__.partition(".")[0], kind.__name__) in _ERRORS_INSIDE_A_200
        for kind in type(error).__mro__
    ):
        return _outage(report)
    return _failure_in_library(error)


def failure_in(body: Any) -> Failure | None:
    """The failure that an error object inside a 200 stands for; None if it should be raised."""
    report = Report.of_body(body)
    return None if _is_spent(report) else _about_the_question(report) or _outage(report)


def _is_spent(report: Report) -> bool:
    by_words = report.status == 429 and _SPENT_WORDS.search(report.message)
    return bool(by_words) or any(map(_SPENT_CODE.search, report.codes))


def _about_the_question(report: Report) -> Failure | None:
    if by_code := [failure for code, failure in _BY_CODE.items() if code in report.codes]:
        return by_code[0]
    if report.status == 413:
        return Failure.TOO_LONG
    if report.status in (401, 404):
        return None
    return next((failure for failure, words in _BY_WORDS.items() if words.search(report.message)), None)


def _by_class(error: BaseException) -> Failure | None:
    known = [failure for kind, failure in _BY_TYPE if isinstance(error, kind)]
    known += [_BY_NAME[kind.__name__] for kind in type(error).__mro__ if kind.__name__ in _BY_NAME]
    return known[0] if known else None


def _outage(report: Report) -> Failure | None:
    if report.status is None:
        return None if any(map(_WRONG_SETTING.search, report.codes)) else Failure.UNAVAILABLE
    return Failure.UNAVAILABLE if report.status in (408, 409, 429) or report.status >= 500 else None


def _failure_in_library(error: BaseException) -> Failure | None:
    frames = [
        (str(frame.f_globals.get("__name__")), frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    is_misread = isinstance(error, ValidationError | json.JSONDecodeError)
    if is_misread and any(module.startswith(_PARSERS) for module, _ in frames):
        return Failure.UNPARSABLE
    if isinstance(error, json.JSONDecodeError) and any(module.startswith(_CLIENTS) for module, _ in frames):
        return Failure.UNAVAILABLE
    if isinstance(error, ValidationError | AttributeError) and OLLAMA_STREAM_READER in frames:
        return Failure.UNAVAILABLE
    said = error.args[0] if error.args else None
    if any(module.startswith("langchain") and name in RESPONSE_READERS for module, name in frames):
        # ChatOpenAI raises the body's error object as the argument of a ValueError.
        return failure_in({"error": dict(said) if isinstance(said, BaseModel) else said})
    return Failure.UNAVAILABLE if isinstance(said, str) and _EMPTY_STREAM.match(said) else None
