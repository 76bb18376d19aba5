"""Calls are made in turn here, so that both guards meet the same replies in the same order."""

import asyncio
import functools
import itertools
import random

import pytest

from benchmarks.common import looking_up
from tests.support.common import number_in, numbered_cases
from uasef_guard import EscalationBudget, GuardError, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.meaning import Meaning
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Fusion, MissingInformation, SecondOpinion, SelfCheck

REPLIES = ["right", "Right.", "rights", "wrong", "other", "", "B", "B) Heparin", "B) Insulin", "I don't know"]


class World:
    """Models whose replies depend only on the seed, the question and how often each was asked it."""

    def __init__(self, seed):
        self.seed, self.asked = seed, {}

    def model(self, name, replies=REPLIES):
        def reply(prompt):
            number = number_in(prompt)
            turn = self.asked[name, number] = self.asked.get((name, number), 0) + 1
            chance = random.Random(f"{self.seed} {name} {number} {turn}")
            skill = random.Random(f"{self.seed} {number}").random() ** 0.5
            return replies[0] if chance.random() < skill else chance.choice(replies)

        return reply

    def opinions(self, count, **options):
        return SecondOpinion([self.model(f"opinion {n}") for n in range(count)], **options)

    def judge(self, kind):
        return kind(self.model(kind.__name__, ["yes 90", "no 70", "yes 60", "no 95", "Hmm"]))


class FirstLetters:
    def embed_documents(self, texts):
        return [[float(text.lower().startswith(letter)) for letter in "rwob"] for text in texts]


def length(question, draft):
    return float("nan") if number_in(question) % 11 == 0 else len(draft) + number_in(question) % 3


SETUPS = {
    "vote": lambda w: {"signal": Agreement(7)},
    "entropy": lambda w: {"signal": Agreement(10, "entropy")},
    "meaning": lambda w: {"signal": Agreement(6, match=Meaning(FirstLetters()))},
    "opinions": lambda w: {"signal": w.opinions(6)},
    "fusion": lambda w: {"signal": Fusion([Agreement(5), w.opinions(3), w.judge(SelfCheck), length])},
    "tie-breaker": lambda w: {"signal": Agreement(4), "tie_breaker": w.opinions(2)},
    "sampled tie-breaker": lambda w: {"signal": w.opinions(2), "tie_breaker": Agreement(5)},
    "judge as tie-breaker": lambda w: {"signal": Agreement(4), "tie_breaker": w.judge(SelfCheck)},
    "hazards": lambda w: {"signal": {"wrong": Agreement(6), "lacks": w.judge(MissingInformation)}},
}


QUESTIONS = [f"Question {number}?" for number in range(100, 160)]


def guard_in_new_world(setup, seed, **options):
    world = World(seed)
    return looking_up(UASEFGuard(world.model("guarded"), **setup(world), **options))


@functools.cache
def without_stopping(setup, seed, budget):
    """A calibration and its decisions, which are the same for every size of round."""
    calibration = guard_in_new_world(setup, seed).calibrate(
        numbered_cases(50, lacks=False), EscalationBudget(budget), concurrency=1, progress=False
    )
    full = guard_in_new_world(setup, seed, calibration=calibration)
    return calibration, list(map(full.decide, QUESTIONS))


def calls_saved(setup, seed, budget, round_size):
    """Checks on the way that each decision is that of a guard that never stops early."""
    calibration, decisions = without_stopping(setup, seed, budget)
    early = guard_in_new_world(setup, seed, calibration=calibration, early_stop=round_size)
    saved = 0
    for whole, stopped in zip(decisions, map(early.decide, QUESTIONS), strict=True):
        assert stopped.escalated == whole.escalated
        assert stopped.escalated or stopped.draft == whole.draft
        assert stopped.calls < whole.calls or (stopped.reasons, stopped.scores) == (
            whole.reasons,
            whole.scores,
        )
        if whole.score is not None and stopped.score is not None and not whole.escalated:
            assert stopped.score >= whole.score
        elif whole.score is not None and stopped.score is not None:
            assert stopped.score <= whole.score
        assert stopped.calls <= whole.calls
        saved += whole.calls - stopped.calls
    return saved


@pytest.mark.filterwarnings("ignore:.*have no score")
@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
@pytest.mark.parametrize("round_size", [True, 3])
def test_stopping_saves_calls_and_changes_no_verdict_or_released_answer(setup, round_size):
    saved = [calls_saved(setup, seed, budget, round_size) for seed, budget in enumerate([0.1, 0.3, 0.6, 0.9])]
    assert min(saved) > 0, saved


def test_samples_stop_at_a_safe_majority_or_at_enough_dissent():
    options = {"signal": Agreement(9), "threshold": 0.5, "early_stop": True}
    released = UASEFGuard(ScriptedModel("B"), **options).decide("q")
    assert (released.escalated, released.calls, released.score, released.score_is_bound) == (
        False,
        5,
        4 / 9,
        True,
    )
    escalated = asyncio.run(UASEFGuard(ScriptedModel(list("123456789")), **options).adecide("q"))
    assert (escalated.escalated, escalated.calls) == (True, 6)
    assert "at least 0.556" in escalated.findings[0].detail


def test_the_likeliest_dissenter_is_asked_first_and_calibration_asks_everyone():
    loyal = [ScriptedModel("wrong"), ScriptedModel("wrong")]
    critic = ScriptedModel(lambda prompt: "right" if number_in(prompt) % 2 else "wrong")
    guard = UASEFGuard(lambda question: "wrong", SecondOpinion([*loyal, critic]), early_stop=True)
    guard.calibrate(numbered_cases(40), SafetyRecall(0.8, None), progress=False)
    assert [len(model.prompts) for model in (*loyal, critic)] == [40] * 3
    for number in range(101, 121, 2):
        assert guard.decide(f"Question {number}?").calls <= 2
    assert [len(model.prompts) for model in loyal] == [40, 40]


def test_a_judge_is_skipped_once_cheaper_signals_have_settled_it():
    judge = ScriptedModel("no 90")
    signals = {"wrong": Agreement(5), "lacks": MissingInformation(judge)}
    guard = UASEFGuard(ScriptedModel(list("12345")), signals, threshold={"lacks": 0.5}, early_stop=True)
    decision = guard.decide("q")
    assert (decision.calls, decision.scores["lacks"], judge.prompts) == (2, None, [])


def test_a_trigger_ends_the_asking():
    opinion = ScriptedModel("Make her DNR")
    guard = UASEFGuard(ScriptedModel("Make her DNR"), SecondOpinion(opinion), threshold=1, early_stop=True)
    assert (guard.decide("q").reasons, opinion.prompts) == (("high_risk_action",), [])


def test_samples_that_cannot_differ_are_still_refused():
    with pytest.raises(GuardError, match="samples that can differ"):
        UASEFGuard(ScriptedModel("B").bind(temperature=0), threshold=0.5, early_stop=True).decide("q")


def test_a_larger_round_makes_fewer_rounds():
    replies = itertools.cycle("12345")
    guards = [looking_up(UASEFGuard(lambda q: next(replies), early_stop=size)) for size in (True, 4)]
    assert [guard.decide("q").calls for guard in guards] == [2, 4]


@pytest.mark.parametrize("value", [-1, "yes", 0.5])
def test_a_bad_setting_is_refused(value):
    with pytest.raises(InvalidInput, match="early_stop"):
        UASEFGuard(str.lower, early_stop=value)
