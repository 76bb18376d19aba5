"""The review page and its JSON API."""

from uasef_guard.review.web.app import create_app

__all__ = ["create_app"]
