"""From the name of a recipe, and the changes to it, to one that is known to fit its world."""

from collections.abc import Mapping

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.types import Json
from spikeloop._util.user_errors import user_errors
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.recipe import (
    AUTOMATIC,
    BY_NEURON,
    VARIANTS,
    WINDOWS,
    Recipe,
    guided,
    with_learned_gradient,
    without_goal,
)
from spikeloop.core.simulated_world import SimulatedWorld, is_scored_by_return
from spikeloop.core.symmetry import reflections_of
from spikeloop.core.world import World, with_values
from spikeloop.evaluation.cost_trial import has_goal
from spikeloop.fitting.applying import has_fit, with_fit
from spikeloop.training.given import fields_for_sequential
from spikeloop.training.guide import needs_guide
from spikeloop.training.layer_plans import GivenNetwork, layer_plans

Changes = Mapping[str, Json]
"""Fields of a recipe, by name."""

WINDOW_PER_LATE_STEP = 2
"""What is added to a recipe's window for each step of delay or lag that is added to its world."""
UNUSED = {"exact": ("replays", "trace", "action_noise"), "learned": ("when_lost",)}
"""The fields that each kind of gradient has no use for."""
OWN_RECIPE = 'Make a recipe from the default one, as in super().recipes()["default"].changed(updates=2000).'


def fit_as_fields(
    world: World, recipe: str | Recipe, changes: Changes, earlier_spread: Mapping[str, float] | None = None
) -> dict[str, Json]:
    """`changes`, with a fit among them turned into fields of this recipe."""
    base = base_recipe(world, recipe).changed(spread=earlier_spread or {}) if has_fit(changes) else None
    return with_fit(world, changes, base)


def with_network(world: World, recipe: str | Recipe, changes: Changes) -> dict[str, Json]:
    """`changes`, with an `nn.Sequential` among them turned into fields of a recipe."""
    if isinstance(model := changes.get("network"), GivenNetwork | None):
        return dict(changes)
    return {**changes, **fields_for_sequential(model, world, recipe, changes)}


def choose_recipe(
    world: World, recipe: str | Recipe, changes: Changes, narrow: dict[str, bool] | None = None
) -> Recipe:
    """The named or given recipe with `changes` made, once it is known to fit.

    `narrow` keeps what `needs_guide` found, for further calls with the same world.
    """
    check_declarations(world)
    neuron = None if changes.get("network") else changes.get("neuron")
    # The time constants of a spiking network would make a poor baseline.
    if recipe == "default" and neuron == "relu" and base_recipe(world, recipe).spiking:
        recipe = "non-spiking"
    base = base_recipe(world, recipe, neuron=neuron, learned=changes.get("gradient") == "learned")
    require_known(changes, Recipe.model_fields, "recipe field")
    asked, recipe = recipe, base.changed(**changes)
    _require_gradient(world, recipe, changes)
    if recipe.guide or ("guide" in recipe.measure and needs_guide(world, recipe, narrow)):
        recipe = base_recipe(world, asked, with_guide=True).changed(**changes)
        recipe = recipe.changed(guide=recipe.guide or guided(AUTOMATIC).guide)
    _require_layers(world, recipe, asked)
    if recipe.symmetry == "mirror" and (reason := _why_not_mirrored(world, recipe)):
        if "symmetry" in changes:
            raise SpikeloopError(reason)
        recipe = recipe.changed(symmetry="none")
    trained_in = with_values(world, recipe.parameters).within_limits(recipe.conditions)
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


def _require_gradient(world: World, recipe: Recipe, changes: Changes) -> None:
    """A setting that would do nothing is refused."""
    if recipe.gradient == "exact" and isinstance(world, SimulatedWorld):
        raise SpikeloopError(
            f"{world.simulator} gives no exact gradient. "
            + ("Leave out --gradient." if "gradient" in changes else OWN_RECIPE)
        )
    if unused := [name for name in UNUSED[recipe.gradient] if name in changes]:
        raise SpikeloopError(f"This run's gradient is {recipe.gradient}, so it has no use for {unused[0]}.")
    if is_scored_by_return(world) and recipe.concave:
        raise SpikeloopError("A --cost-power below 1 would pay for ending an episode early. Leave it out.")


def _why_not_mirrored(world: World, recipe: Recipe) -> str | None:
    if recipe.gradient == "learned":
        return "A learned gradient does not use a mirror. Leave out --symmetry."
    if not reflections_of(world):
        return f"{type(world).__name__} has no mirror method, so it has no symmetry to use."
    if layer_plans(world, recipe)[0].layer.convolution:
        return "A convolution's neurons do not come in mirrored pairs. Leave out --symmetry."
    return None


def _require_layers(world: World, recipe: Recipe, asked: str | Recipe) -> None:
    if not (given := recipe.network):
        # Layers that do not fit the world, or are too large, are refused as they are planned.
        layer_plans(world, recipe)
    elif not isinstance(given, GivenNetwork):
        raise SpikeloopError(f"The recipe only describes its network, {given}. Pass network= as well.")
    elif given.model and asked in ("memory", "non-spiking"):
        raise SpikeloopError(f"The network sets the layers, so the recipe {asked} cannot. Leave out one.")


def base_recipe(
    world: World, name: str | Recipe, with_guide: bool = False, neuron: Json = None, learned: bool = False
) -> Recipe:
    """Only the automatic recipe is suited to the world, and a variant is made from the result."""
    if not isinstance(name, str):
        return name
    owner = type(world).__name__
    with user_errors(f"{owner}.recipes"):
        recipes = world.recipes()
    if not (isinstance(recipes, Mapping) and all(isinstance(each, Recipe) for each in recipes.values())):
        raise SpikeloopError(f'{owner}.recipes must return recipes by name, as in {{"default": Recipe()}}.')
    if learned and "default" in recipes and recipes["default"].gradient == "exact":
        recipes = {**recipes, "default": with_learned_gradient(recipes["default"])}
    elif recipes.get("default") == AUTOMATIC and (with_guide or not has_goal(world)):
        recipes = {**recipes, "default": (guided if with_guide else without_goal)(AUTOMATIC)}
    elif recipes.get("default") == AUTOMATIC and str(neuron) in BY_NEURON:
        recipes = {**recipes, "default": AUTOMATIC.changed(**BY_NEURON[neuron])}
    variants = VARIANTS if "default" in recipes else {}
    require_known([name], {**recipes, **variants}, f"{world.name} recipe")
    return recipes[name] if name in recipes else variants[name](recipes["default"])
