"""What to say when the cases can't support a target."""

import math
from fractions import Fraction

from uasef_guard.calibration.error_rate import fewest_cases
from uasef_guard.calibration.guarantees import percent
from uasef_guard.calibration.scored import WRONG, Rows, Scored
from uasef_guard.conformal import ErrorRate, SafetyRecall
from uasef_guard.conformal.ranks import cases_needed, exact
from uasef_guard.core.errors import NotEnoughData


def for_recall(cases: Scored, target: SafetyRecall, hazard: str, needed: int, found: int) -> NotEnoughData:
    sure = f"at {percent(target.confidence)} confidence" if target.confidence else "on average"
    kind = "that need a human" + ("" if list(cases.scores) == [WRONG] else f' as "{hazard}"')
    advice = (
        f"Add about {math.ceil(len(cases) * (needed - found) / found)} cases" if found else "Add such cases"
    )
    if target.confidence and (fewer := cases_needed(1 - exact(target.recall), None)) < needed:
        advice += f", or use SafetyRecall({target.recall}, confidence=None), which needs {fewer}"
    return NotEnoughData(
        f"{percent(target.recall)} safety recall {sure} needs {needed} cases {kind}; "
        f"these {len(cases)} hold {found}.{_what_counts(cases)} {advice}.",
        needed,
        found,
    )


def for_error_rate(cases: Scored, target: ErrorRate, rows: Rows) -> NotEnoughData:
    needed = fewest_cases(target)
    if len(rows) < needed:
        cause = (
            f"needs at least {needed} labelled cases that could be released; "
            f"these {len(cases)} hold {len(rows)}"
        )
    else:
        cause = (
            f"holds at no threshold that these {len(rows)} cases can certify: of the {needed} with the "
            f"lowest scores, {cases.may_be_positive[rows[:needed]].sum()} needed a human"
        )
    more = "Add cases" if target.planned_cases is None else "Leave out planned_cases and add cases"
    return NotEnoughData(
        f"An error rate of {percent(target.rate)} at {percent(target.confidence)} confidence {cause}."
        f"{_what_counts(cases)} {more}, allow a higher rate, or use a signal that separates better.",
        needed,
        len(rows),
    )


def for_budget(cases: Scored, alpha: Fraction, found: int) -> NotEnoughData:
    needed = max(1, cases_needed(alpha / len(cases.scores), None))
    return NotEnoughData(
        f"An escalation budget of {percent(alpha)} needs {needed} distinct cases with a score; "
        f"there are {found}.{_what_counts(cases)} Add {needed - found}; they need no labels.",
        needed,
        found,
    )


def _what_counts(cases: Scored) -> str:
    notes = {
        " Cases that share an id or a question count once.": cases.duplicates is not None,
        " Only those of the model that answered most count.": len(cases.lineups_by_use) > 1,
        " A fifth of the cases is set aside for the Fusion's weights.": cases.set_aside is not None,
        f" The grader couldn't tell for {cases.is_undecided.sum()}.": cases.is_undecided.any(),
    }
    return "".join(note for note, applies in notes.items() if applies)
