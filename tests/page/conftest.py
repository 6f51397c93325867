import pytest
from playwright.sync_api import sync_playwright

import spikeloop


@pytest.fixture(scope="package")
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def shipped_page(tmp_path_factory):
    return spikeloop.play(out=tmp_path_factory.mktemp("page") / "page.html")


@pytest.fixture
def visit(browser):
    """Opens a file. A console error, or a request for anything else, fails the test."""
    contexts, complaints = [], []

    def open_page(path, tab="", before="", **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or complaints.append(request)
        )
        page.add_init_script(before)
        page.goto(f"{path.as_uri()}#{tab}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
