"""``uasef reweight``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uasef_guard.calibration import Calibration
from uasef_guard.cli import specs
from uasef_guard.errors import InvalidInput


def reweight(
    calibration: Annotated[Path, Argument(exists=True, dir_okay=False, help="One that has its questions.")],
    questions: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A case file, with no need of labels.")
    ],
    source: Annotated[str | None, Option(help="The traffic's name, which its calls will give.")] = None,
    by: Annotated[str | None, Option(help="python:module:object: embeddings, or a weight function.")] = None,
    out: Annotated[Path, Option(dir_okay=False, help="Where the result goes.")] = Path("reweighted.json"),
    no_questions: Annotated[bool, Option("--no-questions", help="Keep the questions out of --out.")] = False,
) -> None:
    """Fit a calibration to other traffic, from a random sample of its questions and with no model call."""
    if out.resolve() == questions.resolve() or (no_questions and out.resolve() == calibration.resolve()):
        raise InvalidInput("--out would overwrite the questions. Name another file.")
    result = Calibration.load(calibration).reweighted(questions, source, by=by and specs.load_object(by))
    result.save(out, include_questions=not no_questions)
    typer.echo(result)
    typer.echo(f"Saved {out}.", err=True)
