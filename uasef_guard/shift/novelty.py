"""A conformal check for a question unlike any that was calibrated.

Half of the cases show what is usual. The other half, as new to that as the traffic is, set the limit.
"""

from collections.abc import Sequence

import numpy as np

from uasef_guard.answers.vectors import Bag, Numbers, frequencies, look_up
from uasef_guard.conformal.ranks import budget_rank, cases_needed, exact
from uasef_guard.core.errors import InvalidInput, NotEnoughData

_WAYS = ("has words that they seldom have", "lacks words that they usually have", "is longer", "is shorter")
_USUAL_FROM, _LEAST_SPREAD = 0.05, 0.01


def check_rate(rate: object) -> None:
    if not isinstance(rate, float) or not 1e-6 <= rate <= 0.5:
        raise InvalidInput(f"The rate of false alarms must be above 0 and at most 0.5, not {rate!r}.")


class Novelty:
    """From distinct questions, in an order that has nothing to do with their text."""

    def __init__(self, questions: Sequence[str], false_alarm_rate: float) -> None:
        bags, rate = list(map(Bag.of, questions)), exact(false_alarm_rate)
        usual, others = bags[: len(bags) // 2], bags[len(bags) // 2 :]
        if len(usual) < (half := max(cases_needed(rate, None), 2)):
            raise NotEnoughData(
                f"A check with {false_alarm_rate:.3g} false alarms needs {2 * half} distinct cases with a "
                f"score, and there are {len(bags)}. Add cases, or allow more false alarms.",
                2 * half,
                len(bags),
            )
        self._texts = len(usual)
        self._words, self._frequency = frequencies(usual)
        shares = (self._frequency + 0.5) / (self._texts + 1)
        self._surprise_if_absent = np.where(shares > _USUAL_FROM, -np.log(1 - shares), 0)
        own = np.array([self._measures(bag, counted=1) for bag in usual])
        self._mean, self._spread = own.mean(axis=0), np.maximum(own.std(axis=0), _LEAST_SPREAD)
        self._limit = sorted(self._oddities(bag).max() for bag in others)[budget_rank(len(others), rate) - 1]

    def oddity(self, question: str) -> str | None:
        """How the question differs most from the cases, in words; None if it is within the limit."""
        oddities = self._oddities(Bag.of(question))
        return _WAYS[int(oddities.argmax())] if oddities.max() > self._limit else None

    def _oddities(self, bag: Bag) -> Numbers:
        return np.asarray(((self._measures(bag) - self._mean) / self._spread).round(9))

    def _measures(self, bag: Bag, counted: int = 0) -> Numbers:
        """One for each of the ways. ``counted`` is 1 for a text that is itself among the frequencies."""
        places, is_known = look_up(self._words, bag.words)
        frequency, length = np.zeros(len(places)), max(bag.counts.sum(), 1)
        frequency[is_known] = self._frequency[places[is_known]] - counted
        rarity = bag.counts @ np.log((self._texts + 1) / (frequency + 0.5)) / length
        present = self._surprise_if_absent[places[is_known]].sum() / (self._surprise_if_absent.sum() or 1)
        return np.array([rarity, -present, np.log(length), -np.log(length)])
