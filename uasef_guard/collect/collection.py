"""Working through the cases, several at a time, and turning the outcomes into a calibration."""

import asyncio
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig

from uasef_guard.calibration import Calibration
from uasef_guard.calling.anatomy import parts
from uasef_guard.calling.driver import Driver
from uasef_guard.collect.graders import Grader
from uasef_guard.collect.labelling import labels_of
from uasef_guard.collect.progress import progress_bar
from uasef_guard.collect.remote import score_on
from uasef_guard.collect.run import Labels, Run
from uasef_guard.collect.scored_run import ScoredRun
from uasef_guard.collect.scoring import Job, Outcome, counted, has_spread, score_case
from uasef_guard.conformal import Target
from uasef_guard.errors import GuardError, InvalidInput, NotEnoughData
from uasef_guard.method import Method
from uasef_guard.models import LocalModel
from uasef_guard.reply import Steps
from uasef_guard.risk import RiskPolicy
from uasef_guard.signals.base import FalseCertainty

# With this many cases unfinished and none finished, the provider is down.
_GIVE_UP_AFTER = 10
MAX_CONCURRENCY = 256


def concurrency_for(models: Sequence[Any], asked: int | None, executor: Executor | None) -> int:
    """A local model's calls take turns, and would run out of time while they wait."""
    if executor is not None and not isinstance(executor, Executor):
        raise InvalidInput(
            "executor must be a concurrent.futures.Executor. For Dask, pass client.get_executor()."
        )
    if asked is None and executor is not None:
        return 64
    if asked is None:
        return 1 if any(isinstance(part, LocalModel) for model in models for part in parts(model)) else 4
    if type(asked) is not int or not 1 <= asked <= MAX_CONCURRENCY:
        raise InvalidInput(f"concurrency must be 1 to {MAX_CONCURRENCY}, not {asked!r}.")
    return asked


@dataclass
class Collection:
    """One calibration in the making."""

    jobs: Sequence[Job]
    method: Method
    driver: Driver
    config: RunnableConfig
    run: Run
    grader: Grader | None
    concurrency: int
    progress: bool
    executor: Executor | None

    _outcomes: dict[int, Outcome] = field(default_factory=dict, init=False)
    _next_row: int = field(default=0, init=False)
    _calls: int = field(default=0, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def collect(self) -> None:
        def work() -> None:
            while (row := self._take()) is not None:
                self._record(row, self._score(row), show)

        with (
            progress_bar(len(self.jobs), self.progress) as show,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            try:
                workers = [pool.submit(copy_context().run, work) for _ in range(self.concurrency)]
                wait(workers, return_when=FIRST_EXCEPTION)
            finally:
                # After an error or Ctrl-C, the cases in flight are paid for, so they finish and are saved.
                self._stop()
        for worker in workers:
            worker.result()

    async def acollect(self) -> None:
        if self.executor is not None:
            try:
                await asyncio.to_thread(self.collect)
            finally:
                self._stop()
            return

        async def work() -> None:
            try:
                while (row := self._take()) is not None:
                    outcome = await self.driver.arun(self._steps(row), self.config, deadline_per_round=True)
                    self._record(row, outcome, show)
            finally:
                self._stop()

        with progress_bar(len(self.jobs), self.progress) as show:
            ends = await asyncio.gather(*(work() for _ in range(self.concurrency)), return_exceptions=True)
        for error in filter(None, ends):
            raise error

    def _take(self) -> int | None:
        with self._lock:
            self._next_row += 1
            return self._next_row - 1 if self._next_row <= len(self.jobs) else None

    def _stop(self) -> None:
        with self._lock:
            self._next_row = len(self.jobs)

    def _steps(self, row: int) -> Steps[Outcome]:
        steps = score_case(self.jobs[row], self.method, self.grader, self.run, self.run.path is not None)
        return counted(steps, self._count)

    def _score(self, row: int) -> Outcome:
        if self.executor is None:
            return self.driver.run(self._steps(row), self.config, deadline_per_round=True)
        try:
            next(self._steps(row))
        except StopIteration as already_in_the_run:
            return already_in_the_run.value  # type: ignore[no-any-return]
        job = self.jobs[row]
        outcome, calls = score_on(
            self.executor, job, self.method, self.grader, self.run, self.driver, self.config
        )
        self._count(calls)
        return outcome

    def _count(self, calls: int) -> None:
        with self._lock:
            self._calls += calls

    def _record(self, row: int, outcome: Outcome, show: Callable[[int, int], None]) -> None:
        self._outcomes[row] = outcome
        show(len(self._outcomes), self._calls)
        if not self.run.results and len(self._outcomes) >= min(_GIVE_UP_AFTER, len(self.jobs)):
            raise GuardError(
                f"None of the first {len(self._outcomes)} cases could be finished. {outcome.problem} "
                "Check the server's address and the time-out, then calibrate again."
            )

    def finish(self) -> ScoredRun:
        results = [outcome.result for outcome in self._outcomes.values() if outcome.result]
        if self.method.draws > 1 and any(r.answer for r in results) and not any(map(has_spread, results)):
            raise FalseCertainty(
                f"In all {len(results)} cases the samples were identical, so agreement means nothing. "
                "Look for a response cache, a fixed seed or temperature 0, or use another signal."
                + (f" Then delete {self.run.path}, which holds those samples." if self.run.path else "")
            )
        outcomes = [self._outcomes[row] for row in range(len(self.jobs))]
        labels = self._labels(outcomes)
        self.run.finish(labels)
        return ScoredRun.of(labels, self.run.results)

    def _labels(self, outcomes: Sequence[Outcome]) -> Labels:
        return labels_of(self.jobs, outcomes, self.driver.model, self.method, self.grader)

    def calibration(
        self, target: Target, policy: RiskPolicy, source: str | None, group_by: str | None
    ) -> Calibration:
        run = self.finish().grouped_by(group_by)
        try:
            calibration = Calibration(
                run.cases, target, policy, run.origin.model_copy(update={"source": source})
            )
        except NotEnoughData as error:
            kept = (
                f"in {self.run.path}" if self.run.path else "by this guard, which won't ask those cases again"
            )
            error.args = (f"{error} The scores are kept {kept}. {run.left_out()}".rstrip(),)
            raise
        if run.left_out():
            warnings.warn(run.left_out(), stacklevel=4)
        return calibration
