"""How each case of a calibration affects the pooled threshold, and so the review load.

Every case keeps its hash-based tie-break and its fused score. Loads are measured on all the cases, before
tiers. Where cases share an id or a question, the one that calibration counts stands for them all.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from uasef_guard.calibration import Calibration
from uasef_guard.calibration.error_rate import highest_certified
from uasef_guard.calibration.scored import Numbers, Rows
from uasef_guard.calibration.thresholds import Ladder, Rule, Thresholds
from uasef_guard.conformal import ErrorRate, SafetyRecall
from uasef_guard.conformal.cutoff import Cutoff
from uasef_guard.conformal.ranks import budget_rank, exact, recall_rank
from uasef_guard.core.errors import InvalidInput, NotEnoughData

_NONE = -1
_STEPS, _FEWEST_ORDERS, _MOST_ORDERS = 1_000_000, 100, 2000


@dataclass(frozen=True)
class LeaveOneOut:
    """The calibration without each case in turn.

    Attributes:
        thresholds: For each hazard. NaN where too few cases would be left, and everything would escalate.
        load_change: The review load without the case, minus the load with it.
    """

    thresholds: dict[str, Numbers]
    load_change: Numbers


@dataclass(frozen=True)
class Shapley:
    """Each case's contribution to the share answered. A value far below the others' costs reviews."""

    values: Numbers
    standard_errors: Numbers


def leave_one_out(calibration: Calibration) -> LeaveOneOut:
    """Compute the thresholds and review load of ``calibration`` without each case. It is exact and fast."""
    thresholds = _thresholds_of(calibration)
    cases, pooled = thresholds.cases, thresholds.pooled
    setters = np.column_stack([_setters_without_each(thresholds, hazard) for hazard in cases.scores])
    kinds, kind_of = np.unique(setters, axis=0, return_inverse=True)

    def load(rows: Rows) -> float:
        cutoffs = {
            hazard: None if row == _NONE or cutoff is None else replace(cutoff, key=cases.key(hazard, row))
            for (hazard, cutoff), row in zip(pooled.cutoffs.items(), rows.tolist(), strict=True)
        }
        return float((Rule(cutoffs, None).escalated(cases) | cases.triggered).mean())

    found = {
        hazard: np.where(rows == _NONE, np.nan, scores[rows])
        for (hazard, scores), rows in zip(cases.scores.items(), setters.T, strict=True)
    }
    now = (pooled.escalated(cases) | cases.triggered).mean()
    return LeaveOneOut(found, np.array(list(map(load, kinds)))[kind_of] - now)


def data_shapley(calibration: Calibration, permutations: int | None = None, seed: int = 0) -> Shapley:
    """Estimate each case's mean effect over random orders (Data Shapley; Ghorbani and Zou 2019).

    A subset of cases is worth the share that its threshold would answer, or nothing if it is too small to
    give a threshold. With several hazards, each is valued while the others' thresholds stay fixed.

    Args:
        calibration: One for ``SafetyRecall`` or ``EscalationBudget``.
        permutations: How many random orders. By default 100 to 2,000, with fewer for more cases.
        seed: The seed for the orders.
    """
    thresholds = _thresholds_of(calibration)
    if isinstance(thresholds.target, ErrorRate):
        raise NotEnoughData("Data Shapley is for SafetyRecall and EscalationBudget, and not for ErrorRate.")
    if permutations is not None and (type(permutations) is not int or permutations < 2):
        raise InvalidInput("permutations must be a whole number from 2.")
    chance = np.random.default_rng(seed)
    values, variances = np.zeros((2, len(thresholds.cases)))
    for hazard in thresholds.cases.scores:
        ladder = next(each for each in thresholds.pooled.ladders if each.hazard == hazard)
        rows, rank_of = ladder.rows, _ranking(thresholds)
        ranks = [rank_of(count) for count in range(1, len(rows) + 1)]
        # The last entry is the worth of having no threshold.
        worth = np.append(_answered(thresholds, ladder.hazard, rows), 0)
        orders = permutations or int(np.clip(_STEPS // len(rows), _FEWEST_ORDERS, _MOST_ORDERS))
        sums, squares = np.zeros((2, len(rows)))
        for _ in range(orders):
            order = chance.permutation(len(rows))
            gains = np.diff(worth[list(_running(order.tolist(), ranks))], prepend=0)
            sums[order] += gains
            squares[order] += gains**2
        values[rows] += sums / orders
        variances[rows] += np.maximum(squares - sums**2 / orders, 0) / (orders - 1) / orders
    return Shapley(values, np.sqrt(variances))


def _thresholds_of(calibration: Calibration) -> Thresholds:
    if not isinstance(calibration, Calibration):
        raise InvalidInput("This takes a Calibration. For a file, use Calibration.load(path).")
    return calibration.rules


def _ranking(thresholds: Thresholds) -> Callable[[int], int]:
    """Return a function from a number of cases to the threshold's rank among them, or 0 if none."""
    target = thresholds.target
    if isinstance(target, SafetyRecall):
        return lambda count: recall_rank(count, 1 - exact(target.recall), thresholds.delta(target))
    alpha = thresholds.pooled.ladders[0].alpha
    return lambda count: rank if (rank := budget_rank(count, alpha)) <= count else 0


def _setters_without_each(thresholds: Thresholds, hazard: str) -> Rows:
    """For each case, the row whose key would be the threshold without it."""
    cases, target = thresholds.cases, thresholds.target
    if isinstance(target, ErrorRate):
        return _error_rate_setters(thresholds, hazard, target)
    ladders = [each for each in thresholds.pooled.ladders if each.hazard == hazard]
    found = np.array([_setters(thresholds, ladder) for ladder in ladders])
    places = np.argsort(cases.ascending(hazard, np.arange(len(cases))))[found]
    binding = places.argmin(axis=0) if isinstance(target, SafetyRecall) else places.argmax(axis=0)
    return np.where((found == _NONE).any(axis=0), _NONE, found[binding, np.arange(len(cases))])


def _setters(thresholds: Thresholds, ladder: Ladder) -> Rows:
    cases, rows, rank_of = thresholds.cases, ladder.rows, _ranking(thresholds)
    supports = cases.is_positive[rows] | (not isinstance(thresholds.target, SafetyRecall))
    rank = rank_of(int(supports.sum()))
    ranks = np.where(supports, rank_of(int(supports.sum()) - 1), rank)
    return _without_each(np.full(len(cases), rows[rank - 1]), rows, ranks)


def _error_rate_setters(thresholds: Thresholds, hazard: str, target: ErrorRate) -> Rows:
    """Find each case's threshold by bisection, instead of refitting for each.

    Among cases with the same label, the number released is monotone in the score of the case left out. So if
    both ends of a range give the same number, all cases between them do. With tied scores that is nearly
    always so.
    """
    cases, samples = thresholds.cases, [view.releasable(hazard) for view in thresholds.views]
    rows = cases.ascending(hazard, np.unique(np.concatenate(samples)))

    @cache
    def released_without(place: int) -> int:
        setter = highest_certified(cases, [each[each != rows[place]] for each in samples], target)
        return 0 if setter is None else int(np.flatnonzero(np.delete(rows, place) == setter)[0]) + 1

    ranks = np.zeros(len(rows), dtype=np.intp)
    stretches = [np.flatnonzero(cases.may_be_positive[rows] == label) for label in (False, True)]
    while stretches:
        places = stretches.pop()
        if len(places) and released_without(places[0]) == released_without(places[-1]):
            ranks[places] = released_without(places[0])
        elif len(places):
            stretches += np.array_split(places, 2)
    setters = np.full(len(cases), highest_certified(cases, samples, target))
    return _without_each(setters, rows, ranks)


def _without_each(setters: Rows, rows: Rows, ranks: Rows) -> Rows:
    """For each of the ascending ``rows``, fill in the row that has the given rank once it is left out."""
    setters[rows] = np.where(ranks > 0, rows[ranks - 1 + (np.arange(len(rows)) < ranks)], _NONE)
    return setters


def _answered(thresholds: Thresholds, hazard: str, setters: Rows) -> Numbers:
    """The share answered if each of these rows set the hazard's threshold."""
    cases, cutoff = thresholds.cases, thresholds.pooled.cutoffs[hazard]
    assert isinstance(cutoff, Cutoff)
    others = Rule({name: each for name, each in thresholds.pooled.cutoffs.items() if name != hazard}, None)
    is_free = ~(others.escalated(cases) | cases.triggered)
    rows = cases.ascending(hazard, np.flatnonzero(cases.has_score))
    cuts, level = np.append(0, cases.cuts(hazard, rows)), np.zeros(len(cases), dtype=np.intp)
    level[rows] = np.searchsorted(cuts, np.arange(len(rows)), "right")
    below = np.append(0, is_free[rows].cumsum())
    return np.asarray(below[cuts[level[setters] - cutoff.escalates_equal]] / len(cases))


def _running(places: list[int], ranks: list[int]) -> Iterator[int]:
    """After each case is added, yield the place of the one that sets the threshold. Ranks never fall."""
    lower: list[int] = []
    upper: list[int] = []
    for place, rank in zip(places, ranks, strict=True):
        heapq.heappush(upper, -heapq.heappushpop(lower, -place))
        while len(lower) < rank:
            heapq.heappush(lower, -heapq.heappop(upper))
        yield -lower[0] if rank else _NONE
