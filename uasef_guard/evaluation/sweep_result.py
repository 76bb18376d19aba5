"""The result of ``sweep``."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uasef_guard.conformal import Target
from uasef_guard.core.storage import StrPath, write_atomically
from uasef_guard.evaluation import plots
from uasef_guard.evaluation.alphas import ALL, Limits, Point, Recommendation
from uasef_guard.evaluation.report import DASH, Block, Cell, Figure, Report, Table, percent_cell
from uasef_guard.evaluation.sections import DEFINITIONS

FORMAT, VERSION = "uasef-alpha-recommendations", 1
_MAX_PANELS = 40
_RULES = {1: "within both limits", 2: "escalates too much", 3: "meets no constraints"}


class Sweep:
    """The result of ``sweep``. Print it for its table.

    Attributes:
        recommendations: By specialty, and under ``all`` for one α over all traffic.
    """

    def __init__(
        self, recommendations: dict[str, Recommendation], limits: Limits, target: Target, design: str
    ) -> None:
        self.recommendations = recommendations
        self._limits, self._target, self._design = limits, target, design

    def to_dict(self) -> dict[str, Any]:
        """Return the recommendations as JSON-like data."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "target": {
                "kind": type(self._target).__name__,
                "confidence": getattr(self._target, "confidence", None),
            },
            "limits": self._limits.model_dump(),
            "design": self._design,
            "recommendations": {name: each.model_dump() for name, each in self.recommendations.items()},
        }

    def save(self, folder: StrPath) -> None:
        """Write ``alpha_recommendations.json``, ``pareto.png`` and ``sweep.html`` to ``folder``.

        None of them holds a question.
        """
        curves = {
            name: [
                (p.alpha, p.escalation_rate or 0, p.coverage or 0, p.alpha == each.alpha)
                for p in each.points
                if p.available
            ]
            for name, each in list(self.recommendations.items())[:_MAX_PANELS]
        }
        png = plots.pareto(curves, self._limits.min_coverage, self._limits.max_escalation)
        note = "Measured on the cases used for choosing. Up and left is better."
        figure = Figure("Coverage against escalation rate", png, note)
        write_atomically(Path(folder, "alpha_recommendations.json"), json.dumps(self.to_dict(), indent=1))
        write_atomically(Path(folder, "sweep.html"), self._report([figure]).as_html())
        Path(folder, "pareto.png").write_bytes(png)

    def _report(self, figures: Sequence[Block] = ()) -> Report:
        limits, everyone = self._limits, self.recommendations[ALL]
        wanted = f"{limits.min_coverage:.0%} coverage with at most {limits.max_escalation:.0%} escalated"
        specialties = [each for name, each in self.recommendations.items() if name != ALL]
        meeting = sum(each.meets_constraints for each in specialties)
        met = f" Of {len(specialties)} specialties, {meeting} reach that."
        outcome = "gives" if everyone.meets_constraints else "comes closest, but no α gives"
        verdict = f"Over all traffic, α = {everyone.alpha} {outcome} {wanted}.{met if specialties else ''}"
        caution = "An α is guaranteed within a specialty only if the specialty has enough cases of its own."
        blocks = [self._chosen(), *figures, self._grid()]
        cautions = [caution] if specialties else []
        return Report("Which α to use", verdict, cautions, blocks, [self._design, DEFINITIONS])

    def _chosen(self) -> Table:
        rows: list[list[str | Cell]] = []
        for name, each in self.recommendations.items():
            held = each.held_out
            shares = (held.coverage, held.answered, held.over_escalation) if held else (None,) * 3
            counts = (Cell(f"{n:,}") for n in (held.cases, held.need_human)) if held else [Cell(DASH)] * 2
            alpha, status = Cell(f"{each.alpha or DASH}"), _RULES.get(each.rule or 0, "unavailable")
            rows.append([name, alpha, status, *counts, *map(percent_cell, shares)])
        columns = ["Specialty", "α", "When chosen", "Held-out cases", "Need a human"]
        columns += ["Coverage", "Answered", "Over-escalation"]
        return Table("The chosen α, on held-out cases", columns, rows)

    def _grid(self) -> Table:
        def cell(p: Point) -> Cell:
            return Cell(f"{p.coverage:.0%} / {p.escalation_rate:.0%}" if p.available else "unavailable")

        found = self.recommendations
        rows: list[list[str | Cell]] = [[name, *map(cell, each.points)] for name, each in found.items()]
        columns = ["Specialty", *(f"α = {point.alpha:g}" for point in found[ALL].points)]
        title = "Coverage / escalation rate, on the cases used for choosing"
        return Table(title, columns, rows, "Unavailable: too few cases.")

    def __str__(self) -> str:
        return self._report().as_text()
