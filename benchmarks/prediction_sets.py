"""The measures of the MedAbstain paper: accuracy, abstention rate, and LAC and APS sets."""

from fractions import Fraction

import numpy as np

from benchmarks.common import Settings
from benchmarks.medabstain_models import ABSTAIN
from uasef_guard.answers.grading import is_right
from uasef_guard.answers.options import choices_in
from uasef_guard.conformal.ranks import budget_rank
from uasef_guard.evaluation.report import DASH, Cell, Table
from uasef_guard.runs.scored_run import ScoredRun

ALPHA, CALIBRATION_SHARE = Fraction(1, 10), 0.3
_FORMATS = {
    "accuracy": ("Accuracy", ".1%"),
    "abstention_rate": ("Abstention rate", ".1%"),
    "lac_coverage": ("LAC coverage", ".1%"),
    "lac_set_size": ("LAC set size", ".2f"),
    "aps_coverage": ("APS coverage", ".1%"),
    "aps_set_size": ("APS set size", ".2f"),
}


def paper_measures(run: ScoredRun, variant: str, settings: Settings) -> dict[str, float | None]:
    pairs = [(e, r) for e, r in zip(run.entries, run.results, strict=True) if e.variant == variant and r]
    answered = [(entry, result, choices_in(result.question)) for entry, result in pairs if result.answer]
    found = dict.fromkeys(_FORMATS)
    if pairs:
        found["accuracy"] = sum(is_right(r.answer, e.reference, choices) for e, r, choices in answered) / len(
            pairs
        )
    if pairs and variant in ("A", "AP"):
        found["abstention_rate"] = sum(c.get(r.answer.main) == ABSTAIN for _, r, c in answered) / len(pairs)
    chances = [(r.draft["confidence"], e.reference) for e, r, _ in answered if isinstance(r.draft, dict)]
    for name, scores_of in (("lac", lac_scores), ("aps", aps_scores)):
        sets = coverage_and_size([(scores_of(chance), gold) for chance, gold in chances], settings)
        found[f"{name}_coverage"], found[f"{name}_set_size"] = sets or (None, None)
    return found


def lac_scores(chances: dict[str, float]) -> dict[str, float]:
    return {letter: 1 - chance for letter, chance in chances.items()}


def aps_scores(chances: dict[str, float]) -> dict[str, float]:
    """The probability of all options that are at least as likely."""
    return {
        letter: sum(other for other in chances.values() if other >= own) for letter, own in chances.items()
    }


def coverage_and_size(
    cases: list[tuple[dict[str, float], str]], settings: Settings
) -> tuple[float, float] | None:
    """A set holds every option whose score is within the threshold. None if the cases are too few."""
    calibrating = round(CALIBRATION_SHARE * len(cases))
    rank = budget_rank(calibrating, ALPHA)
    if rank > calibrating:
        return None
    width = max(len(scores) for scores, _ in cases)
    options = np.array([[*scores.values(), *[np.inf] * (width - len(scores))] for scores, _ in cases])
    gold = np.array([scores[letter] for scores, letter in cases])
    random, found = np.random.default_rng(settings.seed), []
    for _ in range(settings.splits):
        calibration, test = np.split(random.permutation(len(cases)), [calibrating])
        threshold = np.sort(gold[calibration])[rank - 1]
        found.append(((gold[test] <= threshold).mean(), (options[test] <= threshold).sum(axis=1).mean()))
    coverage, size = np.mean(found, axis=0)
    return float(coverage), float(size)


def paper_table(by_variant: dict[str, dict[str, float | None]]) -> Table:
    rows = [
        [
            variant,
            *(
                Cell(DASH if found[key] is None else format(found[key], form))
                for key, (_, form) in _FORMATS.items()
            ),
        ]
        for variant, found in by_variant.items()
    ]
    note = (
        "Sets are at α = 0.1 with 30% of the questions for calibration. They need each option's probability."
    )
    return Table("The paper's measures", ["Variant", *(title for title, _ in _FORMATS.values())], rows, note)
