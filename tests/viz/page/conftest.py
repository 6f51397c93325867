import pytest
from playwright.sync_api import sync_playwright
from visitor import OWN_FRAMES, run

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


@pytest.fixture
def live(visit, shipped_page):
    def open_page(tab="drone", **options):
        page = visit(shipped_page, tab, OWN_FRAMES, **options)
        page.screenshot()  # A real frame, in which the canvases learn their sizes.
        run(page, 0.2)
        return page

    return open_page


@pytest.fixture
def inked():
    """For each canvas under an element, the share of its pixels that are in a strong colour."""
    return lambda element: element.locator(
        "canvas:visible"
    ).evaluate_all("""canvases => canvases.map(canvas => {
        const {width, height} = canvas;
        const pen = new OffscreenCanvas(width, height).getContext("2d", {willReadFrequently: true});
        pen.drawImage(canvas, 0, 0);
        const {data} = pen.getImageData(0, 0, width, height);
        let strong = 0;
        for (let at = 0; at < data.length; at += 4) {
            const colour = data.subarray(at, at + 3);
            strong += data[at + 3] > 80 && Math.max(...colour) - Math.min(...colour) > 90;
        }
        return strong / (width * height);
    })""")
