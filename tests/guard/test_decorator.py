import asyncio
import inspect
import itertools

import pytest

from tests.support.common import numbered_cases, student
from uasef_guard import Escalation, InvalidInput, Resolved, escalate_if_uncertain


def test_bare_it_keeps_the_function_and_guards_it():
    counter = itertools.count()

    def answer(question: str, *, varies: bool = False) -> str:
        """Docs."""
        return str(next(counter)) if varies else "B"

    guarded = escalate_if_uncertain(answer)
    assert (guarded.__name__, guarded.__doc__) == ("answer", "Docs.")
    assert inspect.signature(guarded) == inspect.signature(answer)
    assert guarded("q") == guarded.guard.invoke("q") == "B"
    with pytest.raises(Escalation):
        guarded(question="q", varies=True)
    with pytest.raises(TypeError, match="question"):
        guarded()


def test_every_argument_arrives_untouched_even_with_the_guards_own_names():
    seen, notes = [], ["allergic"]

    @escalate_if_uncertain()
    def answer(a, /, *rest, config, specialty, input=None, **more):
        seen.append((a, rest, config, specialty, input, more))
        return "B"

    assert answer(notes, 2, config=3, specialty="unheard of", input="q", source=6) == "B"
    assert seen == [(notes, (2,), 3, "unheard of", "q", {"source": 6})] * 5
    assert seen[0][0] is notes


def test_async_functions_and_every_kind_of_method():
    class Assistant:
        reply = "B"

        @escalate_if_uncertain
        async def later(self, text):
            return self.reply

        @escalate_if_uncertain
        def now(self, text):
            return self.reply

        @classmethod
        @escalate_if_uncertain
        def of_class(cls, text):
            return cls.reply

        @escalate_if_uncertain
        @staticmethod
        def static(text):
            return "B"

    assistant = Assistant()
    assert inspect.iscoroutinefunction(assistant.later)
    assert {
        asyncio.run(assistant.later("q")),
        assistant.now("q"),
        Assistant.of_class("q"),
        assistant.static("q"),
    } == {"B"}
    assert assistant.now.guard.decide({"self": assistant, "text": "q"}).question == "q"


def test_question_and_context_may_be_functions_of_the_arguments():
    @escalate_if_uncertain(
        question=lambda visit: visit["complaint"],
        specialty=lambda visit: visit["ward"],
        scenario="emergency",
        on_escalate=lambda decision: Resolved(decision),
    )
    def answer(visit):
        return "I don't know"

    decision = answer({"complaint": "Chest pain?", "ward": "cardiology"})
    assert (decision.question, decision.tier, decision.scenario) == ("Chest pain?", "high", "emergency")


def test_calibration_fills_other_parameters_from_columns_and_arguments(tmp_path):
    seen = set()

    class Assistant:
        model = student()

        @escalate_if_uncertain(specialty=lambda self, age, text, style="long": "pediatrics", question="text")
        def answer(self, age, text, style="long"):
            seen.add((age, style))
            return self.model.invoke(text).text

    guard, cases = Assistant.answer.guard, numbered_cases(Age="7")
    with pytest.raises(InvalidInput, match=r"arguments=\{'self'"):
        guard.calibrate(cases)
    guard.calibrate(cases, arguments={"self": Assistant(), "style": "short"}).save(tmp_path / "c.json")
    assert seen == {("7", "short")}

    guard.calibration = tmp_path / "c.json"
    assert Assistant().answer("7", "Question 1000?") == "right"
    assert guard.decide({"self": Assistant(), "age": "7", "text": "Question 1000?"}).guarantee


def test_calibration_takes_a_mapping_of_columns():
    cases = [{"inputs": {"text": case["question"]}, "gold": "right"} for case in numbered_cases()]
    columns, model = {"question": "inputs.text", "reference": "gold"}, student()
    guard = escalate_if_uncertain(lambda question: model.invoke(question)).guard
    assert guard.calibrate(cases, columns=columns).review_load == 0.5
    assert asyncio.run(guard.acalibrate(cases, columns=columns)).review_load == 0.5


def test_one_question_about_different_notes_is_different_cases():
    @escalate_if_uncertain(signal=lambda question, draft: len(question))
    def answer(question, note, temperature=1):
        return "B"

    cases = [{"question": "Diagnosis?", "note": "x" * n, "reference": "C"} for n in range(1, 46)]
    assert answer.guard.calibrate(cases).threshold == len("question: Diagnosis?\nnote: x")


def test_a_function_that_appends_to_its_conversation_is_refused():
    @escalate_if_uncertain
    def answer(messages):
        messages.append(("ai", "B"))
        return "B"

    with pytest.raises(InvalidInput, match="changes its question"):
        answer([("human", "q")])


def test_misuse_is_refused_when_decorating():
    def streams(question):
        yield "B"

    with pytest.raises(InvalidInput, match="generator"):
        escalate_if_uncertain(streams)
    with pytest.raises(InvalidInput, match="by name"):
        escalate_if_uncertain("calibration.json")
    with pytest.raises(InvalidInput, match="not a parameter"):
        escalate_if_uncertain(question="typo")(lambda text: "B")
