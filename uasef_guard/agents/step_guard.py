"""Deciding on one step of an agent: whether it pauses, and whether the guarantee covers it."""

import json
import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from uasef_guard.agents.graph_code import RunningCode
from uasef_guard.agents.memory import Memory
from uasef_guard.agents.retries import Try
from uasef_guard.agents.step import Step
from uasef_guard.agents.tool_rules import ToolRules
from uasef_guard.answers.values import plain
from uasef_guard.calibration import Calibration
from uasef_guard.calibration.stored import UNIT
from uasef_guard.core.calls import Steps
from uasef_guard.core.decision import Decision, Finding, Reason
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.logs import log_decision
from uasef_guard.core.storage import digest
from uasef_guard.engine.decide import Context, decide
from uasef_guard.guard.runnable import UASEFGuard

# What a calibration on episodes adds to its fingerprint.
PROMPT, CODE, SIMULATED = "the agent's prompt and tools", "the agent's code", "the simulated tools"
_NOT_FOR_STEPS = {
    "monitor": "A monitor compares scores with the calibration's, which are of episodes and not of steps.",
    "audit_rate": "Its promise is about episodes, which an audit of single steps can't test.",
    "repeatable_tools": "Name the harmless tools in read_only.",
}
_CHANGED = Finding(
    reason=Reason.MODEL_CHANGED,
    detail="The agent's system prompt or tools are not those calibrated. Calibrate again.",
)


def each_step(question: Any) -> Any:
    raise AssertionError("a step brings its own model")


class StepGuard(UASEFGuard[Any, Any]):
    """A guard's settings and calibration, for a model that comes with each step."""

    def __init__(self, rules: ToolRules, signal: Any, **options: Any) -> None:
        for name in filter(options.get, _NOT_FOR_STEPS):
            raise InvalidInput(f"UASEFMiddleware takes no {name}. {_NOT_FOR_STEPS[name]}")
        calibration = options.pop("calibration", None) if options.get("threshold") is None else None
        super().__init__(each_step, signal, **options)
        self.rules, self._code = rules, RunningCode()
        escalating = [sorted(rules.always_review), sorted(rules.needs_evidence)]
        self._setup |= {
            UNIT: "episodes",
            "the read-only tools": ", ".join(sorted(rules.read_only)) or "none",
            "the ignored arguments": ", ".join(sorted(rules.ignored_args)) or "none",
            "the triggers": digest([self._setup["the triggers"], escalating]),
        }
        if calibration is not None:
            self.calibration = calibration

    def try_of(self, request: str, context: Context) -> Try:
        calibration = self.calibration.digest if self.calibration else None
        return Try(self._recent, request, context.idempotency_key, calibration, self._handler)

    def decide_step(self, step: Step, context: Context, memory: Memory, attempt: Try) -> Steps[Decision]:
        started, basis = time.monotonic(), self._basis()
        terms = self._serving.terms(basis, context.source)
        setup = basis.origin.setup if isinstance(basis, Calibration) else {}
        terms = terms if self._is_covered(step, setup) else replace(terms, is_promised=False)
        # The promise is about a run's first pause.
        terms = replace(terms, is_promised=False, novelty=None) if memory.seen_up_to else terms
        decision = yield from step.witness.watching(decide(step.question, context, step.method, terms))
        proposal = step.proposal_of(decision.draft)
        if not step.only_looks_up(proposal):
            decision = _with(decision, *step.objections(proposal, memory))
            if setup.get(PROMPT, step.prompt) != step.prompt:
                decision = _with(decision, _CHANGED, guarantee=None)
            # Once a reviewer has ruled in this run, it is the try that goes on.
            if not memory.seen_up_to and (repeat := (yield from attempt.objection())):
                decision = _with(decision, repeat, guarantee=None)
            if decision.escalated and not step.witness.saw_only_an_outage(decision):
                attempt.remember(decision.reasons[0])
        log_decision(
            decision,
            time.monotonic() - started,
            {"question": decision.question, "draft": plain(decision.draft, True)} if self._log_text else {},
        )
        return step.shown_with(decision)

    def _is_covered(self, step: Step, setup: Mapping[str, str]) -> bool:
        """Whether the calibration's episodes were like this run so far."""
        if not setup:
            return True
        if UNIT not in setup:
            return self._is_not("is of single questions, and not of an agent's runs")
        if CODE not in setup:
            return self._is_not(
                "is from an earlier release, which didn't record the agent's code or stand-ins"
            )
        if (code := self._code.get()).text != setup[CODE]:
            changed = ", ".join(code.changed_since(setup[CODE])[:5])
            return self._is_not(
                "was made with another version of the agent" + f" ({changed})" * bool(changed)
            )
        return step.called <= {*self.rules.read_only, *json.loads(setup[SIMULATED])}

    def _is_not(self, cause: str) -> bool:
        if self._serving.is_first(cause):
            warnings.warn(
                f"This calibration {cause}, so it guarantees nothing. Call UASEFMiddleware.calibrate().",
                stacklevel=2,
            )
        return False


def _with(decision: Decision, *added: Finding, **changes: Any) -> Decision:
    findings = (*decision.findings, *added)
    reasons = tuple(dict.fromkeys(finding.reason for finding in findings))
    return decision.model_copy(
        update={"escalated": bool(findings), "findings": findings, "reasons": reasons, **changes}
    )
