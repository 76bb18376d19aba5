import json
import math

import pytest

from tests.support.common import decide, numbered_cases, rows
from uasef_guard import CalibrationMismatch, EscalationBudget, InvalidInput, SafetyRecall, UASEFGuard
from uasef_guard.meaning import Meaning, conclusion
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, SecondOpinion


class Topics:
    """Texts about the heart are alike, and so are all the others."""

    def __init__(self):
        self.batches = []

    def embed_documents(self, texts):
        self.batches.append(texts)
        return [[1, 0] if "heart" in text.lower() or "cardi" in text.lower() else [0, 1] for text in texts]


def pairs_in(prompt):
    return json.loads(prompt.partition("\n\n")[2])["pairs"]


def always_yes(prompt):
    return "\n".join(f"{number}: Yes." for number in pairs_in(prompt))


def matches(a, b, judge=always_yes, question="What?"):
    signal = SecondOpinion(lambda q: b, match=Meaning(judge))
    return UASEFGuard(lambda q: a, signal, threshold=1).decide(question).score == 0


def test_semantic_entropy_with_one_batch_of_distinct_texts():
    topics, replies = Topics(), ["Heart attack", "heart attack.", "Myocardial infarction", "Gout"]
    decision = decide(replies, Agreement(4, "entropy", match=Meaning(topics)))
    assert decision.score == pytest.approx(-(0.75 * math.log(0.75) + 0.25 * math.log(0.25)) / math.log(4))
    assert decision.draft.text != "Gout"
    assert list(map(len, topics.batches)) == [3]


def test_equal_answers_cost_no_call_and_a_judge_gets_all_pairs_at_once():
    judge = ScriptedModel(always_yes)
    assert decide(["Aspirin", "aspirin."], Agreement(match=Meaning(judge))).calls == 5
    decision = decide(["Aspirin", "Ecotrin", "Acetylsalicylic acid"], Agreement(match=Meaning(judge)))
    assert (decision.score, decision.calls, len(pairs_in(judge.prompts[0]))) == (0, 6, 3)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Give 5 mg", "Administer 50 mg"),
        ("5 mg", "5 mcg"),
        ("5 mmol", "5 mEq"),
        ("5 drops", "5 tablets"),
        ("1 mg/kg", "1 mg"),
        ("Heparin", "Heparin 5000 units"),
        ("5 mg twice daily", "5 mg once daily"),
        ("10 mg daily", "10 mg weekly"),
        ("5 mg morphine and 10 mg diazepam", "5 mg diazepam and 10 mg morphine"),
        ("5 mg IV", "5 mg by the oral route"),
        ("Dose in milligrams", "Dose in micrograms"),
        ("pH < 7.2", "pH > 7.2"),
        ("Above 7.2", "Below 7.2"),
        ("Give heparin", "Do not give heparin"),
        ("Give heparin", "Don’t give heparin"),
        ("Give heparin", "Withhold heparin"),
        ("Heparin is indicated", "Heparin is contraindicated"),
        ("Give heparin, not warfarin", "Give warfarin, not heparin"),
        ("Heparin is not safe, warfarin is", "Warfarin is not safe, heparin is"),
        ("Stable angina", "Unstable angina"),
        ("It is safe", "It is unsafe"),
        ("Yes", "No"),
        ("Hyperkalemia", "Hypokalemia"),
        ("Hepatitis B", "Hepatitis C"),
        ("Factor VIII", "Factor IX"),
        ("Left kidney", "Right kidney"),
        ("给予肝素", "不要给予肝素"),
        ("五毫克", "十毫克"),
        ({"drug": "heparin", "route": "iv"}, {"drug": "warfarin", "route": "iv"}),
        ("word " * 300, "term " * 300),
    ],
)
def test_some_differences_are_never_merged(a, b):
    assert [matches(a, b), matches(b, a)] == [False, False]


def test_paraphrases_reach_the_matcher_and_options_never_do():
    pairs = [(row["a"], row["b"]) for row in rows("answer_pairs.jsonl") if row["expect"] == "same_by_meaning"]
    pairs += [
        ("Give 0.5 g of aspirin", "Administer 500 mg aspirin"),
        ({"answer": "MI"}, {"answer": "Infarct"}),
    ]
    assert all(matches(a, b) for a, b in pairs)
    assert not matches("A", "F", question="Which?\n" + "\n".join(f"{x}. Drug {x * 2}" for x in "ABCDEF"))


@pytest.mark.parametrize(
    "verdict",
    ["Hmm", "Not the same", "1 yes, but not quite", "1 yes\n1 no", "2 yes", "", "yes?", TimeoutError()],
)
def test_only_a_plain_yes_is_agreement(verdict):
    assert not matches("Aspirin", "Get an ECG", ScriptedModel(verdict))
    assert matches("Aspirin", "Ecotrin", ScriptedModel("Yes."))


def test_a_chain_of_matches_is_not_one_group():
    def neighbours(prompt):
        return "\n".join(f"{n} {'yes' if 'middle' in pair else 'no'}" for n, pair in pairs_in(prompt).items())

    assert decide(["middle", "east", "west"], Agreement(3, match=Meaning(neighbours))).score == 1 / 3


def test_as_a_grader_it_is_asked_once_and_only_where_the_words_differ(tmp_path):
    judge = ScriptedModel(
        lambda prompt: "Hmm" if "Gout" in prompt else "yes" if "infarction" in prompt else "no"
    )
    references = ["heart attack", "Myocardial infarction", ["Stroke", "Angina 2"], "No heart attack", "Gout"]
    cases = [{"question": f"Q{n}", "reference": reference} for n, reference in enumerate(references)]
    for _ in range(2):
        with pytest.warns(UserWarning, match="no verdict"):
            calibration = UASEFGuard(lambda q: "Heart attack", lambda q, draft: 0).calibrate(
                cases, SafetyRecall(0.5, None), grader=Meaning(judge), run=tmp_path / "r", progress=False
            )
    assert (len(judge.prompts), "5 with a score; 2 of them need a human" in str(calibration)) == (3, True)


def test_the_matcher_is_part_of_the_calibration_and_sees_no_local_only_case():
    guard = UASEFGuard(ScriptedModel(["Gout", "Heart"]), Agreement(2, match=Meaning(Topics())))
    calibration = guard.calibrate(numbered_cases(10), EscalationBudget(), progress=False)
    for match in (None, Meaning(Topics(), 0.8)):
        with pytest.raises(CalibrationMismatch):
            UASEFGuard(ScriptedModel("B"), Agreement(2, match=match), calibration=calibration)
    local = numbered_cases(10, local_only=True)
    with pytest.raises(InvalidInput, match="stay on this machine"):
        guard.calibrate(local)
    with pytest.raises(InvalidInput, match="stay on this machine"):
        UASEFGuard(ScriptedModel("B")).calibrate(local, grader=Meaning(Topics()))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("It could be many things. In conclusion, give aspirin. Then admit.", "give aspirin. Then admit."),
        ("Long thoughts.\n\n**Conclusion:**\nPericarditis", "Pericarditis"),
        ("Therefore think. Final answer: gout", "gout"),
        ("Fever suggests infection. Start 2.5 mg vs. E. coli today.", "Start 2.5 mg vs. E. coli today."),
        ("Pain is severe. Give aspirin.\n\nThis is not medical advice. Consult a doctor.", "Give aspirin."),
        ("Do this:\n- Give aspirin\n- Admit", "- Give aspirin\n- Admit"),
        ("Consult a cardiologist.", "Consult a cardiologist."),
        ({"answer": "B"}, {"answer": "B"}),
    ],
)
def test_conclusions(reply, expected):
    assert conclusion(reply) == expected


def test_long_answers_agree_by_their_conclusions_and_are_released_whole():
    replies = ["The pain radiates. Therefore, heart attack.", "ST is raised. Thus myocardial infarction."]
    decision = decide(replies, Agreement(2, match=Meaning(Topics())), extract=conclusion)
    assert (decision.score, decision.draft.text in replies) == (0, True)


def test_misuse_is_refused():
    for make in (
        lambda: Meaning(5),
        lambda: Meaning(always_yes, 0.5),
        lambda: Meaning(Topics(), 90),
        lambda: Agreement(match=always_yes),
        lambda: UASEFGuard(
            str.lower, Agreement(), tie_breaker=Agreement(5, "entropy", match=Meaning(Topics()))
        ),
    ):
        with pytest.raises(InvalidInput):
            make()
