"""The parts of the loss: the world's cost made concave, and the penalties on chatter and on firing."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop.core.recipe import Recipe
from spikeloop.core.world import total_cost
from spikeloop.training.devices import DeviceMesh

SPAN = 4
"""The steps over which a cost is averaged, so that merely passing through the goal earns nothing."""
LEAST_COST = 1e-6
"""A concave cost is straight below this share of its usual size, since its slope must stay finite."""
CHATTER_WEIGHT = 10
"""Of a smoothness of 1, in units of the cost's own spread."""
CONCAVE_SPREAD = 0.25
"""A concave cost has no unit, and lies mostly between 0 and 1."""


class LossWeights(NamedTuple):
    """What each part of the loss weighs. They are a program's input, so a change compiles nothing."""

    terms: Mapping[str, ArrayLike]
    """Of the cost terms that the recipe names and does not leave out."""
    cost_scale: ArrayLike
    cost_power: ArrayLike
    guide: ArrayLike
    smoothness: ArrayLike
    rate_weight: ArrayLike
    rate_band: tuple[ArrayLike, ArrayLike]
    sparsity: ArrayLike

    @classmethod
    def of(cls, recipe: Recipe, ramped: float = 1.0) -> Self:
        """A concave cost gives up on far starts, so its power falls from 1 only as the ramp goes on."""
        terms = {name: weight for name, weight in recipe.weights.items() if weight}
        power = 1 + ramped * (recipe.cost_power - 1)
        penalties = recipe.smoothness, recipe.rate_weight, recipe.rate_band, recipe.sparsity
        return cls(terms, recipe.cost_scale, power, recipe.guide, *penalties)


class CostRange(NamedTuple):
    """Where the cost lies, so that neither its unit nor a constant in it matters."""

    lowest: ArrayLike = np.float32(np.inf)
    """The least that any step has cost."""
    usual: ArrayLike = np.float32(np.nan)
    """What a step cost in the first window."""

    def widened(self, costs: Array, mesh: DeviceMesh) -> Self:
        costs = jax.lax.stop_gradient(costs)
        lowest = jnp.minimum(self.lowest, mesh.minimum(costs.min()))
        # A mean of roots hardly notices the few episodes that blow up.
        first = lowest + mesh.mean(jnp.mean((costs - lowest) ** 0.25)) ** 4
        return self._replace(lowest=lowest, usual=jnp.where(jnp.isnan(self.usual), first, self.usual))

    def concave(self, costs: Array, power: ArrayLike) -> Array:
        """A squared error is flat near the goal. Raised to a small power, its last millimetre has a slope."""
        excess = jnp.maximum(costs - self.lowest, 0) / jnp.maximum(1, jnp.subtract(self.usual, self.lowest))
        return (excess + LEAST_COST) ** power


def scaled_cost(terms: Mapping[str, Array], recipe: Recipe, weights: LossWeights) -> Array:
    # A term that is left out stays off the way back, so not even a NaN in it counts.
    paid = {name: cost for name, cost in terms.items() if recipe.weights.get(name, 1)}
    return total_cost(paid, weights.terms) / weights.cost_scale


def span_ends(steps: int) -> np.ndarray:
    """For each span of a window, the steps up to its end."""
    return np.append(np.arange(SPAN, steps, SPAN), steps)


def span_means(values: Array) -> Array:
    """From `[step, world]` to `[span, world]`."""
    lengths = np.diff(span_ends(len(values)), prepend=0).astype(values.dtype)
    padded = jnp.pad(values, ((0, -len(values) % SPAN), (0, 0)))
    return padded.reshape(len(lengths), SPAN, -1).sum(axis=1) / lengths[:, None]


def spread_of(costs: Array, mesh: DeviceMesh) -> Array:
    """The mean distance from the mean."""
    costs = jax.lax.stop_gradient(costs)
    return mesh.mean(jnp.abs(costs - mesh.mean(costs.mean())).mean())


def chatter_penalty(changes: Array, cost_spread: ArrayLike) -> Array:
    """For the changes of actions that go from −1 to 1. It is in the cost's unit, whatever that is."""
    return CHATTER_WEIGHT * cost_spread * jnp.mean(changes**2)


def firing_penalty(rates: list[Array], weights: LossWeights, spiking: bool) -> tuple[Array, Array]:
    """For each neuron's firing rate: the whole penalty, and the unweighted part for leaving the band."""
    every_rate, (low, high) = jnp.concatenate(rates), weights.rate_band
    outside_band = jnp.mean(jax.nn.relu(every_rate - high) ** 2 + jax.nn.relu(low - every_rate) ** 2)
    outside_band = outside_band if spiking else jnp.zeros(())
    return weights.rate_weight * outside_band + weights.sparsity * every_rate.mean(), outside_band
