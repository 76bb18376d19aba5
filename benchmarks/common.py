"""What the benchmarks share: scoring through the guard, trials that may be unavailable, and their files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uasef_guard import NotEnoughData, RiskPolicy, SafetyRecall, UASEFGuard
from uasef_guard.calibration.cases import Cases
from uasef_guard.collect.scored_run import ScoredRun
from uasef_guard.conformal import Target
from uasef_guard.evaluation import sections
from uasef_guard.evaluation.evaluation import Evaluation, random_design
from uasef_guard.evaluation.report import Report, Table
from uasef_guard.evaluation.splits import random_splits
from uasef_guard.evaluation.trial import Trial
from uasef_guard.reply import Reply, Steps
from uasef_guard.storage import write_atomically

HEADLINE, DEFAULT = SafetyRecall(0.95, confidence=None), SafetyRecall(0.95)


@dataclass(frozen=True)
class Settings:
    out: Path
    splits: int
    seed: int

    @property
    def design(self) -> str:
        return random_design(self.splits, 0.5, self.seed)


class LookupDriver:
    """Runs the guard's procedure on functions that only look a reply up, and so need no threads."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def run(self, steps: Steps[Any], config: Any, deadline_per_round: bool = False) -> Any:
        replies = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value
            replies = [
                Reply((call.model or self.model)(getattr(call.input, "asked", call.input))) for call in calls
            ]


def score(
    guard: UASEFGuard, cases: Cases, run: Path | None = None, concurrency: int = 1, progress: bool = False
) -> ScoredRun:
    """The guard's scores and grades, as its calibration would collect them."""
    jobs = guard._jobs(cases, DEFAULT, None, None, None)
    collection = guard._collection(jobs, None, run, concurrency, progress, None)
    collection.collect()
    return collection.finish()


def trial_of(run: ScoredRun, target: Target, settings: Settings, **options: Any) -> Trial | str:
    """The trial, or why there is none."""
    splits = random_splits(run.cases, settings.splits, 0.5, settings.seed)
    try:
        return Trial(run, splits, target, RiskPolicy(), **options)
    except NotEnoughData as error:
        return str(error)


def comparison(trial: Trial | str, target: Target, subject: str) -> Table:
    title = f"{subject}: {sections.name_of_target(target)}"
    return (
        Table(title, [""], [], f"Unavailable. {trial}")
        if isinstance(trial, str)
        else sections.comparison(trial, title)
    )


def as_data(trial: Trial | str, settings: Settings) -> dict[str, Any]:
    return {"unavailable": trial} if isinstance(trial, str) else Evaluation(trial, settings.design).to_dict()


def publish(name: str, report: Report, data: dict[str, Any], settings: Settings) -> None:
    data = {
        "format": "uasef-benchmark",
        "version": 1,
        "name": name,
        **data,
        "cautions": list(report.cautions),
    }
    write_atomically(settings.out / f"{name}.json", json.dumps(data | {"design": settings.design}, indent=1))
    write_atomically(settings.out / f"{name}.html", report.as_html())
    print(f"{report.as_text()}\n\n{settings.design}\nWrote {settings.out / name}.json and .html.\n")
