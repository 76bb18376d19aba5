"""``uasef calibrate``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from typer import Option

from uasef_guard.cli import specs
from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall, Target
from uasef_guard.errors import InvalidInput
from uasef_guard.guard import UASEFGuard


def calibrate(
    cases: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, xlsx, JSON or JSON Lines.")
    ],
    model: Annotated[
        str, Option(help=f"{specs.MODEL_FORMS}. The object may be a guard or a guarded function.")
    ],
    base_url: specs.BaseUrl = None,
    responses: Annotated[
        bool, Option("--responses", help="Use the Responses API, not Chat Completions.")
    ] = False,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    temperature: specs.Temperature = None,
    max_tokens: specs.MaxTokens = None,
    timeout: Annotated[float | None, Option(help="Seconds for a round of calls; 120 if not given.")] = None,
    signal: Annotated[str | None, Option(help=f"{specs.SIGNAL_FORMS}. The first is the default.")] = None,
    samples: specs.Samples = None,
    helper: Annotated[
        list[str] | None, Option(help="A judge, or a second opinion (repeat for more).")
    ] = None,
    no_triggers: Annotated[bool, Option("--no-triggers", help="Turn off the medical trigger rules.")] = False,
    grader: Annotated[
        str | None, Option(help="python:module:function that says if a draft is right.")
    ] = None,
    recall: Annotated[float | None, Option(help="Promise this safety recall; the default, at 0.95.")] = None,
    error_rate: Annotated[float | None, Option(help="Promise this error rate among the answered.")] = None,
    budget: Annotated[float | None, Option(help="Escalate this share; needs no labels.")] = None,
    confidence: Annotated[str | None, Option(help='0.9 if not given; "none" for on average.')] = None,
    source: Annotated[str | None, Option(help="A name for where the cases come from.")] = None,
    out: Annotated[Path, Option(dir_okay=False, help="Where the calibration goes.")] = Path(
        "calibration.json"
    ),
    run: Annotated[
        Path | None, Option(dir_okay=False, help="Results so far; beside --out by default.")
    ] = None,
    no_questions: Annotated[bool, Option("--no-questions", help="Keep the questions out of --out.")] = False,
    concurrency: Annotated[int | None, Option(help="Cases at a time; 4, or 1 for a local model.")] = None,
) -> None:
    """Run a model on labelled cases and save a calibration. Run it again to resume."""
    target = _target(recall, error_rate, budget, confidence)
    run = run or out.with_suffix(".run.jsonl")
    if len({path.resolve() for path in (cases, out, run)}) < 3:
        raise InvalidInput("The cases, --out and --run must be three different files.")
    api = "responses" if responses else None
    loaded = specs.load_model(model, base_url, api=api, temperature=temperature, max_tokens=max_tokens)
    guard = getattr(loaded, "guard", loaded)
    if isinstance(guard, UASEFGuard):
        flags = {"system": system, "timeout": timeout, "signal": signal, "samples": samples, "helper": helper}
        given = [name for name, value in (flags | {"no_triggers": no_triggers}).items() if value]
        specs.refuse_flags(given, "a guard, which is already set up")
    else:
        helpers = [
            specs.load_model(each, base_url if each.startswith("openai:") else None) for each in helper or ()
        ]
        guard = UASEFGuard(
            _with_system(system, loaded),
            specs.load_signal(signal or "agreement", samples, helpers),
            triggers=not no_triggers,
            timeout=120 if timeout is None else timeout,
        )
    calibration = guard.calibrate(
        cases,
        target,
        grader=specs.load_object(grader) if grader else None,
        run=run,
        source=source,
        concurrency=concurrency,
    )
    calibration.save(out, include_questions=not no_questions)
    typer.echo(calibration)
    typer.echo(f"Saved {out}. The questions and the model's answers are in {run}.", err=True)


def _with_system(system: str | None, model: Any) -> Any:
    if system is None:
        return model
    chain = specs.with_prompt(ChatPromptTemplate([SystemMessage(system), ("human", "{question}")]), model)
    specs.refuse_flags(["system"] if chain is None else [], "a chain or a function")
    return chain


def _target(recall: float | None, rate: float | None, budget: float | None, confidence: str | None) -> Target:
    if sum(value is not None for value in (recall, rate, budget)) > 1:
        raise InvalidInput("Give only one of --recall, --error-rate and --budget.")
    if budget is not None:
        specs.refuse_flags(["confidence"] if confidence else [], "--budget, which holds on average")
        return EscalationBudget(budget)
    try:
        sure: Any = None if str(confidence).lower() == "none" and confidence else float(confidence or 0.9)
    except ValueError:
        raise InvalidInput('--confidence must be a number such as 0.9, or "none".') from None
    return SafetyRecall(0.95 if recall is None else recall, sure) if rate is None else ErrorRate(rate, sure)
