"""The drone and the racer as a visitor meets them."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from visitor import PHONE, drag, middle_of_stage, number, readout, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("device", [{}, PHONE], ids=["mouse", "finger"])
def test_a_drawn_track_is_lapped_and_a_dot_gets_a_hint(live, device):
    page, turn = live("racer", **device), np.linspace(0, 6.1, 24)
    middle = middle_of_stage(page)
    drag(page, [middle], finger=bool(device))
    run(page, 0.2)
    expect(page.locator(".hint[role=status]")).to_contain_text("too small")
    drag(page, middle + np.column_stack([150 * np.cos(turn), 80 * np.sin(turn)]), finger=bool(device))
    run(page, 0.2)
    length = float(re.search(r"Your track is (\d+) m", page.locator(".hint[role=status]").inner_text())[1])
    run(page, 14)
    assert (readout(page, "laps"), readout(page, "left the road")) == ("1", "0")
    assert number(page, "best lap") == pytest.approx(length / 6 + 0.5, rel=0.1)
    expect(page.get_by_label("Lap times")).to_contain_text(f"Lap 1 {readout(page, 'best lap')}")


def test_the_drone_follows_the_pointer_and_returns_from_a_throw(live):
    page = live()
    target = middle_of_stage(page) + np.array([-300, 40])
    page.mouse.move(*target)
    assert number(page, "to the target") > 1
    run(page, 3)
    assert readout(page, "drone") == "on target"

    # With their own times, or the throw would be as fast as this machine.
    session = page.context.new_cdp_session(page)
    for index, kind in enumerate(["Pressed", "Moved", "Moved", "Moved", "Released"]):
        x, y = target + min(index, 3) * np.array([20, -6])
        event = {"type": f"mouse{kind}", "x": x, "y": y, "button": "left", "timestamp": 2e9 + 0.02 * index}
        session.send("Input.dispatchMouseEvent", event)
    dropped = number(page, "to the target")
    run(page, 0.2)
    assert number(page, "to the target") > dropped + 0.8
    run(page, 4)
    assert readout(page, "drone") == "on target"


def test_with_most_neurons_silenced_the_drone_falls_and_restored_it_flies(live):
    page = live()
    page.mouse.move(*middle_of_stage(page) + np.array([0, 200]))
    page.get_by_role("spinbutton").hover()
    run(page, 2)
    assert page.evaluate("spikeloop.views[0].flight.state.y") == pytest.approx(0, abs=0.1)
    arrivals = page.locator("[data-readout='arrived at']")
    intact = arrivals.all_inner_texts()
    page.get_by_role("spinbutton").fill("110")
    falls = 0
    for _ in range(4):
        page.get_by_role("button", name="Restart").click()
        page.get_by_role("button", name="Silence at random").click()
        expect(page.get_by_role("button", pressed=True)).to_have_count(110)
        falls += any(run(page, 0.4) or readout(page, "drone") == "on the floor" for _ in range(20))
        assert arrivals.all_inner_texts() == ["never"] * 3
    # Now and then the neurons that are left pin it to the ceiling.
    assert falls >= 2
    page.get_by_role("button", name="Restore").click()
    run(page, 5)
    assert readout(page, "drone") == "on target" and arrivals.all_inner_texts() == intact


@pytest.mark.parametrize(("tab", "figures"), [("drone", 14), ("racer", 8)])
def test_every_figure_is_drawn(live, inked, tab, figures):
    page = live(tab)
    run(page, 3)
    _, *shares = inked(page)  # The first is the grey grid or road.
    assert len(shares) == figures and min(shares) > 0.0004, shares


def test_the_drones_buttons_act_and_space_still_pauses_after_a_click(live, inked):
    page, speed = live(), "Math.hypot(spikeloop.views[0].flight.state.vx, spikeloop.views[0].flight.state.vy)"
    page.get_by_role("button", name="Restart").click()
    assert (page.evaluate(speed), readout(page, "time")) == (0, "0.00 s")
    page.get_by_role("button", name="Gust").click()
    page.keyboard.press("Space")
    run(page, 1)
    assert (page.evaluate(speed), readout(page, "time")) == (pytest.approx(3), "0.00 s")
    card = page.locator(".card", has_text="Upside down")
    whole = inked(card)[1]
    card.get_by_role("button").click()
    run(page, 0.4)
    assert 0 < inked(card)[1] < whole / 2
    run(page, 3)
    assert inked(card)[1] == whole


def test_a_new_track_and_a_restart(live):
    page, drive = (
        live("racer"),
        "(({track, state}) => [track.length, state.covered])(spikeloop.views[1].drive)",
    )
    run(page, 1)
    length, covered = page.evaluate(drive)
    page.keyboard.press("r")
    assert covered > 1 and page.evaluate(drive) == [length, 0]
    page.keyboard.press("n")
    assert page.evaluate(drive)[0] != length


def test_a_car_that_stays_on_the_verge_is_put_back_after_two_seconds(live):
    page = live("racer")
    page.evaluate("const {drive} = spikeloop.views[1]; drive.step = () => {}; drive.state.place.distance = 1")
    run(page, 1.8)
    assert readout(page, "left the road") == "1" and number(page, "this lap") >= 1.8
    run(page, 0.4)
    assert readout(page, "left the road") == "1" and number(page, "this lap") < 0.3
    expect(page.locator(".hint[role=status]")).to_contain_text("back at the start")


def test_a_car_that_leaves_the_road_is_put_back(live):
    page = live("racer")
    page.get_by_role("spinbutton").fill("160")
    page.keyboard.press("Enter")
    run(page, 12)
    assert number(page, "left the road") >= 1 and readout(page, "spikes a step") == "0"
    assert page.evaluate("spikeloop.views[1].drive.state.covered") < 20


def test_the_far_left_pixel_is_drawn_top_left_with_on_orange_and_off_blue(live):
    page = live("racer", reduced_motion="reduce")
    corners = page.evaluate("""() => {
        const view = spikeloop.views[1];
        view.drive.step = () => {};
        view.drive.state.pixels.on[287] = view.drive.state.pixels.off[0] = 1;
        view.step();
        frames_(1, 60);
        const canvas = document.querySelector(".pixels canvas");
        const pen = new OffscreenCanvas(999, 999).getContext("2d", {willReadFrequently: true});
        pen.drawImage(canvas, 0, 0);
        const corners = [[4, 4], [canvas.width - 5, canvas.height - 5]];
        return corners.map(at => [...pen.getImageData(...at, 1, 1).data]);
    }""")
    (red, green, blue, alpha), off = corners
    assert red > green > blue and alpha == 255 and off[2] > off[1] > off[0] and off[3] == 255


def test_time_is_real_at_any_refresh_rate_and_a_hidden_tab_is_not_made_up_for(live):
    page = live()

    def elapsed(seconds, rate):
        before = number(page, "time")
        run(page, seconds, rate)
        return number(page, "time") - before

    assert [elapsed(0.5, rate) for rate in (30, 60, 144)] == pytest.approx([0.5] * 3, abs=0.011)
    assert elapsed(50, 0.02) == 0
    page.get_by_label("Speed", exact=True).select_option("0.25")
    assert elapsed(2, 10) == pytest.approx(0.5, abs=0.011)


def test_the_keyboard_does_it_all_and_reduced_motion_starts_paused(live):
    page = live(reduced_motion="reduce")
    run(page, 1)
    assert readout(page, "time") == "0.00 s"
    page.keyboard.press(".")
    assert readout(page, "time") == "0.01 s"
    page.keyboard.press("Space")
    run(page, 3)
    page.locator(".stage:visible").focus()
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    assert number(page, "to the target") == pytest.approx(1, abs=0.05)
    page.keyboard.press("t")
    assert page.evaluate("Math.hypot(...['vx', 'vy'].map(v => spikeloop.views[0].flight.state[v]))") > 5
    for key in ("Tab", "ArrowDown", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("Silence neuron 9, in layer 1")
    page.get_by_role("tab", name="drone").press("ArrowRight")
    expect(page.get_by_role("tabpanel")).to_have_accessible_name("racer")


@pytest.mark.parametrize("width", [360, 3440])
def test_the_page_and_the_box_fit_the_window_and_every_control_has_a_name(live, width):
    page = live(viewport={"width": width, "height": 800})
    stage = page.locator(".stage:visible").first.bounding_box()
    half_width = page.evaluate("spikeloop.views[0].flight.state.halfWidth")
    assert half_width / 1.5 == pytest.approx(stage["width"] / stage["height"], rel=0.12)
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        unnamed = r'- (?:button|combobox|spinbutton|slider|img|tab|application)\b(?! ")'
        assert not re.findall(unnamed, page.locator("body").aria_snapshot())


def test_the_theme_follows_the_system_until_it_is_switched(live):
    def brightness(page):
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page = live(color_scheme="dark")
    assert brightness(page) < 50
    page.get_by_role("button", name="Light theme").click()
    assert brightness(page) > 200
