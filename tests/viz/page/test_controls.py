"""Keys, focus, and what fits on a phone."""

import itertools

import pytest
from playwright.sync_api import expect
from toys import Slider, proportional_controller
from visitor import PHONE, drag, middle_of_stage, number, readout, run

import spikeloop
from spikeloop import Figure, Score, Trial

pytestmark = pytest.mark.slow

SPEED = "Math.hypot(spikeloop.views[0].flight.state.vx, spikeloop.views[0].flight.state.vy)"


@pytest.mark.parametrize(("name", "speed"), [("Throw", 6), ("Gust", 3)])
def test_a_push_ends_a_pause_and_does_not_add_to_one_that_was_never_flown(live, name, speed):
    page = live(reduced_motion="reduce")
    for _ in range(4):
        page.get_by_role("button", name=name, exact=True).click()
    assert page.evaluate(SPEED) == pytest.approx(speed)
    run(page, 0.4)
    assert number(page, "time") > 0.3


def test_a_held_key_repeats_only_the_step(live):
    page = live(reduced_motion="reduce")
    for key in (".", ".", ".", "Space", "Space"):
        page.keyboard.down(key)
    assert readout(page, "time") == "0.03 s"
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


def test_keys_are_shown_on_their_buttons_and_left_to_a_field_that_has_the_focus(live):
    page = live()
    buttons = page.locator("[aria-keyshortcuts]:visible").all()
    assert [each.locator("kbd").inner_text() for each in buttons] == ["Space", ".", "T", "G", "R"]
    before = page.evaluate(SPEED), readout(page, "time")
    for field in (page.get_by_role("spinbutton"), page.get_by_label("Speed", exact=True)):
        field.focus()
        for key in ("t", "g", "r", ".", "Space", "Escape"):
            page.keyboard.press(key)
        assert (page.evaluate(SPEED), readout(page, "time")) == before
        expect(page.get_by_role("button", name="Pause")).to_be_visible()


@pytest.mark.parametrize("width", [640, 1280])
def test_the_focus_never_hides_under_the_header(live, width):
    page = live(viewport={"width": width, "height": 600})
    page.get_by_role("button", name="Replay").last.focus()
    while page.locator("main :focus").count():
        header = page.locator("body > header").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= header["height"]
        page.keyboard.press("Shift+Tab")
        # The worst place for it: in the window, so that the browser sees no need to scroll.
        page.evaluate("""() => {
            const focused = document.activeElement;
            focused.blur();
            scrollBy(0, focused.getBoundingClientRect().top - 2);
            focused.focus();
        }""")


@pytest.mark.parametrize("tab", ["drone", "racer"])
def test_on_a_phone_no_text_touches_another_or_lies_over_the_stage(live, tab):
    page = live(tab, **PHONE)
    drag(page, [middle_of_stage(page)], finger=True)
    page.evaluate("spikeloop.views[0].steps = 1e7")
    run(page, 0.4)
    boxes = page.locator(":is(.stage, .hint, dt, dd):visible").evaluate_all("""all => all.map(each => {
        const text = new Range();
        text.selectNodeContents(each);
        return (each.matches(".stage") ? each : text).getBoundingClientRect().toJSON();
    })""")
    for one, other in itertools.combinations(boxes, 2):
        across = max(one["left"], other["left"]) - min(one["right"], other["right"])
        down = max(one["top"], other["top"]) - min(one["bottom"], other["bottom"])
        assert across >= 10 or down > -2, (one, other)


def test_the_report_hides_nothing_at_any_width_and_can_be_read_on_a_phone(visit, tmp_path):
    def score(episodes):
        return Score({f"f{n}": Figure(f"figure number {n}", 1234.5 * n) for n in range(12)}, 1.0, 0.0)

    def measure(state, action):
        return {"position": state}

    class Examined(Slider):
        def trials(self):
            return tuple(Trial(f"trial-{n}", 1, 0.5, measure, score) for n in range(2))

    controller = proportional_controller(Examined(), 2.0)
    spikeloop.report(controller, tmp_path / "report.html", world=Examined())
    page = visit(tmp_path / "report.html")
    for width in (1280, 960, 700, 360):
        page.set_viewport_size({"width": width, "height": 800})
        beyond = page.locator("section :is(img, td, th):visible").evaluate_all(
            """all => all.filter(each => {
                const [own, room] = [each, each.closest("section")].map(box => box.getBoundingClientRect());
                return own.right > room.right || each.scrollWidth > each.clientWidth + 1;
            }).map(each => each.innerText)"""
        )
        assert beyond == [] and page.evaluate("document.documentElement.scrollWidth") == width
    # The figures' text is 12 px at their own size.
    page.wait_for_function("() => [...document.images].every(each => each.width > 0.75 * each.naturalWidth)")
    assert page.locator("img").count() == 4
