"""How training explores: some episodes add a random linear policy to the network's own.

Noise on the actions averages out, whereas a random feedback can pump a swing or drive far.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop._util.streams import EXPLORATION_KEY
from spikeloop.controller.signals import scaled_centres, scaled_readings, typical_sizes
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World

ONE_IN = 4
"""One world in so many explores."""


def explores(numbers: Array, batch: int, episode: Array) -> Array:
    """1 for the worlds that explore, and 0 for the others. In too small a batch, the episodes take turns."""
    turns = numbers + episode if batch < ONE_IN else numbers
    return (turns % ONE_IN == ONE_IN - 1).astype(float)


def random_policy(world: World, recipe: Recipe, key: Array) -> Array:
    """From readings in their own units to a readout of about 1. The last row takes their centres off."""
    sizes = typical_sizes(scaled_readings(world.readings, recipe))
    draws = jax.random.normal(jax.random.fold_in(key, EXPLORATION_KEY), (len(sizes), len(world.actions)))
    gains = draws / math.sqrt(len(sizes))
    centres = jnp.asarray(scaled_centres(world.readings, recipe), float)
    return jnp.vstack([gains / sizes[:, None], -centres @ gains])


def policy_output(policy: Array, readings: Array) -> Array:
    """It is a disturbance, so no gradient passes through it."""
    return jax.lax.stop_gradient(readings @ policy[:-1] + policy[-1])
