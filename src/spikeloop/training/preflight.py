"""Refuses, before anything is compiled or written, a world or recipe that could not be trained."""

from collections.abc import Mapping
from typing import Any

import psutil

from spikeloop.blame import blaming
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.errors import SpikeloopError, require_known
from spikeloop.machine import machine_of
from spikeloop.recipe import Recipe, variants_of
from spikeloop.signals import value_count
from spikeloop.training.window import WINDOWS
from spikeloop.world import World

# The backward pass keeps several float32 copies of each reading and neuron for each step of each world.
BYTES_PER_VALUE = 24
WINDOW_PER_LATE_STEP = 2
"""What is added to a recipe's window for each step of delay or lag that is added to its world."""


def choose_recipe(world: World, recipe: str | Recipe, changes: dict[str, Any]) -> Recipe:
    """The named or given recipe with `changes` made, once it is known to fit."""
    check_declarations(world)
    base = _named_recipe(world, recipe) if isinstance(recipe, str) else recipe
    require_known(changes, Recipe.model_fields, "recipe field")
    recipe = base.changed(**changes)
    trained_in = world.within_limits(recipe.conditions)
    world.within_limits(recipe.ramp_from)
    machine_of(trained_in, recipe, world.readings)
    readings = [reading.name for reading in world.readings]
    require_known([*recipe.detach, *recipe.scales, *recipe.centres], readings, f"{world.name} reading")
    terms = check_contract(trained_in, [*recipe.ramp_from, *recipe.spread])
    require_known(recipe.weights, terms, f"{world.name} cost term")

    late_steps = round((recipe.lateness - base.lateness) / world.dt)
    if "window" not in (*recipe.measure, *changes) and late_steps > 0:
        recipe = recipe.changed(window=recipe.window + WINDOW_PER_LATE_STEP * late_steps)
    longest = max(WINDOWS) if "window" in recipe.measure else recipe.window
    if longest <= round(recipe.action_delay / world.dt, 6):
        raise SpikeloopError(f"No action arrives within a window of {longest} steps. Give a longer --window.")
    _check_memory(world, recipe, longest)
    return recipe


def _named_recipe(world: World, name: str) -> Recipe:
    owner = type(world).__name__
    with blaming(f"{owner}.recipes"):
        recipes = world.recipes()
    if not (isinstance(recipes, Mapping) and all(isinstance(each, Recipe) for each in recipes.values())):
        raise SpikeloopError(f'{owner}.recipes must return recipes by name, as in {{"default": Recipe()}}.')
    if "default" in recipes:
        recipes = {**recipes, **variants_of(recipes["default"]), **recipes}
    require_known([name], recipes, f"{world.name} recipe")
    return recipes[name]


def _check_memory(world: World, recipe: Recipe, window: int) -> None:
    values = value_count(world.readings) + sum(recipe.hidden)
    needed, installed = recipe.batch * window * values * BYTES_PER_VALUE, psutil.virtual_memory().total
    if needed > installed:
        raise SpikeloopError(
            f"This recipe needs about {needed / 1e9:.0f} GB of memory, and the machine has "
            f"{installed / 1e9:.0f}. Lower the batch, the window or the layer sizes."
        )
