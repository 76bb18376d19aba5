"""``compare``: which signal to use, from the replies in one saved run."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uasef_guard.calibration.calibration import Calibration
from uasef_guard.calibration.thresholds import check_planned, check_target
from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.conformal import DEFAULT_TARGET, ErrorRate, EscalationBudget, SafetyRecall, Target
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import InvalidInput, NotEnoughData
from uasef_guard.core.storage import StrPath, write_atomically
from uasef_guard.engine.scorer import name_in_fingerprint
from uasef_guard.evaluation.evaluation import random_design
from uasef_guard.evaluation.measures import Measures
from uasef_guard.evaluation.report import DASH, Cell, Report, Table, percent_cell
from uasef_guard.evaluation.sections import COLUMNS, DEFINITIONS, name_of_target
from uasef_guard.evaluation.splits import random_splits
from uasef_guard.evaluation.trial import Trial
from uasef_guard.runs.scored_run import ScoredRun

FORMAT, VERSION = "uasef-comparison", 1
_CHOOSING_SHARE = 1 / 3
# A signal that makes more calls must be better by more than this.
_WORTH_PAYING_FOR = 0.01


class Candidate(Record):
    """How one signal does at the target, with triggers but without tiers.

    Attributes:
        review_load: The mean over splits. A split with too few cases for the target counts as 100%.
        calls: The mean number for one question, as is ``tokens``.
        measures: Over the splits that had enough cases. None if none had.
    """

    review_load: float
    calls: float
    tokens: float
    refused_splits: float
    measures: Measures | None


class Comparison:
    """The result of ``compare``. Print it for its table.

    Attributes:
        signals: By name, from the fewest calls to the most.
        best: The cheapest signal within one point of the lowest review load (for a budget, the best recall).
        calibration: The best signal's calibration, if ``calibrate=True`` was given.
    """

    def __init__(
        self, signals: dict[str, Candidate], target: Target, design: str, cautions: list[str]
    ) -> None:
        self.signals = dict(sorted(signals.items(), key=lambda item: (item[1].calls, item[1].review_load)))
        self.calibration: Calibration | None = None
        self._target, self._design, self._cautions = target, design, cautions
        costs = {name: self._cost(each) for name, each in self.signals.items() if each.measures}
        close = [name for name, cost in costs.items() if cost <= min(costs.values()) + _WORTH_PAYING_FOR]
        self.best = min(close, key=lambda name: (self.signals[name].calls, costs[name]))

    def _cost(self, candidate: Candidate) -> float:
        recall = candidate.measures and candidate.measures.safety_recall
        is_budget = isinstance(self._target, EscalationBudget)
        return 1 - recall.value if recall and is_budget else candidate.review_load

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON-like data."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "best": self.best,
            "target": name_of_target(self._target),
            "design": self._design,
            "cautions": self._cautions,
            "signals": {name: each.model_dump() for name, each in self.signals.items()},
        }

    def save(self, folder: StrPath) -> None:
        """Write ``comparison.json`` and ``comparison.html`` to ``folder``. Neither holds a question."""
        write_atomically(Path(folder, "comparison.json"), json.dumps(self.to_dict(), indent=1))
        write_atomically(Path(folder, "comparison.html"), self._report().as_html())

    def _report(self) -> Report:
        rows: list[list[str | Cell]] = []
        for name, each in self.signals.items():
            found = each.measures
            shares = (found.safety_recall, found.over_escalation) if found else (None, None)
            cost = Cell(f"{each.calls:.1f}"), Cell(f"{each.tokens:,.0f}" if each.tokens else DASH)
            load, refused = Cell(f"{each.review_load:.1%}"), Cell(f"{each.refused_splits:.0%}")
            rows.append([name, *cost, load, *map(percent_cell, shares), refused])
        columns = ["Signal", "Calls", "Tokens", "Review load", *COLUMNS[:2], "Splits refused"]
        note = "Calls and tokens are for one question. Rows with fewer second opinions use your first models."
        best, marked = self.signals[self.best], list(self.signals).index(self.best)
        table = Table(f"At {name_of_target(self._target)}", columns, rows, note, marked)
        cost_in_words = f"{best.review_load:.0%} goes to review, for {best.calls:.3g} calls a question"
        verdict = f"Use {self.best}: {cost_in_words}."
        return Report("Which signal to use", verdict, self._cautions, [table], [self._design, DEFINITIONS])

    def __str__(self) -> str:
        return f"{self._report().as_text()}\n\n{self._design}"


def compare(
    run: StrPath,
    target: Target = DEFAULT_TARGET,
    *,
    calibrate: bool = False,
    policy: RiskPolicy | None = None,
    splits: int = 200,
    seed: int = 0,
) -> Comparison:
    """Compare a run's signal with its parts, and with fewer samples. No model is called.

    Args:
        run: A run file from ``calibrate`` or ``evaluate``.
        target: The guarantee at which the signals' review loads and costs are compared.
        calibrate: Choose on a third of the questions, and calibrate the best signal on the rest.
        policy: The risk tiers for that calibration.
        splits: How many random splits to average over.
        seed: The seed for the splits.

    Raises:
        NotEnoughData: No signal can be calibrated on these cases.
    """
    scored, policy = ScoredRun.load(run).for_target(target), policy or RiskPolicy()
    if len(scored.cases.scores) > 1:
        raise InvalidInput(
            f"{run} has several hazards. To compare signals, record them as one Fusion([...])."
        )
    check_target(target, 1)
    others = {name: scored.under(name) for name in scored.labels.alternatives}
    runs = {name_in_fingerprint(scored.origin.setup): scored}
    runs |= {name: each for name, each in others.items() if each}
    cautions = []
    if lacking := [name for name in others if name not in runs]:
        cautions.append(
            "These would release drafts that the run's grader or judge never saw, and need runs of their "
            f"own: {'; '.join(lacking)}."
        )
    if not calibrate:
        cautions.append("Choosing and calibrating on the same cases weakens the guarantee. Use --calibrate.")
        measured = _measured(runs, target, 0.5, splits, seed)
        return Comparison(measured, target, random_design(splits, 0.5, seed), cautions)

    (parts,) = random_splits(scored.cases, 1, _CHOOSING_SHARE, seed)
    assert parts.calibration_rows is not None
    choosing, rest = parts.calibration_rows.tolist(), parts.test_rows.tolist()
    # A third of the cases is seldom enough for a confidence level, and choosing doesn't need one.
    easier = replace(target, confidence=None) if isinstance(target, SafetyRecall) else target
    thirds = {name: each.take(choosing) for name, each in runs.items()}
    measured = _measured(thirds, easier, 0.75, splits, seed)
    design = (
        f"{len(choosing):,} cases chose the signal, and the other {len(rest):,} calibrated it for "
        f"{name_of_target(target)}. The table shows the first part. {random_design(splits, 0.75, seed)}"
    )
    comparison = Comparison(measured, easier, design, cautions)
    winner = runs[comparison.best].take(rest)
    if isinstance(target, ErrorRate) and target.planned_cases:
        check_planned(target, len(scored.cases))
        target = replace(target, planned_cases=len(rest))
    try:
        comparison.calibration = Calibration(winner.cases, target, policy, winner.origin)
    except NotEnoughData as error:
        error.args = (f"A third of the questions chose {comparison.best}, and the rest fall short. {error}",)
        raise
    return comparison


def _measured(
    runs: dict[str, ScoredRun], target: Target, share: float, splits: int, seed: int
) -> dict[str, Candidate]:
    found = {}
    for name, run in runs.items():
        cost = np.mean([(result.calls, result.tokens) for result in run.results if result], axis=0)
        measures, kept = None, 0.0
        with suppress(NotEnoughData):
            trial = Trial(run, random_splits(run.cases, splits, share, seed), target, RiskPolicy())
            measures, kept = trial.measures("triggers"), trial.splits / splits
        answered = measures.answered.value if measures and measures.answered else 0
        found[name] = Candidate(
            review_load=1 - kept * answered,
            calls=cost[0],
            tokens=cost[1],
            refused_splits=1 - kept,
            measures=measures,
        )
    if not any(candidate.measures for candidate in found.values()):
        cases = next(iter(runs.values())).cases
        raise NotEnoughData(
            f"No signal reaches {name_of_target(target)} on {share:.0%} of the {len(cases)} cases that "
            f"choose, of which {cases.is_positive.sum()} need a human. Add cases, or ask for less."
        )
    return found
