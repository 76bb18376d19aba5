import base64
import hmac
import io
import json

import pytest

from tests.support.agents import Ward, doubtful, then_done
from tests.support.common import unsure
from tests.support.mock_server import Response, error
from uasef_guard import Escalation, InvalidInput, UASEFGuard
from uasef_guard.handlers import Webhook, ask_in_terminal
from uasef_guard.models import ScriptedModel

SECRET = "a secret of some length"


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("a\n", "5 mg"),
        ("\nyes\nE\n\nedit\n6 mg\n", "6 mg"),
        ("s\nCall us.\n", "Call us."),
        ("r\n", None),
        ("", None),
    ],
)
def test_the_terminal_prompt(monkeypatch, capsys, typed, answer):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    guard = UASEFGuard(ScriptedModel(["5 mg"] * 4 + ["\x1b[2J50 mg"]), on_escalate=ask_in_terminal)
    (result,) = guard.batch(["Which dose?"], return_exceptions=True)
    assert result.text == answer if answer else result.handler_error is None
    assert "?[2J50 mg" in capsys.readouterr().out


def test_the_terminal_prompt_rules_on_an_agents_call(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO('e\n{}\ne\n{"dose": "6 mg"}\n'))
    ward = Ward(then_done(doubtful()), on_escalate=ask_in_terminal)
    assert (ward.run()["messages"][-1].text, ward.orders) == ("Done.", ["6 mg"])


def posted(server, **options):
    with pytest.raises(Escalation) as raised:
        UASEFGuard(unsure(), on_escalate=Webhook(f"{server.url}/SECRET", SECRET, **options)).invoke(
            "SECRET q"
        )
    return raised.value.handler_error


def test_a_webhook_is_signed_and_retried_under_one_id(server):
    server.script = [error(503), error(429), Response({"answer": "never taken for one"})]
    assert posted(server) is None
    assert (len(server.requests), len({headers["webhook-id"] for headers in server.headers})) == (3, 1)
    headers, body = server.headers[-1], server.requests[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{json.dumps(body)}"
    signature = base64.b64encode(hmac.digest(SECRET.encode(), signed.encode(), "sha256")).decode()
    assert (headers["webhook-signature"], body["data"]["question"]) == (f"v1,{signature}", "SECRET q")


@pytest.mark.parametrize(
    ("response", "requests"),
    [
        (error(500), 2),
        (error(400), 1),
        (error(307, headers={"location": "/other"}), 1),
        (Response(hangs=True), 1),
    ],
)
def test_a_failed_delivery_is_reported_without_the_url_or_the_text(server, response, requests):
    server.script = [response]
    failure = str(posted(server, attempts=2, timeout=2 if response.hangs else 20, include_text=False))
    assert ("not delivered" in failure, len(server.requests)) == (True, requests)
    assert "SECRET" not in f"{failure} {server.requests}"


@pytest.mark.parametrize(
    ("url", "secret"),
    [("http://ward.example/hook", SECRET), ("file:///hook", SECRET), ("https://a.example", "short")],
)
def test_an_unsafe_webhook_is_refused(url, secret):
    with pytest.raises(InvalidInput):
        Webhook(url, secret)
