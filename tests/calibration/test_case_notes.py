"""What the model is shown of a case's other columns."""

import warnings

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

from uasef_guard import InvalidInput
from uasef_guard.answers.question import text_of
from uasef_guard.calibration.cases import read_cases
from uasef_guard.runs.inputs import chain_input

NOTE = "Weight 80 kg, and allergic to penicillin."
MODEL = RunnableLambda(str)
PROMPT = ChatPromptTemplate([("human", "{context}\n{question}")])


def inputs(rows, model=MODEL, **columns):
    with warnings.catch_warnings(action="error"):
        return [chain_input(model, case, None) for case in read_cases(rows, columns=columns)]


@pytest.mark.parametrize("column", ["Patient Note", "clinical_history", "context", "vignette"])
def test_a_note_goes_above_the_question_once(column):
    assert inputs([{"question": "Dose?", column: NOTE}]) == [f"{NOTE}\n\nDose?"]
    assert inputs([{"question": f"{NOTE} Dose?", column: NOTE}]) == [f"{NOTE} Dose?"]


@pytest.mark.parametrize("question", [[("user", "Dose?")], {"question": "Dose?", "ward": "7"}])
def test_a_note_reaches_a_conversation_or_a_dict(question):
    assert text_of(inputs([{"question": question, "patient_note": NOTE}])[0]).count(NOTE) == 1


def test_a_chain_with_its_own_place_for_the_context_gets_the_bare_question():
    row = {"question": "Dose?", "context": NOTE}
    assert inputs([row], PROMPT | MODEL) == [row]
    assert inputs([row], {"context": MODEL, "question": RunnablePassthrough()} | PROMPT | MODEL) == ["Dose?"]
    assert inputs([row], context=None) == ["Dose?"]
    assert inputs([{"question": "Dose?", "retrieved_contexts": [NOTE]}]) == ["Dose?"]


def test_every_input_of_a_nested_example_is_kept():
    row = {"inputs": {"question": "Dose?", "weight": 80}, "outputs": {"answer": "5 mg"}}
    assert inputs([row]) == [{"question": "Dose?", "weight": 80}]


@pytest.mark.parametrize("column", ["note", "history", "allergies", "Befund"])
def test_a_column_that_the_questions_are_about_must_be_placed(column):
    rows = [{"question": "Dose?", column: f"{NOTE} Bed {n}.", "answer": n} for n in range(3)]
    with pytest.raises(InvalidInput, match=f"--column context={column}") as raised:
        inputs(rows)
    assert "penicillin" not in str(raised.value)
    assert inputs(rows, context=column)[2] == f"{NOTE} Bed 2.\n\nDose?"
    assert inputs(rows, **{column: None})[2] == "Dose?"
    prompt = ChatPromptTemplate([("human", f"{{{column}}} {{question}}")])
    assert inputs(rows, prompt | MODEL)[2] == {"question": "Dose?", column: f"{NOTE} Bed 2."}


def test_letters_for_answers_need_their_options():
    rows = [{"question": "Which?", "alternatives": ["x", "y"], "answer": "B"}]
    with pytest.raises(InvalidInput, match=r'"alternatives".*if it holds the options'):
        inputs(rows)
    assert inputs(rows, choices="alternatives") == ["Which?\n\nA. x\nB. y"]


def test_other_text_is_named_unless_it_is_known_to_be_an_aside():
    with pytest.raises(UserWarning, match='does not see the column "Befund"'):
        inputs([{"question": "Dose?", "Befund": NOTE}])
    with pytest.raises(UserWarning, match='does not see the column "weight"'):
        inputs([{"question": "Dose?", "weight": n, "answer": 2 * n} for n in (60, 80)])
    assert inputs([{"question": "Dose?", "explanation": NOTE, "site": "North"}]) == ["Dose?"]


def test_several_columns_join_the_context_under_their_names():
    row = {"question": "Dose?", "context": NOTE, "Age": 54}
    assert inputs([row], context="Age") == [f"context: {NOTE}\nAge: 54\n\nDose?"]
