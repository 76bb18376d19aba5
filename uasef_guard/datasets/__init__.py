"""Public benchmarks and your own MIMIC-III notes, as cases for ``calibrate`` and ``evaluate``."""

from uasef_guard.datasets.mimic_notes import mimic
from uasef_guard.datasets.public import medabstain, medmcqa, medqa, pubmedqa, recorded_answers

__all__ = ["medabstain", "medmcqa", "medqa", "mimic", "pubmedqa", "recorded_answers"]
