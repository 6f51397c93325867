"""Refuses, before anything is compiled or written, a recipe that does not fit its world or the machine."""

from typing import Any

import jax
import jax.numpy as jnp
import psutil

from spikeloop.errors import SpikeloopError, require_known
from spikeloop.recipe import Recipe
from spikeloop.world import World

# The backward pass keeps several float32 copies of each reading and neuron for each step of each world.
BYTES_PER_VALUE = 24


def choose_recipe(world: World, recipe: str | Recipe, changes: dict[str, Any]) -> Recipe:
    """The named or given recipe with `changes` made, once it is known to fit."""
    if isinstance(recipe, str):
        require_known([recipe], world.recipes(), f"{world.name} recipe")
        recipe = world.recipes()[recipe]
    require_known(changes, Recipe.model_fields, "recipe field")
    recipe = recipe.changed(**changes)
    world.under(recipe.conditions | recipe.ramp_from)
    require_known(recipe.detach, [reading.name for reading in world.readings], f"{world.name} reading")
    require_known(recipe.weights, _cost_terms(world), f"{world.name} cost term")
    _check_memory(world, recipe)
    return recipe


def _cost_terms(world: World) -> list[str]:
    terms = jax.eval_shape(
        lambda: dict(world.cost(world.reset(jax.random.key(0)), jnp.zeros(len(world.actions))))
    )
    return list(terms)


def _check_memory(world: World, recipe: Recipe) -> None:
    values = sum(reading.count for reading in world.readings) + sum(recipe.hidden)
    needed, installed = recipe.batch * recipe.window * values * BYTES_PER_VALUE, psutil.virtual_memory().total
    if needed > installed:
        raise SpikeloopError(
            f"This recipe needs about {needed / 1e9:.0f} GB of memory, and the machine has "
            f"{installed / 1e9:.0f}. Lower the batch, the window or the layer sizes."
        )
