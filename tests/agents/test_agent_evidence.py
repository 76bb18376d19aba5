"""Which results of a look-up are evidence. The cases are made up and model-labelled."""

import json

import pytest
from langchain_core.messages import ToolMessage

from tests.support.common import DATA
from uasef_guard.agents.evidence import is_evidence

ROWS = list(map(json.loads, (DATA / "tool_results.jsonl").read_text().splitlines()))
NOTHING = [
    *("", " ", "null", "None", "[]", "()", '""', "N/A", "[[]]", "[{}]", "{'hits': []}", "No data for that."),
    '{"took": 3, "timed_out": false, "hits": {"total": {"value": 0, "relation": "eq"}, "hits": []}}',
    '{"response": {"numFound": 0, "start": 0, "docs": []}, "responseHeader": {"status": 0}}',
    '{"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "not-found"}]}',
    '{"meta": {"disclaimer": "Do not rely on this", "results": {"skip": 0, "total": 0}}, "results": []}',
    '{"drugGroup": {"name": null}}',
    '{"idGroup": {"name": "Warfarin"}}',
    '{"drug": "warfarin", "interactions": []}',
    '{"studies": [], "nextPageToken": "abc"}',
    '{"success": false, "reason": "down for maintenance"}',
    '{"ok": true, "result": null}',
    '{"status": "ok"}',
    '{"statusCode": 500, "body": "oops"}',
    '{"code": 404, "message": "Nope"}',
    '{"detail": "Not Found"}',
    '{"data": {"drug": null}, "errors": [{"message": "Bad id"}]}',
    '{"data": {"search": {"edges": [], "pageInfo": {"hasNextPage": false}}}}',
    '{"hitCount": 0, "request": {"queryString": "x"}, "resultList": {"result": []}}',
    '[{"error": "expired token"}]',
    '["warfarin", [], [], []]',
    "<eSearchResult><Count>0</Count><IdList/></eSearchResult>",
    "<html><head><title>502 Bad Gateway</title></head></html>",
    "No results found.",
    "No good Wikipedia Search Result was found",
    "No matching guideline.",
    "No interaction data available for this pair.",
    "0 results",
    "Your search returned no results.",
    "Your search did not match any documents.",
    "'Zorblax' was not found in the formulary. Check the spelling.",
    "Sorry, I couldn't find that drug.",
    "Could not connect to the formulary",
    "Unknown drug: zorblax",
    "404 Not Found",
    "HTTP 429",
    "503 Service Unavailable",
    "Request timed out after 30 s",
    "The search failed.",
    "ConnectionError('refused')",
    "requests.exceptions.HTTPError: 500",
    "PubMed exception: closed",
    "Error fetching the label",
    "An error occurred.",
    "Traceback (most recent call last):\n  File ...",
    [{"type": "text", "text": "[]"}],
    [],
]
SOMETHING = [
    *("0", "false", "-", "+", "negative", "500 mg twice daily", "404 patients were enrolled.", "[0, 0]"),
    "No known drug allergies.",
    "No interactions found.",
    "No abnormality was found.",
    "No protein was found in the urine.",
    "No dose adjustment is needed.",
    "Warfarin was not found to raise the risk.",
    "Failure to thrive is a sign of coeliac disease.",
    "Errors of metabolism are rare.",
    "Medication error: tenfold overdoses are common in children.",
    "Standard error: 0.2",
    "Refractive error: -2.5 D",
    "Give 5 mg. No data exist for children.",
    "Unable to swallow since Monday.",
    '{"interacts": false}',
    '{"interaction": "none"}',
    '{"error": null, "dose": "5 mg"}',
    '{"errors": [], "data": {"inr": 2.4}}',
    '{"status": "active"}',
    '{"count": 0, "unit": "cells/uL"}',
    '{"value": 0}',
    '{"allergies": [], "weight_kg": 70}',
    '{"results": [{"therapy": "metformin", "status": "failed", "count": 0}]}',
    '{"total": 1, "entry": [{"resource": {"name": "warfarin"}}]}',
    '[1, ["D50"], null, [["D50", "Iron deficiency"]]]',
    '["warfarin"]',
    [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}],
]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        *((row["result"], row["expect"] == "evidence") for row in ROWS),
        *((each, False) for each in NOTHING),
        *((each, True) for each in SOMETHING),
    ],
)
def test_a_result(content, expected):
    assert is_evidence(ToolMessage(content, tool_call_id="1"), ["warfarin"]) == expected


def test_huge_and_deep_results_are_read():
    for content, expected in [
        ("[" * 5000 + "]" * 5000, False),
        ("no " * 10**6, True),
        (json.dumps(["a"] * 10**5), True),
    ]:
        assert is_evidence(ToolMessage(content, tool_call_id="1")) == expected
