"""The real Norse and snnTorch, by the lines in the manual. CI installs them."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from firmware.cortex import readings_in_flight
from scipy.special import expit

import spikeloop
from spikeloop.controller import Recording
from spikeloop.evaluation.outside import score_outside
from spikeloop.worlds import Drone

pytestmark = pytest.mark.slow
MANUAL = (Path(__file__).parents[2] / "docs" / "nir.md").read_text(encoding="utf-8")


@pytest.fixture(params=["norse", "snntorch"])
def opened(request, tmp_path, monkeypatch):
    """Runs the manual's lines on a controller, and gives its `step` with the spikes added."""
    tool = request.param
    (__import__ if os.environ.get("SPIKELOOP_ALL_TESTS") else pytest.importorskip)(tool)
    monkeypatch.chdir(tmp_path)
    (code,) = (each for each in re.findall(r"^```py\n(.*?)^```", MANUAL, re.S | re.M) if tool in each)

    def open_controller(controller):
        spikeloop.export(controller, f"nir-{tool}", "drone.nir")
        exec(code, names := {})
        torch, spikes = names["torch"], []
        torch.set_num_threads(1)

        def keep(module, given, output):
            spikes.append((output[0] if isinstance(output, tuple) else output).numpy())

        for module in names["network"].modules():
            if type(module).__name__ in ("LIFBoxCell", "Leaky"):
                module.register_forward_hook(keep)

        def step(readings):
            spikes.clear()
            with torch.no_grad():
                output = names["step"](torch.tensor(readings, dtype=torch.float32)).numpy()
            low, high, gain, offset = controller.network.action_map
            return low + (high - low) * expit(gain * output + offset), np.hstack(spikes)

        return step

    return open_controller


@pytest.mark.parametrize("world", ["drone", "racer"])
def test_they_give_our_spikes_and_actions(world, opened):
    controller = spikeloop.load(world)
    step, ours = opened(controller), Recording.of(controller.network, readings_in_flight(controller)[1:301])
    actions, spikes = map(np.vstack, zip(*(step(row[None]) for row in ours.readings), strict=True))
    np.testing.assert_array_equal(spikes, ours.spikes)
    np.testing.assert_allclose(actions, ours.actions, atol=1e-4)


def test_they_fly_the_drone(opened):
    drone = spikeloop.load("drone")
    step = opened(drone)

    def steer(readings):
        actions, spikes = step(readings)
        return actions, spikes.sum(axis=1)

    score = score_outside(Drone(), replace(Drone().trials()[0], episodes=128), drone.network, steer)
    ours = spikeloop.evaluate(drone, "standard", episodes=128)["standard"]
    assert score["arrived"] == 1 and score["median_time_s"] == pytest.approx(ours["median_time_s"], rel=0.03)
