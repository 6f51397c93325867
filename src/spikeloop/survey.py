"""A world under random actions: the states that it reaches, and the sizes of its readings and cost."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.compiling import jit_once
from spikeloop.rollout import squash
from spikeloop.signals import action_map
from spikeloop.streams import Stream, stream_key
from spikeloop.world import World

EPISODES, STEPS = 64, 256
RESTING_EVERY = 8
"""One episode in so many gets the action of an untrained network, which is where training begins."""
PUSH = 1.5
"""The standard deviation of the other episodes' readout."""


class Survey(NamedTuple):
    """Every array is `[episode, step, ...]`."""

    states: Any
    """Before the step."""
    readings: dict[str, np.ndarray]
    actions: np.ndarray
    disturbances: Any
    costs: dict[str, Any]
    """After it."""
    running: np.ndarray
    """True up to and including the first state that is lost."""


def survey(world: World) -> Survey:
    """Some episodes change their actions every step and some never, to stir fast and slow parts alike."""
    random = np.random.default_rng(Stream.SURVEY)
    holds = np.geomspace(1, STEPS, EPISODES).round().astype(int)
    draws = PUSH * random.normal(size=(EPISODES, STEPS, len(world.actions)))
    outputs = np.take_along_axis(draws, (np.arange(STEPS) // holds[:, None])[..., None], axis=1)
    outputs[::RESTING_EVERY] = 0

    def step(carry: tuple[Any, Array], given: tuple[Array, Any]) -> tuple[tuple[Any, Array], Survey]:
        (state, running), (action, disturbance) = carry, given
        after = world.step(state, action, disturbance)
        readings, costs = dict(world.observe(state)), dict(world.cost(after, action))
        row = state, readings, action, disturbance, costs, running
        return (after, running & ~jnp.asarray(world.lost(state))), Survey._make(row)

    def episode(key: Array, outputs: Array) -> Survey:
        keys = jax.random.split(key, STEPS + 1)
        given = squash(action_map(world.actions), outputs), jax.vmap(world.disturb)(keys[1:])
        return jax.lax.scan(step, (world.reset(keys[0]), jnp.asarray(True)), given)[1]

    def episodes(outputs: Array) -> Survey:
        return jax.vmap(episode)(jax.random.split(stream_key(Stream.SURVEY, 0), EPISODES), outputs)

    return jax.device_get(jit_once(episodes)(outputs))
