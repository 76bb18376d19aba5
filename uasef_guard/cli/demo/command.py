"""``uasef demo``."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from typer import Option

from uasef_guard.cli import specs
from uasef_guard.cli.demo import setup
from uasef_guard.cli.demo.prompt import MAX_TOKENS, PROMPT, questions
from uasef_guard.cli.demo.show import show
from uasef_guard.cli.review import DEFAULT_DB, open_queue
from uasef_guard.conformal import EscalationBudget
from uasef_guard.core.errors import GuardError, NotEnoughData
from uasef_guard.guard.runnable import UASEFGuard

_CPU_TORCH = "pip install torch --index-url https://download.pytorch.org/whl/cpu"


def demo(
    model: Annotated[str | None, Option(help=f"Your own model to calibrate: {specs.MODEL_FORMS}.")] = None,
    base_url: specs.BaseUrl = None,
    temperature: specs.Temperature = None,
    max_tokens: specs.MaxTokens = None,
    signal: Annotated[str | None, Option(help="For --model: agreement (the default) or logprob.")] = None,
    samples: specs.Samples = None,
    run: Annotated[Path | None, Option(dir_okay=False, help="For --model: a file to resume from.")] = None,
    count: Annotated[int, Option("--questions", min=1, max=60, help="How many questions to ask.")] = 20,
    db: Annotated[str, Option(help="The review queue that gets the escalations.")] = DEFAULT_DB,
    recorded: Annotated[bool, Option("--recorded", help="Replay answers even if torch is here.")] = False,
) -> None:
    """Watch a small model answer medical questions, and hand over those it may get wrong.

    The model runs live if the "local" extra is installed. Otherwise its recorded answers are replayed.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    is_live = model is not None or bool(not recorded and find_spec("torch") and find_spec("transformers"))
    if model is None:
        flags = {"base_url": base_url, "temperature": temperature, "max_tokens": max_tokens, "signal": signal}
        given = [k for k, value in (flags | {"samples": samples, "run": run}).items() if value is not None]
        specs.refuse_flags(given, "the demo's own model. Add --model")
        guard = _shipped_guard(is_live, console)
    else:
        specs.refuse_flags(["recorded"] if recorded else [], "your own model. Drop it or --model")
        scorer = specs.load_signal(signal or "agreement", samples)
        max_tokens = (max_tokens or MAX_TOKENS) if model.startswith("local:") else max_tokens
        loaded = specs.load_model(model, base_url, temperature=temperature, max_tokens=max_tokens)
        guard = UASEFGuard(specs.with_prompt(PROMPT, loaded) or loaded, scorer)
        _calibrate_live(guard, run, console)
    if escalated := [each for each in show(guard, questions("unseen")[:count], console) if each.escalated]:
        try:
            queue = open_queue(db, must_exist=False)
            for decision in escalated:
                queue.submit(decision.model_copy(update={"source": "demo"}), idempotency_key="demo")
            command = "uasef review" if db == DEFAULT_DB else "uasef review --db ..."
            console.print(f"The escalations are in {queue.database}. To review them, run: {command}")
        except GuardError as error:
            console.print(f"The escalations were not stored. {error}")
    if not is_live:
        console.print("\nThese answers were recorded. The live model takes several GB. In your clone, run:")
        console.print(f'  {_CPU_TORCH}  # no CUDA\n  pip install ".[local]"\n  uasef demo', soft_wrap=True)


def _shipped_guard(is_live: bool, console: Console) -> UASEFGuard[Any, Any]:
    guard = setup.recorded_guard()
    if is_live:
        console.print(f"Loading {setup.MODEL}, which takes several GB. To skip this, add --recorded.")
        guard = UASEFGuard(PROMPT | setup.live_model(), setup.SIGNAL, calibration=guard.calibration)
    else:
        console.print(f"Replaying recorded answers of {setup.MODEL} through a real guard.")
    console.rule("Calibrated on recorded answers")
    return guard


def _calibrate_live(guard: UASEFGuard[Any, Any], run: Path | None, console: Console) -> None:
    cases = questions("calibration")
    console.print(
        f"Calibrating on {len(cases)} questions: up to {len(cases) * guard.engine.scorer.draws:,} calls"
    )
    try:
        guard.calibrate(cases, setup.TARGET, run=run)
    except NotEnoughData as error:
        console.print(
            f"This model got only {error.found} gradable answers wrong, and a recall guarantee needs "
            f"{error.needed}. The demo escalates its most doubtful tenth instead, from the same answers."
        )
        guard.calibrate(cases, EscalationBudget(0.1), run=run, progress=False)
