"""A browser for the viewer's tests, which fails a test on any script error or outside request."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

PATIENCE = 90_000  # milliseconds that only a failing test waits, however busy the machine is

expect.set_options(timeout=PATIENCE)


@pytest.fixture
def random():
    """The same numbers for a test, whichever tests ran before it."""
    return np.random.default_rng(0)


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu"])


@pytest.fixture
def page(browser):
    """A new tab costs more than most tests, so they pass one on. A test closes it if a reset cannot undo its work."""
    page = browser.contexts[0].pages[0] if browser.contexts else browser.new_page()
    page.set_default_timeout(PATIENCE)
    page.goto("about:blank")
    page.set_viewport_size({"width": 1300, "height": 900})
    page.emulate_media(color_scheme="light")
    page.mouse.move(0, 0)
    return page


@pytest.fixture
def open_file(page):
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        "console": lambda message: message.type == "error" and problems.append(message.text),
        "request": lambda request: request.url.startswith("file:") or problems.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_file(path):
        page.goto(path.as_uri())
        page.locator(".view").first.wait_for()
        return page

    yield open_file
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not problems


@pytest.fixture
def visit(open_file, tmp_path):
    """Saves a figure or a report, and opens the file."""
    return lambda view: open_file(view.save(tmp_path / "page.html"))
