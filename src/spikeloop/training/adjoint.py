"""Limits each world's gradient on its way back through the steps.

Near an unstable balance one world's gradient grows a thousandfold, and would drown the rest of the batch.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop
from spikeloop.training.devices import DeviceMesh

FORGETTING = 0.1
"""The weight of the latest window in the usual size of a gradient."""


def limited(recipe: Recipe, actions: int, loop: Loop, usual: Array, probe: Array) -> Loop:
    """`loop` as it is. The gradient through it fades over the horizon, and is clipped by `world_clip`.

    A gradient's size is that of its part in the fast readout, which has no unit. The way back adds the size
    to the gradient of `probe`, as it has no other way to report it.
    """
    leaves, structure = jax.tree.flatten(loop)
    real = {n: leaf for n, leaf in enumerate(leaves) if jnp.issubdtype(leaf.dtype, jnp.floating)}
    readout = max(n for n, leaf in real.items() if leaf is loop.neurons[-1]["membrane"])
    discount = 1 - 1 / recipe.horizon if recipe.horizon else 1.0
    limit = jnp.where(recipe.world_clip * usual > 0, recipe.world_clip * usual, jnp.inf)
    real = _limited(readout, actions, discount, real, limit, probe)
    return jax.tree.unflatten(structure, [real.get(n, leaf) for n, leaf in enumerate(leaves)])


def usual_size(before: Array, sizes: Array, mesh: DeviceMesh) -> Array:
    """`sizes` has each world's mean over a window. A mean of their roots is not ruled by the largest."""
    now = mesh.mean(jnp.sqrt(sizes).mean()) ** 2
    return jnp.where(before > 0, before ** (1 - FORGETTING) * now**FORGETTING, now)


Leaves = dict[int, Array]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _limited(
    readout: int, actions: int, discount: float, leaves: Leaves, limit: Array, probe: Array
) -> Leaves:
    return leaves


def _forward(
    readout: int, actions: int, discount: float, leaves: Leaves, limit: Array, probe: Array
) -> tuple[Leaves, Array]:
    return leaves, limit


def _backward(
    readout: int, actions: int, discount: float, limit: Array, gradient: Leaves
) -> tuple[Leaves, None, Array]:
    size = jnp.linalg.norm(gradient[readout][:actions])
    factor = discount * jnp.where(size > limit, limit / size, 1)
    return (
        {n: factor.astype(each.dtype) * each for n, each in gradient.items()},
        None,
        jnp.minimum(size, limit),
    )


_limited.defvjp(_forward, _backward)
