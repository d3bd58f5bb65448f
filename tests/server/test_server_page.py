"""The whole path in a real browser, from a file to an exported report."""

import csv
import os
import shutil
from pathlib import Path

import pytest

import dualcse_rs as dc

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

REVIEWS = Path(__file__).parents[2] / "examples" / "reviews.csv"
SLOW = "The service was slow"
MARKUP = "The service was so slow <img src=x onerror=alert(1)> & <b>cold</b>"
PATIENCE_MS = 60_000


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed.")
    expect.set_options(timeout=PATIENCE_MS)
    # No name resolves, so the browser reaches nothing but the test's own server.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def test_from_a_file_to_a_report(serving, page, tmp_path):
    source = Path(shutil.copy(REVIEWS, tmp_path))
    with source.open("a", newline="") as file:
        csv.writer(file).writerow(["markup", 1, "2025-03-01", MARKUP])
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    with serving(tmp_path, source=source) as link:
        page.goto(link)
        page.locator("#themes button").first.click()
        expect(page.locator("#found li").first).to_be_visible()

        page.get_by_role("searchbox").fill("WiFi لا يعمل")
        page.keyboard.press("Enter")
        expect(page.locator("#found h2")).to_have_attribute("dir", "rtl")
        page.get_by_role("searchbox").fill(SLOW)
        page.keyboard.press("Enter")
        expect(page.locator("#found h2")).to_have_text(SLOW)
        expect(page.locator("#found h2")).to_have_attribute("dir", "ltr")
        expect(page.locator("#found li mark.says").first).to_be_visible()
        expect(page.locator("#found li mark.implies").first).to_be_visible()
        page.get_by_label("Value").fill("cold")
        page.keyboard.press("Enter")
        expect(page.locator("#filters")).to_contain_text("text contains cold")
        expect(page.locator("#found li p").first).to_have_text(MARKUP)
        assert not page.locator("#found :is(img, b)").count()

        page.get_by_role("button", name="Make this a tag").click()
        question, given = page.locator("#question"), {}

        def press(key):
            expect(question).not_to_have_attribute("data-id", "")
            asked = question.get_attribute("data-id")
            page.keyboard.press(key)
            expect(question).not_to_have_attribute("data-id", asked)
            return asked

        expect(page.locator("#answers button").first).to_be_enabled()
        expect(question).to_be_focused()
        given[press("y")] = True
        press("s")
        undone = press("y")
        press("u")
        assert press("n") == undone
        given[undone] = False
        expect(page.locator("#standing")).to_contain_text("1 yes, 1 no")
        page.get_by_text("Check the count", exact=True).click()
        for key in "nnnyn" * 4:
            given[press(key)] = key == "y"
        expect(page.locator("#standing")).to_contain_text("from 20 checked")

        with dc.open(source) as reviews:
            tags = reviews.tag(SLOW, labels=tmp_path / "reviews.labels.csv")
            (count,) = tags.counts()
            assert tags.labels(SLOW) == given
        page.get_by_role("navigation").get_by_text("Report").click()
        expect(page.locator("#totals")).to_contain_text(f"({count.low} to {count.high})")
        expect(page.locator("#breakdowns .timeline")).to_be_visible()
        page.locator("#totals button").click()
        expect(page.locator("#behind li")).to_have_count(min(count.tagged, 20))
        page.keyboard.press("Escape")

        page.locator("#by").select_option("stars")
        for name in ("Counts in Excel", "Download the report"):
            with page.expect_download() as download:
                page.get_by_text(name).click()
            download.value.save_as(tmp_path / download.value.suggested_filename)
        expect(page.locator("#problem")).to_be_hidden()

    assert not errors
    assert all(url.startswith(link) for url in requests)
    assert (tmp_path / "counts.xlsx").read_bytes().startswith(b"PK")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("body")).to_contain_text(f"{count.low} to {count.high}")
    expect(page.locator("body")).to_contain_text("stars")
