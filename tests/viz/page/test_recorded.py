"""Recorded episodes: the quadrotor's, and those of users' worlds."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from playwright.sync_api import expect
from toys import Slider, constant_controller, episodes_of, proportional_controller, with_memory
from visitor import PHONE, drag

import spikeloop
from spikeloop import Action, Reading, Trial
from spikeloop.worlds import Drone

pytestmark = pytest.mark.slow

MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp; $title\u2028'


def value_of(page, name):
    card = page.locator(".card", has=page.get_by_role("heading", name=name, exact=True))
    return [float(text.replace("−", "-")) for text in card.locator(".swatch").all_inner_texts()]


def scrub(page, step, time):
    page.get_by_label("Time").fill(str(step))
    expect(page.locator("[data-readout=time]")).to_have_text(time)


@pytest.mark.parametrize("memory", [False, True])
def test_the_episodes_are_those_that_eval_scores(memory, visit, tmp_path):
    def measure(state, action):
        return {"position": state, "speed": action[0]}

    trial = Trial("hold", 3, 4.0, measure, None, {"reach": 0.2})

    class Jostled(Slider):
        def disturb(self, key):
            return 0.02 * jax.random.normal(key)

        def step(self, state, action, disturbance):
            return super().step(state, action, None) + disturbance

        def trials(self):
            return (trial,)

    controller = proportional_controller(Jostled(), 2.0)
    controller = with_memory(controller) if memory else controller
    controller = replace(controller, origin=replace(controller.origin, recipe={"action_delay": 0.05}))
    scored = episodes_of(controller, Jostled(), trial).measured
    page = visit(spikeloop.play(controller, tmp_path / "page.html", world=Jostled()), reduced_motion="reduce")
    page.get_by_label("Episode", exact=True).select_option("hold, case 2")
    scrub(page, 70, "3.50 s")
    assert value_of(page, "position") == pytest.approx([scored["position"][2, 69]], rel=0.01)
    # The page shows the command, which reaches the actuator a step later.
    assert value_of(page, "speed") == pytest.approx([scored["speed"][2, 71]], rel=0.01)


def test_the_quadrotor_is_drawn_and_scrubbing_moves_it(visit, inked, tmp_path):
    path = spikeloop.play("quadrotor", tmp_path / "page.html")
    page = visit(path, viewport={"width": 360, "height": 740})
    pictures, distances = set(), []
    for step in (1, 500):
        scrub(page, step, f"{step / 100:.2f} s")
        pictures.add(page.locator(".stage").screenshot())
        distances.append(np.linalg.norm(value_of(page, "way")))
    _, *shares = inked(page)
    assert len(shares) == 10 and min(shares) > 0.002, shares
    assert len(pictures) == 2 and distances[1] < 0.03 < distances[0]
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert path.stat().st_size <= 1e6 and page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_finger_that_scrolls_over_a_chart_leaves_the_time_alone(visit, tmp_path):
    path = spikeloop.play(constant_controller(Slider(), [0]), tmp_path / "page.html", world=Slider())
    page = visit(path, reduced_motion="reduce", **PHONE)
    chart, slider = page.locator(".timeline").first, page.get_by_label("Time")

    def step_after(target, stroke):
        page.evaluate("scrollTo(0, 0)")
        box = target.bounding_box()
        start = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        drag(page, start + np.linspace(0, 1, 20)[:, None] * stroke, finger=True)
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return int(slider.input_value()) / int(slider.get_attribute("max"))

    assert step_after(chart, (100, 10)) == pytest.approx(0.5 + 100 / chart.bounding_box()["width"], abs=0.06)
    slider.fill("0")
    for stroke in ((0, -80), (30, -80)):
        assert step_after(chart, stroke) == 0 and page.evaluate("scrollY") > 0
    assert step_after(slider, (0, -80)) == 0 and step_after(slider, (60, 0)) > 0.6


def test_names_stay_text(visit, tmp_path):
    class Marked(Slider):
        name = MARKUP
        readings = (Reading(MARKUP, MARKUP),)
        actions = (Action(f"a{MARKUP}", MARKUP, -1.0, 1.0),)

        def observe(self, state):
            return {MARKUP: state}

    drone = spikeloop.load("drone")
    renamed = replace(drone, origin=replace(drone.origin, world=MARKUP, built_in=False, failure=MARKUP))
    for controller, world in ((constant_controller(Marked(), [0]), Marked()), (renamed, "drone")):
        page = visit(spikeloop.play(controller, tmp_path / "page.html", world=world, overwrite=True))
        assert page.get_by_role("tab").text_content() == MARKUP and page.locator("img").count() == 0
        assert page.locator("title").text_content() == f"spikeloop: {MARKUP}"


def test_a_big_world_that_blows_up_is_cut_to_fit_and_says_so(visit, tmp_path):
    class Big(Slider):
        readings = (Reading("field", count=2000), Reading("wild"))

        def observe(self, state):
            return {"field": state * jnp.arange(2000.0), "wild": jnp.log(2 - state)}

    path = spikeloop.play(constant_controller(Big(), [9]), tmp_path / "page.html", world=Big())
    page = visit(path)
    expect(page.get_by_label("Episode", exact=True)).to_contain_text("case 0 (the first")
    scrub(page, 75, "3.75 s")
    assert 0.8e6 < path.stat().st_size <= 1e6 and np.isnan(value_of(page, "wild")).all()


def test_a_subclass_of_the_drone_is_recorded_up_to_where_it_is_lost(visit, tmp_path):
    class Fragile(Drone):
        def lost(self, state):
            return state.distance() < 0.15

        def trials(self):
            return ()

    page = visit(spikeloop.play("drone", tmp_path / "page.html", world=Fragile()))
    expect(page.get_by_label("Episode", exact=True)).to_contain_text("case 0 (lost)")
    assert 10 < int(page.get_by_label("Time").get_attribute("max")) < 300
