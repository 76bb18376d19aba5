"""What a provider said in an error, wherever its client keeps that."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_CODE_KEYS = ("code", "Code", "type", "error_code", "quotaId")
_MESSAGE_KEYS = ("message", "Message", "error", "raw")
_STATUS_KEYS = ("HTTPStatusCode", "code")
_INNER_KEYS = ("error", "Error", "ResponseMetadata", "innererror", "details", "violations", "metadata")
_DEEPEST = 8
# A message may quote the whole prompt, and gives its cause first.
_LONGEST_MESSAGE = 2000


@dataclass(frozen=True, repr=False)
class Report:
    """An error's status, codes and message. It may hold a patient's text, so it is never shown or logged.

    Attributes:
        status: The HTTP status, or else the one in the body. None if neither is an error's.
        codes: In lower case, like ``message``.
    """

    status: int | None
    codes: frozenset[str]
    message: str

    @classmethod
    def of_error(cls, error: BaseException) -> "Report":
        response = getattr(error, "response", None)
        # These are the openai and anthropic clients', Google's, Ollama's and botocore's.
        bodies = [*(getattr(error, name, None) for name in ("body", "details", "error")), response]
        if all(body is None for body in bodies[:-1]) and response is not None:
            with suppress(Exception):
                bodies.append(response.json())
        own = {name: getattr(error, name, None) for name in ("code", "type", "message", "error")}
        statuses = [getattr(of, name, None) for of in (error, response) for name in ("status_code", "status")]
        return cls.of_body([own, *bodies], next(filter(_is_error_status, statuses), None))

    @classmethod
    def of_body(cls, body: Any, status: int | None = None) -> "Report":
        levels = list(_levels(body, _DEEPEST))

        def under(keys: tuple[str, ...]) -> list[Any]:
            return [level[key] for level in levels for key in keys if key in level]

        codes = {code.lower() for code in under(_CODE_KEYS) if isinstance(code, str)}
        # OpenRouter's moderation has no code of its own.
        if under(("flagged_input",)):
            codes.add("content_filter")
        messages = [text[:_LONGEST_MESSAGE] for text in under(_MESSAGE_KEYS) if isinstance(text, str)]
        status = status or next(filter(_is_error_status, under(_STATUS_KEYS)), None)
        return cls(status, frozenset(codes), "\n".join(messages).lower())


def _levels(body: Any, depth: int) -> Iterator[Mapping[str, Any]]:
    if depth and isinstance(body, list):
        for item in body:
            yield from _levels(item, depth - 1)
    elif depth and isinstance(body, Mapping):
        yield body
        for key in _INNER_KEYS:
            yield from _levels(body.get(key), depth - 1)


def _is_error_status(status: Any) -> bool:
    return isinstance(status, int) and 300 <= status < 600
