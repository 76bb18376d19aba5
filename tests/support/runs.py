"""The guards whose runs are in tests/compatibility/formats."""

from tests.support.common import number_in, numbered_cases, odd_ones_wrong
from uasef_guard import SafetyRecall, UASEFGuard
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Fusion, Logprob, SecondOpinion, SelfCheck

HALF = SafetyRecall(0.5, None)
CASES = numbered_cases(12)


def calibrate(guard, run=None, cases=CASES, target=HALF, **options):
    return guard.calibrate(cases, target, run=run, **{"progress": False, "concurrency": 1} | options)


def fused():
    """A guard, and its drafting model, its judge and its second opinion."""
    model = ScriptedModel(lambda prompt: [(text, -number_in(prompt) / 10) for text in odd_ones_wrong(prompt)])
    judge = ScriptedModel(lambda prompt: f"no {50 + number_in(prompt)}", model="judge")
    other = ScriptedModel("right", model="other")
    signal = Fusion([Agreement(), Logprob(), SelfCheck(judge), SecondOpinion(other)])
    return UASEFGuard(model, signal), model, judge, other


def unsure_grader(draft, reference, question):
    return None if number_in(question) == 3 else draft == reference
