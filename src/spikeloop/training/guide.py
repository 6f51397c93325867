"""An LQR's cost-to-go as a further cost, for a machine that must be swung into a very narrow balance.

To catch such a balance, the machine must first move the wrong way, so the slope of the world's own cost leads
past it. The cost-to-go slopes towards the states from which it can be held.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.state_values import rows_of
from spikeloop._util.streams import Stream, stream_key
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import action_map
from spikeloop.core.imperfect_world import in_training
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.evaluation.lqr.design import Design, Regulators
from spikeloop.evaluation.lqr.model import Model, NotLinearisable, linearising

STARTS = 16
LEAST_GROWTH = 0.01
"""In a step. A slower machine is stable, or gives the plain gradient time enough."""
ON_STATE, ON_ACTIONS = 0.03, np.geomspace(1, 1e6, 13)
GENTLE = 1.25
"""The guide's regulator has at most so many times the least gain that holds the balance."""
NARROW = 50
"""A world needs a guide if its starts lie so many times as far off as the regulator can bear."""


class Guide(NamedTuple):
    places: np.ndarray
    """In the flat state, of the values that the actions move."""
    balance: np.ndarray
    angles: np.ndarray
    """Which of the values are angles."""
    root: np.ndarray
    """A deviation times this has a length of 1 where the regulator first saturates."""

    def cost(self, state: PyTree) -> Array:
        """A state with imperfections begins with the world's own, so the places hold for it too."""
        leaves = jax.tree.leaves(state)
        error = (
            jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in leaves])[self.places] - self.balance
        )
        return jnp.log1p(jnp.sum((_wrapped(error, self.angles) @ self.root) ** 2))


def design_key(recipe: Recipe) -> str:
    """Equal for recipes that give a world the same guide."""
    return recipe.model_dump_json(include={"parameters", "conditions", "weights"})


def needs_guide(world: World, recipe: Recipe, known: dict[str, bool] | None = None) -> bool:
    """`known` keeps the answers for this world."""
    known, key = {} if known is None else known, design_key(recipe)
    if key not in known:
        try:
            known[key] = _design_guide(world, recipe)[1] > NARROW
        except NotLinearisable:
            known[key] = False
    return known[key]


def guide_for(world: World, recipe: Recipe) -> Guide:
    try:
        return _design_guide(world, recipe)[0]
    except NotLinearisable as error:
        raise SpikeloopError(f"This world can have no guide: {error.reason}. Give --guide 0.") from None


@linearising()
def _design_guide(world: World, recipe: Recipe) -> tuple[Guide, float]:
    """And how far off a start usually is, in the guide's own measure."""
    world = in_training(world, recipe)
    draw = jit_once(lambda: jax.vmap(world.reset)(jax.random.split(stream_key(Stream.SURVEY, 0), STARTS)))
    model = Model(world, recipe.weights, jax.device_get(draw()))
    design = Design(model)
    if design.growth < LEAST_GROWTH:
        raise NotLinearisable("it has no unstable balance")
    regulators, angles = _gentle_regulators(design), design.angles()
    first = rows_of(regulators, 0)
    low, high, _, _ = action_map(world.actions)
    room = np.minimum(high - first.action, first.action - low)
    bearable = (room**2 / np.diag(first.gain @ np.linalg.solve(first.cost_to_go, first.gain.T))).min()
    root = np.linalg.cholesky(first.cost_to_go / bearable)

    def distances(states: np.ndarray) -> np.ndarray:
        return np.linalg.norm(_wrapped(states - first.state, angles) @ root, axis=1)

    if not distances(regulators.state).max() < 1:
        raise NotLinearisable("its balance differs from one episode to the next")
    starts = (model.origin + model.starts * model.sizes)[:, : len(angles)]
    guide = Guide(
        model.moved.astype(np.int32), first.state.astype(np.float32), angles, root.astype(np.float32)
    )
    return guide, float(np.median(distances(starts)))


def _gentle_regulators(design: Design) -> Regulators:
    found = [each for weight in ON_ACTIONS if (each := design.regulators(ON_STATE, weight))]
    if not found:
        raise NotLinearisable("no linear feedback holds it at its state of least cost")
    least = np.linalg.norm(found[-1].gain)
    return next(each for each in found if np.linalg.norm(each.gain) <= GENTLE * least)


def _wrapped(errors: PyTree, angles: np.ndarray) -> PyTree:
    xp = errors.__array_namespace__()
    return xp.where(angles, (errors + np.pi) % (2 * np.pi) - np.pi, errors)
