"""``uasef audit`` and ``uasef correct``."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uasef_guard.audit import Audit
from uasef_guard.audit.sheet import CORRECTED, corrected
from uasef_guard.cli import options, specs
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.storage import write_atomically


def audit(
    run: options.SavedRun,
    target_flags: options.TargetFlags,
    test: Annotated[Path | None, Option(exists=True, dir_okay=False, help="Another run to test on.")] = None,
    group_by: options.GroupBy = None,
    embeddings: Annotated[str | None, Option(help="python:module:object, to use instead of TF-IDF.")] = None,
    splits: options.Splits = 100,
    seed: options.Seed = 0,
    out: options.Out = Path("results"),
) -> None:
    """Show where the guard fails on a saved run, why, and which labels to fix. No model is called."""
    target = target_flags.target()
    vectors = specs.load_object(embeddings) if embeddings else None
    result = Audit(run, target, test=test, group_by=group_by, embeddings=vectors, splits=splits, seed=seed)
    result.save(out)
    typer.echo(result)
    typer.echo(f"Wrote the audit to {out}. Open audit.html to see the cases.", err=True)


def correct(
    cases: Annotated[Path, Argument(exists=True, dir_okay=False, help="The run's case file.")],
    sheet: Annotated[Path, Argument(exists=True, dir_okay=False, help="suspects.csv, filled in.")],
    out: Annotated[Path, Option(dir_okay=False, help="Where to write the cases.")] = Path("corrected.jsonl"),
    column: options.Column = None,
) -> None:
    """Write the cases again, with the references that a person has corrected in an audit's sheet."""
    if out.resolve() in (cases.resolve(), sheet.resolve()) or out.suffix.lower() != ".jsonl":
        raise InvalidInput("--out must be another file, whose name ends in .jsonl.")
    with suppress(OSError), out.open("rb") as file:
        if file.readline(100).startswith(b'{"format": "uasef-'):
            raise InvalidInput(f"{out} is a saved run or a recording. Name another file as --out.")
    rows, count = corrected(cases, sheet, options.columns_of(column))
    if not count:
        raise InvalidInput(f"{sheet} has no correction. Write the right answers in its column {CORRECTED}.")
    write_atomically(out, "".join(json.dumps(row, default=str) + "\n" for row in rows))
    advice = f"Calibrate on {out} with the same run file{', and without --column' if column else ''}."
    typer.echo(f"Corrected {count:,} of {len(rows):,} cases. {advice}")
