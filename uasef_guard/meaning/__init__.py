"""Matching free-text answers by what they mean."""

from uasef_guard.meaning.conclusions import conclusion
from uasef_guard.meaning.matcher import Meaning

__all__ = ["Meaning", "conclusion"]
