"""Asking a guard unseen questions, and showing each verdict as it comes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from uasef_guard.answers import extract_answer
from uasef_guard.answers.grading import is_right
from uasef_guard.answers.values import plain, printable
from uasef_guard.decision import Decision
from uasef_guard.guard import UASEFGuard

_LABEL = len("ESCALATED  ")


def ask(guard: UASEFGuard[Any, Any], cases: Sequence[Mapping[str, Any]], console: Console) -> list[Decision]:
    decisions = []
    tally: Counter[tuple[bool, bool]] = Counter()
    for case in cases:
        decision = guard.decide(case["question"], specialty=case["specialty"])
        decisions.append(decision)
        answer = extract_answer(plain(decision.draft, lenient=True))
        right = answer is not None and is_right(answer, case["reference"], None)
        tally[decision.escalated, right] += 1
        _show(decision, right, case["reference"][0], console)
    escalated, wrong = tally[True, True] + tally[True, False], tally[True, False] + tally[False, False]
    console.print(
        f"\nAnswered {len(cases) - escalated} of {len(cases)}, of which {tally[False, False]} wrong. "
        f"Escalated {escalated}, which caught {tally[True, False]} of the {wrong} wrong drafts.",
        style="bold",
    )
    console.print(
        "So few questions illustrate the promise and don't test it. The references are model-labelled, "
        "and a draft counts as right only if it matches one. This is not medical advice."
    )
    return decisions


def _show(decision: Decision, right: bool, reference: str, console: Console) -> None:
    verdict = ("ESCALATED", "bold yellow") if decision.escalated else ("ANSWERED", "bold green")
    console.print(Text.assemble((verdict[0].ljust(_LABEL), verdict[1]), decision.question))
    draft = printable(str(plain(decision.draft, lenient=True) or "(no reply)"))[:200]
    grade = ("right", "green") if right else (f"wrong, the reference is {reference}", "red")
    lines = [Text.assemble("Held back: " if decision.escalated else "", (draft, "bold"), " (", grade, ")")]
    lines += [
        Text(printable(f"{f.reason}: {f.detail} {', '.join(f.words)}"), "dim") for f in decision.findings
    ]
    for line in lines:
        console.print(Padding.indent(line, _LABEL))
