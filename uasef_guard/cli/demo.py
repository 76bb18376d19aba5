"""``uasef demo``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from typer import Option

from uasef_guard.cli import specs
from uasef_guard.cli.review import DEFAULT_DB, open_queue
from uasef_guard.conformal import EscalationBudget
from uasef_guard.decision import Decision
from uasef_guard.demo import setup
from uasef_guard.demo.prompt import MAX_TOKENS, PROMPT, questions
from uasef_guard.demo.show import ask
from uasef_guard.errors import GuardError, NotEnoughData
from uasef_guard.guard import UASEFGuard


def demo(
    model: Annotated[
        str | None, Option(help=f"Your own model, calibrated live: {specs.MODEL_FORMS}.")
    ] = None,
    base_url: specs.BaseUrl = None,
    temperature: specs.Temperature = None,
    max_tokens: specs.MaxTokens = None,
    signal: Annotated[str | None, Option(help="For --model: agreement (the default) or logprob.")] = None,
    samples: specs.Samples = None,
    run: Annotated[Path | None, Option(dir_okay=False, help="For --model: a file to resume from.")] = None,
    count: Annotated[int, Option("--questions", min=1, max=60, help="How many questions to ask.")] = 20,
    db: Annotated[str, Option(help="The review queue that gets the escalations.")] = DEFAULT_DB,
) -> None:
    """Watch a small local model answer medical questions, and hand over those it may get wrong."""
    console = Console(markup=False, highlight=False, emoji=False)
    if model is None:
        flags = {"base_url": base_url, "temperature": temperature, "max_tokens": max_tokens, "signal": signal}
        given = [
            name for name, value in (flags | {"samples": samples, "run": run}).items() if value is not None
        ]
        specs.refuse_flags(given, "the demo's recorded model. Add --model")
        guard = _shipped_guard(console)
    else:
        scorer = specs.load_signal(signal or "agreement", samples)
        if model.startswith("local:"):
            max_tokens = max_tokens or MAX_TOKENS
        loaded = specs.load_model(model, base_url, temperature=temperature, max_tokens=max_tokens)
        guard = UASEFGuard(specs.with_prompt(PROMPT, loaded) or loaded, scorer)
        _calibrate_live(guard, run, console)
    console.rule(f"{count} questions that the calibration has not seen")
    _leave_for_review(ask(guard, questions("unseen")[:count], console), db, console)


def _leave_for_review(decisions: Sequence[Decision], db: str, console: Console) -> None:
    if not (escalated := [decision for decision in decisions if decision.escalated]):
        return
    try:
        queue = open_queue(db, must_exist=False)
        for decision in escalated:
            queue.submit(decision.model_copy(update={"source": "demo"}), idempotency_key="demo")
    except GuardError as error:
        console.print(f"The escalations were not stored. {error}")
        return
    command = "uasef review" if db == DEFAULT_DB else "uasef review --db ..."
    console.print(f"The escalations are in {queue._database}. To work them as a clinician would: {command}")


def _shipped_guard(console: Console) -> UASEFGuard[Any, Any]:
    calibration = setup.recorded_guard().calibration
    console.rule("Calibrated on the model's recorded answers")
    console.print(str(calibration), soft_wrap=True)
    console.print(f"\nLoading {setup.MODEL}: a 3.4 GB download the first time, and about 8 GB of memory.")
    return UASEFGuard(PROMPT | setup.live_model(), setup.SIGNAL, calibration=calibration)


def _calibrate_live(guard: UASEFGuard[Any, Any], run: Path | None, console: Console) -> None:
    cases = questions("calibration")
    console.rule(
        f"Calibrating on {len(cases)} questions, in up to {len(cases) * guard._method.draws:,} calls"
    )
    try:
        guard.calibrate(cases, setup.TARGET, run=run)
    except NotEnoughData as error:
        console.print(
            f"This model got only {error.found} gradable answers wrong, and a recall promise needs "
            f"{error.needed}. The demo escalates its most doubtful tenth instead, from the same answers."
        )
        guard.calibrate(cases, EscalationBudget(0.1), run=run, progress=False)
    console.print(str(guard.calibration), soft_wrap=True)
