"""The calls that early stopping saves, with each decision checked against one that asks for everything."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import panel, recorded_samples
from benchmarks.common import HEADLINE, Settings, looking_up, on_every_core, publish, score
from uasef_guard import Calibration, RiskPolicy, UASEFGuard
from uasef_guard.calibration.scored import Names
from uasef_guard.evaluation.report import Cell, Report, Table
from uasef_guard.evaluation.splits import Split, random_splits
from uasef_guard.runs.scored_run import ScoredRun, typical_readings
from uasef_guard.signals import Agreement

# Each takes some milliseconds, so only a part of every test half is asked.
_ASKED_IN_A_SPLIT = 12
_SAMPLES = 20
PLANS = {
    "opinions": "GPT-4o on MedQA, 9 opinions",
    "opinions_fused": "… with Fusion",
    "samples": f"Recorded samples, {_SAMPLES}, vote",
    "samples_entropy": "… entropy",
}


def measured(plan: str, round_size: int, samples: Path | None, settings: Settings) -> dict[str, float]:
    if plan.startswith("opinions"):
        run, drafts = panel.scored("medqa", panel.LEAD, plan != "opinions"), 1

        def guard_of(**options) -> UASEFGuard:
            return looking_up(panel.guard_of("medqa", panel.LEAD, plan != "opinions", **options))
    else:
        signal = Agreement(_SAMPLES, "vote" if plan == "samples" else "entropy")
        guard_of, drafts = partial(recorded_samples.guard_of, samples, signal), 0
        run = score(guard_of(), recorded_samples.cases(samples), grader=recorded_samples.names_the_gold)
    random, outcomes = np.random.default_rng(settings.seed), []
    for split in random_splits(run.cases, settings.splits, 0.5, settings.seed):
        calibration = _calibration(run, split)
        full, early = (guard_of(calibration=calibration, early_stop=size) for size in (0, round_size))
        outcomes += [
            _both(run, row, full, early) for row in random.choice(split.test_rows, _ASKED_IN_A_SPLIT, False)
        ]
    found = dict(
        zip(("calls", "of", "rounds", "identical", "escalated"), np.mean(outcomes, axis=0), strict=True)
    )
    return found | {"calls": found["calls"] - drafts, "of": found["of"] - drafts, "decisions": len(outcomes)}


def _calibration(run: ScoredRun, split: Split) -> Calibration:
    """Without tiers, and with the order of asking learnt from this half alone."""
    cases = replace(split.calibration, specialties=Names.of_none(len(split.calibration)))
    typical = typical_readings(run.results[row] for row in split.calibration_rows)
    return Calibration(cases, HEADLINE, RiskPolicy(), run.origin.model_copy(update={"typical": typical}))


def _both(run: ScoredRun, row: int, full: UASEFGuard, early: UASEFGuard) -> tuple[float, ...]:
    before = early.driver.rounds
    whole, stopped = (guard.decide(run.results[row].question) for guard in (full, early))
    is_same = whole.escalated == stopped.escalated and (whole.escalated or whole.draft == stopped.draft)
    return stopped.calls, whole.calls, early.driver.rounds - before, is_same, whole.escalated


def run(settings: Settings, samples: Path | None) -> None:
    panel.recorded("medqa")
    plans = [(plan, 1) for plan in PLANS if samples or plan.startswith("opinions")]
    plans += [(plan, 3) for plan in ("opinions", "samples") if (plan, 1) in plans]
    found = on_every_core(partial(measured, samples=samples, settings=settings), plans)
    rows = [
        [
            PLANS[plan],
            Cell(str(size)),
            Cell(f"{each['calls']:.1f} of {each['of']:.0f}"),
            Cell(f"{each['calls'] / each['of']:.0%}"),
            Cell(f"{each['rounds']:.1f}"),
            Cell(f"{each['escalated']:.0%}"),
            Cell(f"{each['identical'] * each['decisions']:,.0f} of {each['decisions']:,}"),
        ]
        for (plan, size), each in found.items()
    ]
    columns = ["Signal", "Least round", "Calls", "Share", "Rounds", "Review load", "Identical decisions"]
    opinions, drawn = found["opinions", 1], found.get(("samples", 1))
    figures = {
        "opinions_asked": opinions["calls"],
        "share_of_samples": drawn and drawn["calls"] / drawn["of"],
    }
    verdict = f"At 95% recall on average, early stopping asked {opinions['calls']:.1f} of nine opinions."
    method = f"{settings.design} {_ASKED_IN_A_SPLIT} test questions of each are decided both ways."
    cautions = ["Every round waits for the one before, so a decision takes that many times as long."]
    cautions += [] if samples else ["Pass --samples FILE to measure Agreement too."]
    report = Report(
        "Early stopping", verdict, cautions, [Table("Calls for a question", columns, rows)], [method]
    )
    data = [{"signal": plan, "least_round": size, **each} for (plan, size), each in found.items()]
    publish("calls", report, {"headline": figures, "rows": data}, settings)
