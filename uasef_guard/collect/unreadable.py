"""Noticing early that many replies can't be read, before all the calls are paid for."""

from dataclasses import dataclass

from scipy.special import betainc

from uasef_guard.collect.records import Result
from uasef_guard.errors import GuardError

LEAST_REPLIES = 20
# A sound set-up leaves a few replies unread, so it takes strong evidence of more than this share.
_TOLERATED, _CHANCE = 0.2, 0.001


class Unreadable(GuardError):
    """A calibration stopped, since the answer can't be found in many replies."""


@dataclass
class Tally:
    """The samples of one question are alike, so the evidence is counted in cases."""

    cases: int = 0
    cases_unread: float = 0
    replies: int = 0
    unread: int = 0
    first_place: str = ""

    def add(self, result: Result, place: str) -> None:
        if result.answers:
            self.cases += 1
            self.cases_unread += result.unreadable / len(result.answers)
            self.replies += len(result.answers)
            self.unread += result.unreadable
            self.first_place = self.first_place or (place if result.unreadable else "")

    def check(self) -> None:
        if self.replies < LEAST_REPLIES or not self.unread:
            return
        # The binomial tail, for a count that need not be whole.
        if betainc(self.cases_unread, self.cases - self.cases_unread + 1, _TOLERATED) < _CHANCE:
            raise Unreadable(
                f"Stopped early: the answer can't be read in {self.unread} of the first {self.replies} "
                f"replies, from {self.first_place} on, and each such reply would count against its draft. "
                "Have the model give structured output (with_structured_output), or pass extract=, a "
                "function that picks the answer out of a reply. Then calibrate again with the same run file; "
                "under extract= its replies are reused. To go on regardless, calibrate again unchanged."
            )
