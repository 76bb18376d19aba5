"""One event for each decision."""

import logging
from typing import Any

import structlog

from uasef_guard.answers.values import plain
from uasef_guard.decision import Decision

_NAME = "uasef_guard"
_FIELDS = {
    "escalated",
    "reasons",
    "score",
    "threshold",
    "scores",
    "thresholds",
    "weighted_cp_used",
    "tier",
    "score_is_bound",
}
# Until its host configures it, structlog prints to standard output. So it goes through logging instead.
_through_logging = structlog.wrap_logger(
    logging.getLogger(_NAME),
    processors=[structlog.stdlib.filter_by_level, structlog.processors.JSONRenderer()],
    wrapper_class=structlog.stdlib.BoundLogger,
)


def log_decision(decision: Decision, seconds: float, with_text: bool) -> None:
    event: dict[str, Any] = decision.model_dump(mode="json", include=_FIELDS)
    event |= {
        "guarantee": decision.guarantee and decision.guarantee.statement,
        "calls": decision.calls,
        "tokens": decision.tokens,
        "seconds": round(seconds, 3),
    }
    if with_text:
        event |= {"question": decision.question, "draft": plain(decision.draft, lenient=True)}
    logger = structlog.get_logger(_NAME) if structlog.is_configured() else _through_logging
    logger.info("uasef_decision", **event)
