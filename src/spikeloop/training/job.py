"""From the arguments of `train` to a job. What could not be trained is refused before anything compiles."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.streams import checked_seed
from spikeloop._util.types import Json
from spikeloop._util.user_errors import user_errors
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.controller import Controller, Network, Source, load
from spikeloop.controller.locate import FILE_NAME
from spikeloop.controller.neurons.own import own_models
from spikeloop.controller.signals import action_map
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import imperfections_for
from spikeloop.core.recipe import AUTOMATIC, VARIANTS, WINDOWS, Recipe, guided, without_goal, without_synapses
from spikeloop.core.symmetry import reflections_of
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import has_goal
from spikeloop.evaluation.setup import world_for
from spikeloop.training.given import fields_for_sequential, fields_for_start
from spikeloop.training.guide import needs_guide
from spikeloop.training.layer_plans import GivenNetwork, layer_plans
from spikeloop.worlds import WorldSource, find_world, is_built_in, open_world
from spikeloop.worlds.world_sources import WorldFile, world_file

Changes = Mapping[str, Json]
"""Fields of a recipe, by name."""

WINDOW_PER_LATE_STEP = 2
"""What is added to a recipe's window for each step of delay or lag that is added to its world."""


@dataclass(frozen=True)
class TrainingJob:
    """All that decides the controller."""

    world: World
    identity: WorldIdentity
    recipe: Recipe
    """As it was asked for, with nothing measured yet."""
    seed: int
    file: WorldFile | None = None
    """For `eval` to find."""
    start: Network | None = None
    recipe_name: str | None = None
    """None if the user gave a recipe, and so stated every field."""
    changes: Changes = field(default_factory=dict)
    """The fields that the user set."""

    @property
    def usual_updates(self) -> int:
        """Those of the named recipe. A run from an earlier controller needs no more than it was given."""
        if self.recipe_name is None or self.start:
            return self.recipe.updates
        return _base_recipe(self.world, self.recipe_name, with_guide=bool(self.recipe.guide)).updates

    @property
    def settings(self) -> dict[str, object]:
        start = self.start and _digest_of(self.start)
        return {
            "world": self.world.name,
            "seed": self.seed,
            "start": start,
            "recipe": self.recipe_name,
            **self.recipe.model_dump(mode="json"),
        }


def resolve_job(
    source: WorldSource,
    seed: int,
    recipe: str | Recipe,
    start_from: Source | None,
    out: Path | None,
    keywords: Changes,
) -> TrainingJob:
    seed, plain, start = checked_seed(seed), find_world(source), None
    world, changes = open_world(plain, keywords)
    changes = {name: each for name, each in changes.items() if name != "network" or each is not None}
    if start_from is not None:
        # Beside a start, a network only gives the code of the user's own neurons.
        code = changes.pop("network") if own_models(changes.get("network")) else None
        earlier = _load_start(start_from, code, world, out)
        start, changes = earlier.network, _with_start(changes, earlier, same_task=recipe == "default")
    changes = with_network(world, recipe, changes)
    chosen = choose_recipe(world, recipe, changes)
    if start and start.spiking and not _base_recipe(world, recipe).spiking:
        raise SpikeloopError("A spiking controller cannot be the start of a non-spiking one.")
    if start and recipe == "memory" and not start.has_memory:
        raise SpikeloopError(
            "The controller to start from has no memory of the kind that --recipe memory gives, and its "
            "layers are kept. Leave out --start-from or --recipe memory."
        )
    identity, file = identify(source, plain, world, saved=out is not None)
    return TrainingJob(
        world, identity, chosen, seed, file, start, recipe if isinstance(recipe, str) else None, changes
    )


def identify(
    source: WorldSource, plain: World, world: World, saved: bool = True
) -> tuple[WorldIdentity, WorldFile | None]:
    """`world` is `plain` with its options, and `plain` is what `source` names."""
    identity_of = partial(WorldIdentity.of, probe_scores=saved and not is_built_in(world))
    identity = identity_of(world)
    return identity, world_file(source, lambda: identity if world is plain else identity_of(plain))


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
    base = _base_recipe(world, recipe, neuron=changes.get("neuron"))
    require_known(changes, Recipe.model_fields, "recipe field")
    # The time constants and rates of a spiking network would make a poor baseline.
    if (
        recipe == "default"
        and base.spiking
        and changes.get("neuron") == "relu"
        and not changes.get("network")
    ):
        base = _base_recipe(world, recipe := "non-spiking")
    asked, recipe = recipe, base.changed(**changes)
    if recipe.guide or ("guide" in recipe.measure and needs_guide(world, recipe, narrow)):
        recipe = _base_recipe(world, asked, with_guide=True).changed(**changes)
        recipe = recipe.changed(guide=recipe.guide or guided(AUTOMATIC).guide)
    _require_layers(recipe, asked)
    if any(plan.layer.convolution for plan in layer_plans(world, recipe)):
        if changes.get("symmetry") == "mirror":
            raise SpikeloopError(
                "A convolution's neurons do not come in mirrored pairs. Leave out --symmetry."
            )
        recipe = recipe.changed(symmetry="none")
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


def _require_layers(recipe: Recipe, asked: str | Recipe) -> None:
    if not (given := recipe.network):
        return
    if not isinstance(given, GivenNetwork):
        raise SpikeloopError(f"The recipe only describes its network, {given}. Pass network= as well.")
    if given.model and asked in ("memory", "non-spiking"):
        raise SpikeloopError(f"The network sets the layers, so the recipe {asked} cannot. Leave out one.")


def _base_recipe(world: World, name: str | Recipe, with_guide: bool = False, neuron: Json = None) -> Recipe:
    """Only the automatic recipe is suited to the world, and a variant is made from the result."""
    if not isinstance(name, str):
        return name
    owner = type(world).__name__
    with user_errors(f"{owner}.recipes"):
        recipes = world.recipes()
    if not (isinstance(recipes, Mapping) and all(isinstance(each, Recipe) for each in recipes.values())):
        raise SpikeloopError(f'{owner}.recipes must return recipes by name, as in {{"default": Recipe()}}.')
    if recipes.get("default") == AUTOMATIC and (with_guide or not has_goal(world)):
        recipes = {**recipes, "default": (guided if with_guide else without_goal)(AUTOMATIC)}
    elif recipes.get("default") == AUTOMATIC and neuron in ("lif", "alif"):
        recipes = {**recipes, "default": without_synapses(AUTOMATIC)}
    variants = VARIANTS if "default" in recipes else {}
    require_known([name], {**recipes, **variants}, f"{world.name} recipe")
    return recipes[name] if name in recipes else variants[name](recipes["default"])


def _load_start(source: Source, network: object, world: World, out: Path | None) -> Controller:
    controller = load(source, network=network)
    path = None if isinstance(source, Controller) else Path(source).resolve()
    if out and path in (out.resolve(), (out / FILE_NAME).resolve()):
        raise SpikeloopError(f"The run would replace {source}, which it starts from. Choose another --out.")
    world_for(controller, world)
    if not np.array_equal(controller.network.action_map, action_map(world.actions)):
        raise SpikeloopError("The controller to start from has other ranges for its actions than this world.")
    return controller


def _with_start(changes: Changes, start: Controller, same_task: bool) -> dict[str, Json]:
    """`changes` to a recipe, over the start's layers and, for the same task, its machine and cost weights."""
    kept, before = fields_for_start(start, changes), start.origin.recipe
    task = imperfections_for(before).present() | {"weights": before.get("weights", {})} if same_task else {}
    merged = {name: task[name] | each for name, each in changes.items() if isinstance(task.get(name), dict)}
    return {**kept, **task, **changes, **merged}


def _digest_of(start: Network) -> str:
    numbers = [each for layer in start.layers for each in (layer.weight, layer.bias, layer.threshold)]
    numbers += [layer.recurrent for layer in start.layers if layer.recurrent is not None]
    return hashlib.sha256(np.concatenate(numbers, axis=None).tobytes()).hexdigest()[:12]
