"""All the measures of influence, side by side for each case of a run."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from uasef_guard.audit.cooks import cooks_distance
from uasef_guard.audit.influence import LeaveOneOut, Shapley, data_shapley, leave_one_out
from uasef_guard.audit.knn import knn_shapley
from uasef_guard.audit.subject import Subject
from uasef_guard.calibration.scored import Numbers
from uasef_guard.core.errors import NotEnoughData

_TEST_ROWS = 100


@dataclass(frozen=True)
class Influence:
    """Arrays with an entry for each calibration case. A measure that doesn't apply is None.

    Attributes:
        knn_shapley: How much a case helps to predict, from scores and text, which others need a human.
        cooks_distance: Its effect on a ``Fusion``'s weights. With several fusions, the largest effect.
    """

    leave_one_out: LeaveOneOut
    data_shapley: Shapley | None
    knn_shapley: Numbers | None
    cooks_distance: Numbers | None


def influence_of(subject: Subject, seed: int) -> Influence:
    calibration, shapley, distances = subject.calibration, None, None
    cases = calibration.rules.cases
    with suppress(NotEnoughData):
        shapley = data_shapley(calibration, seed=seed)
    rows = cases.one_of_each(cases.is_labelled)
    with suppress(NotEnoughData):
        if found := [cooks_distance(each[rows], cases.is_positive[rows]) for each in cases.readings.values()]:
            distances = np.zeros(len(cases))
            distances[rows] = np.max(found, axis=0)
    return Influence(leave_one_out(calibration), shapley, _knn_values(subject, seed), distances)


def _knn_values(subject: Subject, seed: int) -> Numbers | None:
    """Value each half of the cases on a sample of the other half that has both labels equally often."""
    cases, chance = subject.calibration.rules.cases, np.random.default_rng(seed)
    rows = chance.permutation(cases.one_of_each(cases.is_labelled))
    needing, fine = rows[cases.is_positive[rows]], rows[~cases.is_positive[rows]]
    if min(len(needing), len(fine)) < 2:
        return None
    columns = [scores / (np.nanstd(scores) or 1) for scores in cases.scores.values()]
    with suppress(NotEnoughData):
        columns.append(subject.texts.topics[: len(cases)])
    features, labels, values = np.column_stack(columns), cases.is_positive, np.zeros(len(cases))
    each = min(_TEST_ROWS, len(needing), len(fine)) // 2
    for half in (0, 1):
        train = chance.permutation(np.concatenate([needing[half::2], fine[half::2]]))
        test = np.concatenate([needing[1 - half :: 2][:each], fine[1 - half :: 2][:each]])
        values[train] = knn_shapley(features[train], labels[train], features[test], labels[test])
    return values
