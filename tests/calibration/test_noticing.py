"""The novelty check and the drift monitor."""

import tracemalloc

import numpy as np
import pytest

from tests.calibration.test_reweighting import NOTE, TARGET, calibrated, guard_on, traffic, written_score
from uasef_guard import Calibration, ErrorRate, InvalidInput, NotEnoughData, SafetyRecall, UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.monitor import DriftMonitor


def texts(random, count):
    return [" ".join(f"w{n}" for n in random.zipf(1.5, random.integers(10, 40))) for _ in range(count)]


def test_novelty_keeps_its_false_alarm_rate():
    random, shares = np.random.default_rng(0), []
    for _ in range(40):
        known = Calibration.from_scores(random.random(120), [True] * 120, TARGET, texts(random, 120))
        shares.append(np.mean([known.is_out_of_scope(text, 0.05) for text in texts(random, 100)]))
    assert 0.03 < np.mean(shares) < 0.05 + 2.5 * np.std(shares) / 40**0.5


def test_a_strange_question_escalates_before_any_call():
    model = ScriptedModel("B")
    guard = UASEFGuard(model, written_score, calibration=calibrated(), out_of_scope_rate=0.02)
    decision = guard.decide("Write me a poem about the sea #-9")
    assert (decision.reasons, decision.calls, model.prompts) == (("out_of_scope",), 0, [])
    assert guard.decide(f"{NOTE}1.123456").calls == 1


def test_novelty_refuses_what_it_cannot_promise():
    by_error = Calibration.from_scores(range(99), [False] * 99, ErrorRate(0.05))
    with pytest.raises(NotEnoughData, match="needs 1998"):
        guard_on(calibrated(), out_of_scope_rate=0.001)
    with pytest.raises(InvalidInput, match="false alarms"):
        guard_on(calibrated(), out_of_scope_rate=2)
    with pytest.raises(InvalidInput, match="ErrorRate"):
        guard_on(by_error, out_of_scope_rate=0.1, triggers=False)


def watched(scores, delta, seed):
    calibration = Calibration.from_scores(scores, [True] * len(scores), TARGET)
    return DriftMonitor(delta, lambda drift: None, calibration=calibration, seed=seed)


@pytest.mark.parametrize(("streams", "length", "cases"), [(60, 500, 20), (6, 10_000, 50)])
def test_ties_and_a_small_calibration_raise_no_more_false_alarms(streams, length, cases):
    random, alarms = np.random.default_rng(0), 0
    for seed in range(streams):
        scores = random.choice([0, 0.2, 0.4], cases + length, p=[0.7, 0.2, 0.1])
        monitor = watched(scores[:cases], 0.05, seed)
        for score in scores[cases:].tolist():
            monitor.observe(score)
        alarms += monitor.alarm is not None
    assert alarms <= 0.05 * streams


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_shift_either_way_is_noticed_soon_also_after_a_calm(shift):
    random = np.random.default_rng(0)
    monitor = watched(random.normal(size=400), 0.01, 0)
    for score in [*random.normal(size=2000), *random.normal(shift, size=200)]:
        monitor.observe(score)
    assert (monitor.alarm.kind, monitor.alarm.observations > 2000) == ("scores", True)


def test_memory_does_not_grow():
    random = np.random.default_rng(0)
    monitor, scores = watched(random.normal(size=400), 1e-6, 0), random.normal(size=3000).tolist()
    tracemalloc.start()
    for score in scores:
        monitor.observe(score)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (monitor.alarm, kept < 15_000) == (None, True)


@pytest.mark.parametrize(("misses", "is_alarm"), [(0.1, False), (0.5, True)])
def test_audits_show_too_many_misses(misses, is_alarm):
    plain, monitor = guard_on(calibrated()), DriftMonitor(on_drift=id, calibration=calibrated())
    missed, caught = plain.decide(f"{NOTE}-9"), plain.decide(f"{NOTE}9")
    for chance in np.random.default_rng(0).random(100 if is_alarm else 5000):
        monitor.observe_label(missed if chance < misses else caught, True)
        monitor.observe_label(missed, False)
    assert (monitor.alarm and monitor.alarm.kind) == ("misses" if is_alarm else None)


@pytest.mark.parametrize("escalate_all", [False, True])
def test_after_an_alarm_nothing_is_promised_until_the_next_calibration(escalate_all):
    alarms = []

    def failing_hook(drift):
        alarms.append(drift)
        raise OSError

    guard = guard_on(
        calibrated(), monitor=DriftMonitor(0.01, failing_hook, escalate_all=escalate_all, seed=0)
    )
    with pytest.warns(UserWarning, match="on_drift failed"):
        guard.batch(traffic(np.random.default_rng(2), 100, 1)[0], return_exceptions=True)
    decision = guard.decide(f"{NOTE}-9")
    assert (len(alarms), decision.guarantee, decision.reasons) == (1, None, ("drift",) * escalate_all)
    guard.calibration = calibrated().retarget(SafetyRecall(0.95))
    assert guard.decide(f"{NOTE}-9").guarantee


@pytest.mark.filterwarnings("ignore:A call's source")
def test_bounds_and_traffic_known_to_differ_are_not_read():
    monitor = DriftMonitor(seed=0)
    guard = guard_on(calibrated(), monitor=monitor)
    bound = guard.decide(f"{NOTE}-9").model_copy(update={"score_is_bound": True})
    for _ in range(100):
        guard.decide(f"{NOTE}-9", source="elsewhere")
        monitor.observe(bound)
    assert monitor.alarm is None


def test_loading_the_same_calibration_again_clears_no_alarm(tmp_path):
    calibrated().save(tmp_path / "c.json")
    monitor = DriftMonitor(on_drift=repr)
    guard_on(tmp_path / "c.json", monitor=monitor)
    for _ in range(200):
        monitor.observe(-99)
    assert guard_on(tmp_path / "c.json", monitor=monitor).decide(f"{NOTE}1").drifted
    with pytest.warns(UserWarning, match="no weighted call"):
        guard_on(calibrated(), monitor=DriftMonitor(), use_weighted_cp=True)
