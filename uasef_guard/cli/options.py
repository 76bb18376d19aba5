"""The flags that set up a guard and a target, which several commands share."""

from pathlib import Path
from typing import Annotated, Any

from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from typer import Option

from uasef_guard.calibration.cases import Columns
from uasef_guard.cli import specs
from uasef_guard.conformal import ErrorRate, EscalationBudget, SafetyRecall, Target
from uasef_guard.core.errors import InvalidInput
from uasef_guard.guard.runnable import UASEFGuard

MODEL_HELP = f"{specs.MODEL_FORMS}. The object may be a guard or a guarded function."
Responses = Annotated[bool, Option("--responses", help="Use the Responses API, not Chat Completions.")]
System = Annotated[str | None, Option(help="A system prompt.")]
Timeout = Annotated[float | None, Option(help="Seconds for a round of calls; 120 if not given.")]
Signal = Annotated[str | None, Option(help=f"{specs.SIGNAL_FORMS}. The first is the default.")]
Helper = Annotated[list[str] | None, Option(help="A judge, or a second opinion (repeat for more).")]
NoTriggers = Annotated[bool, Option("--no-triggers", help="Turn off the medical trigger rules.")]
Grader = Annotated[
    str | None, Option(help="python:module:function that says if a draft is right, or as --match.")
]
Recall = Annotated[float | None, Option(help="Promise this safety recall; the default, at 0.95.")]
Rate = Annotated[float | None, Option(help="Promise this error rate among the answered.")]
Budget = Annotated[float | None, Option(help="Escalate this share of the traffic.")]
Confidence = Annotated[str | None, Option(help='0.9 if not given; "none" for on average.')]
GroupBy = Annotated[str | None, Option(help="A column whose values each get the promise.")]
Out = Annotated[Path, Option(file_okay=False, help="The folder for the reports.")]
Splits = Annotated[int, Option(help="Random splits by question.")]
Match = Annotated[str | None, Option(help=f"Compare answers by meaning: {specs.MEANING_FORMS}.")]
MaxCalls = Annotated[int | None, Option(help="Model calls in flight at most.")]
CallRate = Annotated[float | None, Option(help="Model calls to start in a second at most.")]
Concurrency = Annotated[int | None, Option(help="Cases at a time; 4, or 1 for a local model.")]
Planned = Annotated[
    int | None, Option(help="With --error-rate: the number of cases, fixed in advance, for a sharper test.")
]
Column = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=SOURCE",
        help="Where the cases keep a value: a column, a dotted path or a position (repeat for more).",
    ),
]
IncludeQuestions = Annotated[
    bool, Option("--include-questions", help="Keep the cases' questions in the saved calibration.")
]


def guard_of(
    model: str,
    base_url: str | None,
    responses: bool,
    temperature: float | None,
    max_tokens: int | None,
    **flags: Any,
) -> UASEFGuard[Any, Any]:
    """``flags`` are the others, which set up the guard."""
    api = "responses" if responses else None
    loaded = specs.load_model(model, base_url, api=api, temperature=temperature, max_tokens=max_tokens)
    if isinstance(guard := getattr(loaded, "guard", loaded), UASEFGuard):
        specs.refuse_flags(given(flags), "a guard, which is already set up")
        return guard
    helpers = [
        specs.load_model(h, base_url if h.startswith("openai:") else None) for h in flags["helper"] or ()
    ]
    match = specs.load_meaning(flags["match"], base_url) if flags["match"] else None
    return UASEFGuard(
        _with_system(flags["system"], loaded),
        specs.load_signal(flags["signal"] or "agreement", flags["samples"], helpers, match),
        triggers=not flags["no_triggers"],
        timeout=120 if flags["timeout"] is None else flags["timeout"],
        max_concurrency=flags["max_concurrency"],
        requests_per_second=flags["requests_per_second"],
    )


def columns_of(flags: list[str] | None) -> Columns | None:
    """A name that is given several times gets all its sources."""
    sources: dict[str, list[str]] = {}
    for flag in flags or ():
        name, equals, source = map(str.strip, flag.partition("="))
        if not (name and equals):
            raise InvalidInput("--column takes NAME=SOURCE, such as --column question=inputs.text.")
        sources.setdefault(name, []).extend([source] if source else [])
    return sources or None


def given(flags: dict[str, Any]) -> list[str]:
    return [name for name, value in flags.items() if value is not None and value is not False]


def _with_system(system: str | None, model: Any) -> Any:
    if system is None:
        return model
    chain = specs.with_prompt(ChatPromptTemplate([SystemMessage(system), ("human", "{question}")]), model)
    specs.refuse_flags(["system"] if chain is None else [], "a chain or a function")
    return chain


def target_of(
    recall: float | None,
    rate: float | None,
    budget: float | None,
    confidence: str | None,
    planned_cases: int | None = None,
) -> Target:
    if sum(value is not None for value in (recall, rate, budget)) > 1:
        raise InvalidInput("Give only one of --recall, --error-rate and --budget.")
    if rate is None and planned_cases is not None:
        raise InvalidInput("--planned-cases goes with --error-rate.")
    if budget is not None:
        specs.refuse_flags(["confidence"] if confidence else [], "--budget, which holds on average")
        return EscalationBudget(budget)
    try:
        sure: Any = None if str(confidence).lower() == "none" and confidence else float(confidence or 0.9)
    except ValueError:
        raise InvalidInput('--confidence must be a number such as 0.9, or "none".') from None
    if rate is None:
        return SafetyRecall(0.95 if recall is None else recall, sure)
    return ErrorRate(rate, sure, planned_cases=planned_cases)
