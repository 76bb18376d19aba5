"""A durable queue of escalations and spot checks for people to review. It needs the ``review`` extra."""

from importlib.util import find_spec

if not (find_spec("sqlalchemy") and find_spec("alembic")):
    raise ImportError('The review queue needs more packages: pip install "uasef-guard[review]"')

from uasef_guard.core.errors import QueueUnavailable
from uasef_guard.review.queue import ReviewQueue
from uasef_guard.review.tickets import AlreadyClaimed, ReviewTimeout, Ticket, UnknownTicket

__all__ = ["AlreadyClaimed", "QueueUnavailable", "ReviewQueue", "ReviewTimeout", "Ticket", "UnknownTicket"]
