"""Turns trained weights into a controller that stands alone."""

import math
from functools import partial
from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import rows_of
from spikeloop._util.streams import Stream, numbered_key
from spikeloop.controller import Network, Origin, Recording
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import own_state, own_world, release
from spikeloop.core.rollout import Loop, at_rest, control_step
from spikeloop.core.simulated_world import Ending
from spikeloop.core.world import World
from spikeloop.evaluation.programs import BLOCK_STEPS, Seen
from spikeloop.evaluation.ranges import ReadingLog
from spikeloop.worlds import is_built_in

RECORDED_STEPS = 50


class Recorder:
    """Runs some episodes from the world's own starts. The first steps of the first are the recording."""

    def __init__(self, world: World, episodes: int = 1, steps: int = RECORDED_STEPS) -> None:
        self._world, self._episodes, self._steps = world, episodes, steps
        self._run = jit_once(
            partial(_episodes, world, episodes, math.ceil(steps / BLOCK_STEPS) * BLOCK_STEPS)
        )
        self._words = np.random.SeedSequence(Stream.RECORDING).generate_state(2)

    def compile(self, network: Network) -> None:
        self._run.lower(network, self._words).compile()

    def record(self, network: Network) -> Recording:
        """A pilot gives the outputs, as it will in the self-test."""
        return Recording.of(network, self.first_readings(network))

    def first_readings(self, network: Network, log: ReadingLog | None = None) -> np.ndarray:
        """Those of the recording. The `log` gets all of them."""
        last, seen = jax.device_get(self._run(network, self._words))
        release(self._world, last.state)
        if log:
            log.begin(self._episodes, self._steps)
            for first in range(0, self._steps, BLOCK_STEPS):
                log.add(
                    first, np.arange(self._episodes), rows_of(seen, np.s_[:, first : first + BLOCK_STEPS])
                )
        # A failed run may leave a network under which the world blows up, and it must still be saved.
        return np.nan_to_num(seen.readings[0, :RECORDED_STEPS])


def _episodes(world: World, count: int, steps: int, network: Network, words: Array) -> tuple[Loop, Seen]:
    def episode(number: Array) -> tuple[Loop, Seen]:
        def step(carry: tuple[Loop, Array], now: Array) -> tuple[tuple[Loop, Array], Seen]:
            disturbance = world.disturb(numbered_key(words, 1 + number, now))
            loop, activity = control_step(world, network, carry[0], disturbance)
            seen = Seen.of(world, carry[1], activity, loop)
            ending = Ending.of(own_world(world), own_state(loop.state))._replace(lost=seen.lost)
            return (loop, seen.running & ~ending.over), seen

        start = at_rest(network, world.reset(numbered_key(words, 0, number)))
        (last, _), seen = jax.lax.scan(step, (start, jnp.asarray(True)), jnp.arange(steps, dtype=jnp.uint32))
        return last, seen

    return jax.vmap(episode)(jnp.arange(count, dtype=jnp.uint32))


def origin_in(world: World, identity: WorldIdentity) -> Origin:
    return Origin(
        world=world.name,
        built_in=is_built_in(world),
        parameters={name: str(value) for name, value in world.parameters().items()},
        versions={package: version(package) for package in ("spikeloop", "jax", "optax", "numpy")}
        | {"world": identity.as_text()},
    )
