"""Turns trained weights into a controller that stands alone."""

from importlib.metadata import version

import jax
import numpy as np
from jax import Array

from spikeloop.controller import Network, Origin, Recording
from spikeloop.rollout import Loop, at_rest, control_step
from spikeloop.streams import Stream, stream_key
from spikeloop.world import World
from spikeloop.worlds import BUILT_IN

RECORDED_STEPS = 50


def record_episode(world: World, network: Network) -> Recording:
    """The start of one closed-loop episode. A pilot gives the outputs, as it will in the self-test."""

    def step(loop: Loop, key: Array) -> tuple[Loop, Array]:
        loop, activity = control_step(world, network, loop, world.disturb(key))
        return loop, activity.readings

    def readings() -> Array:
        keys = jax.random.split(stream_key(Stream.RECORDING, 0), RECORDED_STEPS + 1)
        return jax.lax.scan(step, at_rest(network, world.reset(keys[0])), keys[1:])[1]

    # A failed run may leave a network under which the world blows up, and it must still be saved.
    return Recording.of(network, np.nan_to_num(np.asarray(jax.jit(readings)())))


def origin_in(world: World) -> Origin:
    return Origin(
        world=world.name,
        built_in=world == BUILT_IN.get(world.name),
        parameters={name: str(value) for name, value in world.parameters().items()},
        versions={package: version(package) for package in ("spikeloop", "jax", "optax", "numpy")},
    )
