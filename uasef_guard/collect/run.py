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


class Alternative(Record):
    """What a simpler signal made of a case's replies.

    Attributes:
        score: None if it had none.
        draft: Which of the samples it would have released.
    """

    score: FiniteFloat | list[FiniteFloat] | None = None
    tie_break: FiniteFloat | None = None
    draft: int = 0
    calls: int = 0
    tokens: int = 0


class Step(Record):
    """A step of an agent that could have paused it.

    Attributes:
        calls: Each call's name and arguments, but for read-only tools. The final answer has none.
        problem: Why there is no score.
    """

    calls: list[dict[str, Any]] = []
    scores: dict[str, FiniteFloat] = {}
    tie_break: FiniteFloat | None = None
    triggered: bool = False
    problem: str | None = None


class Result(Record):
    """What the model did on one case.

    Attributes:
        key: A digest of the input, and which repeat of that input this is.
        draft: As JSON-like data, like ``samples``.
        draft_is_exact: Whether that is just what a grader would have been given.
        answers: For each sample, the key of its group's first answer.
        opinions: For each second opinion, the key of its answer; the draft's if they agree.
        choices: The letters of the question's options.
        scores: For each hazard; for that of a fusion, its readings.
        readings: Of each part of the signals, if there are several and all have one.
        alternatives: By name.
        drafts: The answers of the samples that those would release, by position.
        problem: Why there is no score.
        verdicts: Whether the draft is right, by a digest of the user's grader and the reference.
        steps: Those of an agent's episode, whose scores follow from them and the labels.
        prompts: Digests of the system prompts and tools that its steps were given.
    """

    key: str
    id: str | None = None
    question: str
    draft: Any = None
    draft_is_exact: bool = False
    answer: Answer | None = None
    samples: list[Any] = []
    answers: list[str | None] = []
    opinions: list[str | None] = []
    choices: str = ""
    scores: dict[str, FiniteFloat | list[FiniteFloat]] = {}
    readings: list[FiniteFloat] = []
    tie_break: FiniteFloat | None = None
    problem: str | None = None
    served: list[str] = []
    calls: int = 0
    tokens: int = 0
    verdicts: dict[str, bool | None] = {}
    alternatives: dict[str, Alternative] = {}
    drafts: dict[int, Answer] = {}
    steps: list[Step] = []
    prompts: list[str] = []


class Entry(Record):
    """A case's labels, and the key of its result.

    Attributes:
        question: Only for an unfinished case, which has no result to hold it.
        flagged: It is labelled as needing a human whatever the answer.
        by_grader: A user's grader decides what matches its reference.
        traits: Like ``fingerprint``, as its ``Case`` has them.
        ungraded: It is taken to need no human without its answer being checked.
        drafts: ``needs_human`` and ``triggered`` for those of the result's ``drafts`` that could be graded.
    """

    key: str
    place: str
    id: str | None = None
    question: str | None = None
    reference: Any = None
    needs_human: bool | None = None
    counts_for: str | None = None
    triggered: bool = False
    specialty: str | None = None
    scenario: str | None = None
    variant: str | None = None
    problem: str | None = None
    unfinished: bool = False
    ungraded: bool = False
    flagged: bool = False
    by_grader: bool = False
    traits: dict[str, str] = {}
    fingerprint: str = ""
    drafts: dict[int, tuple[bool | None, bool]] = {}


class Scoring(Record):
    """How scores were made, as ``Origin`` has it."""

    setup: dict[str, str]
    fused: dict[str, list[str]] = {}


class Labels(Scoring):
    """The line that ends a pass over the cases, and lets the run be evaluated by itself."""

    hazards: list[str]
    cases: list[Entry]
    alternatives: dict[str, Scoring] = {}


class _Header(Record):
    setup: dict[str, str]


def journal_at(path: StrPath) -> Journal:
    return Journal(path, FORMAT, VERSION)


def read_run(journal: Journal) -> tuple[dict[str, str], dict[str, Result], Labels | None]:
    """The setup, the results by key, and the labels if the last pass over the cases was finished."""
    try:
        header, lines = journal.read()
        of_results = [line for line in lines if not (isinstance(line, dict) and "cases" in line)]
        is_finished = bool(lines) and lines[-1:] != of_results[-1:]
        return (
            _Header.model_validate(header).setup if header else {},
            {result.key: result for result in map(Result.model_validate, of_results)},
            Labels.model_validate(lines[-1]) if is_finished else None,
        )
    except ValueError as error:
        raise InvalidInput(f"Can't read the run {journal.path}: {cause_of(error)}.") from None


class Run:
    """Results by key, in a file if there is a path. A later line replaces an earlier one of its key."""

    def __init__(self, path: StrPath | None, setup: Mapping[str, str], kept: Mapping[str, Result]) -> None:
        self.path = path
        self._journal = None if path is None else journal_at(path)
        recorded, self.results, self._labels = read_run(self._journal) if self._journal else ({}, {}, None)
        # Triggers are worked out afresh from the drafts, so a run serves any.
        setup = {name: text for name, text in setup.items() if name != "the triggers"}
        if self.results:
            check_setup(recorded, setup, f"The run {path}", _ADVICE)
        elif self._journal:
            self._journal.start({"setup": setup})
        self._served_before = {name for result in self.results.values() for name in result.served}
        for key in kept.keys() - self.results.keys():
            self.add(kept[key])

    def add(self, result: Result) -> None:
        if self._served_before and result.served and self._served_before.isdisjoint(result.served):
            raise CalibrationMismatch(
                f"The run {self.path} was answered by {'; '.join(sorted(self._served_before))}, and now "
                f"{'; '.join(result.served)} answers. {_ADVICE}"
            )
        self.results[result.key], self._labels = result, None
        if self._journal is not None:
            self._journal.append(result.model_dump(exclude_defaults=True))

    def finish(self, labels: Labels) -> None:
        if self._journal is not None and labels != self._labels:
            self._journal.append(labels.model_dump(exclude_defaults=True))
