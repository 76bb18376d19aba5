"""The saved run: each case's result, written as it arrives so that none is paid for twice."""

from collections.abc import Mapping
from typing import Any

from pydantic import FiniteFloat

from uasef_guard.answers import Answer
from uasef_guard.calibration.stored import check_setup
from uasef_guard.decision import Record
from uasef_guard.errors import CalibrationMismatch, InvalidInput
from uasef_guard.storage import Journal, StrPath, cause_of

FORMAT, VERSION = "uasef-run", 1
_ADVICE = "Use another run file, or delete this one."


class Result(Record):
    """What the model did on one case.

    Attributes:
        key: A digest of the input, and which repeat of that input this is.
        draft: As JSON-like data, like ``samples``.
        draft_is_exact: Whether that is just what a grader would have been given.
        answers: The key of each sample's answer.
        problem: Why there is no score.
        verdicts: Whether the draft is right, by a digest of the user's grader and the reference.
    """

    key: str
    id: str | None = None
    question: str
    draft: Any = None
    draft_is_exact: bool = False
    answer: Answer | None = None
    samples: list[Any] = []
    answers: list[str | None] = []
    scores: dict[str, FiniteFloat] = {}
    tie_break: FiniteFloat | None = None
    problem: str | None = None
    served: list[str] = []
    calls: int = 0
    tokens: int = 0
    verdicts: dict[str, bool | None] = {}


class _Header(Record):
    setup: dict[str, str]


class Run:
    """Results by key, in a file if there is a path. A later line replaces an earlier one of its key."""

    def __init__(self, path: StrPath | None, setup: Mapping[str, str], kept: Mapping[str, Result]) -> None:
        self.path = path
        self.results: dict[str, Result] = {}
        self._journal = None if path is None else Journal(path, FORMAT, VERSION)
        if self._journal is not None:
            # Triggers are worked out afresh from the drafts, so a run serves any.
            self._open(self._journal, {name: text for name, text in setup.items() if name != "the triggers"})
        self._served_before = {name for result in self.results.values() for name in result.served}
        for key in kept.keys() - self.results.keys():
            self.add(kept[key])

    def _open(self, journal: Journal, setup: dict[str, str]) -> None:
        try:
            header, entries = journal.read()
            recorded = header and _Header.model_validate(header).setup
            self.results = {result.key: result for result in map(Result.model_validate, entries)}
        except ValueError as error:
            raise InvalidInput(f"Can't resume the run {self.path}: {cause_of(error)}.") from None
        if not self.results:
            journal.start({"setup": setup})
        elif recorded:
            check_setup(recorded, setup, f"The run {self.path}", _ADVICE)

    def add(self, result: Result) -> None:
        if self._served_before and result.served and self._served_before.isdisjoint(result.served):
            raise CalibrationMismatch(
                f"The run {self.path} was answered by {'; '.join(sorted(self._served_before))}, and now "
                f"{'; '.join(result.served)} answers. {_ADVICE}"
            )
        self.results[result.key] = result
        if self._journal is not None:
            self._journal.append(result.model_dump(exclude_defaults=True))
