"""Turns trained weights into a controller that stands alone."""

from functools import partial
from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.streams import Stream, numbered_key
from spikeloop.controller import Network, Origin, Recording
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import release
from spikeloop.core.rollout import Loop, at_rest, control_step
from spikeloop.core.world import World
from spikeloop.worlds import is_built_in

RECORDED_STEPS = 50


class Recorder:
    def __init__(self, world: World) -> None:
        self._world = world
        self._readings = jit_once(partial(_first_readings, world))

    def record(self, network: Network) -> Recording:
        """The start of one closed-loop episode. A pilot gives the outputs, as it will in the self-test."""
        words = np.random.SeedSequence(Stream.RECORDING).generate_state(2)
        last, readings = self._readings(network, words)
        release(self._world, last.state)
        # A failed run may leave a network under which the world blows up, and it must still be saved.
        return Recording.of(network, np.nan_to_num(np.asarray(readings)))


def _first_readings(world: World, network: Network, words: Array) -> tuple[Loop, Array]:
    def step(loop: Loop, number: Array) -> tuple[Loop, Array]:
        loop, activity = control_step(world, network, loop, world.disturb(numbered_key(words, 1, number)))
        return loop, activity.readings

    start = at_rest(network, world.reset(numbered_key(words, 0, 0)))
    return jax.lax.scan(step, start, jnp.arange(RECORDED_STEPS))


def origin_in(world: World, identity: WorldIdentity) -> Origin:
    return Origin(
        world=world.name,
        built_in=is_built_in(world),
        parameters={name: str(value) for name, value in world.parameters().items()},
        versions={package: version(package) for package in ("spikeloop", "jax", "optax", "numpy")}
        | {"world": identity.as_text()},
    )
