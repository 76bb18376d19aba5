"""Samples agree only if all that would be released does. All replies here are model-written."""

from itertools import cycle

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.support.common import rows
from uasef_guard import UASEFGuard
from uasef_guard.answers import extract_answer
from uasef_guard.meaning.comparisons import Comparisons
from uasef_guard.signals import Agreement

OPEN = "Which drug reverses heparin?"
EXAM = f"He had 5000 units. {OPEN}\nA. Vitamin K\nB. Protamine\nC. Naloxone\nD. Flumazenil"


def decide(samples, question=OPEN, **options):
    replies = cycle(samples)
    return UASEFGuard(lambda asked: next(replies), Agreement(len(samples)), **options).decide(question)


@pytest.mark.parametrize("row", rows("samples.jsonl"), ids=lambda row: row["kind"])
def test_model_labelled_samples(row):
    decision = decide(row["samples"], "What now?")
    assert decision.escalated == (row["expect"] == "escalate")
    assert row.get("never_released", "\0") not in str(decision.draft)


DIFFERING_ADVICE = [
    ("Take 5 mg at night.", "Take 50 mg at night."),
    ("The usual dose is 25 mg.", "The usual dose is 25 mcg."),
    ("The dose is 5.", "The dose is 50."),
    ("Two tablets are enough.", "Six tablets are enough."),
    ("1 mg per 100 units.", "10 mg per 100 units."),
    ("Repeat every 6 hours.", "Repeat every 2 hours."),
    ("It is given as 5 mg once daily.", "It is given as 5 mg twice daily."),
    ("Give it slowly.", "Give it rapidly."),
    ("Give it IV.", "Give it IM."),
    ("It is given intravenously.", "It is given intrathecally."),
    ("Then start warfarin.", "Then start apixaban."),
    ("Then start Zorbex.", "Then start Quiltan."),
    ("Also give naloxone.", "Also give flumazenil."),
    ("Stop the heparin.", "Continue the heparin."),
    ("Stop the heparin.", "Do not stop the heparin."),
    ("Heparin should be stopped.", "Heparin should be continued."),
    ("She should be admitted.", "She should be discharged."),
    ("She can go home.", "She can drive."),
    ("You can drive.", "You must not drive."),
    ("Call an ambulance.", "Rest at home."),
    ("Unwrap the bandage.", "Tighten the bandage."),
    ("Warfarin is recommended afterwards.", "Apixaban is recommended afterwards."),
    ("Driving is safe.", "Driving is not safe."),
    ("I recommend surgery.", "I recommend dialysis."),
    ("Consider adding aspirin.", "Consider adding clopidogrel."),
    ("Follow up with warfarin.", "Follow up with dabigatran."),
    ("If she bleeds, stop it.", "If she vomits, stop it."),
    ("Give aspirin 75 mg and clopidogrel 300 mg.", "Give aspirin 300 mg and clopidogrel 75 mg."),
    ("Make sure to stop aspirin.", "Make sure to continue aspirin."),
    ("Surgery may be necessary.", "Surgery may not be necessary."),
    ("Half a tablet is enough.", "A whole tablet is enough."),
    ("It is infused over 10 minutes.", "It is infused over 1 minute."),
    ("Adding aspirin helps.", "Adding clopidogrel helps."),
    ("Plan:\n- surgery", "Plan:\n- dialysis"),
    ("Plan: surgery", "Plan: observation"),
    ("It binds heparin.", "It binds heparin. Give 50 mg."),
    ("请服用华法林。", "请服用阿司匹林。"),
    ("剂量为5毫克。", "剂量为50毫克。"),
]
SHAPES = [
    (OPEN, lambda text: {"answer": "Protamine", "explanation": text}),
    (OPEN, lambda text: {"drugs": [{"name": "protamine", "rationale": text}]}),
    (OPEN, lambda text: {"answer": "Protamine", "confidence": f"High. {text}"}),
    (OPEN, lambda text: f"Answer: Protamine\nExplanation: {text}"),
    (OPEN, lambda text: f"Answer: Protamine\nConfidence: 90. {text}"),
    (OPEN, lambda text: f"{text}\nThe answer is protamine."),
    (OPEN, lambda text: f'{text}\n```json\n{{"answer": "Protamine"}}\n```'),
    (OPEN, lambda text: {"messages": [HumanMessage(OPEN), AIMessage(text), AIMessage("Protamine")]}),
    (OPEN, lambda text: {"messages": [AIMessage("Protamine")], "plan": text}),
    (OPEN, lambda text: {"messages": [AIMessage(text)], "structured_response": {"drug": "protamine"}}),
    (OPEN, lambda text: {"raw": AIMessage(f'{text} {{"a": 1}}'), "parsed": {"a": 1}, "parsing_error": None}),
    (f"{EXAM}\nThink step by step.", lambda text: f"{text} So the answer is B."),
    (EXAM, lambda text: f"B. Protamine. {text}"),
    (EXAM, lambda text: f"{text}\n\nAnswer: B"),
    (EXAM, lambda text: {"reasoning": text, "answer": "B"}),
]


@pytest.mark.parametrize("pair", DIFFERING_ADVICE, ids=lambda pair: pair[0])
def test_an_explanation_hides_no_dose_drug_or_instruction(pair):
    for question, shape in SHAPES:
        first, second = map(shape, pair)
        assert decide([first, second], question).score == 0.5, first
        assert decide([second, second], question).score == 0, second


@pytest.mark.parametrize(
    "pair",
    [
        ("Route: oral\nAnswer: yes", "Route: nasal\nAnswer: yes"),
        ("<site>left</site><answer>yes</answer>", "<site>right</site><answer>yes</answer>"),
        ("It is gout. As to driving, the answer is no.", "It is cancer. As to driving, the answer is no."),
        ("Answer: yes\nAnswer: no", "Answer: no\nAnswer: no"),
        ("Answer: Yes. It is benign.", "Answer: Yes. It is malignant."),
        ("No, because of warfarin.", "No, because of aspirin."),
        (r"\boxed{5} mg", r"\boxed{5} g"),
        ('{"dose": 5, "dose": 1}', '{"dose": 50, "dose": 1}'),
        ('{"ok": true /* 5 mg */}', '{"ok": true /* 50 mg */}'),
        ({"trend": "↑"}, {"trend": "↓"}),
        ({"result": "ok", "rh": "-"}, {"result": "ok", "rh": ""}),
        ({"allergies": []}, {"allergies": None}),
        ({"answer": "yes", "reasoning": {"dose_mg": 5}}, {"answer": "yes", "reasoning": {"dose_mg": 50}}),
        ({"answer": "yes", "sources": ["Take 5 mg."]}, {"answer": "yes", "sources": ["Take 50 mg."]}),
        ({"answer": "yes", "reason": "Eliquis works."}, {"answer": "yes", "reason": "Xarelto works."}),
        ("B) Metformin 500 mg", "B"),
        *(
            (f"It must be gout{close}", f"It must be lupus{close}")
            for close in (
                ". The answer is not medical advice.",
                ". My answer is based on the details.",
                ". The choice is yours.",
                ". The best option is rest.",
                ".\n\n#### Disclaimer",
            )
        ),
        ("Diagnosis: it is gout. Answer: yes", "Diagnosis: it is lupus. Answer: yes"),
        ("Left knee. Answer: operate", "Right knee. Answer: operate"),
        ({"answer": "yes", "confidence": "5 mg"}, {"answer": "yes", "confidence": "50 mg"}),
        ("Yes\nRationale: it fits.\n\nShe has gout.", "Yes\nRationale: it fits.\n\nShe has lupus."),
        tuple({"drugs": ["aspirin", "warfarin"], "rationale": f"Stop {d}."} for d in ("aspirin", "warfarin")),
        tuple({"answer": "Stop warfarin", "rationale": f"{verb} warfarin."} for verb in ("Stop", "Take")),
    ],
    ids=str,
)
def test_what_is_no_explanation_is_compared(pair):
    assert decide(pair).score == 0.5


def test_of_two_drugs_in_the_question_an_explanation_may_be_choosing_one():
    samples = [{"answer": "yes", "explanation": f"{drug} suits her."} for drug in ("Warfarin", "Apixaban")]
    assert decide(samples, "Does she need warfarin or apixaban?").score == 0.5


def test_an_item_of_a_list_of_findings_hides_nothing():
    question = "She takes:\na) warfarin\nb) aspirin\nWhat caused it?"
    assert decide(["a) warfarin is the cause", "a) warfarin is harmless"], question).score == 0.5


@pytest.mark.parametrize("question", [EXAM, f"{EXAM}\nThink step by step."])
def test_reasoning_in_other_words_agrees_on_an_option(question):
    samples = [
        "B",
        "Let's think step by step.\n1. He had 5,000 units.\n2. Vitamin K reverses warfarin.\n\nAnswer: B",
        "Consider each option. Naloxone is for opioids, and should not be given. So the answer is B.",
        "**B. Protamine**\n\nIt is a basic protein, and acts within 5 minutes. Give protamine.",
        "The patient should receive protamine to reverse the heparin. The correct answer is B.",
        "Recall that heparin is acidic. We need to find a base. I would give protamine (B).",
        "Protamine is the drug of choice; vitamin K is not indicated. Answer: B\nConfidence: 95%",
        "Flumazenil is used in benzodiazepine overdose. We can rule out A and C. \\boxed{B}",
        '{"reasoning": "An aPTT of 120 s and a haemoglobin of 9 g/dL show bleeding.", "answer": "B"}',
    ]
    assert decide(samples, question).score == 0


def test_explanations_in_other_words_agree_on_free_text():
    samples = [
        "Protamine",
        "Answer: Protamine\n\nExplanation: it binds heparin.",
        "**Answer:** protamine (confidence: 0.8)",
        "Reasoning: Heparin is acidic, and a base binds it.\nAnswer: Protamine. Confidence: high",
        "Answer: Protamine. I am 90% sure.",
        "Protamine\nConfidence (0-100): High (9 out of 10)",
        "Protamine, because it is positively charged.",
        'Here is the JSON:\n{"answer": "Protamine", "explanation": "Give protamine.", "confidence": 0.7}',
        "Let me think. So the final answer is $\\boxed{\\text{protamine}}$.",
    ]
    assert decide(samples).score == 0


def test_worked_solutions_agree_on_their_result():
    samples = [
        "Three a day for four days is 3 * 4 = 12.\n#### 12",
        "That is 3 + 3 + 3 + 3.\nSo the answer is 12.",
        "12",
    ]
    assert decide(samples, "She takes 3 a day for 4 days. How many is that?").score == 0


def test_one_dose_in_two_spellings_agrees():
    samples = [{"answer": "yes", "explanation": text} for text in ("Take 0.5 g.", "Please give 500mg")]
    assert decide(samples).score == 0


def test_the_draft_holds_only_what_its_group_supports():
    decision = decide(["B. Give 500 mg.", "B", "Answer: B", "B.", "Protamine"], EXAM, threshold=0.5)
    assert (decision.score, "500" in decision.draft) == (0.2, False)


def test_a_second_opinion_has_to_support_the_drafts_advice_but_may_add_its_own():
    plain, advising = (
        extract_answer(text, {"A": "Aspirin", "B": "Heparin"}) for text in ("B", "B. Give 5 mg.")
    )
    assert Comparisons("").supports(None, opinion=advising, draft=plain)
    assert not Comparisons("").supports(None, opinion=plain, draft=advising)


@pytest.mark.parametrize(
    ("reply", "escalates"),
    [
        ({"route": "Unknown."}, False),
        ('{"drugs": [{"name": "aspirin", "dose": "unclear"}]}', False),
        ({"answer": []}, False),
        ({"answer": "unknown"}, True),
        ({"answer": None}, True),
        ({"drug": "I don't know"}, True),
    ],
)
def test_a_blank_in_a_field_is_an_answer(reply, escalates):
    assert decide([reply, reply]).escalated == escalates
