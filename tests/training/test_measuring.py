"""What the trainer chooses for a world with no recipe."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from toys import Bare, Log, Slider

import spikeloop
from spikeloop import Reading, SpikeloopError
from spikeloop.core.recipe import AUTOMATIC
from spikeloop.training.recipes import choose_recipe

SMALL = {"hidden": (16,), "batch": 8, "optimiser": "adam"}


class AwkwardUnits(Bare):
    """Reads like a thermometer in kelvin, with a cost far below the penalty on firing rates."""

    readings = (
        Reading("kelvin", typical=300),
        Reading("declared", typical=3.0),
        Reading("misdeclared", typical=0.5),
    )

    def observe(self, state):
        return {"kelvin": 300 + 0.5 * state, "declared": jnp.cos(state), "misdeclared": 1e4 * state**2}

    def cost(self, state, action):
        return {"offset": 1e-7 * state**2}


def test_measured_scales_train_a_world_in_awkward_units_and_travel_inside_the_controller():
    log = Log()
    run = spikeloop.train(
        AwkwardUnits(), window=20, measure=["scales", "window"], updates=200, watcher=log, **SMALL
    )
    recipe = run.controller.origin.recipe
    assert (
        recipe["centres"]["kelvin"] == pytest.approx(300, abs=0.2) and 0.3 < recipe["scales"]["kelvin"] < 1.5
    )
    assert "declared" not in recipe["scales"] and recipe["scales"]["misdeclared"] > 1e4
    assert (recipe["window"], recipe["measure"], len(log.choices)) == (20, [], 1)
    assert "declared 3 (declared)" in log.choices[0]
    pilot, position = run.controller.start(), 0.9
    for _ in range(100):
        position += 0.05 * pilot.step(AwkwardUnits().observe(position))[0]
    assert abs(position) < 0.15


class Patient(Bare):
    """Wants the slider at 0.5, but sees it only 40 steps later."""

    def reset(self, key):
        return jnp.full(40, 0.1 * jax.random.normal(key))

    def observe(self, state):
        return {"position": state[0]}

    def step(self, state, action, disturbance):
        return jnp.roll(state, 1).at[0].set(state[0] + self.dt * action[0])

    def cost(self, state, action):
        return {"offset": (state[-1] - 0.5) ** 2}


class Stop(Log):
    def updated(self, metrics):
        super().updated(metrics)
        if metrics["update"] == 60:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_the_window_outlasts_the_wait_for_the_cost_and_a_resumed_run_keeps_it(tmp_path):
    first, second = Stop(), Log()
    settings = SMALL | {"measure": ["scales", "window"], "updates": 200, "horizon": 0, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Patient(), watcher=first, **settings)
    run = spikeloop.train(Patient(), watcher=second, **settings)
    window = run.controller.origin.recipe["window"]
    assert window > 40 and run.failure is None
    assert f"a window of {window} steps" in first.choices[1] and not second.choices
    assert 50 <= second.resumed_after <= 60
    assert first.metrics[second.resumed_after :] == second.metrics[: 60 - second.resumed_after]


def test_a_run_that_loses_its_episodes_did_not_learn_however_low_its_cost():
    class Cliff(Slider):
        def lost(self, state):
            return jnp.abs(state) < 0.2

    assert "it lost" in spikeloop.train(Cliff(), watcher=Log()).failure


def test_a_delay_lengthens_the_default_window_and_is_refused_if_it_outlasts_a_given_one():
    with pytest.raises(SpikeloopError, match="No action arrives within a window of 150"):
        spikeloop.train(Bare(), action_delay=150 * Bare.dt, window=150)
    assert choose_recipe(Bare(), AUTOMATIC, {"action_delay": 150 * Bare.dt}).window > 2 * 150


def test_a_delay_that_no_measured_window_could_span_is_refused():
    with pytest.raises(SpikeloopError, match="No action arrives within a window of 128"):
        spikeloop.train(Bare(), action_delay=150 * Bare.dt)


def test_a_version_1_checkpoint_resumes_with_the_recipe_that_it_began_with(tmp_path):
    shutil.copy(
        Path(__file__).parents[1] / "stored" / "checkpoint-version-1.safetensors",
        tmp_path / "checkpoint.safetensors",
    )
    settings, log = {"hidden": (8,), "batch": 4, "updates": 60, "optimiser": "adam", "out": tmp_path}, Log()
    with pytest.raises(SpikeloopError, match=r"action_delay is 0\.0, not 0\.1"):
        spikeloop.train(Bare(), action_delay=0.1, **settings)
    recipe = spikeloop.train(Bare(), watcher=log, **settings).controller.origin.recipe
    assert (log.resumed_after, recipe["window"], recipe["learning_rate"], recipe["scales"]) == (
        30,
        50,
        0.003,
        {},
    )
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])["update"] == 60
