"""The one retry layer: transport failures only, honouring Retry-After, within the deadline."""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, wait_random_exponential

from uasef_guard.calling.failures import failure_of

_backoff = wait_random_exponential(multiplier=0.5, max=20)


def _is_transient(error: BaseException) -> bool:
    failure = failure_of(error)
    return failure is not None and failure.is_transport


def retry_policy(
    attempts: int, deadline: float, is_transient: Callable[[BaseException], bool] = _is_transient
) -> dict[str, Any]:
    """Arguments for tenacity's ``Retrying`` and ``AsyncRetrying``."""
    exhausted = stop_after_attempt(attempts)
    return {
        "retry": retry_if_exception(is_transient),
        "wait": _wait,
        "stop": lambda state: exhausted(state) or time.monotonic() + state.upcoming_sleep >= deadline,
        "reraise": True,
    }


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    headers = getattr(getattr(error, "response", None), "headers", {})
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(str(headers["retry-after"])).timestamp() - time.time())
    return _backoff(state)
