"""The review queue: its speed when short and when long, and what its labels are worth."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np
from fastapi.testclient import TestClient

from benchmarks import feedback
from benchmarks.common import Settings, publish
from benchmarks.databases import scratch_schema
from uasef_guard import Decision
from uasef_guard.evaluation.report import Cell, Report, Table
from uasef_guard.review import ReviewQueue
from uasef_guard.review.entries import row_of
from uasef_guard.review.schema import events, tickets
from uasef_guard.review.web import create_app

SIZES, REPEATS, WRITES, ROUNDS = (1000, 100_000), 100, 1000, 2000
TIERS = ["critical", "high", *["moderate"] * 5, "low"]
SOURCES = {
    "old": "Keeping the old one",
    "marked": "From the marked cases",
    "escalated": "From escalations alone",
}


def decision(tier: str) -> Decision:
    text = {
        "question": "A question of some length. " * 30,
        "draft": "An answer.",
        "samples": ("An answer.",) * 5,
    }
    return Decision(escalated=True, reasons=["uncertain"], tier=tier, **text)


@contextmanager
def filled(server: str | None, size: int) -> Iterator[ReviewQueue]:
    """All pending, which is the worst case for a list and a claim."""
    with (
        scratch_schema(server) if server else tempfile.TemporaryDirectory() as place,
        closing(ReviewQueue(place if server else f"{place}/review.db")) as queue,
    ):
        kinds, now = [row_of(decision(tier)) for tier in TIERS], time.time()
        rows = [kinds[n % len(kinds)] | {"id": str(n), "created_at": now} for n in range(size)]
        with queue.database.writing() as connection:
            connection.execute(tickets.insert(), rows)
            connection.execute(
                events.insert(), [{"ticket_id": r["id"], "at": now, "action": "created"} for r in rows]
            )
            # As PostgreSQL does by itself within a minute.
            connection.exec_driver_sql("ANALYZE uasef_tickets" if server else "SELECT 1")
        yield queue


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def tasks(queue: ReviewQueue, size: int, stack: ExitStack) -> dict[str, Callable[[], object]]:
    client = stack.enter_context(TestClient(create_app(queue), base_url="http://localhost"))
    client.post("/sign-in", data={"token": queue.reviewers.add("benchmark")})
    paths = {"list_page": "/", "middle_page": f"/?after={size // 2}", "filtered_page": "/?tier=low"}
    return {
        **{name: lambda path=path: client.get(path).raise_for_status() for name, path in paths.items()},
        "claim": partial(queue.claim, "benchmark"),
    }


def measure(server: str | None) -> dict[str, dict[str, float]]:
    with ExitStack() as stack:
        queues = [stack.enter_context(filled(server, size)) for size in SIZES]
        short, long = (tasks(queue, size, stack) for queue, size in zip(queues, SIZES, strict=True))
        found = {}
        for name in short:
            times = np.median([[seconds(short[name]), seconds(long[name])] for _ in range(REPEATS)], axis=0)
            found[name] = {
                "short_ms": 1000 * times[0],
                "long_ms": 1000 * times[1],
                "ratio": times[1] / times[0],
            }
        queue, new = queues[-1], decision("high")
        rates = {
            "stored": lambda: queue.submit(new),
            "worked": lambda: queue.resolve(queue.claim("r").id, "approve", reviewer="r"),
        }
        return found | {
            "per_second": {
                name: WRITES / sum(seconds(work) for _ in range(WRITES)) for name, work in rates.items()
            }
        }


def run(settings: Settings, postgres: str | None) -> None:
    found = {"sqlite": measure(None)} | ({"postgresql": measure(postgres)} if postgres else {})
    rates = {name: each.pop("per_second") for name, each in found.items()}
    simulated = feedback.simulate(ROUNDS, settings.seed)
    worst = max(times["ratio"] for each in found.values() for times in each.values())
    tables = [
        Table(
            "Median milliseconds",
            ["Database", "Task", *(f"{size:,} tickets" for size in SIZES), "Ratio"],
            [
                [name, task.replace("_", " "), *(Cell(f"{value:.2f}") for value in times.values())]
                for name, each in found.items()
                for task, times in each.items()
            ],
        ),
        Table(
            "Tickets a second, from one thread",
            ["Database", "Stored", "Claimed and resolved"],
            [[name, *(Cell(f"{rate:,.0f}") for rate in each.values())] for name, each in rates.items()],
        ),
        Table(
            "Recalibrating for 95% recall at 90% confidence, simulated",
            ["", "Safety recall", "Review load", "Fell short"],
            [[SOURCES[name], *(Cell(f"{v:.1%}") for v in each.values())] for name, each in simulated.items()],
            f"{ROUNDS:,} rounds of {feedback.TRAFFIC:,} decisions, a tenth marked, as the signal weakens.",
        ),
    ]
    report = Report(
        "The review queue",
        f"With a hundred times the tickets, a page or a claim takes at most {worst:.2f} times as long.",
        [] if postgres else ["PostgreSQL was not measured. Name a server with --postgres."],
        tables,
        ["Tickets are made up and all pending. Pages are rendered in process. Writes wait for the disk."],
    )
    headline = {"worst_ratio": worst} | {
        f"{name}_tickets_per_second": r["stored"] for name, r in rates.items()
    }
    publish(
        "review",
        report,
        {"headline": headline, "times": found, "rates": rates, "feedback": simulated},
        settings,
    )
