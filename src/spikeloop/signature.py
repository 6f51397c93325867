"""A few numbers that stand for a world's code."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.compiling import jit_once
from spikeloop.rollout import squash
from spikeloop.signals import action_map
from spikeloop.streams import Stream, numbered_key
from spikeloop.world import World

EPISODES, STEPS = 4, 8


def signature_of(world: World) -> list[float]:
    """The size of each reading and cost term in some short episodes, under fixed actions."""
    outputs = np.random.default_rng(Stream.SURVEY).normal(size=(EPISODES, STEPS, len(world.actions)))
    words: Any = np.random.SeedSequence(Stream.SURVEY).generate_state(2)

    def episode(number: Array, actions: Array) -> Any:
        def step(state: Any, given: tuple[Array, Array]) -> tuple[Any, Any]:
            state = world.step(state, given[1], world.disturb(numbered_key(words, given[0], number)))
            return state, (dict(world.observe(state)), dict(world.cost(state, given[1])))

        start = world.reset(numbered_key(words, STEPS, number))
        return jax.lax.scan(step, start, (jnp.arange(STEPS), squash(action_map(world.actions), actions)))[1]

    seen = jax.tree.leaves(jit_once(jax.vmap(episode))(np.arange(EPISODES), outputs))
    return [float(np.abs(np.nan_to_num(np.asarray(each, float), posinf=0, neginf=0)).mean()) for each in seen]


def alike(one: list[float], other: list[float]) -> bool:
    """Loosely enough for another machine's rounding."""
    return len(one) == len(other) and np.allclose(one, other, rtol=2e-3, atol=0)
