"""An unstable world with no `lost` grows until its cost overflows. Training holds it, and starts it afresh.

Only a concave recipe does so, since it alone knows what a step usually costs.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop.core.rollout import Loop
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.loss import CostRange

RUNAWAY = 1e9
"""In usual costs. A mere double integrator that explores for a whole episode reaches some millions."""
LARGEST_COST = 1e30
"""In the world's own unit. It leaves room for one more step, and for the sum over a window."""
EXPLOSION = 1e6
"""A cost that grows so many times within the first window says nothing of the usual one."""


def runaway_cost(cost_range: CostRange, cost_scale: ArrayLike) -> Array:
    """The size of a scaled cost beyond which a world has run away. Until it is known, the usual cost is 1."""
    return jnp.minimum(RUNAWAY * jnp.fmax(1, jnp.abs(cost_range.usual)), jnp.divide(LARGEST_COST, cost_scale))


def telling_costs(cost_range: CostRange, costs: Array, mesh: DeviceMesh) -> Array:
    """`costs`, which is `[step, world]`. Of a first window that explodes, only the first step counts."""
    first, last = (mesh.mean(jnp.abs(jax.lax.stop_gradient(costs[step])).mean()) for step in (0, -1))
    return jnp.where(
        jnp.isnan(cost_range.usual) & (last > EXPLOSION * jnp.maximum(1, first)), costs[:1], costs
    )


def ended(loops: Loop, over: Array) -> Loop:
    """The loops that are `over` get a readout of NaN, and the next update restarts what is not finite."""
    *hidden, readout = loops.neurons
    membrane = jnp.where(over[:, None], jnp.nan, readout["membrane"])
    return loops._replace(neurons=(*hidden, {**readout, "membrane": membrane}))
