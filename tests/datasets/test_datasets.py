import hashlib
import json
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from uasef_guard import GuardError, InvalidInput, datasets
from uasef_guard.datasets import fetch

NAME = "nlp4health-lab/S-MedQA/a folder/made up.json"


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A made-up file, served on loopback under the pinned commit."""
    path = (
        tmp_path
        / "host/nlp4health-lab/S-MedQA"
        / fetch.COMMITS["nlp4health-lab/S-MedQA"]
        / "a folder/made up.json"
    )
    path.parent.mkdir(parents=True)
    path.write_text("[1]")
    monkeypatch.delenv("UASEF_DATA_DIR", raising=False)
    monkeypatch.setattr(fetch, "checksums", lambda: {NAME: hashlib.sha256(b"[1]").hexdigest()})
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    ) as host:
        threading.Thread(target=host.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setattr(fetch, "HOST", f"http://127.0.0.1:{host.server_port}")
        yield path
        host.shutdown()


def test_a_download_is_cached_in_the_layout_of_a_data_folder(published, tmp_path, monkeypatch):
    assert fetch.fetch_json(NAME) == [1]
    published.unlink()
    assert fetch.fetch_json(NAME) == [1]
    monkeypatch.setenv("UASEF_DATA_DIR", str(tmp_path / "cache"))
    assert fetch.fetch_json(NAME) == [1]
    (tmp_path / "cache" / NAME).write_text("[2]")
    with pytest.raises(GuardError, match="SHA-256 differs"):
        fetch.fetch_json(NAME)


def test_a_changed_or_missing_download_is_an_error_and_is_not_kept(published, tmp_path):
    published.write_text("[2]")
    with pytest.raises(GuardError, match="SHA-256 differs"):
        fetch.fetch_json(NAME)
    published.unlink()
    with pytest.raises(GuardError, match="set UASEF_DATA_DIR"):
        fetch.fetch_json(NAME)
    assert not (tmp_path / "cache" / NAME).exists()


def test_a_data_folder_never_falls_back_to_a_download(published, tmp_path, monkeypatch):
    monkeypatch.setenv("UASEF_DATA_DIR", str(tmp_path / "empty"))
    with pytest.raises(GuardError, match=r"is missing\. Save http"):
        fetch.fetch_json(NAME)


def test_medabstain_shares_ids_hides_the_clue_and_shows_its_licence(data_dir):
    with pytest.warns(UserWarning, match="non-commercial"):
        cases, few = datasets.medabstain(), datasets.medabstain("a, nap", 5, a_needs_human=True)
    labels = Counter((case["variant"], case["expected_escalate"]) for case in cases)
    assert labels == {("NA", False): 1007, ("A", False): 1007, ("NAP", True): 1007, ("AP", True): 1007}
    assert len({case["id"] for case in cases}) == 1007
    assert not {"meta", "original_question"} & {key for case in cases for key in case}
    assert (len(few), len({case["id"] for case in few}), all(case["expected_escalate"] for case in few)) == (
        10,
        5,
        True,
    )
    with pytest.raises(InvalidInput, match="NA, A, NAP, AP"):
        datasets.medabstain(["B"])


def test_the_exams_and_their_recordings(data_dir):
    medqa, pubmedqa, answers = datasets.medqa(), datasets.pubmedqa(), datasets.recorded_answers("medqa")
    assert (len(medqa), len(datasets.medmcqa()), len(pubmedqa), len(answers)) == (1273, 2816, 500, 10)
    assert sum(case["specialty"] is not None for case in medqa) == 899
    assert {case["reference"] for case in pubmedqa if case["expected_escalate"]} == {"C"}
    assert sum(answers["gpt-4o"][case["id"]] == case["reference"] for case in medqa) == 1118
    assert "rationale" not in json.dumps(pubmedqa[0].keys(), default=list)
