"""What went into one decision: all that the model was given, and how its calls fared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig

from uasef_guard.answers.credentials import without_secrets
from uasef_guard.answers.given import for_reviewer
from uasef_guard.core.calls import Call, Reply, Steps
from uasef_guard.core.decision import Decision, Reason
from uasef_guard.engine.scorer import Scorer
from uasef_guard.signals.agreement import Agreement

_CAN_COME_OF_AN_OUTAGE = {Reason.MODEL_ERROR, Reason.UNCERTAIN, Reason.QUEUE_UNAVAILABLE}


@dataclass
class Witness:
    """Nothing is read until a human is to see it, which keeps a released answer quick.

    Attributes:
        arguments: Gives, by name, the parts of the input that the question's text doesn't say in full.
    """

    arguments: Callable[[], dict[str, Any]]
    config: RunnableConfig
    method: Scorer
    _calls: list[tuple[Call, Reply]] = field(default_factory=list)

    def watching(self, steps: Steps[Decision]) -> Steps[Decision]:
        replies: Any = None
        while True:
            try:
                calls = steps.send(replies)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            replies = yield calls
            self._calls += zip(calls, replies, strict=True)

    def inputs(self) -> dict[str, Any]:
        return self.arguments() | configured(self.config)

    def added_to(self, decision: Decision) -> Decision:
        if not (decision.escalated or decision.mark):
            return decision
        sent = (prompt for call, reply in self._calls if call.model is None for prompt in reply.prompts)
        messages = dict.fromkeys(message for prompt in sent for message in prompt)
        prompts = tuple(
            (role, without_secrets(text))
            for role, text in messages
            if text != decision.question and f"{role}: {text}" not in decision.question
        )
        return decision.model_copy(update={"inputs": for_reviewer(self.inputs()), "prompts": prompts})

    def saw_only_an_outage(self, decision: Decision) -> bool:
        """Whether nothing that did come back speaks against an answer. If that is unclear, it is doubt."""
        failed = [reply.failure for _, reply in self._calls if reply.failure]
        if decision.reasons == (Reason.QUEUE_UNAVAILABLE,):
            return True
        if not (failed and all(failure.is_transport for failure in failed)):
            return False
        if len(decision.dissent) > len(failed) or any(each is not None for each in decision.dissent):
            return False
        # Agreement counts a lost sample as dissent. Any other score is about what came back.
        is_agreement = all(isinstance(signal, Agreement) for signal in self.method.hazards.values())
        is_doubt = Reason.UNCERTAIN in decision.reasons and not (is_agreement and decision.dissent)
        return not is_doubt and _CAN_COME_OF_AN_OUTAGE.issuperset(decision.reasons)


def configured(config: RunnableConfig) -> dict[str, Any]:
    """Less the guard's own values and LangGraph's, but with the context of a graph's run."""
    found = {}
    for name, value in config.get("configurable", {}).items():
        if name == "__pregel_runtime" and getattr(value, "context", None) is not None:
            found["config.context"] = value.context
        elif not name.startswith(("__", "checkpoint", "uasef_")):
            found[f"config.{name}"] = value
    return found
