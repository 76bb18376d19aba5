"""Find weak groups that no column names, in the manner of Domino (Eyuboglu et al., arXiv:2203.14960).

On half of the cases, a mixture model is fitted to the questions' vectors and their failures. Its clusters are
the candidates, along with groups that share a few related words. Membership depends on the text alone, so the
other half is a fair test of the best ones. Then the halves swap. Holm's correction covers all the tests.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from pydantic import Field

from uasef_guard.audit.significance import LEVEL, chance_for, holm
from uasef_guard.audit.subject import Subject
from uasef_guard.audit.text import Texts
from uasef_guard.calibration.scored import Mask, Numbers
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import NotEnoughData
from uasef_guard.evaluation.measures import Estimate, estimate

_CLUSTERS, _ROUNDS, _LOSS_WEIGHT = (6, 12, 24), 15, 3
_FEWEST_CASES, _FEWEST_LOSSES, _FEWEST_MEMBERS = 60, 6, 5
_CLUSTERS_TESTED, _SAME_SLICE = 2, 0.4
_MOST_WORDS, _LEAST_MERIT = 4, 4


class FoundSlice(Record):
    """A group of similar questions that fails more often than the rest.

    Attributes:
        loss: How its cases fail: they more often need a human (``error``), or are more often ``missed``.
        rate: The rate of that failure in the held-out half. ``rest`` is that of the half's other cases.
        p_value: From the held-out half, after Holm's correction.
        rows: Its cases in both halves. ``examples`` are the most typical of those that failed.
    """

    terms: list[str] = Field(repr=False)
    loss: Literal["error", "missed"]
    cases: int
    rate: Estimate
    rest: Estimate
    p_value: float
    rows: list[int] = Field(repr=False)
    examples: list[int]


def discover(subject: Subject, seed: int) -> list[FoundSlice]:
    subject.check_labelled()
    among, texts, chance = subject.independent, subject.texts, np.random.default_rng(seed)
    losses: dict[Any, Mask] = {"error": subject.cases.is_positive & subject.judged}
    if among.sum() < _FEWEST_CASES or (losses["error"] & among).sum() < _FEWEST_LOSSES:
        raise NotEnoughData(
            f"Finding slices takes {_FEWEST_CASES} distinct questions, of which {_FEWEST_LOSSES} need a "
            "human."
        )
    with suppress(NotEnoughData):
        losses["missed"] = subject.missed
    is_first = chance.random(len(among)) < 0.5
    tried = [
        (name, members, testing)
        for name, loss in losses.items()
        if (loss & among).sum() >= _FEWEST_LOSSES
        for finding, testing in ((among & is_first, among & ~is_first), (among & ~is_first, among & is_first))
        for members in _candidates(texts, loss, finding, chance)
    ]
    chances = holm([chance_for(members, losses[name], testing) for name, members, testing in tried])
    found: list[FoundSlice] = []
    for at in np.argsort(chances, kind="stable")[: np.count_nonzero(chances <= LEVEL)].tolist():
        name, members, testing = tried[at]
        members, loss = members & subject.judged, losses[name]
        if not any(_is_same(each.rows, members, loss) for each in found):
            failing = np.flatnonzero(members & loss)
            likeness = texts.topics[failing] @ texts.topics[members].mean(axis=0)
            found.append(
                FoundSlice(
                    terms=texts.terms(members),
                    loss=name,
                    cases=members.sum(),
                    rate=_rate(loss[members & testing]),
                    rest=_rate(loss[~members & testing]),
                    p_value=chances[at],
                    rows=np.flatnonzero(members).tolist(),
                    examples=failing[np.argsort(-likeness)[:3]].tolist(),
                )
            )
    return found


def _is_same(rows: list[int], members: Mask, loss: Mask) -> bool:
    """Whether either slice holds much of the other's losses."""
    fewer = min(loss[rows].sum(), (members & loss).sum())
    return bool((members & loss)[rows].sum() > _SAME_SLICE * fewer)


def _rate(losses: Mask) -> Estimate:
    return estimate([losses.mean()], len(losses))


def _candidates(texts: Texts, loss: Mask, finding: Mask, chance: np.random.Generator) -> Iterator[Mask]:
    """Yield the few most promising groups, judged only on the cases in ``finding``."""
    if finding.sum() < max(_CLUSTERS) or not 0 < (usual := loss[finding].mean()) < 1:
        return
    clusters = [
        cluster_of == cluster
        for count in _CLUSTERS
        for cluster_of in [_mixture(texts.topics, loss, finding, count, chance)]
        for cluster in range(count)
    ]
    sizes = np.array([(each & finding).sum() for each in clusters])
    losses = np.array([(each & finding & loss).sum() for each in clusters])
    for at in _best(losses, sizes, usual, _CLUSTERS_TESTED):
        yield clusters[at]
    yield from _by_words(texts, loss, finding)


def _by_words(texts: Texts, loss: Mask, finding: Mask) -> list[Mask]:
    """Return two groups: the cases with the best word, and those with it or a few related words."""
    members, steps = np.zeros(len(loss), dtype=bool), list[Mask]()
    while len(steps) < _MOST_WORDS and (left := finding & ~members).any():
        inside, sizes, losses = (
            each.astype(np.float32) @ texts.has_term for each in (members, left, left & loss)
        )
        is_related = inside >= np.maximum(3 * bool(steps), 2 * members.mean() * texts.frequencies)
        best = _best(losses * is_related, sizes, loss[left].mean(), 1, _LEAST_MERIT * bool(steps))
        if not best:
            break
        steps.append(members := members | (texts.has_term[:, best].toarray().ravel() > 0))
    return steps[:1] + steps[1:][-1:]


def _best(losses: Any, sizes: Any, usual: float, count: int, least: float = 0) -> list[int]:
    """Pick the groups with the strongest evidence (likelihood ratio) of a higher rate than usual."""
    from scipy.special import rel_entr

    merit = rel_entr(losses, sizes * usual) + rel_entr(sizes - losses, sizes * (1 - usual))
    merit = np.where((losses > sizes * usual) & (sizes >= _FEWEST_MEMBERS), merit, 0)
    return [int(at) for at in np.argsort(-merit, kind="stable")[:count] if merit[at] > least]


def _mixture(topics: Numbers, loss: Mask, finding: Mask, count: int, chance: np.random.Generator) -> Any:
    """Fit spherical Gaussians that each have a rate of loss, then assign every case by its text alone."""
    from scipy.special import softmax

    points, lost = topics[finding], loss[finding]
    # Half of the clusters start at a loss.
    at_losses = chance.choice(np.flatnonzero(lost), count // 2)
    starts = [*at_losses, *chance.choice(len(points), count - count // 2)]
    means, usual = points[starts], lost.mean()
    variance = max(float(points.var(axis=0).mean()), 1e-6)
    shares, rates = np.full(count, 1 / count), np.full(count, usual)

    def by_text(vectors: Numbers) -> Numbers:
        return np.asarray((vectors @ means.T - (means**2).sum(axis=1) / 2) / variance + np.log(shares))

    for _ in range(_ROUNDS):
        by_loss = np.where(lost[:, None], np.log(rates), np.log1p(-rates))
        weights = softmax(by_text(points) + _LOSS_WEIGHT * by_loss, axis=1).astype(points.dtype)
        sizes = weights.sum(axis=0) + 1
        means = (weights.T @ points + points.mean(axis=0)) / sizes[:, None]
        shares, rates = sizes / sizes.sum(), (lost @ weights + usual) / sizes
    return by_text(topics).argmax(axis=1)
