import math

import pytest
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser

from tests.support.common import decide, no_doubt, numbered_cases, sure
from tests.support.mock_server import logprobs
from uasef_guard import GuardError, InvalidInput, UASEFGuard
from uasef_guard.answers import extract_answer
from uasef_guard.meaning.comparisons import Comparisons
from uasef_guard.models import ScriptedModel
from uasef_guard.signals import Agreement, Logprob, MissingInformation, SecondOpinion, SelfCheck


def with_tokens(*pairs, entries=None):
    text = "".join(token for token, _ in pairs)
    return AIMessage(text, response_metadata={"logprobs": {"content": entries or logprobs(*pairs)}})


def test_the_draft_comes_from_the_largest_group():
    decision = decide(["C", "B", "B.", "(b)", "A"], threshold=0.5)
    assert (decision.escalated, decision.score, decision.calls) == (False, 0.4, 5)
    assert decision.draft.text in ("B", "B.", "(b)")


def test_a_lone_letter_joins_its_label_unless_labels_conflict():
    assert decide(["B", "B) Metformin", "b", "(B) metformin", "B."]).score == 0
    answers = list(map(extract_answer, ["B", "B) Metformin", "B) Insulin", "B) Insulin", "B"]))
    assert Comparisons("q").groups(None, answers) == ["b", "b", "b insulin", "b insulin", "b"]


def test_entropy_tells_apart_splits_with_the_same_majority():
    splits = ["BBBBB", "BBBCC", "BBBCD", "ABCDE"]
    scores = [decide(list(split), Agreement(5, "entropy")).score for split in splits]
    assert scores == pytest.approx([0, 0.418, 0.590, 1], abs=0.001)


@pytest.mark.parametrize("method", ["vote", "entropy"])
@pytest.mark.parametrize("failure", ["", " \n", TimeoutError(), "<think>never closed"])
def test_a_failed_sample_disagrees(method, failure):
    assert 0 < decide(["B"] * 4 + [failure], Agreement(5, method)).score < 0.5
    assert decide([failure] * 4 + ["B"], Agreement(5, method)).score >= 0.8
    assert decide([failure], Agreement(5, method)).reasons == ("model_error",)


@pytest.mark.parametrize("samples", [1, 0, 101, 2.5, "5", True])
def test_the_sample_count_has_limits(samples):
    with pytest.raises(InvalidInput, match="2 to 100"):
        Agreement(samples)


@pytest.mark.parametrize(
    ("method", "score"), [("mean", 0.4), ("least_likely", 0.9), ("option", 1 - math.exp(-0.2))]
)
def test_logprob_methods_see_through_an_output_parser(method, score):
    model = ScriptedModel(with_tokens(("Answer", -0.9), (":", -0.1), (" B", -0.2)))
    decision = UASEFGuard(model | StrOutputParser(), Logprob(method), threshold=1).decide("q")
    assert (decision.score, decision.calls, decision.draft) == (pytest.approx(score), 1, "Answer: B")


def test_option_probability_is_not_that_of_an_article():
    reply = with_tokens(("A", -3.0), (" guess", -1.0), (". Answer:", -1.0), (" A", -0.1))
    assert decide(reply, Logprob("option"), threshold=1).score == pytest.approx(1 - math.exp(-0.1))


def test_top_k_entropy_counts_the_rest_as_one_alternative():
    top = [
        {"token": t, "logprob": p} for t, p in [("B", math.log(0.5)), ("C", math.log(0.25)), ("D", -9999.0)]
    ]
    reply = with_tokens(("B", 0), entries=[{**top[0], "top_logprobs": top}])
    assert decide(reply, Logprob("entropy"), threshold=2).score == pytest.approx(1.5 * math.log(2))


def test_thinking_is_in_neither_the_score_nor_the_draft():
    reply = with_tokens(("<think>", -5), ("Maybe C", -5), ("</think>", -5), ("\n\n", 0), ("B", -0.2))
    decision = decide(reply, Logprob(), threshold=1)
    assert (decision.score, decision.draft.text) == (0.2, "B")


def test_a_token_too_unlikely_to_list_gives_a_finite_high_score():
    for value in (-9999.0, -math.inf):
        assert decide(with_tokens(("B", value)), Logprob(), threshold=5).score == 100


@pytest.mark.parametrize("value", [None, math.nan, 0.5, "x"])
def test_an_invalid_logprob_escalates(value):
    decision = decide(with_tokens(("B", -0.1), (".", value)), Logprob(), threshold=5)
    assert (decision.reasons, decision.score) == (("model_error",), None)


def test_zeros_from_speculative_decoding_are_not_certainty():
    phrase = with_tokens(("Give", -0.1), (" 5", 0.0), (" mg", 0.0), (" now", 0.0))
    word = with_tokens(("Hyp", -0.1), ("ok", 0.0), ("al", 0.0), ("emia", 0.0))
    assert "speculative" in decide(phrase, Logprob(), threshold=5).findings[0].detail
    assert not decide(word, Logprob(), threshold=5).escalated


def test_missing_logprobs_escalate_in_use_and_stop_a_calibration():
    model = sure()
    guard = UASEFGuard(model, Logprob(), threshold=5)
    assert guard.decide("q").reasons == ("model_error",)
    with pytest.raises(GuardError, match="logprobs=True"):
        guard.calibrate(numbered_cases(), concurrency=1)
    assert len(model.prompts) == 2


def test_one_bad_reply_spoils_only_itself():
    model = ScriptedModel({"1": ("B", -0.1), "2": ("", -0.1), "3": ("C", -0.1), "4": "D"})
    results = UASEFGuard(model, Logprob(), threshold=1).batch(list("1234"), return_exceptions=True)
    assert [isinstance(result, GuardError) for result in results] == [False, True, False, True]


def test_second_opinions_that_differ_or_fail_raise_the_score():
    others = [ScriptedModel("(b)"), lambda question: "B", ScriptedModel("C"), ScriptedModel(TimeoutError())]
    decision = decide("B", SecondOpinion(others), threshold=0.6)
    assert (decision.score, decision.calls, decision.escalated) == (0.5, 5, False)


def test_not_contradicting_is_not_agreeing():
    assert decide("Aspirin", SecondOpinion(ScriptedModel("Get an ECG")), threshold=1).escalated


def test_a_bare_second_opinion_gets_a_dict_as_text():
    other = sure()
    UASEFGuard(lambda x: "B", SecondOpinion([other]), threshold=1).invoke({"question": "Why?", "age": 7})
    assert other.prompts == ["question: Why?\nage: 7"]


@pytest.mark.parametrize(
    ("verdict", "score"),
    [
        ("Yes.", 0),
        ("no", 1),
        ("**yes 90**", 0.1),
        ("No, 80%", 0.8),
        ('{"verdict": "yes", "confidence": 0.7}', 0.3),
    ],
)
def test_a_judges_verdict_becomes_a_score(verdict, score):
    assert decide("B", SelfCheck(ScriptedModel(verdict)), threshold=2).score == score
    assert decide("B", MissingInformation(ScriptedModel(verdict)), threshold=2).score == pytest.approx(
        1 - score
    )


@pytest.mark.parametrize("signal", [SelfCheck, MissingInformation])
@pytest.mark.parametrize(
    "verdict",
    ["Hmm", "Not the same", "Yes, but the dose is wrong", "yes no", "yes?", "no 10", "", TimeoutError()],
)
def test_an_unreadable_verdict_never_passes(signal, verdict):
    assert decide("B", signal(ScriptedModel(verdict)), threshold=2).reasons == ("model_error",)


def test_signals_see_the_whole_conversation():
    judge, seen = ScriptedModel("yes"), []
    conversation = [
        ("system", "Be brief."),
        ("human", "I take warfarin."),
        ("ai", "Noted."),
        ("human", "Aspirin?"),
    ]
    signals = {"wrong": SelfCheck(judge), "own": lambda question, draft: seen.append(question) or 0}
    decide('Sure"\nyes', signals, conversation, threshold={"wrong": 1, "own": 1})
    assert all("I take warfarin." in text and "Aspirin?" in text for text in (*judge.prompts, *seen))
    assert r'"proposed_answer": "Sure\"\nyes"' in judge.prompts[0]


def test_a_function_may_be_sync_or_async_and_is_not_a_model_call():
    async def length(question, draft):
        return len(question + draft)

    for signal in (length, lambda question, draft: len(question + draft)):
        decision = decide("B", signal, "abc", threshold=4)
        assert (decision.score, decision.reasons, decision.calls) == (4, ("uncertain",), 1)


@pytest.mark.parametrize("score", [math.nan, math.inf, -math.inf, None])
def test_a_score_that_is_no_number_escalates(score):
    decision = decide("B", lambda question, draft: score, threshold=1)
    assert (decision.reasons, decision.score) == (("model_error",), None)


@pytest.mark.parametrize("signal", [Agreement, "agreement", lambda draft: 0, lambda q, d: "0.1", {}])
def test_what_is_not_a_signal_is_refused(signal):
    with pytest.raises(InvalidInput):
        decide("B", signal, threshold=1)


def test_any_hazard_escalates_and_each_is_reported():
    signals = {"wrong": Agreement(3), "underspecified": MissingInformation(ScriptedModel("yes 90"))}
    decision = decide("B", signals, threshold={"underspecified": 0.5})
    assert (decision.score, decision.threshold, decision.calls) == (None, None, 4)
    assert decision.scores == {"wrong": 0, "underspecified": 0.9}
    assert [finding.detail for finding in decision.findings] == [
        'The "underspecified" score, 0.9, is above the threshold, 0.5.'
    ]


def test_only_agreement_works_without_a_threshold():
    model = sure()
    with pytest.raises(GuardError, match="threshold="):
        UASEFGuard(model, no_doubt).invoke("q")
    assert not model.prompts
