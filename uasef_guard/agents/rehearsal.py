"""One episode of an agent with its side effects switched off. Every step is scored, and none pauses."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import ToolCall, ToolMessage

from uasef_guard.agents.memory import Memory
from uasef_guard.agents.proposal import notice
from uasef_guard.agents.step import Step
from uasef_guard.agents.step_guard import StepGuard
from uasef_guard.assessment import Assessment, assess
from uasef_guard.collect import run
from uasef_guard.collect.scoring import transport_failure, with_second_tries
from uasef_guard.errors import GuardError
from uasef_guard.reply import Failure, Steps
from uasef_guard.signals.base import MissingSignalInput

MAX_STEPS = 100
# Not in the config, which a server may take from its clients.
_current: ContextVar["Rehearsal | None"] = ContextVar("uasef_rehearsal", default=None)


@dataclass
class Rehearsal:
    """What an episode has done so far.

    Attributes:
        assessments: Of every step, and ``steps`` of those that could have paused.
        answer: The final one, as a grader gets it; or the message of a tool that ended the run.
        failure: What left the episode unfinished.
    """

    guard: StepGuard
    stand_ins: Mapping[str, Any]
    assessments: list[Assessment] = field(default_factory=list)
    steps: list[run.Step] = field(default_factory=list)
    prompts: set[str] = field(default_factory=set)
    answer: Any = None
    failure: Failure | None = None

    @staticmethod
    def of(guard: StepGuard) -> "Rehearsal | None":
        rehearsal = _current.get()
        return rehearsal if rehearsal and rehearsal.guard is guard else None

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def take(self, step: Step) -> Steps[ModelResponse[Any]]:
        if len(self.assessments) >= MAX_STEPS:
            return notice("The episode is too long.")
        assessed = yield from with_second_tries(assess(step.question, step.method))
        self.assessments.append(assessed)
        self.prompts.add(step.prompt)
        self.failure = self.failure or next(filter(None, map(transport_failure, assessed.replies)), None)
        if missing := next((p for p in assessed.problems if isinstance(p, MissingSignalInput)), None):
            raise GuardError(f"Can't calibrate. {missing}")
        proposal = step.proposal_of(assessed.draft.reply.value)
        if not assessed.is_exempt:
            self.steps.append(
                run.Step(
                    calls=list(map(step.toolbox.filled, step.effects(proposal).values())),
                    scores={h: score for h, score in assessed.scores.items() if not isinstance(score, list)},
                    tie_break=assessed.tie_break,
                    triggered=any([*assessed.triggered, *step.objections(proposal, Memory())]),
                    problem=next(map(str, assessed.problems), None),
                )
            )
        if self.failure or proposal is None or assessed.draft.answer is None:
            return notice("The episode can't go on.")
        self.answer = None if proposal.calls else proposal.answer
        return proposal.released()

    def stand_in(self, call: ToolCall) -> ToolMessage:
        result = self.stand_ins.get(call["name"], "Done.")
        text = str(result(**call["args"]) if callable(result) else result)
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"])
