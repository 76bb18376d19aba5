"""The guard: a Runnable that answers or escalates."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import ConfigurableFieldSpec, Input, Output

from uasef_guard.calibration.calibration import DEFAULT_TARGET, Calibration
from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.calling.once import ToolsOnce
from uasef_guard.conformal import Target
from uasef_guard.core.decision import Decision
from uasef_guard.core.errors import InvalidInput
from uasef_guard.core.storage import StrPath
from uasef_guard.core.sync_or_async import is_async
from uasef_guard.engine.engine import Engine
from uasef_guard.engine.scorer import SignalLike
from uasef_guard.engine.settings import GuardSettings, Handler
from uasef_guard.guard.hand_over import ASYNC_HANDLER, asettle, settle
from uasef_guard.guard.no_retry import NeverRetried
from uasef_guard.guard.recent_escalations import RecentEscalations
from uasef_guard.guard.requests import CONTEXT_NAMES, RequestReader, driver_for
from uasef_guard.guard.retries import Attempt, FinalAttempt, until_new_deadline
from uasef_guard.guard.spot_checks import SpotChecks
from uasef_guard.guard.wrapper import Wrapper
from uasef_guard.runs.options import RunOptions
from uasef_guard.signals.triggers import Triggers

# A process that only serves shouldn't wait for these to load.
if TYPE_CHECKING:
    from uasef_guard.calibration.cases import Cases, Columns
    from uasef_guard.monitor import DriftMonitor
    from uasef_guard.runs.graders import Grader
    from uasef_guard.runs.runner import CaseRunner
    from uasef_guard.shift import Similarity


class UASEFGuard(Wrapper[Input, Output], NeverRetried[Input, Output]):
    """Returns the model's answer if it is reliable enough, and raises ``Escalation`` if not.

    One guard is safe to share between threads and tasks.

    Args:
        model: A Runnable, or a sync or async function of one input. It may be called several times at once.
        signal: How a draft is scored; ``Agreement(samples=5)`` by default. A mapping names several hazards.
        calibration: A ``Calibration``, or the path of one.
        threshold: Instead of a calibration, a score from which to escalate. It guarantees nothing.
        on_escalate: Gets the ``Decision``. It supplies the result only by returning ``Resolved(value)``.
        tie_breaker: A second signal, which orders drafts whose scores are equal.
        triggers: False turns off the medical rules on the draft's words; a ``Triggers`` replaces them.
        extract: Picks what is compared and graded out of the model's output.
        specialty: Picks the tier. It and the next three are defaults, for calls that give none.
        scenario: A situation, such as "emergency", for which the policy tightens the threshold.
        source: Where the questions come from. If that is not the calibration's source, they are weighted.
        group: The question's group, for a calibration that was made with ``group_by``.
        timeout: Seconds for one decision. A call that takes longer has failed.
        early_stop: Ask in small rounds, and stop when the rest could change neither the verdict nor the
            released answer. It saves calls and takes longer. A number is the least calls in a round.
        max_concurrency: The most model calls in flight, over all of this guard's decisions and calibrations.
        requests_per_second: Model calls started per second at most. Waiting counts towards ``timeout``.
        use_weighted_cp: Weight the cases for every call, and not only for calls from another source.
        similarity: The weights where none were fitted; ``Similarity("jaccard")`` by default.
        out_of_scope_rate: Escalate a question unlike the cases before any call, at this false-alarm rate.
        monitor: A ``DriftMonitor``, which is shown every decision.
        audit_rate: The share of all decisions to pick at random as spot checks, whatever their verdict.
        on_audit: Gets each spot check; by default ``on_escalate``, if that is a ``ReviewQueue``.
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
        similarity: "Similarity | None" = None,
        out_of_scope_rate: float | None = None,
        monitor: "DriftMonitor | None" = None,
        audit_rate: float = 0,
        on_audit: Handler | None = None,
        repeatable_tools: Iterable[Any] | bool = False,
        log_text: bool = False,
    ) -> None:
        given = locals()
        settings = GuardSettings(**{field.name: given[field.name] for field in fields(GuardSettings)})
        self._model, self._handler = model, on_escalate
        self.engine = Engine(model, settings)
        self.driver = driver_for(self.engine)
        self.reader = RequestReader(self.engine, shares_a_run=isinstance(self.driver.model, ToolsOnce))
        self._spot_checks, self._recent = SpotChecks(self.engine), RecentEscalations()

    @property
    def calibration(self) -> Calibration | None:
        """The calibration in use. Assigning one checks it, as the constructor does."""
        return self.engine.calibration

    @calibration.setter
    def calibration(self, calibration: Calibration | StrPath) -> None:
        self.engine.install(self.engine.checked(calibration))

    def decide(self, input: Input, config: RunnableConfig | None = None, **context: str | None) -> Decision:
        """Takes ``invoke``'s arguments, and returns the ``Decision`` whether it escalates or not.

        ``on_escalate`` is not called, and a later call doesn't count as a repeat of this one.
        """
        config = ensure_config(config)
        attempt = Attempt(self.reader.read(input, config, context), self.engine)
        return self._spot_checks.hand_over(self._decision(attempt, config))

    async def adecide(
        self, input: Input, config: RunnableConfig | None = None, **context: str | None
    ) -> Decision:
        """``decide``, on the caller's event loop."""
        config = ensure_config(config)
        attempt = Attempt(self.reader.read(input, config, context), self.engine)
        return await self._spot_checks.ahand_over(await self._adecision(attempt, config))

    def calibrate(
        self,
        cases: "Cases",
        target: Target = DEFAULT_TARGET,
        *,
        grader: "Grader | None" = None,
        run: StrPath | None = None,
        columns: "Columns | None" = None,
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
            target: The guarantee to ask for; ``SafetyRecall(0.95)`` by default.
            grader: ``grader(draft, reference)`` says whether a draft is right; it may also take the question.
                A ``Meaning`` compares the answer with the reference by meaning.
            run: A file that gets each result as it arrives, text included. Results in it are reused.
            columns: Where the cases keep each value, such as ``{"question": "inputs.text"}``.
            arguments: Values for the prompt's or the function's other inputs, where no column gives them.
            policy: The specialty tiers, which the calibration keeps.
            source: Where the cases come from. A call that names another source is weighted.
            group_by: A column whose values each get the guarantee. Calls then name theirs as ``group``.
            concurrency: Cases at a time; by default 4, 1 for a ``LocalModel``, or 64 with an executor.
            executor: Runs the cases, such as Dask's ``client.get_executor()``. It is sent the model.
            progress: Show a progress bar.
            config: LangChain's config for every call.

        Raises:
            NotEnoughData: The cases can't support the target. Their results are kept for the next try.
        """
        options = RunOptions(
            grader, run, columns, arguments, policy, source, group_by, concurrency, executor, progress, config
        )
        jobs = self.reader.jobs(cases, target, options)
        return self.runner.score_cases(jobs, options, lambda scored: scored.calibrate(target))

    async def acalibrate(
        self,
        cases: "Cases",
        target: Target = DEFAULT_TARGET,
        *,
        grader: "Grader | None" = None,
        run: StrPath | None = None,
        columns: "Columns | None" = None,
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
        options = RunOptions(
            grader, run, columns, arguments, policy, source, group_by, concurrency, executor, progress, config
        )
        jobs = self.reader.jobs(cases, target, options)
        return await self.runner.ascore_cases(jobs, options, lambda scored: scored.calibrate(target))

    @cached_property
    def runner(self) -> "CaseRunner":
        from uasef_guard.runs.runner import CaseRunner

        return CaseRunner(self.engine, self.driver)

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        own = [ConfigurableFieldSpec(f"uasef_{name}", str | None) for name in CONTEXT_NAMES]
        return own + (self._model.config_specs if isinstance(self._model, Runnable) else [])

    def _answer(self, input: Any, config: RunnableConfig, context: Any) -> Any:
        if self._handler and is_async(self._handler):
            raise InvalidInput(ASYNC_HANDLER)
        request = self.reader.read(input, config, context)
        with FinalAttempt(request, self.engine).among(self._recent) as attempt:
            decision = self._decision(attempt, config)
            try:
                return settle(decision, self._handler)
            finally:
                self._spot_checks.hand_over(decision)

    async def _aanswer(self, input: Any, config: RunnableConfig, context: Any) -> Any:
        request = self.reader.read(input, config, context)
        with FinalAttempt(request, self.engine).among(self._recent) as attempt:
            decision = await self._adecision(attempt, config)
            try:
                return await asettle(decision, self._handler)
            finally:
                await self._spot_checks.ahand_over(decision)

    def _decision(self, attempt: Attempt, config: RunnableConfig) -> Decision:
        steps = self.engine.decide(attempt.request, (attempt, self._spot_checks))
        return self.driver.run(until_new_deadline(steps), config) or self.driver.run(steps, config)

    async def _adecision(self, attempt: Attempt, config: RunnableConfig) -> Decision:
        steps = self.engine.decide(attempt.request, (attempt, self._spot_checks))
        return await self.driver.arun(until_new_deadline(steps), config) or await self.driver.arun(
            steps, config
        )
