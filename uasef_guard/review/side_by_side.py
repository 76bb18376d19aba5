"""An old calibration beside the one that audits gave."""

from uasef_guard.calibration import Calibration
from uasef_guard.evaluation.report import DASH, Cell, Report, Table
from uasef_guard.evaluation.sections import name_of_target
from uasef_guard.review.overview import Share
from uasef_guard.review.recalibration import Recalibration, time_of


def report(old: Calibration | None, result: Recalibration) -> Report:
    new, sample = result.new, result.sample
    cases = new.rules.cases
    needing = cases.is_positive & cases.has_score
    served, would = (
        [each.decision.escalated for each in sample],
        new.rules.escalated(cases) | cases.triggered,
    )
    columns = [_facts(old, new), _facts(new, new)]
    for column, escalated in zip(columns, (served, would.tolist()), strict=True):
        column["Safety recall on the audits"] = _cell(
            [e for e, n in zip(escalated, needing, strict=True) if n]
        )
        column["Review load on the audits"] = _cell(escalated)
    note = (
        "Old is what the guard did at the time, and a fair test. New is measured on its own cases, so its "
        "promise is the better guide. Small print is a 95% interval."
    )
    return Report(
        "Recalibration",
        f"{len(sample):,} random audits, from {time_of(sample[0].at)} to {time_of(sample[-1].at)}.",
        [f"{count:,} other marked tickets {cause}." for cause, count in result.passed_over.items()],
        [Table("", ["", "Old", "New"], [[name, *(c[name] for c in columns)] for name in columns[0]], note)],
        [],
    )


def _facts(calibration: Calibration | None, new: Calibration) -> dict[str, Cell]:
    thresholds = [
        f"Threshold, {hazard}" if len(new.thresholds) > 1 else "Threshold" for hazard in new.thresholds
    ]
    names = ["Target", "Cases", "… that need a human", *thresholds]
    if calibration is None:
        return dict.fromkeys(names, Cell(DASH))
    cases, found = calibration.rules.cases, map(calibration.thresholds.get, new.thresholds)
    texts = [name_of_target(calibration.target), f"{len(cases):,}", f"{cases.is_positive.sum():,}"]
    texts += [DASH if threshold is None else f"{threshold:.4g}" for threshold in found]
    return dict(zip(names, map(Cell, texts), strict=True))


def _cell(flags: list[bool]) -> Cell:
    share = Share.among(flags)
    return (
        Cell(f"{share.count / share.of:.1%}", f"{100 * share.low:.0f}–{100 * share.high:.0f}")
        if share
        else Cell(DASH)
    )
