"""A guard's way into collecting: its runs, and the results of a try that failed."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig, ensure_config

from uasef_guard.calibration.stored import UNIT
from uasef_guard.calling.anatomy import function_names
from uasef_guard.calling.driver import Driver
from uasef_guard.collect.collection import Collection, concurrency_for
from uasef_guard.collect.graders import Grader
from uasef_guard.collect.run import Result, Run
from uasef_guard.collect.scoring import Job
from uasef_guard.method import Method
from uasef_guard.signals.base import FalseCertainty
from uasef_guard.storage import StrPath


@dataclass
class Collector:
    method: Method
    driver: Driver
    setup: dict[str, str]
    kind: Callable[..., Collection] = Collection
    _unused_results: dict[str, Result] = field(default_factory=dict, repr=False)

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
        # A run keeps its readings by position.
        parts = {"the parts": ", ".join(part.describe() for part in self.method.parts)}
        run = Run(
            path,
            self.setup | ({} if UNIT in self.setup else function_names(model)) | parts,
            self._unused_results,
        )
        self._unused_results = {}
        try:
            yield self.kind(
                jobs,
                self.method,
                self.driver,
                ensure_config(config),
                run,
                grader,
                concurrency,
                progress,
                executor,
            )
        except BaseException as error:
            if path is None and not isinstance(error, FalseCertainty):
                self._unused_results = run.results
            raise
