"""Cases that must stay on this machine are not given to workers that may be elsewhere."""

from concurrent.futures import Executor, ThreadPoolExecutor

import pytest

from uasef_guard import EscalationBudget, InvalidInput, UASEFGuard
from uasef_guard.evaluation import evaluate
from uasef_guard.models import ScriptedModel

CASES = [{"question": f"Question {n}?", "reference": "yes", "local_only": True} for n in range(30)]


class Cluster(Executor):
    def submit(self, *arguments):
        pytest.fail("A case was sent to the cluster.")


def guard():
    return UASEFGuard(ScriptedModel(["yes"]), lambda question, draft: len(question))


@pytest.mark.parametrize("run", [UASEFGuard.calibrate, evaluate])
def test_another_kind_of_executor_is_refused(run):
    with pytest.raises(InvalidInput, match=r"workers may be elsewhere.*allow_remote=True"):
        run(guard(), CASES, executor=Cluster(), progress=False)


def test_a_pool_on_this_machine_is_allowed():
    with ThreadPoolExecutor(2) as pool:
        calibration = guard().calibrate(CASES, EscalationBudget(0.5), executor=pool, progress=False)
    assert len(calibration.rules.cases) == len(CASES)
