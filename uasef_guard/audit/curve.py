"""What more labels would save in review load."""

from collections.abc import Sequence

from uasef_guard.audit.slices import Slice, columns_of
from uasef_guard.audit.subject import Subject
from uasef_guard.calibration.projection import projected_load
from uasef_guard.calibration.scored import Mask
from uasef_guard.conformal import SafetyRecall
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import NotEnoughData

TIMES = (0.25, 0.5, 1, 2, 4, 8)
_SLICES = 4


class Point(Record):
    """``review_load`` is None if this many cases are too few for the guarantee."""

    times: float
    cases: int
    review_load: float | None


class Curve(Record):
    """The curve for all traffic, or for one slice's own traffic under a guarantee of its own."""

    column: str | None = None
    value: str | None = None
    points: list[Point]


def curves_of(subject: Subject, slices: Sequence[Slice]) -> list[Curve]:
    if not isinstance(subject.target, SafetyRecall):
        raise NotEnoughData("The learning curve is for SafetyRecall.")
    thresholds = subject.calibration.rules

    def points(among: Mask | None) -> list[Point]:
        count = subject.calibrating if among is None else among.sum()
        loads = {times: projected_load(thresholds, times, among) for times in TIMES}
        return [Point(times=n, cases=round(n * count), review_load=load) for n, load in loads.items()]

    curves, columns = [Curve(points=points(None))], columns_of(subject)
    for each in [each for each in slices if each.need_human][:_SLICES]:
        among = columns[each.column][0].where(each.value)[: subject.calibrating]
        curves.append(Curve(column=each.column, value=each.value, points=points(among)))
    return curves
