"""The rest of the shift benchmark: novelty, drift, and what weighting costs in time."""

import csv
import io
import time
import warnings
from typing import Any

import numpy as np

from benchmarks.common import Settings
from uasef_guard import Calibration, SafetyRecall
from uasef_guard.datasets.fetch import fetch
from uasef_guard.evaluation.report import DASH, Cell, Table
from uasef_guard.monitor import DriftMonitor
from uasef_guard.shift import Similarity

NOTES = "abachaa/MTS-Dialog/Main-Dataset/MTS-Dialog-TrainingSet.csv"
# The novelty check was developed on the sections before this one.
FIRST_TEST_SECTION = 200
TARGET, STREAM = SafetyRecall(0.9, confidence=None), 10_000


def measure(pool: tuple[np.ndarray, ...], settings: Settings) -> tuple[dict[str, Any], list[Table]]:
    """The headline figures and the tables, from the exam, question, score and label of every case."""
    random, draws = np.random.default_rng(settings.seed), max(2, settings.splits // 10)
    flagged, alarms, times = (
        novelty(pool, random, max(1, draws // 4)),
        drift(pool, random, draws),
        timings(pool, random),
    )
    headline = {
        "notes_flagged": flagged["MTS-Dialog note sections"],
        "novelty_false_alarms": flagged["Other MedQA questions"],
        "drift_false_alarms": alarms["MedQA"][0],
        "drift_median_delay": alarms["PubMedQA"][1],
        "drift_alarms_on_medmcqa": alarms["MedMCQA"][0],
        "weighted_decision_ms": max(times.values()),
    }
    return headline, [
        Table(
            "Out of scope for half of MedQA, at 2% false alarms",
            ["Input", "Flagged"],
            [[name, Cell(f"{share:.1%}")] for name, share in flagged.items()],
            "MTS-Dialog is by Ben Abacha et al., under CC BY 4.0.",
        ),
        Table(
            "The drift monitor on scores, calibrated on MedQA, at a 1% chance of a false alarm",
            ["Traffic", f"Alarm within {STREAM:,}", "Median delay"],
            [
                [name, Cell(f"{share:.0%}"), Cell(f"{delay or DASH}")]
                for name, (share, delay) in alarms.items()
            ],
            f"{draws} streams each. Streams and calibrations of 600 are drawn from the exams with "
            "replacement.",
        ),
        Table(
            "What weighting adds to a decision, with 10,000 cases",
            ["Weights", "Median ms"],
            [[name, Cell(f"{ms:.2f}")] for name, ms in times.items()],
            "Exam questions, repeated under other numbers; half need a human.",
        ),
    ]


def novelty(pool: tuple[np.ndarray, ...], random: np.random.Generator, draws: int) -> dict[str, float]:
    exams, questions, scores, labels = pool
    sections = [row["section_text"] for row in csv.DictReader(io.StringIO(fetch(NOTES).decode("utf-8-sig")))]
    notes, shares = sections[FIRST_TEST_SECTION:], []
    for _ in range(draws):
        old, new = np.array_split(random.permutation(np.flatnonzero(exams == 0)), 2)
        # The options alone would give a note away.
        stems = np.array([question.split("\nA")[0] for question in questions], dtype=object)
        whole, bare = (
            Calibration.from_scores(scores[old], labels[old], TARGET, q[old]) for q in (questions, stems)
        )
        checks = {
            "Other MedQA questions": (whole, questions[new]),
            "MTS-Dialog note sections": (whole, notes),
            "… if the cases have no options": (bare, notes),
            "PubMedQA": (whole, questions[exams == 2]),
        }
        shares.append([np.mean(list(map(known.is_out_of_scope, texts))) for known, texts in checks.values()])
    return dict(zip(checks, np.mean(shares, axis=0).tolist(), strict=True))


def drift(pool: tuple[np.ndarray, ...], random: np.random.Generator, draws: int) -> dict[str, tuple]:
    """For each kind of traffic, the share of streams with an alarm, and the median delay."""
    exams, _, scores, labels = pool

    def drawn(exam: int, count: int) -> np.ndarray:
        return random.choice(np.flatnonzero(exams == exam), count)

    def delay(exam: int, before: int) -> float:
        old = drawn(0, 600)
        calibration = Calibration.from_scores(scores[old], labels[old], TARGET)
        monitor = DriftMonitor(
            0.01, lambda drift: None, calibration=calibration, seed=int(random.integers(2**32))
        )
        for score in scores[np.append(drawn(0, before), drawn(exam, STREAM))].tolist():
            monitor.observe(score)
            if monitor.alarm:
                return monitor.alarm.observations - before
        return np.inf

    streams = {
        "MedQA": (0, 0),
        "MedMCQA": (1, 0),
        "MedMCQA, after 1,000 of MedQA": (1, 1000),
        "PubMedQA": (2, 0),
    }
    delays = {name: np.array([delay(*stream) for _ in range(draws)]) for name, stream in streams.items()}
    return {
        name: (
            float(np.isfinite(each).mean()),
            round(median) if np.isfinite(median := np.median(each)) else None,
        )
        for name, each in delays.items()
    }


def timings(pool: tuple[np.ndarray, ...], random: np.random.Generator) -> dict[str, float]:
    exams, questions, _, _ = pool
    texts = [f"{number}. {question}" for number, question in enumerate(random.choice(questions, 10_000))]
    plain = Calibration.from_scores(random.random(10_000), np.arange(10_000) % 2 == 0, TARGET, texts)
    with warnings.catch_warnings(action="ignore"):
        reweighted = plain.reweighted(questions[exams == 2])

    def milliseconds(calibration: Calibration, similarity: Similarity | None = None) -> float:
        seconds = []
        for question in questions[:200]:
            started = time.perf_counter()
            calibration.should_escalate(0.5, question, similarity=similarity)
            seconds.append(time.perf_counter() - started)
        return 1000 * float(np.median(seconds))

    times = {by: milliseconds(plain, Similarity(by)) for by in ("jaccard", "tfidf", "bm25")}
    base = milliseconds(plain)
    return {name: ms - base for name, ms in (times | {"classifier": milliseconds(reweighted)}).items()}
