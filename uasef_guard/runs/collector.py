"""A guard's way into collecting: its runs, and the results of a try that failed."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace

from langchain_core.runnables import RunnableConfig, ensure_config

from uasef_guard.calibration.stored import UNIT
from uasef_guard.calling.anatomy import function_names
from uasef_guard.calling.driver import Driver
from uasef_guard.core.storage import StrPath
from uasef_guard.engine.fingerprint import LiveFingerprint
from uasef_guard.engine.fingerprint.stored import READING, READING_VERSION
from uasef_guard.engine.scorer import Scorer
from uasef_guard.runs.collection import Collection, concurrency_for
from uasef_guard.runs.graders import Grader, identity
from uasef_guard.runs.records import Result
from uasef_guard.runs.run import Run, journal_at
from uasef_guard.runs.scoring import Job
from uasef_guard.runs.unreadable import Unreadable
from uasef_guard.signals.base import FalseCertainty


@dataclass
class Collector:
    method: Scorer
    driver: Driver
    setup: LiveFingerprint
    kind: Callable[..., Collection] = Collection
    _unused_results: dict[str, Result] = field(default_factory=dict, repr=False)
    _unused_setup: dict[str, str] = field(default_factory=dict, repr=False)
    _was_stopped: bool = False

    @contextmanager
    def collection(
        self,
        jobs: list[Job],
        grader: Grader | None = None,
        path: StrPath | None = None,
        concurrency: int | None = None,
        executor: Executor | None = None,
        progress: bool = False,
        config: RunnableConfig | None = None,
    ) -> Iterator[Collection]:
        """If the block fails, what was paid for is kept, unless a file has it or it is worthless."""
        model = self.driver.model
        concurrency = concurrency_for([model, *self.method.helpers], concurrency, executor)
        self.setup.refresh()
        of_run = copy(self.setup)
        # A run keeps its readings by position, and its labels depend on the reading under any signal.
        of_run |= {"the parts": ", ".join(part.describe() for part in self.method.parts)}
        of_run |= {READING: READING_VERSION} | ({} if UNIT in self.setup else function_names(model))
        grader_id = identity(grader, self.setup.drafting)
        is_same = self._unused_setup == of_run
        with nullcontext() if path is None else journal_at(path).held():
            run = Run(path, of_run, self._unused_results if is_same else {})
            run.was_stopped |= is_same and self._was_stopped
            self._unused_results, self._was_stopped = {}, False
            try:
                yield self.kind(
                    [replace(job, grader_id=grader_id) for job in jobs],
                    self.method,
                    self.driver,
                    ensure_config(config),
                    run,
                    grader,
                    concurrency,
                    progress,
                    executor,
                    self.setup,
                )
            except BaseException as error:
                if isinstance(error, Unreadable):
                    run.stop_as_unreadable()
                if path is None and not isinstance(error, FalseCertainty):
                    self._unused_results, self._unused_setup = run.results, dict(of_run)
                    self._was_stopped = run.was_stopped or isinstance(error, Unreadable)
                raise
