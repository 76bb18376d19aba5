"""``uasef calibrate``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from uasef_guard.cli import options, specs
from uasef_guard.core.errors import InvalidInput


def calibrate(
    cases: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, xlsx, JSON or JSON Lines.")
    ],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    column: options.Column = None,
    base_url: specs.BaseUrl = None,
    responses: options.Responses = False,
    system: options.System = None,
    temperature: specs.Temperature = None,
    max_tokens: specs.MaxTokens = None,
    timeout: options.Timeout = None,
    signal: options.Signal = None,
    samples: specs.Samples = None,
    helper: options.Helper = None,
    match: options.Match = None,
    no_triggers: options.NoTriggers = False,
    grader: options.Grader = None,
    concurrency: options.Concurrency = None,
    max_concurrency: options.MaxCalls = None,
    requests_per_second: options.CallRate = None,
    recall: options.Recall = None,
    error_rate: options.Rate = None,
    budget: options.Budget = None,
    confidence: options.Confidence = None,
    planned_cases: options.Planned = None,
    source: Annotated[str | None, Option(help="A name for where the cases come from.")] = None,
    group_by: options.GroupBy = None,
    out: Annotated[Path, Option(dir_okay=False, help="Where the calibration goes.")] = Path(
        "calibration.json"
    ),
    run: Annotated[
        Path | None, Option(dir_okay=False, help="Results so far; beside --out by default.")
    ] = None,
    include_questions: options.IncludeQuestions = False,
) -> None:
    """Run a model on labelled cases and save a calibration. Run it again to resume."""
    target = options.target_of(recall, error_rate, budget, confidence, planned_cases)
    run = run or out.with_suffix(".run.jsonl")
    if len({path.resolve() for path in (cases, out, run)}) < 3:
        raise InvalidInput("The cases, --out and --run must be three different files.")
    flags: dict[str, Any] = {
        "base_url": base_url,
        "responses": responses,
        "system": system,
        "timeout": timeout,
    }
    flags |= {"temperature": temperature, "max_tokens": max_tokens, "signal": signal, "samples": samples}
    flags |= {"helper": helper, "match": match, "no_triggers": no_triggers}
    flags |= {"max_concurrency": max_concurrency, "requests_per_second": requests_per_second}
    guard = options.guard_of(model, **flags)
    calibration = guard.calibrate(
        cases,
        target,
        grader=specs.load_grader(grader, base_url) if grader else None,
        columns=options.columns_of(column),
        run=run,
        source=source,
        group_by=group_by,
        concurrency=concurrency,
    )
    calibration.save(out, include_questions=include_questions)
    typer.echo(calibration)
    typer.echo(f"Saved {out}. The questions and the model's answers are in {run}.", err=True)
