"""A function as ``on_audit`` gets every spot check, even if it fails for a while."""

import asyncio
import subprocess
import sys
import threading

import pytest

from tests.support.outages import eventually
from uasef_guard import UASEFGuard


def guard_with(on_audit):
    return UASEFGuard(lambda question: [question], audit_rate=1, on_audit=on_audit)


def test_spot_checks_are_delivered_once_it_works_again_and_answers_dont_wait_meanwhile():
    is_back, got, callers = threading.Event(), [], []

    def on_audit(decision):
        callers.append(threading.current_thread())
        if not is_back.is_set():
            raise ConnectionError("SECRET")
        got.append(decision.draft)

    guard = guard_with(on_audit)
    with pytest.warns(UserWarning, match="failed with ConnectionError. The spot check is kept"):
        answers = [guard.invoke(name) for name in "abc"]
    answers[0].append("changed by the caller")
    is_back.set()
    eventually(lambda: len(got) == 3)
    assert sorted(got) == [["a"], ["b"], ["c"]]
    assert (callers.count(threading.current_thread()), len(set(callers))) == (1, 2)


@pytest.mark.filterwarnings("ignore:on_audit failed")
def test_one_that_always_fails_holds_up_no_other():
    refused, got = {"a"}, []
    guard = guard_with(
        lambda decision: 1 / 0 if decision.question in refused else got.append(decision.question)
    )
    for name in "abc":
        guard.invoke(name)
    eventually(lambda: sorted(got) == ["b", "c"])
    refused.clear()
    eventually(lambda: len(got) == 3)


def test_an_async_call_keeps_it_off_the_event_loop():
    callers = []
    asyncio.run(guard_with(lambda decision: callers.append(threading.current_thread())).ainvoke("a"))
    assert (len(callers), threading.current_thread() in callers) == (1, False)


def test_a_process_that_ends_stores_what_it_can_and_says_what_it_loses(tmp_path):
    program = """
from uasef_guard import UASEFGuard
from uasef_guard.review import ReviewQueue
for on_audit in lambda decision: 1 / 0, ReviewQueue("review.db", spool="spool"):
    UASEFGuard(lambda question: "a", audit_rate=1, on_audit=on_audit).invoke("q")
"""
    program = f"import os; import uasef_guard; os.chdir({str(tmp_path)!r}){program}"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "1 spot checks are lost" in ended.stderr
    assert [len(list(folder.iterdir())) for folder in (tmp_path / "spool").iterdir()] == [0]
