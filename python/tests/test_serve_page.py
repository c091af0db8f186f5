"""The server's page, in a real browser."""

import functools
import http.server
import os
import shutil
import threading

import pytest
from serving import BIG_ID, MARKUP, build, items, metric

from gogpu import recommend

QUIET = ["background-networking", "component-update", "sync", "quic"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    names = [os.environ.get("GOGPU_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, filter(None, names))), None)):
        pytest.skip("needs Chromium on PATH, or in GOGPU_TEST_BROWSER")
    with api.sync_playwright() as playwright:
        api.expect.set_options(timeout=60_000)
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def expect():
    return pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def rec():
    return build("cpu")


def test_a_visitor_asks_likes_and_filters(page, expect, rec):
    loaded, problems = [], []
    page.on("request", lambda request: loaded.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
    titles, status = page.locator("tbody strong"), page.get_by_role("status")

    def shows(found):
        expect(titles).to_have_text([each.fields["title"] for each in found])

    with recommend.serve(rec, token="s3cret") as server:
        page.goto(server.url)
        page.get_by_label("Text").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(status).to_contain_text("needs a token")

        for name, value in {"Text": "bold", "Token": "s3cret", "Results": "4", "Diversity": "0"}.items():
            page.get_by_label(name).fill(value)
        page.get_by_role("button", name="Recommend").click()
        shows(found := rec.recommend("bold", k=4, diversity=0))  # tags are not embedded
        expect(titles.first).to_have_text(MARKUP)
        expect(page.locator("th").nth(2)).to_have_text("semantic")
        expect(page.locator("tbody tr").nth(1).locator("td").nth(2)).to_have_text(f"{found[1].parts['semantic']:.3f}")

        page.get_by_label("Text").fill("")
        page.get_by_role("button", name="Like", exact=True).first.click()
        shows(rec.recommend(liked=[BIG_ID], k=4, diversity=0))
        assert (page.locator("img, b").count(), page.title()) == (0, "gogpu recommendations")

        page.get_by_label("Filter").fill('{"year": 1969}')
        page.get_by_label("Liked items").fill("7")
        page.keyboard.press("Enter")
        expect(titles).to_have_text([items()[9]["title"]])
        page.get_by_label("Filter").fill("{")
        page.keyboard.press("Enter")
        expect(status).to_contain_text("not JSON")
    assert problems == []
    assert [url for url in loaded if not url.startswith(server.url) or "s3cret" in url] == []


def test_a_page_from_another_origin_gets_no_work_done(page, rec, tmp_path, monkeypatch):
    monkeypatch.delenv("GOGPU_TOKEN", raising=False)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with recommend.serve(rec) as server, http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        post = """url => fetch(url, {method: "POST", mode: "no-cors", body: '{"text": "a"}'}).catch(() => {})"""
        page.evaluate(post, f"{server.url}/recommend")
        other.shutdown()
        assert metric(server.url, 'gogpu_requests_total{code="403",route="recommend"}') == 1
        assert metric(server.url, 'gogpu_batch_size_count{device="cpu"}') == 0
