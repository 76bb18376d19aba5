"""Which option a reply picks, and how free text is graded. All replies here are model-written."""

import pytest

from tests.support.common import rows
from uasef_guard.answers import extract_answer
from uasef_guard.answers.question import Question
from uasef_guard.runs.graders import is_right_as_written

ASKED = "Which drug reverses heparin?"
OPTIONS = {"A": "Vitamin K", "B": "Protamine", "C": "Naloxone", "D": "Flumazenil"}


def is_graded_right(reply, reference, asked="Answer briefly."):
    question = Question.of(asked)
    answer = extract_answer(reply, question.choices, question.text)
    return answer and is_right_as_written(answer, reference, question)


@pytest.mark.parametrize("row", rows("replies.jsonl"), ids=lambda row: row["kind"])
def test_model_labelled_replies(row):
    asked = {name: row[name] for name in ("question", "choices")} if "choices" in row else row["question"]
    if row["expect"] == "not A":
        assert not is_graded_right(row["reply"], "A", asked)
    else:
        allowed = {"right": [True], "wrong": [False], "not right": [False, None]}[row["expect"]]
        assert is_graded_right(row["reply"], row["reference"], asked) in allowed


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{\textbf{(B)}}",
        r"The final answer is $\boxed{\text{B. Protamine}}$",
        r"The answer is: \[ \boxed{\mathrm{B}} \]",
        "**Final Answer**\n\n\\boxed{Protamine}",
        "**Answer:** B",
        "**Answer: B. Protamine**\n\n**Explanation:**\n- **A. Vitamin K** is for warfarin.\n- **C.** No.",
        "### Answer\n\n**B) Protamine**",
        "Answer - B",
        "Correct option: (b)",
        "The best answer here is option B.",
        "The answer is most likely B.",
        "The correct answer is:\n\nB. Protamine\n\nIt binds heparin.",
        "The correct answer is protamine (option B).",
        "The answer is (B) Protamine, which binds heparin.",
        "The answer is B. A basic protein binds heparin.",
        "The answer is B, not A.",
        "The answer is B. Protamine sulfate",
        "The answer is not A. The answer is B.",
        "You might think the answer is A, but the correct answer is B.",
        "To find what the answer is, look at the charge. Answer: B",
        "Answer: B\n\nWhy this answer is correct: it binds heparin.",
        "Answer: B\nConfidence: 90%",
        "Answer: B\n\nIncorrect answers:\nA. Vitamin K\nC. Naloxone",
        "Answer: B. If it were warfarin, the answer would be A.",
        "I'd go with B.",
        "I choose option B because it binds heparin.",
        "Option A is for warfarin. Option B is correct.",
        "Naloxone is for opioids. Therefore, the most appropriate drug is protamine.",
        "Protamine (B)",
        "The drug that reverses heparin is **B. Protamine**.",
        "Heparin is reversed by protamine (option B).",
        "For a heparin overdose, the correct answer is B.",
        "Protamine reverses heparin, so B.",
        "Answer: B\n\nThe answer is based on its charge.",
        "A: B",
        "<answer>B",
        "Protamine. It binds heparin.",
        "Protamine is the correct answer.",
        "B (Protamine)",
        "B: Protamine",
        "B\n\nIt binds heparin, whereas vitamin K reverses warfarin.",
        "Answer: Protamine",
        "A. Vitamin K - incorrect\nB. Protamine - correct\nC. Naloxone - incorrect",
        "A. Vitamin K\nB. Protamine\nC. Naloxone\nD. Flumazenil\n\nB",
        "A. Vitamin K: for warfarin.\nB. Protamine: binds heparin.\n\n**B. Protamine**",
        "La respuesta correcta es B.",
        "Réponse : B",
        "Die richtige Antwort ist B.",
        "正确答案是B。",
        "答案：Ｂ",
        "정답은 B입니다.",
        "Ответ: B",
        "<reasoning>Maybe A.</reasoning>\n<answer>\nB\n</answer>",
        "<final_answer>B. Protamine</final_answer>",
        "{'answer': 'B', 'sure': True}",
        '```json\n{"answer": "B",}\n```\nHope this helps.',
        '{"reasoning": "The answer is A?\nNo.", "answer": "B"}',
        "<|begin_of_box|>B<|end_of_box|>",
    ],
)
def test_a_pick_is_found(reply):
    assert extract_answer(reply, OPTIONS, ASKED).main == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "A: Heparin is acidic.",
        "A: Protamine",
        "A basic protein binds it.",
        "A. Vitamin K is for warfarin. Protamine binds heparin.",
        "A. Vitamin K\nB. Protamine\nC. Naloxone\nD. Flumazenil",
        "A. Vitamin K\nThis reverses warfarin.\nB. Protamine\nThis binds heparin.",
        "A. Vitamin K is not an antidote to heparin.",
        "Vitamin K? No.",
        "Vitamin K is for warfarin.",
        "Vitamin K, protamine",
        "Vitamin K\nProtamine",
        "Naloxone (C) is for opioids.",
        "I would not give naloxone (C).",
        "It is not C.",
        "It can't be A.",
        "If it were warfarin, I would choose A.",
        "If it were warfarin, the answer would be A.",
        "For warfarin, the answer is A.",
        "Many students think the answer is A.",
        "A common wrong answer is A.",
        "The answer is not A.",
        "The answer is B or C.",
        "The answer is B (or possibly C).",
        "The answer is either A or B.",
        "The answer is B, but C is also correct.",
        "The answer is B. However, it could also be C.",
        "The answer is A. Wait, that is for warfarin. Protamine binds heparin.",
        "The answer is A. No, it's B.",
        "Answer: A\nAnswer: B",
        "Answer: A? No, that is wrong.",
        "Answer: A\n\nFinal answer: none of the above",
        "Answer:\nA. Vitamin K\nB. Protamine",
        "Answer: B. Warfarin",
        "Answer: B. Gout",
        "Answer: Protamine (option C)",
        "Answer: B (60%) or A (40%)",
        "A. Let me think. The basic protein binds it.",
        "C. Naloxone? That is for opioids.",
        "D. Flumazenil can be excluded.",
        "The least likely answer is A.",
        "The most likely distractor is A.",
        "The student's answer: A",
        "The answer is A.\n\nEdit: B",
        "The antidote for opioids is naloxone.",
        "Vitamin K, which reverses warfarin, would not work here.",
        "Options considered:\nA\nB\nC",
        "错误答案：A",
        "Answer: B. Naloxone",
        "Answer: Protamine (C)",
        "Answer: D-dimer",
        "Answer: C. difficile",
        "Answer: B cells",
        "Answer: A lot depends on the dose.",
        r"\boxed{A} or \boxed{B}",
        r"\boxed{A, B}",
        "Both A and B are correct.",
        "Neither A nor B is correct.",
        "Whether A is correct is unclear.",
        "The wrong one is:\nA",
        "We can rule out:\nC. Naloxone",
        "Give vitamin D.",
        "B. Protamine\n\nAnswer: C",
        "答案不是A",
        "答案：A或B",
        '{"answer": "B", "explanation": "It binds',
        'Here: {"result": {"answer": "B"}',
        '{"answer": "A", "answer": "B"}',
        '{"answer": "A"}\n{"answer": "B"}',
        '{"answer": "A"}\nSorry, the answer is B.',
        'The format is {"answer": "A"}. I cannot tell.',
        '{"answer": ["A", "B"]}',
        '{"reasoning": "So the answer is A.", "answer": "B"}',
        '{"ruled_out": "A"}',
        "<think>The answer is A",
    ],
)
def test_no_pick_is_made_up(reply):
    assert extract_answer(reply, OPTIONS, ASKED) is None


@pytest.mark.parametrize(
    ("reply", "reference", "right"),
    [
        ("Sodium chloride (NaCl)", "sodium chloride", True),
        ("NaCl (sodium chloride)", "sodium chloride", True),
        ("myocardial infarction", "Myocardial infarction (MI)", True),
        ("Electrocardiogram (ECG)", "ECG", True),
        ("Sodium chloride (KCl)", "sodium chloride", False),
        ("Heparin (LMWH)", "heparin", False),
        ("Heparin (not warfarin)", "warfarin", False),
        ("Diabetes (DI)", "diabetes", False),
        ("Ivermectin (IV)", "ivermectin", False),
        ("Multiple sclerosis (MS)", "Mitral stenosis (MS)", False),
        ("Answer: Protamine. It binds heparin.", "protamine", True),
        ("Protamine, because it binds heparin.", "protamine", True),
        ("Protamine\n\nExplanation: give 25 mg.", "protamine", True),
        ("Protamine is tempting. The answer is vitamin K.", "protamine", False),
        ("Answer: Protamine. Or vitamin K.", "protamine", False),
        ("Answer: Protamine. Wait, it is vitamin K.", "protamine", False),
        ("Answer:\n- aspirin\n- clopidogrel", "aspirin", False),
        ("I don't think the answer is protamine.", "protamine", False),
        ("Answer: E. coli", "E. coli", True),
        ("Answer: S. Aureus", "s. aureus", True),
        ("Answer: 2.5 mg. Take it at night.", "2.5 mg", True),
        ("The answer is 72, 73 or 74.", "72", False),
        (r"So we get $\boxed{\frac{1}{2}}$.", "1/2", True),
        (r"The dose is \boxed{5} mg", "5 mg", True),
        (r"The dose is \(\boxed{1{,}500\,\text{mg}}\)", "1.5 g", True),
        ("12", "Three a day for four days.\n#### 12", True),
        ("Yes or no, it is hard to say.", "yes", False),
        ("No and yes.", "no", False),
        ("Yes, it is safe.", "yes", True),
        ({"answer": "yes", "explanation": "Take 5 mg."}, "yes", True),
        ({"drug": "heparin", "reasoning": "Give 5 mg."}, {"drug": "heparin"}, True),
        ({"medications": []}, {"medications": []}, True),
        ({"allergen": None}, {"allergen": "null"}, False),
    ],
)
def test_the_pick_is_graded(reply, reference, right):
    assert is_graded_right(reply, reference) == right


@pytest.mark.parametrize(
    ("reply", "main"),
    [("2", "B"), ("Answer: 2", "B"), ("Protamine", "B"), ("2. Naloxone", "2 naloxone"), ("2 mg", "2 mg")],
)
def test_numbered_options(reply, main):
    choices = Question.of(f"{ASKED}\n1. Vitamin K\n2. Protamine\n3. Naloxone").choices
    assert extract_answer(reply, choices).main == main


@pytest.mark.parametrize("choices", [None, OPTIONS])
@pytest.mark.parametrize(
    "reply",
    ["B", "B.", "B) Protamine", "The answer is B.", "Protamine.", "No, give 0.5 g/kg", "A", "E", "B. Gout"],
)
def test_the_quick_path_agrees_with_the_full_reading(reply, choices):
    assert extract_answer(reply, choices) == extract_answer(f"**{reply}**", choices)


def test_numbered_questions_are_not_options():
    assert not Question.of("Tell me:\n1. Which drug?\n2. Which dose?").choices
