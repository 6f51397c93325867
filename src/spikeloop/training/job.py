"""From the arguments of `train` to a job. What could not be trained is refused before anything compiles."""

import hashlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import checked_seed
from spikeloop._util.types import Json
from spikeloop.controller import Controller, Network, Source, load
from spikeloop.controller.locate import FILE_NAME
from spikeloop.controller.neurons.own import own_models
from spikeloop.controller.signals import action_map
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfections import imperfections_for
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.evaluation.setup import world_for
from spikeloop.fitting.applying import has_fit
from spikeloop.training.given import fields_for_start
from spikeloop.training.recipes import Changes, base_recipe, choose_recipe, fit_as_fields, with_network
from spikeloop.worlds import WorldSource, find_world, is_built_in, open_world
from spikeloop.worlds.world_sources import WorldFile, world_file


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
        guided, learned = bool(self.recipe.guide), self.recipe.gradient == "learned"
        return base_recipe(self.world, self.recipe_name, with_guide=guided, learned=learned).updates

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
    if start_from is None:
        changes = fit_as_fields(world, recipe, changes)
    else:
        # Beside a start, a network only gives the code of the user's own neurons.
        code = changes.pop("network") if own_models(changes.get("network")) else None
        earlier = _load_start(start_from, code, world, out)
        start, changes = earlier.network, _with_start(world, recipe, changes, earlier)
    changes = with_network(world, recipe, changes)
    chosen = choose_recipe(world, recipe, changes)
    if start and start.spiking and not base_recipe(world, recipe).spiking:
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


def _load_start(source: Source, network: object, world: World, out: Path | None) -> Controller:
    controller = load(source, network=network)
    path = None if isinstance(source, Controller) else Path(source).resolve()
    if out and path in (out.resolve(), (out / FILE_NAME).resolve()):
        raise SpikeloopError(f"The run would replace {source}, which it starts from. Choose another --out.")
    world_for(controller, world)
    if not np.array_equal(controller.network.action_map, action_map(world.actions)):
        raise SpikeloopError("The controller to start from has other ranges for its actions than this world.")
    return controller


def _with_start(world: World, recipe: str | Recipe, changes: Changes, start: Controller) -> dict[str, Json]:
    """`changes` to a recipe, over the start's layers and, for the same task, its flaws and cost weights.

    The machine keeps its parameters under any recipe, unless a fit describes it anew.
    """
    kept, before = fields_for_start(start, changes), start.origin.recipe
    same_task = recipe == "default"
    task = imperfections_for(before).present() | {"weights": before.get("weights", {})} if same_task else {}
    task["parameters"] = {} if has_fit(changes) else before.get("parameters", {})
    changes = fit_as_fields(world, recipe, changes, task.get("spread"))
    merged = {name: task[name] | each for name, each in changes.items() if isinstance(task.get(name), dict)}
    return {**kept, **task, **changes, **merged}


def _digest_of(start: Network) -> str:
    numbers = [each for layer in start.layers for each in (layer.weight, layer.bias, layer.threshold)]
    numbers += [layer.recurrent for layer in start.layers if layer.recurrent is not None]
    return hashlib.sha256(np.concatenate(numbers, axis=None).tobytes()).hexdigest()[:12]
