"""Noticing early that many replies can't be read, before all the calls are paid for."""

from dataclasses import dataclass

from scipy.special import betainc

from uasef_guard.core.errors import GuardError
from uasef_guard.runs.records import Result
from uasef_guard.signals.judges import NO_VERDICT

LEAST_REPLIES = 20
# A sound set-up leaves a few replies unread, so it takes strong evidence of more than this share.
_TOLERATED, _CHANCE = 0.2, 0.001


class Unreadable(GuardError):
    """A calibration stopped, since many replies can't be read."""


@dataclass
class _Count:
    """The samples of one question are alike, so the evidence is counted in cases."""

    what: str
    advice: str
    cases: int = 0
    cases_unread: float = 0
    replies: int = 0
    unread: int = 0
    first_place: str = ""

    def add(self, unread: int, replies: int, place: str) -> None:
        self.cases += 1
        self.cases_unread += unread / replies
        self.replies += replies
        self.unread += unread
        self.first_place = self.first_place or (place if unread else "")

    def check(self) -> None:
        if self.replies < LEAST_REPLIES or not self.unread:
            return
        # The binomial tail, for a count that need not be whole.
        if betainc(self.cases_unread, self.cases - self.cases_unread + 1, _TOLERATED) < _CHANCE:
            raise Unreadable(
                f"Stopped early: {self.what} can't be read in {self.unread} of the first {self.replies} "
                f"replies, from {self.first_place} on. {self.advice} To go on regardless, calibrate again "
                "unchanged."
            )


class Tally:
    """Counts the unreadable replies of the guarded model and of its judges."""

    def __init__(self) -> None:
        self._drafts = _Count(
            "the answer",
            "Have the model give structured output (with_structured_output), or pass extract=, a function "
            "that picks the answer out of a reply. Then calibrate again with the same run file; under "
            "extract= its replies are reused.",
        )
        self._verdicts = _Count(
            "the judge's verdict",
            'Give the judge structured output, with a "verdict" and a "confidence", or use another judge. '
            "Then calibrate again with the same run file.",
        )

    def add(self, result: Result, place: str) -> None:
        if result.answers:
            self._drafts.add(result.unreadable, len(result.answers), place)
            self._verdicts.add(result.problem == NO_VERDICT, 1, place)

    def check(self) -> None:
        self._drafts.check()
        self._verdicts.check()
