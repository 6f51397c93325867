"""An unstable world with no `lost` grows until its cost overflows. Training holds it, and starts it afresh.

Only a concave recipe does so, since it alone knows what a step usually costs.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop.core.rollout import Loop
from spikeloop.training.loss import CostRange

RUNAWAY = 1e9
"""In usual costs. A mere double integrator that explores for a whole episode reaches some millions."""
LARGEST_COST = 1e30
"""In the world's own unit. It leaves room for one more step, and for the sum over a window."""


def runaway_cost(cost_range: CostRange, cost_scale: ArrayLike) -> Array:
    """The size of a scaled cost beyond which a world has run away. Until it is known, the usual cost is 1."""
    return jnp.minimum(RUNAWAY * jnp.fmax(1, jnp.abs(cost_range.usual)), jnp.divide(LARGEST_COST, cost_scale))


def ended(loops: Loop, over: Array) -> Loop:
    """The loops that are `over` get a readout of NaN, and the next update restarts what is not finite."""
    *hidden, readout = loops.neurons
    membrane = jnp.where(over[:, None], jnp.nan, readout["membrane"])
    return loops._replace(neurons=(*hidden, {**readout, "membrane": membrane}))
