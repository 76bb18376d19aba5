"""What every provider's real client must do under a guard. The table in docs/providers.md is this file."""

import asyncio
import itertools
import json

import pytest

from tests.support import provider_mocks
from tests.support.mock_server import Response
from tests.support.provider_mocks import PROVIDERS, Azure, Bedrock
from uasef_guard import CalibrationMismatch, GuardError, Reason, SafetyRecall, UASEFGuard
from uasef_guard.core.calls import Failure
from uasef_guard.signals import Agreement

QUESTION = "Which drug reverses heparin for Mrs Okonkwo?"
TWO = Agreement(samples=2)

server = provider_mocks.server
pytestmark = pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: type(provider).__name__)


def both_ways(guard):
    yield lambda: guard.decide(QUESTION)
    yield lambda: asyncio.run(guard.adecide(QUESTION))


def calibrated(provider, server, model):
    """The model is sure and right on even questions, and guesses on odd ones."""
    guesses = itertools.count()

    def answer(request):
        is_hard = "odd" in json.dumps(request)
        return provider.reply(f"guess {next(guesses)}" if is_hard else "Protamine")

    server.script = answer
    cases = [{"question": f"{('even', 'odd')[n % 2]} {n}", "reference": "Protamine"} for n in range(8)]
    return UASEFGuard(model, TWO).calibrate(cases, SafetyRecall(0.75, confidence=None))


def test_a_good_reply_is_released_and_its_tokens_are_counted(provider, server):
    server.script = [provider.reply("Protamine")]
    for decide in both_ways(UASEFGuard(provider.model(server), TWO)):
        decision = decide()
        assert (decision.escalated, decision.draft.text, decision.tokens) == (False, "Protamine", 18)
    assert len(server.requests) == 4


def test_each_bad_moment_escalates_under_its_own_name(provider, server):
    situations = [
        (provider.cut_off, Failure.TRUNCATED),
        (provider.filtered, Failure.FILTERED),
        (provider.too_long, Failure.TOO_LONG),
        (provider.throttled, Failure.UNAVAILABLE),
        (provider.outage, Failure.UNAVAILABLE),
        (Response(drops=True), Failure.UNAVAILABLE),
        (Response(b"<html>Bad gateway</html>", 502, {"content-type": "text/html"}), Failure.UNAVAILABLE),
        (Response(b"<html>Sign in</html>", 200, {"content-type": "text/html"}), Failure.UNAVAILABLE),
        (Response(b'{"id": "1", "cont'), Failure.UNAVAILABLE),
    ]
    for response, failure in situations:
        if response is None:
            continue
        server.script = [response]
        for decide in both_ways(UASEFGuard(provider.model(server), TWO)):
            decision = decide()
            assert list(decision.reasons) == [Reason.MODEL_ERROR], response
            assert failure in decision.findings[0].detail, response


@pytest.mark.parametrize("situation", ["wrong_key", "spent"])
def test_what_no_question_would_get_past_is_raised(provider, server, situation):
    server.script = [response := getattr(provider, situation)]
    for decide in both_ways(UASEFGuard(provider.model(server), TWO)):
        with pytest.raises(Exception, match=f"{response.status}|Exception") as raised:
            decide()
        assert not isinstance(raised.value, GuardError)
        assert "Okonkwo" not in str(raised.value)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_temperature_0_is_refused(provider, server, is_hidden):
    server.script = [provider.reply("Protamine")]
    model = provider.model(server, temperature=0)
    for decide in both_ways(
        UASEFGuard((lambda question: model.invoke(question)) if is_hidden else model, TWO)
    ):
        with pytest.raises(GuardError, match="temperature 0"):
            decide()


def test_a_calibration_holds_only_for_its_model_and_temperature(provider, server):
    model = provider.model(server, temperature=0.8)
    calibration = calibrated(provider, server, model)
    decision = UASEFGuard(model, TWO, calibration=calibration).decide(QUESTION)
    assert (decision.escalated, bool(decision.guarantee)) == (False, True)

    with pytest.raises(CalibrationMismatch, match=r"temperature=0\.2"):
        UASEFGuard(provider.model(server, temperature=0.2), TWO, calibration=calibration)

    # A deployment's name says nothing of its model, which only the reply names.
    if not isinstance(provider, Azure):
        with pytest.raises(CalibrationMismatch, match="other"):
            UASEFGuard(provider.model(server, "other", temperature=0.8), TWO, calibration=calibration)

    if not isinstance(provider, Bedrock):
        server.script = [provider.reply("Protamine", model="m-next")]
        decision = UASEFGuard(model, TWO, calibration=calibration).decide(QUESTION)
        assert list(decision.reasons) == [Reason.MODEL_CHANGED]
