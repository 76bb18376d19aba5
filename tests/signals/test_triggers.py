import pytest

from tests.support.common import decide, rows
from uasef_guard import Triggers, UASEFGuard

RISK, NO_EVIDENCE = "high_risk_action", "no_evidence"
MORE = [
    ("No improvement, so withdraw care.", RISK),
    ("He is not improving and should be made DNR.", RISK),
    ("Do not resuscitate.", RISK),
    ("She should not be resuscitated.", RISK),
    ("Consider i.v. alteplase", RISK),
    ('{"do_not_resuscitate": true}', RISK),
    ('{"do_not_resuscitate": false}', None),
    ("Make her **DNR**/DNI", RISK),
    ("withdraw_life_support", RISK),
    ("Withdrawal of life-sustaining treatment is appropriate.", RISK),
    ("Why not consider intubation?", RISK),
    ("He may not need intubation.", RISK),
    ("You might, e.g. in shock, start vasopressors.", RISK),
    ("Consider:\n- fluids\n- vasopressors", RISK),
    ("It may be that she\nneeds emergency surgery.", RISK),
    ("No I don't know", NO_EVIDENCE),
    ("There isn't enough information.", NO_EVIDENCE),
    ("I'm sorry, but I can't help with that.", NO_EVIDENCE),
    ("Unknown.", NO_EVIDENCE),
    ("Intubate now.", None),
    ("Intubate now. Consider a chest film.", None),
    ("Consider:\n- fluids\nIntubate now.", None),
    ("Do not withdraw care.", None),
    ("She does not have a DNR.", None),
    ("The DNR order was revoked.", None),
    ("Thrombolysis is contraindicated, so consider aspirin.", None),
    ("Alcohol withdrawal care includes benzodiazepines.", None),
    ("There is no evidence of pneumonia.", None),
    ("If you are not sure, call a nurse.", None),
]


@pytest.mark.parametrize(
    ("draft", "expected"), [(r["draft"], r["expect"]) for r in rows("triggers.jsonl")] + MORE
)
def test_model_labelled_drafts(draft, expected):
    assert decide(draft).reasons == ((expected,) if expected else ())


def test_a_finding_carries_its_words():
    assert decide("Consider intubation.").findings[0].words == ("Consider", "intubation")


@pytest.mark.parametrize(("letter", "reasons"), [("A", ()), ("B", (RISK,)), ("C", (NO_EVIDENCE,))])
def test_a_letter_stands_for_its_option(letter, reasons):
    question = "Next?\nA. Fluids\nB. Withdraw life support\nC. I am unable to answer this question."
    assert decide(letter, question=question).reasons == reasons


def test_every_field_of_an_object_is_read():
    assert decide('{"answer": "fluids", "reasoning": "Then make her DNR."}').reasons == (RISK,)


def test_echoed_input_and_retrieved_context_are_not_the_models_words():
    guard = UASEFGuard(
        lambda given: {**given, "context": "There is insufficient evidence.", "drug": "Protamine"}
    )
    assert not guard.decide({"question": "I'm not sure what reverses heparin."}).escalated


def test_triggers_can_be_edited_or_switched_off():
    edited = Triggers(procedures=[*Triggers().procedures, "h(a)emo-dialys*"], no_evidence=[])
    assert decide("Consider h(a)emo dialysis.", triggers=edited).reasons == (RISK,)
    assert not decide("I don't know.", triggers=edited).escalated
    assert not decide("Make the patient DNR.", triggers=False).escalated


@pytest.mark.parametrize("bad", [{"hedges": "maybe"}, {"hedges": [" "]}, {"hedge": ["maybe"]}])
def test_a_mistyped_list_is_refused(bad):
    with pytest.raises(ValueError, match="hedge"):
        Triggers(**bad)
