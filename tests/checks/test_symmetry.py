"""Neurons in mirrored pairs."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.worlds import Drone, Racer
from spikeloop.worlds.racer import make_track, random_track


@dataclass(frozen=True)
class Mirrored(Slider):
    def mirror(self, readings, action):
        return {"position": -readings["position"]}, -action


def test_a_trained_network_answers_a_mirror_image_with_one():
    run = spikeloop.train(Mirrored(), symmetry="mirror", hidden=(15,), optimiser="soap")
    pilots = run.controller.start(), run.controller.start()
    for position in np.random.default_rng(0).normal(size=(100, 1)):
        assert pilots[0].step(position) == pytest.approx(-pilots[1].step(-position), abs=1e-9)
    assert run.failure is None


def test_the_built_in_mirrors_are_true(float64):
    def drone(side):
        start = Drone().reset(jax.random.key(0))
        flip = jnp.array([side, 1])
        return start._replace(
            **{name: getattr(start, name) * flip for name in ("position", "velocity", "target")},
            **{name: getattr(start, name) * side for name in ("angle", "spin")},
        )

    def racer(side):
        points = random_track(jax.random.key(0), 1.8).table[:, :2]
        return Racer().start(make_track(points * jnp.array([[1, side]])), speed=5.0)

    for world, start, action in ((Drone(), drone, np.array([3.0, 8])), (Racer(), racer, np.array([0.3, 5]))):
        seen = jax.jit(
            lambda side, action, world=world, start=start: world.observe(world.step(start(side), action))
        )
        readings, mirrored_action = world.mirror(jax.device_get(seen(1.0, action)), action)
        for name, value in seen(-1.0, mirrored_action).items():
            assert np.any(value)
            np.testing.assert_allclose(np.ravel(readings[name]), np.ravel(value), atol=1e-12)


def test_a_missing_or_impossible_mirror_is_refused():
    class Doubling(Slider):
        def mirror(self, readings, action):
            return readings, 2 * action

    class Windy(Drone):
        pass

    for world, cause in ((Doubling(), "may only swap actions"), (Windy(), "no mirror")):
        with pytest.raises(SpikeloopError, match=cause):
            spikeloop.train(world, symmetry="mirror")
