"""Separate random streams, so that no trial case is ever met in training or validation."""

from enum import IntEnum

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.errors import SpikeloopError

GENERATOR = "threefry2x32"
SEED_LIMIT = 2**31

# Folded into a world's keys, far from what `split` gives, so that its own draws stay as they were.
NOISE_KEY, SPREAD_KEY, DAMAGE_KEY, CAMERA_KEY = range(2**31, 2**31 + 4)


class Stream(IntEnum):
    WEIGHTS = 0
    TRAINING = 1
    VALIDATION = 2
    TRIAL = 3
    RECORDING = 4
    SURVEY = 5


def checked_seed(seed: int) -> int:
    # JAX would wrap a larger seed round onto a smaller one.
    if not (isinstance(seed, int | np.integer) and 0 <= seed < SEED_LIMIT):
        raise SpikeloopError(f"The seed must be a whole number from 0 to {SEED_LIMIT - 1}, not {seed!r}.")
    return int(seed)


def stream_key(stream: Stream | Array, seed: int | Array) -> Array:
    return jax.random.fold_in(jax.random.key(seed, impl=GENERATOR), jnp.uint32(stream))


def numbered_key(words: Array, first: Array | int, second: Array | int) -> Array:
    """One of many keys from two random words. The generator is a cipher, so keys need only differ.

    `split` would do, but each call of the generator is slow to compile.
    """
    return jax.random.wrap_key_data(words + jnp.array([first, second], jnp.uint32), impl=GENERATOR)
