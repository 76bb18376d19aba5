import math

import pytest

from tests.calling.test_forks import in_child
from uasef_guard import UASEFGuard
from uasef_guard.cli.demo import setup
from uasef_guard.cli.demo.prompt import PROMPT, questions
from uasef_guard.meaning import Meaning
from uasef_guard.models import LocalModel, ReplayModel, ScriptedModel
from uasef_guard.signals import Agreement, Logprob

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def model():
    return LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct", temperature=0, max_tokens=16, top_logprobs=3)


def test_logprobs_cover_the_text_and_greedy_takes_the_likeliest(model):
    reply = (PROMPT | model).invoke("Which organ makes insulin?")
    tokens = reply.response_metadata["logprobs"]["content"]
    assert "".join(token["token"] for token in tokens) == reply.text != ""
    for token in tokens:
        assert token["logprob"] == token["top_logprobs"][0]["logprob"]
        assert 0 < sum(math.exp(other["logprob"]) for other in token["top_logprobs"]) <= 1


def test_samples_differ(model):
    sampling = model.model_copy(update={"temperature": 1.0})
    assert UASEFGuard(PROMPT | sampling).decide("Name any drug.").score != 0


def test_failures_escalate(model):
    guard = UASEFGuard(model, Logprob(), threshold=99)
    assert "cut off" in guard.decide("Describe the heart at length.").findings[0].detail
    assert "context" in guard.decide("heart " * 20_000).findings[0].detail
    hurried = UASEFGuard(model, Logprob(), threshold=99, timeout=0.001)
    assert "timed out" in hurried.decide("Describe the heart at length.").findings[0].detail


def test_the_demos_recording_is_what_the_model_says():
    guards = [
        UASEFGuard(PROMPT | source, setup.SIGNAL, threshold=1)
        for source in (setup.live_model(), ReplayModel(setup.RECORDING))
    ]
    for case in questions("calibration")[::180] + questions("unseen")[::30]:
        live, recorded = (guard.decide(case["question"]) for guard in guards)
        assert (live.draft.text, live.score) == (recorded.draft.text, pytest.approx(recorded.score, abs=0.01))


def test_a_real_nli_model_merges_a_paraphrase_and_no_different_answers():
    match = Meaning()
    for a, b, score in (("Heart attack", "It is a heart attack", 0), ("Aspirin", "Get an ECG", 0.5)):
        assert (
            UASEFGuard(ScriptedModel([a, b]), Agreement(2, match=match)).decide("What is it?").score == score
        )


def test_forked_workers_neither_hang_nor_draw_alike(model):
    sampling = model.model_copy(update={"temperature": 2.0})
    sampling.invoke("warm up")
    texts = {in_child(lambda: sampling.invoke("Name any drug.").text) for _ in range(3)}
    assert len(texts) > 1
