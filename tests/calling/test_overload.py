"""Under more traffic than the limits allow, decisions are answered whole or turned away whole."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.common import no_doubt, numbered_cases
from uasef_guard import EscalationBudget, UASEFGuard
from uasef_guard.calling import line
from uasef_guard.calling.line import Entry, Line, Turn
from uasef_guard.signals import Agreement


class Simulation:
    """The real line on a clock of our own, in steps of 5 ms. Every call takes 0.1 s unless told otherwise."""

    def __init__(self, monkeypatch, limits, rounds=(5,), latency=lambda now: 0.1):
        self.now, self.rounds, self.latency = 0.0, rounds, latency
        monkeypatch.setattr(line, "time", self)
        monkeypatch.setattr(line, "run_in_threads", lambda jobs: None)
        self.line, self.starts, self.outcomes, self.under_way = Line(*limits), [], [], []

    def monotonic(self):
        return self.now

    def run(self, arrivals):
        arrivals = sorted(arrivals, reverse=True)
        while arrivals or self.under_way:
            while arrivals and arrivals[-1] <= self.now:
                self.under_way.append(self.decision(arrivals.pop()))
            self.under_way = [each for each in self.under_way if next(each, False)]
            self.now += 0.005
            self.line.give_back(Turn())
        return self

    def decision(self, arrival):
        entry = Entry([Turn(asked_at=self.now) for _ in range(self.rounds[0])], 1, self.now + 1)
        self.line.join(entry)
        while not entry.let_in.done():
            yield True
        outcome = "answered" if entry.is_in else "turned away"
        for number, size in enumerate(self.rounds if entry.is_in else ()):
            turns = [Turn(asked_at=self.now) for _ in range(size)] if number else entry.turns
            if (number and not self.line.ask(turns, entry)) or not (yield from self.round(turns, entry)):
                outcome = "lost"
                break
        self.line.leave(entry, is_finished=True)
        self.outcomes.append((arrival, outcome, self.now - arrival))

    def round(self, turns, entry):
        ends, left = {}, list(turns)
        while left and self.now < entry.deadline:
            for turn in list(left):
                if turn not in ends and self.line.take(turn):
                    self.starts.append(self.now)
                    ends[turn] = self.now + self.latency(self.now) - 1e-9
                if ends.get(turn, 1e9) <= self.now:
                    self.line.give_back(turn)
                    left.remove(turn)
            if left:
                yield True
        self.line.withdraw(turns, entry)
        for turn in left:
            self.line.give_back(turn)
        return not left

    def count(self, since=0):
        return Counter(outcome for arrival, outcome, _ in self.outcomes if arrival >= since)


# Either allows 100 calls a second.
both_limits = pytest.mark.parametrize("limits", [(10, None), (None, 100)], ids=["concurrency", "rate"])


@both_limits
@pytest.mark.parametrize("rounds", [(5,), (4, 1), (1, 1, 3)])
@pytest.mark.parametrize("load", [1.25, 2, 5])
def test_the_excess_is_turned_away_on_arrival_and_the_rest_is_answered(monkeypatch, limits, rounds, load):
    run = Simulation(monkeypatch, limits, rounds).run([n / 20 / load for n in range(int(200 * load))])
    assert run.count(since=5)["answered"] >= 0.9 * 100
    assert (run.count(since=5)["lost"], run.count()["lost"] <= 4) == (0, True)
    waits = [took for arrival, outcome, took in run.outcomes if arrival >= 5 and outcome == "turned away"]
    assert sum(wait < 0.01 for wait in waits) > 0.75 * len(waits)


@both_limits
def test_a_burst_that_fits_is_all_answered_even_right_after_an_overload(monkeypatch, limits):
    run = Simulation(monkeypatch, limits).run([0] * 100 + [1.1] * 17)
    assert run.count(since=1) == {"answered": 17}
    assert run.count()["answered"] >= 17 + 15


@both_limits
def test_decisions_that_were_let_in_finish_before_later_ones_begin(monkeypatch, limits):
    counts = Simulation(monkeypatch, limits, rounds=(1, 2, 2)).run([0] * 100).count()
    assert (counts["answered"] >= 11, counts["lost"]) == (True, 0)


def test_slow_first_calls_turn_nobody_away(monkeypatch):
    run = Simulation(monkeypatch, (5, None), latency=lambda now: 0.3 if now < 0.1 else 0.01)
    assert run.run([0] * 40).count() == {"answered": 40}


@both_limits
def test_it_recovers_from_an_outage_under_load(monkeypatch, limits):
    run = Simulation(monkeypatch, limits, latency=lambda now: 99 if 1 < now < 4 else 0.1)
    assert run.run([n / 40 for n in range(400)]).count(since=7)["answered"] >= 0.9 * 60


def test_it_follows_a_model_that_slows_down(monkeypatch):
    run = Simulation(monkeypatch, (50, None), latency=lambda now: 0.1 if now < 1 else 0.6)
    counts = run.run([n / 150 for n in range(1050)]).count(since=4)
    assert (counts["answered"] >= 0.85 * 50, counts["lost"]) == (True, 0)


def test_the_rate_is_never_exceeded(monkeypatch):
    starts = (
        Simulation(monkeypatch, (None, 30), rounds=(2, 1)).run([n / 50 for n in range(100)] + [5] * 30).starts
    )
    assert len(starts) > 30
    assert all(later - start >= 0.99 for start, later in zip(starts, starts[30:], strict=False))


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_decision_that_is_turned_away_costs_no_call(early_stop):
    calls = []
    guard = UASEFGuard(lambda q: calls.append(q) or "B", requests_per_second=0.001, early_stop=early_stop)
    for decision in (guard.decide("q"), asyncio.run(guard.adecide("q"))):
        assert (decision.escalated, decision.calls, calls) == (True, 0, [])
        assert "limits left no time" in decision.findings[0].detail


def test_cancelled_decisions_use_up_none_of_the_rate():
    async def model(question):
        return "B"

    async def main():
        guard = UASEFGuard(model, no_doubt, threshold=1, requests_per_second=10, timeout=20)
        tasks = [asyncio.create_task(guard.adecide("q")) for _ in range(300)]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        # Had they kept their bookings, these would not fit in the time-out.
        return await asyncio.gather(*(guard.adecide("q") for _ in range(3)))

    assert not any(decision.escalated for decision in asyncio.run(main()))


@pytest.mark.parametrize("is_async", [False, True])
def test_calibration_waits_longer_than_the_timeout(is_async):
    calls = []

    async def model(question):
        calls.append(question)
        return f"answer {len(calls) % 3}"

    guard = UASEFGuard(model, Agreement(2), requests_per_second=12, timeout=1.5)
    arguments = numbered_cases(12), EscalationBudget(0.5)
    options = {"concurrency": 12, "progress": False}
    asyncio.run(guard.acalibrate(*arguments, **options)) if is_async else guard.calibrate(
        *arguments, **options
    )
    assert sorted(Counter(calls).values()) == [2] * 12


def test_calibration_does_not_wait_for_ever_behind_a_hung_call():
    released = threading.Event()
    guard = UASEFGuard(lambda question: released.wait(), Agreement(2), max_concurrency=1, timeout=0.02)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(guard.calibrate, numbered_cases(4), progress=False).exception(30)
            released.set()
    finally:
        released.set()


@pytest.mark.parametrize(("size", "is_on_the_loop"), [(10, True), (50_000, False)])
@pytest.mark.parametrize("shape", [lambda text: text, lambda text: {"notes": [text]}])
def test_large_replies_are_read_off_the_event_loop(size, is_on_the_loop, shape):
    readers = set()

    async def model(question):
        return shape("a" * size)

    guard = UASEFGuard(model, extract=lambda reply: readers.add(threading.current_thread()) or "B")
    assert not asyncio.run(guard.adecide("q")).escalated
    assert (threading.current_thread() in readers) == is_on_the_loop
