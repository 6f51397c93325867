"""Every kind of layer on the page: its steps against Python's, and its panel."""

from dataclasses import replace

import numpy as np
import pytest
from layer_kinds import KINDS, Lookout, mixed, of_kind, untrained, with_own_neurons
from playwright.sync_api import expect
from visitor import OWN_FRAMES, number, run

import spikeloop
from spikeloop.controller import Origin
from spikeloop.controller.neurons import NEURON_MODELS
from spikeloop.controller.neurons.base import NUMPY
from spikeloop.viz.page.views import LIVE_MODELS, view_of
from spikeloop.worlds import Drone, Racer

STEP = """([view, silenced, rows]) => {
    const {loop} = new spikeloop.Flight(view, Uint8Array.from(silenced));
    for (const row of rows) loop.step(row);
    loop.reset();
    return rows.map(row => [...loop.step(row), ...loop.pilot.hidden.flatMap(layer => [...layer.outputs])]);
}"""


def in_python(network, silenced, rows):
    """Each step's action, and the output of each hidden neuron. The world's one action is from −1 to 1."""
    step, states = network.stepper([NUMPY] * len(network.layers)), [layer.rest() for layer in network.layers]
    action = np.zeros(1)
    for row in rows:
        inputs = np.append(row / network.typical_sizes, action[: network.feedback])
        states, (*outputs, membranes) = step(states, inputs, network.by_layer(1.0 - silenced))
        action = np.tanh(membranes / 2)
        yield np.concatenate([action, *outputs])


def test_the_page_has_every_built_in_model_and_these_tests_step_each():
    stepped = {
        layer.neurons.kind for kind in [*KINDS, "mixed"] for layer in of_kind(Lookout(), kind).network.hidden
    }
    assert set(LIVE_MODELS) == set(NEURON_MODELS) - {"own"} == stepped


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*KINDS, "mixed"])
def test_every_output_is_pythons_with_neurons_silenced_and_after_a_restart(kind, visit, shipped_page):
    controller, random = of_kind(Lookout(), kind), np.random.default_rng(0)
    network = controller.network
    silenced = (np.arange(sum(network.hidden_sizes)) % 5 == 0) * 1.0
    rows = random.normal(size=(60, 42)) * (random.random((60, 42)) < 0.7)
    expected = np.array(list(in_python(network, silenced, rows)))
    assert all(np.ptp(each, axis=0).any() for each in network.by_layer(expected[:, 1:]))
    view = view_of(replace(controller, origin=Origin("drone", built_in=True)), None, {})
    found = visit(shipped_page, reduced_motion="reduce").evaluate(
        STEP, [view, silenced.tolist(), rows.tolist()]
    )
    np.testing.assert_allclose(found, expected, atol=1e-9, rtol=1e-9)


@pytest.mark.slow
def test_a_button_silences_a_whole_feature_map(visit, tmp_path):
    racer = untrained(Racer(), conv=(4, 2), hidden=(8,))
    page = visit(spikeloop.play(racer, tmp_path / "page.html", world="racer"), "", OWN_FRAMES)
    assert page.locator(".layer button").count() == 4 + 2 + 8
    expect(page.locator("figcaption").first).to_have_text("layer 1: convolutional LIF, 0–287")
    page.get_by_label("Silence feature map 1, in layer 2").click()
    silenced = page.evaluate("[...spikeloop.views[0].neurons.silenced]")
    assert np.flatnonzero(silenced).tolist() == list(range(288 + 1, 288 + 36, 2))
    page.get_by_role("button", name="Silence at random").click()
    expect(page.get_by_label("Silence feature map 1, in layer 1")).to_have_attribute("aria-pressed", "mixed")


@pytest.mark.slow
def test_neurons_that_do_not_spike_glow_and_are_not_counted_as_spikes(visit, inked, tmp_path):
    drone = untrained(Drone(), neuron="relu", encoding="population")
    page = visit(spikeloop.play(drone, tmp_path / "page.html", world="drone"), "", OWN_FRAMES)
    page.screenshot()
    run(page, 0.4)
    names = page.locator("figcaption").all_inner_texts()
    assert names[:2] == ["layer 1: population encoder, 0–83", "layer 2: rectifier, 84–95"]
    assert min(inked(page.locator(".layers"))) > 0
    expect(page.get_by_role("heading", name="102 neurons")).to_be_visible()
    counted = number(page, "spikes a step")
    assert counted == page.evaluate(
        "spikeloop.views[0].flight.loop.pilot.hidden[0].outputs.filter(Boolean).length"
    )


@pytest.mark.slow
def test_own_neurons_are_recorded_even_in_a_live_world(visit, inked, tmp_path):
    path = spikeloop.play(with_own_neurons(mixed(Drone())), tmp_path / "page.html", world="drone")
    page = visit(path, reduced_motion="reduce")
    expect(page.locator(".note")).to_have_text("The page cannot run your own Burster neurons live.")
    expect(page.get_by_text("layer 1: recurrent Burster")).to_be_visible()
    page.screenshot()
    assert inked(page.locator(".raster"))[0] > 0.01


def test_a_narrow_view_is_recorded_since_the_pages_camera_sees_the_whole_line():
    racer = untrained(Racer(resolution=(4, 2)))
    assert view_of(racer, Racer(resolution=(4, 2)), {})["view"] == "racer"
    view = view_of(racer, Racer(resolution=(4, 2), narrow_view=1), {})
    assert view["view"] == "recorded"
    assert view["notes"] == ["The page cannot run the camera's narrow view live."]


def test_a_recorded_convolution_has_a_row_for_each_feature_map():
    view = view_of(of_kind(Lookout(), "convolution"), Lookout(), {})
    episode = view["episodes"][0]
    assert [each["length"] / episode["steps"] for each in episode["rasters"]] == [3, 2, 12, 6]
