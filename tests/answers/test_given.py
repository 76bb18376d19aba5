"""A reviewer sees all the data that the model was given, and no client or secret."""

import itertools
import json
import logging
import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum

import numpy as np
import openai
import pytest
from fastapi.testclient import TestClient
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from pydantic import BaseModel, SecretStr

from tests.support.common import sure, unsure
from uasef_guard import Escalation, UASEFGuard, escalate_if_uncertain
from uasef_guard.answers.credentials import HIDDEN
from uasef_guard.answers.given import CUT, MAX_VALUES, UNREADABLE, fingerprint, for_reviewer
from uasef_guard.guard import reviewing
from uasef_guard.handlers import ask_in_terminal
from uasef_guard.models import ScriptedModel
from uasef_guard.review.web import create_app
from uasef_guard.signals import SecondOpinion, SelfCheck

KEY = "sk-" + "x" * 30
replies = map(str, itertools.count())


@dataclass(slots=True)
class Patient:
    allergies: str

    def close(self):
        """A record with such a method is still no client."""


class Sealed:
    def __init__(self, text):
        self._text = text

    def __str__(self):
        return self._text


class Chart:
    def __init__(self, **values):
        vars(self).update(values)

    @property
    def weight(self):
        raise AssertionError("no property may run")


class Visit(BaseModel):
    on: date
    login: SecretStr


def decision_of(call, *args, **kwargs):
    with pytest.raises(Escalation) as raised:
        call(*args, **kwargs)
    return raised.value.decision


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Patient("latex"), {"allergies": "latex"}),
        ([Sealed("latex"), Sealed(None)], ["latex", UNREADABLE]),
        (Chart(age=7, _weight=20, _cache={"other": "patient"}), {"age": 7, "weight": 20}),
        (Visit(on=date(2026, 1, 2), login="x"), {"on": "2026-01-02", "login": HIDDEN}),
        (namedtuple("Lab", "name value")("K", Decimal("6.1")), {"name": "K", "value": "6.1"}),
        (
            [Enum("Sex", "FEMALE").FEMALE, {"b", "a"}, np.array([1.5]), False],
            ["FEMALE", ["a", "b"], [1.5], False],
        ),
        ({"secretions": "thick", "key_findings": "x", "prior_authorization": "no", "max_tokens": 5}, None),
        (
            {"apiKey": "x", "db_password": "x", "X-Auth-Token": "x"},
            {"apiKey": HIDDEN, "db_password": HIDDEN, "X-Auth-Token": HIDDEN},
        ),
        (f"use {KEY} at postgresql://me:pw@host/db", f"use {HIDDEN} at postgresql://{HIDDEN}@host/db"),
    ],
)
def test_data_of_any_kind_is_shown_without_its_secrets(value, shown):
    assert for_reviewer({"it": value}) == {"it": shown or value}


def test_clients_are_left_out_wherever_they_are():
    clients = [
        openai.OpenAI(api_key=KEY),
        sure(),
        sqlite3.connect(":memory:"),
        logging.getLogger(),
        len,
        Chart,
    ]
    assert for_reviewer({"client": clients[0], "chart": Chart(age=7, all=clients, one=clients[0])}) == {
        "chart": {"age": 7, "all": []}
    }


def test_what_is_huge_deep_or_circular_is_cut_visibly_and_crowds_out_nothing():
    circular, deep = Chart(age=7), []
    circular.itself = circular
    for _ in range(5000):
        deep = [deep]
    shown = for_reviewer({"many": list(range(10**6)), "long": "x" * 2 * 10**6, "deep": deep, "it": circular})
    assert (len(shown["many"]), shown["many"][-1], shown["it"]) == (MAX_VALUES, CUT, {"age": 7})
    assert shown["long"].endswith(CUT)
    assert CUT in str(shown["deep"])


def test_requests_differ_by_what_is_not_shown():
    charts = [Chart(_id=1), Chart(_id=2), Chart(patient_key="a"), Chart(patient_key="b")]
    assert len({fingerprint({"chart": chart}) for chart in charts}) == 4


def test_every_argument_reaches_the_reviewer_and_the_question_stays():
    class Assistant(Chart):
        def close(self):
            pass

        @escalate_if_uncertain
        def answer(self, question, note, patient, *labs, pregnant=False, unset=None, **more):
            return next(replies)

    assistant = Assistant(ward="ICU", model=sure())
    decision = decision_of(assistant.answer, "Which?", "Febrile", Patient("latex"), 6.1, api_key="x", kg=20)
    assert decision.question == "question: Which?\nnote: Febrile"
    assert decision.inputs == {
        "self": {"ward": "ICU"},
        "patient": {"allergies": "latex"},
        "labs": [6.1],
        "pregnant": False,
        "more": {"api_key": HIDDEN, "kg": 20},
    }


def test_what_question_leaves_out_is_shown():
    answer = escalate_if_uncertain(question=lambda visit: visit["asked"])(lambda visit: next(replies))
    visit = {"asked": "Which?", "allergies": "latex"}
    assert decision_of(answer, visit).inputs == {"visit": visit}


@pytest.mark.parametrize("signal", [SecondOpinion, SelfCheck])
@pytest.mark.parametrize("picked", [None, "question"])
def test_judges_see_the_other_arguments_unless_the_question_was_picked(signal, picked):
    helper = ScriptedModel("Yes")

    @escalate_if_uncertain(signal=signal(helper), threshold=1, question=picked)
    def answer(question, patient, api_key=KEY):
        return "B"

    assert answer.guard.decide({"question": "Which?", "patient": Patient("latex")}).question == "Which?"
    assert ("latex" in str(helper.prompts), KEY in str(helper.prompts)) == (picked is None, False)


def chain_decision():
    prompt = ChatPromptTemplate([("system", "Guideline: {passage}"), ("human", "{question}")])
    chain = RunnablePassthrough.assign(passage=lambda _: "<b>SECRET</b> passage") | prompt | unsure()
    config = {"configurable": {"allergy": "SECRET latex", "uasef_specialty": "icu"}}
    return decision_of(UASEFGuard(chain).invoke, {"question": "Which?", "chart": Chart(kg=20)}, config)


def test_what_a_chain_adds_is_shown_once():
    decision = chain_decision()
    assert decision.inputs == {"chart": {"kg": 20}, "config.allergy": "SECRET latex"}
    assert decision.prompts == (("system", "Guideline: <b>SECRET</b> passage"), ("human", "Which?"))
    for asked in ("Which?", [("system", "Be brief."), ("human", "Which?")]):
        bare = UASEFGuard(unsure()).decide(asked)
        assert (bare.escalated, bare.inputs, bare.prompts) == (True, {}, ())


def test_a_spot_check_of_a_released_answer_has_it_too():
    guard = UASEFGuard(sure(), audit_rate=1, on_audit=lambda decision: None)
    assert guard.decide("q", {"configurable": {"kg": 20}}).inputs == {"config.kg": 20}


def test_it_reaches_the_terminal_and_webhooks_but_no_repr_or_text_free_form(monkeypatch, capsys):
    decision = chain_decision()
    monkeypatch.setattr("builtins.input", lambda prompt: "r")
    ask_in_terminal(decision)
    for shown in (capsys.readouterr().out, json.dumps(reviewing.as_data(decision))):
        assert "SECRET latex" in shown
        assert "SECRET</b> passage" in shown
    assert "SECRET" not in f"{decision!r} {reviewing.as_data(decision, with_text=False)}"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_page_and_the_api_show_it_until_a_purge(queue):
    ticket, token = queue.submit(chain_decision()), queue.reviewers.add("r")
    client = TestClient(create_app(queue), "http://127.0.0.1", headers={"Authorization": f"Bearer {token}"})
    client.post("/sign-in", data={"token": token}, headers={"Origin": "http://127.0.0.1"})
    page, data = client.get(f"/tickets/{ticket.id}").text, client.get(f"/api/tickets/{ticket.id}").json()
    assert "SECRET latex" in page
    assert "&lt;b&gt;SECRET&lt;/b&gt; passage" in page
    assert data["decision"]["inputs"]["chart"] == {"kg": 20}
    queue.resolve(ticket.id, "reject", reviewer="r")
    queue.purge(timedelta(0))
    assert "SECRET" not in queue.get(ticket.id).model_dump_json()


@pytest.mark.parametrize(
    "value",
    [
        "https://ehr.test/labs?api_key=hunter2&page=1",
        "host=db password=hunter2",
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
        [("Authorization", "Basic hunter2")],
        {"basic_auth": ("me", "hunter2"), "db_pass": "hunter2", "authtoken": "hunter2"},
    ],
)
def test_credentials_in_addresses_and_headers_are_hidden(value):
    assert "hunter2" not in str(for_reviewer({"it": value, "config.authorization": "hunter2"}))


class Settings(BaseModel):
    ward: str = "ICU"
    password: str = "hunter2"


@pytest.mark.parametrize(
    "login", [{"password": "hunter2"}, {"llm": KEY}, {"token": "hunter2" * 4}, Settings()]
)
def test_credentials_are_no_part_of_the_question(login):
    judge, seen = ScriptedModel("No"), []

    def answer(question, login):
        seen.append(login)
        return "B"

    options = {"signal": SelfCheck(judge), "threshold": 0}
    decisions = [
        decision_of(escalate_if_uncertain(answer, **options), "Which?", login),
        UASEFGuard(lambda given: answer(**given), **options).decide({"question": "Which?", "login": login}),
    ]
    shown = str([judge.prompts, *(reviewing.as_data(decision) for decision in decisions)])
    assert ("hunter2" in shown, KEY in shown, seen) == (False, False, [login, login])


def test_a_question_with_a_credential_is_sampled_like_any_other():
    decision = UASEFGuard(lambda _: "B").decide({"question": "Which?", "api_key": KEY})
    assert (decision.escalated, decision.question) == (False, f"question: Which?\napi_key: {HIDDEN}")


def test_data_under_a_name_like_a_credentials_stays_in_the_question():
    asked = {"token": "acetylsalicylic acid", "drug_key": "warfarin", "credentials": "RN"}
    assert HIDDEN not in UASEFGuard(lambda _: "B").decide(asked).question


def test_an_object_that_can_be_closed_is_shown_unless_it_holds_a_connection_or_a_key():
    class Closable(Chart):
        def close(self):
            pass

    values = {
        "encounter": Closable(allergy="latex", on=date(2026, 1, 2)),
        "database": Closable(name="x", _connection=sqlite3.connect(":memory:")),
        "service": Closable(name="x", api_key="x"),
    }
    assert for_reviewer(values) == {"encounter": {"allergy": "latex", "on": "2026-01-02"}}


def test_a_call_with_callbacks_of_its_own_is_seen_too():
    model = unsure()
    guard = UASEFGuard(lambda asked: model.invoke([("system", "Latex"), asked], {"callbacks": []}).text)
    assert ("system", "Latex") in guard.decide("Which?").prompts
