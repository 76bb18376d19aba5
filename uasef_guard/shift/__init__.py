"""How like the calibration's cases a question is."""

from uasef_guard.shift.similarity import Similarity

__all__ = ["Similarity"]
