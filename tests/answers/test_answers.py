import json
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.support.common import rows
from uasef_guard import InvalidInput
from uasef_guard.answers import extract_answer, same_answer
from uasef_guard.answers.grading import is_right
from uasef_guard.answers.question import Question

DRUGS = {"A": "Aspirin", "B": "Metformin", "C": "A beta blocker", "D": "C. difficile"}


class Plan(BaseModel):
    drug: str
    dose: str
    reasoning: str = ""


@dataclass
class Verdict:
    answer: str
    explanation: str


def tool_call(id, **arguments):
    return AIMessage("", tool_calls=[{"name": "order", "args": arguments, "id": id}])


@pytest.mark.parametrize("pair", [p for p in rows("answer_pairs.jsonl") if p["expect"] != "same_by_meaning"])
def test_model_labelled_pairs(pair):
    assert (
        same_answer(pair["a"], pair["b"]) == same_answer(pair["b"], pair["a"]) == (pair["expect"] == "same")
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("250 µg", "0.25 mg"),
        (".5 mg", "0.50 milligrams"),
        ("1 L per hour", "1000 mL/h"),
        ("90 minutes", "1.5 hours"),
        ("Twenty-four", "24"),
        ("The beta-blocker", "beta blocker"),
        ("Crohn’s disease", "crohns disease"),
        ("Vitamin B-12", "vitamin B12"),
        ("Let me think. The answer is: heparin.", "Heparin"),
        ("thinking aloud</think>Heparin", "Heparin<think>never closed"),
        ('```json\n{"answer": "5 mg", "reasoning": "x"}\n```', {"Answer": "5mg", "reasoning": "y"}),
        (Plan(drug="Heparin", dose="0.5 g", reasoning="x"), {"dose": "500 mg", "drug": "heparin"}),
        (Verdict("B", "x"), AIMessage([{"type": "text", "text": "B."}])),
        (tool_call("1", dose="1 g"), tool_call("2", dose="1000 mg")),
        ({"raw": AIMessage("x"), "parsed": Verdict("B", "x"), "parsing_error": None}, "B"),
        ({"dose": 5.0}, {"dose": 5}),
        (0, "0"),
        (False, "false"),
    ],
)
def test_the_same_answer(a, b):
    assert same_answer(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("5 mg/kg", "5 mg"),
        ("5 mU", "5 MU"),
        ("5 mM", "5 mm"),
        ("10²", "102"),
        ("1½ tablets", "11/2 tablets"),
        ("1.000 units", "1 unit"),
        ("1,5 mg", "15 mg"),
        ("0,500 mg", "500 mg"),
        ("0.5-1 g", "0.5-1000 mg"),
        ("-2", "2"),
        ("Rh-", "Rh+"),
        ("A+", "+"),
        ("A positive", "positive"),
        ("007", "7"),
        ("E11.10", "E11.1"),
        ("No, give heparin", "No give heparin"),
        ("C. difficile", "C. albicans"),
        ("E. Coli", "E. Faecalis"),
        ("The answer is B or C", "B"),
        ("The answer is not B", "B"),
        ("The answer is heparin. Give 5000 units.", "The answer is heparin. Give 50000 units."),
        ("काम", "कीम"),
        ("...", "..."),
        ("A: 5 mg", "A: 50 mg"),
        ("B - positive", "B - negative"),
        ("a) Stop warfarin", "a) Double warfarin"),
        ("C. Neoformans", "C. Krusei"),
        ("ER-PR+", "ER PR+"),
        ({"diagnosis": "sepsis", "source": "lung"}, {"diagnosis": "sepsis", "source": "urine"}),
        ({"status": "ok", "analysis": "benign"}, {"status": "ok", "analysis": "malignant"}),
        ({"input": "2 L", "output": "1 L"}, {"input": "5 L", "output": "1 L"}),
        ({"answer": "heparin", "dose": "5 mg"}, {"answer": "heparin", "dose": "50 mg"}),
        ({"heparin": "5 mg"}, {"warfarin": "5 mg"}),
        ({"answer": ""}, {"answer": ""}),
        ({}, {}),
        ([], []),
        ({"reasoning": "x"}, {"reasoning": "x"}),
        (tool_call("1", dose="5 mg"), tool_call("1", dose="500 mg")),
    ],
)
def test_different_answers(a, b):
    assert not same_answer(a, b)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("b", "B"),
        ("**(B)**", "B"),
        ("B. Metformin", "B"),
        ("B - metformin, as it lowers glucose", "B"),
        ("Option B is best", "B"),
        ("metformin.", "B"),
        ("A beta blocker", "C"),
        ("C. difficile", "D"),
        ("The answer is a beta blocker.", "C"),
        ("The answer is B because it is first line.", "B"),
        ("The answer is A. On reflection, the final answer is B.", "B"),
        ("A. Aspirin: no.\nB. Metformin: yes.\n\nAnswer:\n**B**", "B"),
        ("It lowers glucose.\nB", "B"),
        (r"So $\boxed{B}$", "B"),
        ('"thinking": "a "quoted" word", "answer_choice": "B"}', "B"),
        ({"answer_choice": "B. Metformin", "step_by_step_thinking": "The answer is A?"}, "B"),
        ("A patient like this needs rest.", None),
        ("A. Aspirin is wrong.\nB. Metformin is right.", "B"),
        ("A. Metformin", None),
        ("A or B", None),
        ("Option A is contraindicated here, so option B is correct.", "B"),
        ("A) Aspirin is incorrect. The right one is B.", "B"),
        ("The answer is B. Another possible answer is A.", None),
        ("Answer: A\n\nOn reflection, B is correct.", None),
        ("A) Aspirin or B) Metformin", None),
        ("I don't think the answer is B.", None),
        ("B. Aspirin, because it inhibits platelets", None),
        ("B, because aspirin is not indicated.", "B"),
        ("B. Metformin. Option A is wrong.", "B"),
        ("Answer: A, B", None),
        ("Answer: (A) and (B)", None),
        ("A/B", None),
        ("N/A", None),
        ("E", None),
        ("Option A is incorrect", None),
        ("I am not sure", None),
        ("None of the above", None),
    ],
)
def test_the_chosen_letter(reply, letter):
    answer = extract_answer(reply, DRUGS)
    assert (answer and answer.main) == letter


@pytest.mark.parametrize(
    "asked",
    [
        "Which?\nA. Aspirin\nB. Metformin\nC. Insulin",
        "Which? (A) Aspirin (B) Metformin (C) Insulin",
        {"question": "Which?", "choices": ["Aspirin", "Metformin", "Insulin"]},
        [
            ("human", "Old?\nA. x\nB. y"),
            ("ai", "A"),
            ("human", "Which?\na) Aspirin\nb) Metformin\nc) Insulin"),
        ],
    ],
)
def test_options_are_found_in_the_question(asked):
    assert Question.of(asked).choices == {"A": "Aspirin", "B": "Metformin", "C": "Insulin"}


@pytest.mark.parametrize(
    "asked",
    [
        "She had hepatitis A. Now it is hepatitis B. Treat?",
        "She had hepatitis A. Then hepatitis B. Then hepatitis C. Treat?",
        {"question": "Why?", "context": "A. x\nB. y"},
    ],
)
def test_other_letters_are_not_options(asked):
    assert not Question.of(asked).choices


@pytest.mark.parametrize(
    ("reply", "reference", "right"),
    [
        ("Adrenaline", ["epinephrine", "adrenaline"], True),
        ("Adrenaline", '["epinephrine", "adrenaline"]', True),
        ("Not adrenaline", "adrenaline", False),
        ("No, it is safe.", "no", True),
        ("No idea", "no", False),
        ("Yes", True, True),
        ("four", 4, True),
        ({"answer": "Heparin", "route": "iv"}, "heparin", True),
        (Plan(drug="Heparin", dose="1 g"), {"dose": "1000 mg"}, True),
        (Plan(drug="Heparin", dose="1 g"), {"drug": "heparin", "dose": "1 mg"}, False),
    ],
)
def test_grading(reply, reference, right):
    assert is_right(extract_answer(reply), reference, None) == right


@pytest.mark.parametrize("value", [object(), iter(["B"])])
def test_what_cannot_be_compared_is_refused(value):
    with pytest.raises(InvalidInput, match="can't be checked"):
        extract_answer(value)


@given(st.text() | st.text('AaBb().:*-,/ \n0159mg<think>{}"') | st.from_regex(r"answer is .{0,9}"))
def test_any_text_gives_an_offered_letter_or_nothing(text):
    answer = extract_answer(text, DRUGS)
    assert answer is None or answer.main in DRUGS
    assert same_answer(text, text) == (extract_answer(text) is not None)


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_doses_agree_only_when_they_are_equal(a, b):
    assert same_answer(f"Give {a} mcg", f"give {b / 1000:.4f} mg") == (a == b)
    assert same_answer(f"{a:,} mcg", f"{a / 1000:.4f} mg")


def test_a_list_that_the_question_goes_on_from_need_not_be_picked_from():
    choices = Question.of("Medications:\na) warfarin\nb) aspirin\nName the reversal agent.").choices
    assert [extract_answer(reply, choices).main for reply in ("Vitamin K", "(b)")] == ["vitamin k", "B"]


@pytest.mark.parametrize("depth", [5, 28])
def test_nesting_does_not_blow_up_the_key(depth):
    for opening, closing in (("[", "]"), ('{"x": 1, "answer":', "}")):
        text = f'{opening * depth}"a"{closing * depth}'
        assert len(extract_answer(text).key) < 2 * len(text)


def test_real_replies_give_the_stated_letter_or_nothing(data_dir):
    replies = [
        json.loads(line) for line in (data_dir / "derived/medqa_raw_replies.jsonl").open(encoding="utf-8")
    ]
    answers = [(extract_answer(row["reply"], row["choices"]), row["reply"]) for row in replies]
    read = [(answer.main, reply) for answer, reply in answers if answer]
    assert len(read) / len(replies) > 0.97
    assert all(reply.rpartition('"answer_choice":')[2].strip(' "')[0] == letter for letter, reply in read)
