"""Show a calibration, and a guard's decisions on unseen questions, at any width of terminal."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from uasef_guard.answers import extract_answer
from uasef_guard.answers.grading import is_right
from uasef_guard.answers.values import plain, printable
from uasef_guard.core.decision import Decision
from uasef_guard.guard.runnable import UASEFGuard


def show(guard: UASEFGuard[Any, Any], cases: Sequence[Mapping[str, Any]], console: Console) -> list[Decision]:
    """Print the guard's calibration, each decision as it is made, and a tally. Return the decisions."""
    for title, text in re.findall(r"(?m)^(\S.*?)  +(.*(?:\n .*)*)", str(guard.calibration)):
        console.print(_row(Text(title), Text(" ".join(text.split()))))
    console.rule("Questions it has not seen")
    decisions, tally = [], Counter[tuple[bool, bool | None]]()
    for case in cases:
        decisions.append(decision := guard.decide(case["question"], specialty=case["specialty"]))
        answer, expected = extract_answer(plain(decision.draft, lenient=True)), case["reference"]
        right = None if decision.score is None else answer is not None and is_right(answer, expected, None)
        tally[decision.escalated, right] += 1
        console.print(_verdict(decision, right, expected[0]))
    escalated, wrong = sum(each.escalated for each in decisions), tally[True, False] + tally[False, False]
    console.print(
        f"\nAnswered {len(cases) - escalated} of {len(cases)}, of which {tally[False, False]} wrong. "
        f"Escalated {escalated}, which caught {tally[True, False]} of the {wrong} wrong drafts.",
        style="bold",
    )
    console.print(
        "These few questions illustrate the guarantee and don't test it. The references are model-labelled, "
        "and a draft counts as right only if it matches one. This is not medical advice.\n"
    )
    return decisions


def _verdict(decision: Decision, right: bool | None, reference: str) -> Table:
    label = Text("ESCALATED", "bold yellow") if decision.escalated else Text("ANSWERED", "bold green")
    draft = printable(str(plain(decision.draft, lenient=True) or "(no reply)"))[:200]
    grade = ("right", "green") if right else (f"wrong, the reference is {reference}", "red")
    grade = ("not graded", "dim") if right is None else grade
    answer = Text.assemble("Held back: " if decision.escalated else "", (draft, "bold"), " (", grade, ")")
    why = [Text(printable(f"{f.reason}: {f.detail} {', '.join(f.words)}"), "dim") for f in decision.findings]
    return _row(label, Text(decision.question), answer, *why)


def _row(label: Text, *lines: Text) -> Table:
    row = Table.grid(Column(width=13), Column(overflow="fold", ratio=1), expand=True)
    row.add_row(label, Text("\n").join(lines))
    return row
