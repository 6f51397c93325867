"""Refuses, before anything is compiled or written, a world or recipe that could not be trained."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import psutil

from spikeloop.errors import SpikeloopError, require_known
from spikeloop.recipe import Recipe
from spikeloop.signals import Action, Reading, value_count
from spikeloop.world import World

# The backward pass keeps several float32 copies of each reading and neuron for each step of each world.
BYTES_PER_VALUE = 24


def choose_recipe(world: World, recipe: str | Recipe, changes: dict[str, Any]) -> Recipe:
    """The named or given recipe with `changes` made, once it is known to fit."""
    _check_declarations(world)
    if isinstance(recipe, str):
        require_known([recipe], world.recipes(), f"{world.name} recipe")
        recipe = world.recipes()[recipe]
    require_known(changes, Recipe.model_fields, "recipe field")
    recipe = recipe.changed(**changes)
    _check_conditions(world, recipe.conditions)
    _check_conditions(world, recipe.ramp_from)
    require_known(recipe.detach, [reading.name for reading in world.readings], f"{world.name} reading")
    require_known(recipe.weights, _cost_terms(world), f"{world.name} cost term")
    _check_memory(world, recipe)
    return recipe


def _check_declarations(world: World) -> None:
    owner = type(world).__name__
    if not isinstance(getattr(world, "name", None), str) or not getattr(world, "dt", 0) > 0:
        raise SpikeloopError(f"{owner} needs a name and a positive dt.")
    for member, kind in (("readings", Reading), ("actions", Action)):
        signals = getattr(world, member, None)
        if not (isinstance(signals, tuple) and signals and all(isinstance(each, kind) for each in signals)):
            raise SpikeloopError(f"{owner}.{member} must be a tuple, as in ({kind.__name__}(...),).")
        if len({each.name for each in signals}) < len(signals):
            raise SpikeloopError(f"Two of {owner}.{member} have the same name.")


def _check_conditions(world: World, conditions: Mapping[str, float]) -> None:
    values = world.under(conditions).parameters()
    for name, (low, high) in world.limits.items():
        if not low <= values[name] <= high:
            raise SpikeloopError(
                f"The {world.name}'s {name} must be from {low} to {high}, not {values[name]}."
            )


def _cost_terms(world: World) -> list[str]:
    """The terms' names, having checked what `observe` and `cost` return."""

    def trace() -> dict[str, Any]:
        state = world.reset(jax.random.key(0))
        observed, terms = world.observe(state), world.cost(state, jnp.zeros(len(world.actions)))
        for function, result in (("observe", observed), ("cost", terms)):
            if not isinstance(result, Mapping):
                raise SpikeloopError(f"{function} must return a dictionary of values by name.")
        world.flatten(observed)
        return dict(terms)

    terms = jax.eval_shape(trace)
    for name, term in terms.items():
        if term.shape:
            raise SpikeloopError(f"The cost term {name!r} has the shape {term.shape}. Sum it to one number.")
    return list(terms)


def _check_memory(world: World, recipe: Recipe) -> None:
    values = value_count(world.readings) + sum(recipe.hidden)
    needed, installed = recipe.batch * recipe.window * values * BYTES_PER_VALUE, psutil.virtual_memory().total
    if needed > installed:
        raise SpikeloopError(
            f"This recipe needs about {needed / 1e9:.0f} GB of memory, and the machine has "
            f"{installed / 1e9:.0f}. Lower the batch, the window or the layer sizes."
        )
