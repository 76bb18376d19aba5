"""``uasef reweight``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uasef_guard.calibration import Calibration
from uasef_guard.cli import options, specs
from uasef_guard.core.errors import InvalidInput

_CASES_HELP = "The calibration's run or case file. Needed only if its run has moved."


def reweight(
    calibration: Annotated[Path, Argument(exists=True, dir_okay=False, help="A saved calibration.")],
    questions: Annotated[Path, Argument(exists=True, dir_okay=False, help="A case file; labels optional.")],
    source: Annotated[str | None, Option(help="The name that this traffic's calls give as source.")] = None,
    by: Annotated[str | None, Option(help="python:module:object: embeddings, or a weight function.")] = None,
    out: Annotated[Path, Option(dir_okay=False, help="Where to save it.")] = Path("reweighted.json"),
    cases: Annotated[Path | None, Option(exists=True, dir_okay=False, help=_CASES_HELP)] = None,
    include_questions: options.IncludeQuestions = False,
    column: options.Column = None,
) -> None:
    """Fit a calibration to other traffic, from a random sample of its questions and with no model call."""
    if out.resolve() in {path.resolve() for path in (questions, cases) if path}:
        raise InvalidInput("--out would overwrite the questions. Name another file.")
    loaded = Calibration.load(calibration, questions=cases)
    if out.resolve() == calibration.resolve() and not include_questions and not cases:
        # The file that is overwritten may hold the only copy of the questions.
        include_questions = loaded.rules.cases.questions is not None
    columns = options.columns_of(column)
    result = loaded.reweighted(questions, source, by=by and specs.load_object(by), columns=columns)
    result.save(out, include_questions=include_questions)
    typer.echo(result)
    typer.echo(f"Saved {out}.", err=True)
