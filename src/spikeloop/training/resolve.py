"""Refuses, before anything is compiled or written, a world or recipe that could not be trained."""

from collections.abc import Mapping
from typing import Any

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.user_errors import user_errors
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.recipe import VARIANTS, Recipe
from spikeloop.core.symmetry import reflections_of
from spikeloop.core.world import World
from spikeloop.training.window import WINDOWS

WINDOW_PER_LATE_STEP = 2
"""What is added to a recipe's window for each step of delay or lag that is added to its world."""


def choose_recipe(world: World, recipe: str | Recipe, changes: dict[str, Any]) -> Recipe:
    """The named or given recipe with `changes` made, once it is known to fit."""
    check_declarations(world)
    base = _named_recipe(world, recipe) if isinstance(recipe, str) else recipe
    require_known(changes, Recipe.model_fields, "recipe field")
    recipe = base.changed(**changes)
    if recipe.symmetry == "mirror" and not reflections_of(world):
        if "symmetry" in changes:
            raise SpikeloopError(
                f"{type(world).__name__} has no mirror method, so it has no symmetry to use."
            )
        recipe = recipe.changed(symmetry="none")
    trained_in = world.within_limits(recipe.conditions)
    world.within_limits(recipe.ramp_from)
    with_imperfections(trained_in, recipe, world.readings)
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
    return recipe


def _named_recipe(world: World, name: str) -> Recipe:
    owner = type(world).__name__
    with user_errors(f"{owner}.recipes"):
        recipes = world.recipes()
    if not (isinstance(recipes, Mapping) and all(isinstance(each, Recipe) for each in recipes.values())):
        raise SpikeloopError(f'{owner}.recipes must return recipes by name, as in {{"default": Recipe()}}.')
    variants = VARIANTS if "default" in recipes else {}
    require_known([name], {**recipes, **variants}, f"{world.name} recipe")
    return recipes[name] if name in recipes else variants[name](recipes["default"])
