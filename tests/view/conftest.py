"""A browser for the viewer's tests, which fails a test on any script error or outside request."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    yield page
    page.close()


@pytest.fixture
def open_file(page):
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        page.locator(".view").first.wait_for(timeout=30_000)
        return page

    yield open_file
    assert not problems


@pytest.fixture
def visit(open_file, tmp_path):
    """Saves a figure or a report, and opens the file."""
    return lambda view: open_file(view.save(tmp_path / "page.html"))
