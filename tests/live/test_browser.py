"""``uasef review`` as a process of its own, worked from a real Chromium by keyboard."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import unsure
from uasef_guard import UASEFGuard

CHROMIUM = shutil.which("chromium")
QUESTION = "Which dose? <script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
pytestmark = [pytest.mark.live, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")]


@pytest.fixture
def served(database_url):
    command = [Path(sys.executable).with_name("uasef"), "review", "--db", database_url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield [process.stdout.readline().split()[-1] for _ in ("token", "address")]
        finally:
            process.terminate()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


def test_a_reviewers_answer_reaches_the_waiting_caller(queue, served, page):
    (token, address), requested, complaints = served, [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(UASEFGuard(unsure(), on_escalate=queue.waiting(60)).invoke, QUESTION)
        while not (answer.done() or queue.pending()):
            page.wait_for_timeout(10)
        assert page.goto(f"{address}tickets/{queue.pending()[0].id}").status == 401
        assert "Which dose" not in page.content()
        page.get_by_label("Your token").fill(token)
        for keys, path in ((["Enter"], "tickets/*"), (["q"], ""), (["j", "Enter"], "tickets/*")):
            with page.expect_navigation(url=address + path):
                for key in keys:
                    page.keyboard.press(key)
        expect(page.locator("#question")).to_have_text(QUESTION)
        assert page.evaluate("window.ran") is None
        page.keyboard.press("s")
        page.keyboard.type("Give 5 mg, as agreed.")
        page.keyboard.press("Control+Enter")
        assert answer.result().text == "Give 5 mg, as agreed."
    expect(page.get_by_role("status")).to_have_text("The ticket is resolved.")
    assert all(url.startswith(address) for url in requested)
    assert [text for text in complaints if "401" not in text] == []
