"""``uasef sweep`` and ``uasef compare``, which use a saved run to choose an α or a signal."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from uasef_guard import evaluation
from uasef_guard.cli import options
from uasef_guard.cli.options import Out, SavedRun, Seed, Splits
from uasef_guard.core.errors import InvalidInput
from uasef_guard.evaluation.entry import ALPHAS

_CALIBRATE_HELP = "Choose on a third of the cases, calibrate on the rest, and save the calibration here."


class Kind(StrEnum):
    RECALL = "recall"
    ERROR_RATE = "error-rate"
    BUDGET = "budget"


def sweep(
    run: SavedRun,
    target: Annotated[Kind, Option(help="The kind of target to choose α for.")] = Kind.RECALL,
    confidence: options.Confidence = None,
    alpha: Annotated[list[float] | None, Option(help=f"Each α to try; by default {ALPHAS}.")] = None,
    min_coverage: Annotated[float, Option(help="The lowest coverage to accept.")] = 0.95,
    max_escalation: Annotated[float, Option(help="The highest escalation rate to accept.")] = 0.15,
    weight: Annotated[float, Option(help="Utility is coverage − weight × escalation rate.")] = 2,
    splits: Splits = 200,
    seed: Seed = 0,
    out: Out = Path("results"),
) -> None:
    """Recommend an α for each specialty from a saved run, with no model call."""
    # The level is a placeholder, which each α replaces.
    recall, rate, budget = (0.5 if kind == target else None for kind in Kind)
    result = evaluation.sweep(
        run,
        options.TargetFlags(recall, rate, budget, confidence).target(),
        alphas=alpha or ALPHAS,
        min_coverage=min_coverage,
        max_escalation=max_escalation,
        weight=weight,
        splits=splits,
        seed=seed,
    )
    result.save(out)
    typer.echo(result)
    typer.echo(f"Wrote alpha_recommendations.json, pareto.png and sweep.html to {out}.", err=True)


def compare(
    run: SavedRun,
    target_flags: options.TargetFlags,
    calibrate: Annotated[Path | None, Option(dir_okay=False, help=_CALIBRATE_HELP)] = None,
    include_questions: options.IncludeQuestions = False,
    splits: Splits = 200,
    seed: Seed = 0,
    out: Out = Path("results"),
) -> None:
    """Say which signal and sample count to use, from a saved run, with no model call."""
    if calibrate and calibrate.resolve() == run.resolve():
        raise InvalidInput("--calibrate would overwrite the run. Name another file.")
    if include_questions and not calibrate:
        raise InvalidInput("--include-questions goes with --calibrate.")
    result = evaluation.compare(
        run, target_flags.target(), calibrate=bool(calibrate), splits=splits, seed=seed
    )
    result.save(out)
    typer.echo(result)
    if calibrate and result.calibration:
        result.calibration.save(calibrate, include_questions=include_questions)
        typer.echo(f"\n{result.calibration}")
    saved = f", and saved {calibrate}" if calibrate else ""
    typer.echo(f"Wrote comparison.json and comparison.html to {out}{saved}.", err=True)
