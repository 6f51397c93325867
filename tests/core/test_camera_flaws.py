"""The flaws of real sensors, on a camera that is not the racer's."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider

import spikeloop
from spikeloop import EventCamera, Reading, Recipe, SpikeloopError
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import Imperfections
from spikeloop.worlds import Racer

SHAPE = 20, 30
CAMERA = EventCamera(lambda glow: jnp.full(SHAPE, jnp.exp(glow)))


@dataclass(frozen=True)
class Wall(Slider):
    """Its log brightness rises as fast as the action says."""

    readings = (Reading("on", count=600), Reading("off", count=600))

    def reset(self, key):
        return 0.0, CAMERA.open(0.0)

    def observe(self, state):
        return {"on": state[1].on, "off": state[1].off}

    def step(self, state, action, disturbance):
        glow = state[0] + self.dt * action[0]
        return glow, CAMERA.expose(state[1], glow)


def events(rise, seconds=20, **flaws):
    """Each pixel's ON and OFF events."""
    machine = with_imperfections(Wall(), Imperfections(**flaws), Wall.readings)

    def step(state, key):
        state = machine.step(state, jnp.array([rise]), machine.disturb(key))
        return state, machine.observe(state)

    keys = jax.random.split(jax.random.key(0), round(seconds / Wall.dt))
    seen = jax.jit(lambda: jax.lax.scan(step, machine.reset(jax.random.key(1)), keys)[1])()
    assert np.isin(seen["on"] + seen["off"], (0, 1)).all()
    return np.asarray(seen["on"].sum(axis=0)), np.asarray(seen["off"].sum(axis=0))


def test_thresholds_have_the_spread_that_was_asked_for():
    on, off = events(0.5, threshold_spread=0.15)
    thresholds = 10 / (on + 0.5) / 0.15
    assert (thresholds.mean(), thresholds.std(), off.sum()) == pytest.approx((1, 0.15, 0), abs=0.02)


def test_a_still_scene_leaks_on_events_and_has_shot_noise_of_both_kinds():
    on, off = events(0.0, leak_rate=2)
    assert ((on.mean() + 0.5) / 20, off.sum()) == pytest.approx((2, 0), rel=0.06)
    on, off = events(0.0, shot_rate=5)
    assert (on.mean() / 20, off.mean() / 20) == pytest.approx((2.5, 2.5), rel=0.03)


def test_even_a_small_share_gives_a_hot_pixel_and_dead_ones_stay_dark():
    on, off = events(-0.5, hot_pixels=0.001, dead_pixels=0.01)
    assert sorted(on[on > 0]) == [400]
    assert np.count_nonzero((on == 0) & (off == 0)) == 6


def test_a_preset_is_recorded_as_amounts_and_gives_way_to_those_given():
    recipe = Recipe(shot_rate=1).changed(camera="noisy", leak_rate=0.3)
    assert (recipe.shot_rate, recipe.leak_rate, recipe.threshold_spread) == (5, 0.3, 0.25)
    assert "camera" not in recipe.model_dump() and recipe.hot_pixels
    assert not recipe.changed(camera="perfect").present()


def test_the_roads_contrast_scales_what_is_brighter_than_the_road():
    whole, half = (
        jnp.exp(jax.jit(Racer(road_contrast=c).reset)(jax.random.key(0)).pixels.level) for c in (1, 0.5)
    )
    np.testing.assert_allclose(half - 0.12, (whole - 0.12) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "flaws", "cause"),
    [
        ("drone", {"camera": "noisy"}, "drone has none"),
        ("racer", {"camera": "loud"}, "Choose from: perfect, clean, noisy"),
        ("racer", {"shot_rate": 60}, "50 at most"),
    ],
)
def test_mistakes_are_named(name, flaws, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.evaluate(name, **flaws)
