"""Reading the answer out of a reply, and deciding whether two answers agree."""

from uasef_guard.answers.answer import Answer
from uasef_guard.answers.extraction import extract_answer, same_answer

__all__ = ["Answer", "extract_answer", "same_answer"]
