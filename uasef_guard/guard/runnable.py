"""The guard: a Runnable that answers or escalates."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import ConfigurableFieldSpec, Input, Output

from uasef_guard.answers.credentials import without_credentials
from uasef_guard.answers.given import beyond_text, for_reviewer, is_record
from uasef_guard.answers.question import Question, text_of
from uasef_guard.answers.sameness import whom
from uasef_guard.answers.values import plain
from uasef_guard.calibration.calibration import DEFAULT_TARGET, Calibration
from uasef_guard.calibration.cases import Case, Cases, Columns
from uasef_guard.calibration.thresholds import Rule
from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.calling import anatomy
from uasef_guard.calling.driver import Driver
from uasef_guard.calling.limits import Limits
from uasef_guard.calling.once import OneRun, ToolsOnce
from uasef_guard.calling.tool_use import allowed_tools, running_tools_once
from uasef_guard.conformal import Target
from uasef_guard.core.calls import Steps
from uasef_guard.core.decision import Decision, Finding
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.core.logs import log_decision
from uasef_guard.core.storage import StrPath, digest
from uasef_guard.core.sync_or_async import is_async
from uasef_guard.engine.conditions import Serving
from uasef_guard.engine.decide import Context, decide
from uasef_guard.engine.fingerprint import LiveFingerprint
from uasef_guard.engine.scorer import Scorer, SignalLike
from uasef_guard.engine.threshold_source import confirm, fitting, fixed_rule
from uasef_guard.guard.hand_over import ASYNC_HANDLER, Handler, asettle, settle
from uasef_guard.guard.model_inputs import Witness, configured
from uasef_guard.guard.no_retry import NeverRetried
from uasef_guard.guard.recent_escalations import RecentEscalations
from uasef_guard.guard.retries import Attempt, FinalAttempt
from uasef_guard.guard.spot_checks import SpotChecks
from uasef_guard.guard.wrapper import Wrapper
from uasef_guard.monitor import DriftMonitor
from uasef_guard.runs.inputs import chain_input
from uasef_guard.shift import Similarity
from uasef_guard.signals.base import check_model
from uasef_guard.signals.triggers import Triggers

# Only calibration needs these, and a process that serves shouldn't wait for them.
if TYPE_CHECKING:
    from uasef_guard.runs.collection import Collection
    from uasef_guard.runs.collector import Collector
    from uasef_guard.runs.graders import Grader
    from uasef_guard.runs.scoring import Job

_CONTEXT = [field.name for field in fields(Context)]


class UASEFGuard(Wrapper[Input, Output], NeverRetried[Input, Output]):
    """Returns the model's answer if it is reliable enough, and raises ``Escalation`` if not.

    One guard is safe to share between threads and tasks.

    Args:
        model: A Runnable, or a sync or async function of one input. It may be called several times at once.
        signal: How a draft is scored; ``Agreement(samples=5)`` by default. A mapping names several hazards.
        calibration: A ``Calibration``, or the path of one.
        threshold: Instead of a calibration, a score from which to escalate. It promises nothing.
        on_escalate: Gets the ``Decision``. It supplies the result only by returning ``Resolved(value)``.
        tie_breaker: A second signal, which orders drafts whose scores are equal.
        triggers: False turns off the medical rules on the draft's words; a ``Triggers`` replaces them.
        extract: Picks what is compared and graded out of the model's output.
        specialty: The default, like ``scenario``, ``source`` and ``group``, for calls that give none.
        timeout: Seconds for one decision. A call that takes longer has failed.
        early_stop: Ask in small rounds, and stop when the rest could change neither the verdict nor the
            released answer. It saves calls and takes longer. A number is the least calls in a round.
        max_concurrency: Model calls in flight at most, over all of this guard's decisions and calibrations.
        requests_per_second: The most that it starts. Waiting for either limit counts towards ``timeout``.
        use_weighted_cp: Weigh the cases for every call, and not only for those from another source.
        similarity: The weights where none were fitted; ``Similarity("jaccard")`` by default.
        out_of_scope_rate: Escalate a question unlike the cases before any call, at this false-alarm rate.
        monitor: A ``DriftMonitor``, which is shown every decision.
        audit_rate: The share of all decisions to mark at random for review, whatever their verdict.
        on_audit: Gets each marked ``Decision``; by default ``on_escalate``, if that is a ``ReviewQueue``.
        repeatable_tools: The tools, or their names, that are harmless; True for all. No other tool runs.
        log_text: Put the question and the draft in the log event.

    Raises:
        CalibrationMismatch: The calibration is of another signal, model, prompt or settings.
    """

    def __init__(
        self,
        model: Runnable[Input, Output] | Callable[[Input], Awaitable[Output]] | Callable[[Input], Output],
        signal: SignalLike | Mapping[str, SignalLike] | None = None,
        *,
        calibration: Calibration | StrPath | None = None,
        threshold: float | Mapping[str, float] | None = None,
        on_escalate: Handler | None = None,
        tie_breaker: SignalLike | None = None,
        triggers: Triggers | bool = True,
        extract: Callable[[Output], Any] | None = None,
        specialty: str | None = None,
        scenario: str | None = None,
        source: str | None = None,
        group: str | None = None,
        timeout: float | None = 120,
        early_stop: bool | int = False,
        max_concurrency: int | None = None,
        requests_per_second: float | None = None,
        use_weighted_cp: bool = False,
        similarity: Similarity | None = None,
        out_of_scope_rate: float | None = None,
        monitor: DriftMonitor | None = None,
        audit_rate: float = 0,
        on_audit: Handler | None = None,
        repeatable_tools: Iterable[Any] | bool = False,
        log_text: bool = False,
    ) -> None:
        check_model(model, "The model")
        if calibration is not None and threshold is not None:
            raise InvalidInput("Give a calibration or a threshold, not both: the calibration sets its own.")
        if on_escalate is not None and not callable(on_escalate):
            raise InvalidInput("on_escalate must be a function that takes the Decision.")
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise InvalidInput(f"timeout must be a positive number of seconds or None, not {timeout!r}.")
        self._serving = Serving(early_stop, use_weighted_cp, similarity, out_of_scope_rate, monitor)
        self._spot_checks = SpotChecks(audit_rate, on_audit, on_escalate)
        self._model, self._handler, self._log_text = model, on_escalate, log_text
        self._method = Scorer.of(signal, tie_breaker, triggers, extract)
        anatomy.check_can_sample(model)
        allowed = allowed_tools(repeatable_tools)
        self._sampled = running_tools_once(model, allowed, self._method.draws, self._method.helpers)
        if self._method.top_logprobs is not None:
            anatomy.check_gives_logprobs(model)
        self._setup = LiveFingerprint(model, self._method)
        if audit_rate:
            self._setup.read_ahead()
        limits = Limits(max_concurrency, requests_per_second)
        self._driver = Driver(self._sampled, self._method.helpers, timeout, limits, allowed, allowed)
        self._default_context = Context(specialty, scenario, source, group)
        self._recent = RecentEscalations()
        self._fixed_rule = fixed_rule(threshold, self._method)
        self._calibration: Calibration | None = None
        if calibration is not None:
            self.calibration = calibration

    @property
    def calibration(self) -> Calibration | None:
        """The calibration in use. Assigning one checks it, as the constructor does."""
        return self._calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | StrPath) -> None:
        fits = fitting(calibration, self._method, self._setup)
        self._serving.prepare(fits)
        self._calibration = fits

    def decide(self, input: Input, config: RunnableConfig | None = None, **context: str | None) -> Decision:
        """Like ``invoke``, but returns the ``Decision`` either way. No handler or later call learns of it."""
        attempt = Attempt(*self._request(input, ensure_config(config), context))
        return self._spot_checks.hand_over(self._decision(attempt))

    async def adecide(
        self, input: Input, config: RunnableConfig | None = None, **context: str | None
    ) -> Decision:
        attempt = Attempt(*self._request(input, ensure_config(config), context))
        return await self._spot_checks.ahand_over(await self._adecision(attempt))

    def calibrate(
        self,
        cases: Cases,
        target: Target = DEFAULT_TARGET,
        *,
        grader: "Grader | None" = None,
        run: StrPath | None = None,
        columns: Columns | None = None,
        arguments: Mapping[str, Any] | None = None,
        policy: RiskPolicy | None = None,
        source: str | None = None,
        group_by: str | None = None,
        concurrency: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
        config: RunnableConfig | None = None,
    ) -> Calibration:
        """Run the model on labelled cases, and install and return the calibration.

        Args:
            cases: The path of a CSV, TSV, xlsx, JSON or JSON Lines file, or dicts.
            grader: ``grader(draft, reference)`` says whether a draft is right; it may also take the question.
                A ``Meaning`` compares the answer with the reference by meaning.
            run: A file that gets each result as it arrives, text included. Results in it are reused.
            columns: Where the cases keep each value, such as ``{"question": "inputs.text"}``.
            arguments: Values for the prompt's or the function's other inputs, where no column gives them.
            policy: The specialty tiers, which the calibration keeps.
            source: Where the cases come from. A call that names another source is weighted.
            group_by: A column whose values each get the promise. Calls then name theirs as ``group``.
            concurrency: Cases at a time; by default 4, 1 for a ``LocalModel``, or 64 with an executor.
            executor: Runs the cases, such as Dask's ``client.get_executor()``. It is sent the model.

        Raises:
            NotEnoughData: The cases can't support the target. Their results are kept for the next try.
        """
        jobs = self._jobs(cases, target, grader, arguments, config, group_by, columns)
        with self._collector.collection(
            jobs, grader, run, concurrency, executor, progress, config
        ) as collection:
            collection.collect()
            return self._install(collection, target, policy, source, group_by)

    async def acalibrate(
        self,
        cases: Cases,
        target: Target = DEFAULT_TARGET,
        *,
        grader: "Grader | None" = None,
        run: StrPath | None = None,
        columns: Columns | None = None,
        arguments: Mapping[str, Any] | None = None,
        policy: RiskPolicy | None = None,
        source: str | None = None,
        group_by: str | None = None,
        concurrency: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
        config: RunnableConfig | None = None,
    ) -> Calibration:
        """``calibrate``, on the caller's event loop."""
        jobs = self._jobs(cases, target, grader, arguments, config, group_by, columns)
        with self._collector.collection(
            jobs, grader, run, concurrency, executor, progress, config
        ) as collection:
            await collection.acollect()
            return self._install(collection, target, policy, source, group_by)

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        own = [ConfigurableFieldSpec(f"uasef_{name}", str | None) for name in _CONTEXT]
        return own + (self._model.config_specs if isinstance(self._model, Runnable) else [])

    def _question(self, input: Any) -> Question:
        question = Question.of(input)
        return replace(question, input=OneRun(input)) if isinstance(self._sampled, ToolsOnce) else question

    def _inputs(self, question: Question) -> dict[str, Any]:
        return beyond_text(question.asked)

    def _case_input(self, case: Case, arguments: Mapping[str, Any] | None) -> Any:
        return chain_input(self._model, case, arguments)

    def _context(self, question: Question, config: RunnableConfig, given: Mapping[str, Any]) -> Context:
        if unknown := [name for name in given if name not in _CONTEXT]:
            raise InvalidInput(
                f"A guard takes {', '.join(_CONTEXT)}, but not {unknown[0]!r}. "
                "A model's settings belong on its constructor, where the calibration can see them."
            )
        chosen, defaults = config.get("configurable", {}), vars(self._default_context)
        context = Context(*(given.get(n) or chosen.get(f"uasef_{n}") or defaults[n] for n in _CONTEXT))
        if not context.idempotency_key:
            return context
        # A key that is used twice must not hand over another patient's answer.
        unsaid = whom(self._inputs(question) | configured(config)) | self._unsaid(question)
        return (
            replace(context, idempotency_key=f"{context.idempotency_key} {digest(unsaid)}")
            if unsaid
            else context
        )

    def _unsaid(self, question: Question) -> dict[str, Any]:
        """What the question's text may leave out, such as the patient, that makes this another request."""
        data = for_reviewer({n: part for n, part in self._inputs(question).items() if not is_record(part)})
        has_credentials = without_credentials(question.asked) is not question.asked
        return data | {"": text_of(question.asked)} if has_credentials else data

    def _basis(self) -> Calibration | Rule:
        confirm(self._calibration, self._setup)
        basis = self._calibration or self._fixed_rule
        if basis is None:
            raise GuardError(
                f"{self._setup['the signal']} has no threshold yet. Call calibrate(), pass calibration=, "
                "or pass threshold= to run without a guarantee."
            )
        return basis

    def _answer(self, input: Any, config: RunnableConfig, context: Any) -> Any:
        if self._handler and is_async(self._handler):
            raise InvalidInput(ASYNC_HANDLER)
        with FinalAttempt(*self._request(input, config, context)).among(self._recent) as attempt:
            decision = self._decision(attempt)
            try:
                return settle(decision, self._handler)
            finally:
                self._spot_checks.hand_over(decision)

    async def _aanswer(self, input: Any, config: RunnableConfig, context: Any) -> Any:
        with FinalAttempt(*self._request(input, config, context)).among(self._recent) as attempt:
            decision = await self._adecision(attempt)
            try:
                return await asettle(decision, self._handler)
            finally:
                await self._spot_checks.ahand_over(decision)

    def _request(
        self, input: Any, config: RunnableConfig, given: Mapping[str, Any]
    ) -> tuple[Question, Context, Calibration | Rule, Handler | None, Witness]:
        basis, question = self._basis(), self._question(input)
        witness = Witness(partial(self._inputs, question), config, self._method)
        return question, self._context(question, config, given), basis, self._handler, witness

    def _decision(self, attempt: Attempt) -> Decision:
        """The last checks have their own deadline, since a hung sample uses up the first."""
        drawn = self._driver.run(attempt.drawing(partial(self._draw, attempt)), attempt.witness.config)
        return self._driver.run(self._release(attempt, drawn), attempt.witness.config)

    async def _adecision(self, attempt: Attempt) -> Decision:
        drawn = await self._driver.arun(attempt.drawing(partial(self._draw, attempt)), attempt.witness.config)
        return await self._driver.arun(self._release(attempt, drawn), attempt.witness.config)

    def _draw(self, attempt: Attempt, objection: Finding | None) -> Steps[Decision]:
        basis, context = attempt.basis, attempt.context
        # Only doubtful questions have repeats, which would skew both the spot checks and the monitor.
        mark = None if objection else self._spot_checks.draw(basis, self._setup)
        terms = self._serving.terms(basis, context.source, mark)
        if objection:
            terms = replace(terms, objections=(objection, *terms.objections), is_promised=False)
        decision = yield from decide(attempt.question, context, self._method, terms)
        if not objection:
            self._serving.observe(decision, basis)
        return decision

    def _release(self, attempt: Attempt, drawn: Decision) -> Steps[Decision]:
        decision = yield from attempt.releasing(drawn)
        text = {"question": decision.question, "draft": plain(decision.draft, True)} if self._log_text else {}
        log_decision(decision, time.monotonic() - attempt.started, text)
        return decision

    def _jobs(
        self,
        cases: Cases,
        target: Target,
        grader: "Grader | None",
        arguments: Any,
        config: RunnableConfig | None,
        group_by: str | None = None,
        columns: Columns | None = None,
    ) -> "list[Job]":
        from uasef_guard.runs.jobs import check_grouping, prepare_jobs

        self._serving.check_target(target)
        full_config = ensure_config(config)

        def ask(case: Case) -> tuple[Question, Context]:
            question = self._question(self._case_input(case, arguments))
            return question, self._context(question, full_config, {})

        jobs = prepare_jobs(cases, target, self._model, self._method, grader, ask, columns=columns)
        check_grouping(jobs, target, group_by)
        return jobs

    @cached_property
    def _collector(self) -> "Collector":
        from uasef_guard.runs.collector import Collector

        return Collector(self._method, self._driver, self._setup)

    def _install(
        self,
        collection: "Collection",
        target: Target,
        policy: RiskPolicy | None,
        source: str | None,
        group_by: str | None,
    ) -> Calibration:
        source = source or self._default_context.source
        calibration = collection.calibration(target, policy or RiskPolicy(), source, group_by)
        self._serving.prepare(calibration)
        self._calibration = calibration
        return calibration
