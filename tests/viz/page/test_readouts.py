"""The page's figures mean what the trials' do, and its neurons are those of `spikeloop.lesion`."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from visitor import number, readout, run

import spikeloop

pytestmark = pytest.mark.slow

PINK_BY_THE_FLOOR = """() => {
    const canvas = document.querySelectorAll(".stage canvas")[1];
    const pen = new OffscreenCanvas(canvas.width, 40).getContext("2d", {willReadFrequently: true});
    pen.drawImage(canvas, 0, 40 - canvas.height);
    const {data} = pen.getImageData(0, 0, canvas.width, 40);
    return data.filter((red, at) => at % 4 == 0 && red > 190 && data[at + 1] < 60).length;
}"""


def silence(page, neurons):
    page.get_by_role("tabpanel").evaluate(
        """(panel, neurons) => neurons.forEach(
            neuron => panel.querySelector(`[aria-label^="Silence neuron ${neuron},"]`).click())""",
        list(neurons),
    )


def test_a_lap_that_leaves_the_road_is_counted_and_marked_and_is_never_the_best(live):
    page = live("racer")
    # The first lap takes 100 steps. The second takes 50, and is off the road for 5 and then for 10.
    page.evaluate("""() => {
        const view = spikeloop.views[1], {drive} = view;
        let step = 0;
        drive.step = () => {
            step++;
            const off = (step > 110 && step <= 115) || (step > 130 && step <= 140);
            drive.state.place.distance = off ? 0.81 : 0.79;
            drive.state.covered = drive.track.length * ((step >= 100) + (step >= 150));
        };
        view.restart();
        for (let i = 0; i < 120; i++) view.step();
    }""")
    assert readout(page, "left the road") == "1"
    expect(page.locator(".hint[role=status]")).to_contain_text("has left the road")
    run(page, 1)
    assert [readout(page, name) for name in ("laps", "left the road", "best lap")] == ["2", "2", "2.00 s"]
    laps = page.get_by_label("Lap times").get_by_role("listitem")
    assert laps.all_inner_texts() == ["Lap 1 2.00 s", "Lap 2 1.00 s (0.30 s off the road)"]


def test_a_neuron_has_the_same_number_as_in_python(live):
    page, neurons = live(), [0, 63, 64, 127]
    silence(page, neurons)
    expect(page.get_by_role("tabpanel").get_by_role("status")).to_have_text(
        "4 of 128 silenced: 0, 63, 64, 127"
    )
    (score,) = spikeloop.lesion("drone", [neurons], "upside-down")
    shown = [
        page.locator(f"[data-readout='{name}']").first.inner_text()
        for name in ("first upright", "arrived at")
    ]
    assert shown == [str(score.figures[name]) for name in ("upright_s", "arrived_s")]
    spikes = page.evaluate(
        "spikeloop.views[0].recoveries[0].recovery.moments.map(each => [...each.activity])"
    )
    assert np.sum(spikes[:50]) == score["spikes_first_half_second"]


def test_upright_holds_from_the_time_given_and_every_bounce_is_told(live):
    page, verdicts = live(), set()
    for silenced in (0, 20, 60, 128):
        page.get_by_role("spinbutton").fill(str(silenced))
        page.keyboard.press("Enter")
        flights = page.evaluate("""spikeloop.views[0].recoveries.map(
            card => card.recovery.moments.map(({state}) => [state.y, state.angle]))""")
        times = page.locator("[data-readout='upright from']").all_inner_texts()
        for flight, time, told in zip(flights, times, page.locator(".hits").all_inner_texts(), strict=True):
            height, angle = np.transpose(flight)
            steady = (np.cos(angle) > 0.9) & (height > -1.5)
            if time == "never":
                assert not steady[-51:].all()
            else:
                first = round(100 * float(time.split()[0])) - 1
                assert steady[first:].all() and not steady[first - 1]
            bounces = [f"{(step + 1) / 100:.2f}" for step in np.flatnonzero(height == -1.5)[:1]]
            assert re.findall(r"the floor at ([\d.]+) s", told) == bounces
            verdicts.add((time == "never", bool(bounces)))
    assert verdicts >= {(False, False), (False, True), (True, True)}


def test_a_bounce_is_drawn_and_told_and_flying_through_the_target_is_no_arrival(live):
    page = live()

    def step_from(**state):
        page.get_by_role("button", name="Restart").click()
        page.evaluate("state => Object.assign(spikeloop.views[0].flight.state, state)", state)
        page.keyboard.press(".")
        return readout(page, "drone"), page.evaluate(PINK_BY_THE_FLOOR)

    assert step_from(x=0, y=0, vx=5)[0] == "flying" and number(page, "to the target") < 0.15
    (status, clear), (bounced, marked) = (step_from(y=-1.47, vy=vy) for vy in (-1, -5))
    assert (status, bounced) == ("flying", "hit the floor") and marked > clear + 20
