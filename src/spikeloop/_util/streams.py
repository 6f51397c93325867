"""Separate random streams, so that no trial case is ever met in training or validation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.errors import SpikeloopError

Tree = TypeVar("Tree")

GENERATOR = "threefry2x32"
SEED_LIMIT = 2**31

# Folded into a world's keys, far from what `split` gives, so that its own draws stay as they were.
NOISE_KEY, SPREAD_KEY, DAMAGE_KEY, CAMERA_KEY = range(2**31, 2**31 + 4)
BIAS_KEY, DRIFT_KEY, OUTLIER_KEY, DROP_KEY = range(2**31 + 4, 2**31 + 8)
EXPLORATION_KEY, ACTION_NOISE_KEY = range(2**31 + 8, 2**31 + 10)


class Stream(IntEnum):
    WEIGHTS = 0
    TRAINING = 1
    VALIDATION = 2
    TRIAL = 3
    RECORDING = 4
    SURVEY = 5
    ENDURANCE = 6


def checked_seed(seed: int) -> int:
    # JAX would wrap a larger seed round onto a smaller one.
    if not (isinstance(seed, int | np.integer) and 0 <= seed < SEED_LIMIT):
        raise SpikeloopError(f"The seed must be a whole number from 0 to {SEED_LIMIT - 1}, not {seed!r}.")
    return int(seed)


def stream_key(stream: Stream | Array, seed: int | Array) -> Array:
    return jax.random.fold_in(jax.random.key(seed, impl=GENERATOR), jnp.uint32(stream))


KEY_SHAPE = jax.eval_shape(lambda: stream_key(Stream.SURVEY, 0))
"""Stands for any key, where a function is only traced."""


def numbered_key(words: Array, first: Array | int, second: Array | int) -> Array:
    """One of many keys from two random words. The generator is a cipher, so keys need only differ.

    `split` would do, but each call of the generator is slow to compile.
    """
    return jax.random.wrap_key_data(words + jnp.array([first, second], jnp.uint32), impl=GENERATOR)


def draw_by_name(
    sample: Callable[..., Array], key: Array, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, Array]:
    """All in one call, because each call of the generator is slow to compile."""
    if not shapes:
        return {}
    names = sorted(shapes)
    ends = np.cumsum([math.prod(shapes[name]) for name in names])
    parts = jnp.split(sample(key, (int(ends[-1]),)), ends[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(names, parts, strict=True)}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KeyData:
    """A random key outside a program. NumPy and files can hold its words, but not the key itself."""

    words: Any
    generator: Any = field(metadata={"static": True})


def is_key(value: object) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def with_key_data(tree: Tree) -> Tree:
    return jax.tree.map(
        lambda leaf: KeyData(jax.random.key_data(leaf), jax.random.key_impl(leaf)) if is_key(leaf) else leaf,
        tree,
    )


def with_keys(tree: Tree) -> Tree:
    """Undoes `with_key_data`."""

    def is_data(node: object) -> bool:
        return isinstance(node, KeyData)

    return jax.tree.map(
        lambda node: jax.random.wrap_key_data(node.words, impl=node.generator) if is_data(node) else node,
        tree,
        is_leaf=is_data,
    )
