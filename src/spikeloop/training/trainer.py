"""The course of a run: settle its settings, learn, then try and package the result."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from spikeloop.compiling import training_arithmetic
from spikeloop.controller import Controller, Source
from spikeloop.errors import SpikeloopError
from spikeloop.recipe import Recipe
from spikeloop.streams import checked_seed
from spikeloop.training.checkpoint import Progress, settings_of
from spikeloop.training.folder import claim_folder
from spikeloop.training.health import divergence
from spikeloop.training.learning import learn
from spikeloop.training.packaging import origin_in, record_episode
from spikeloop.training.preflight import choose_recipe
from spikeloop.training.preparation import Prepared, prepare
from spikeloop.training.start import digest_of, load_start, with_start
from spikeloop.training.update import Course
from spikeloop.training.weights import as_network
from spikeloop.trial import Score
from spikeloop.watcher import Watcher
from spikeloop.world import World
from spikeloop.worlds import WorldSource, find_world
from spikeloop.worlds.whereabouts import remember, whereabouts_of


@dataclass(frozen=True)
class Run:
    """A finished run: the controller that did best in validation, and its results by trial."""

    controller: Controller
    scores: dict[str, Score]

    @property
    def failure(self) -> str | None:
        """Why the run did not learn, or None if it did."""
        return self.controller.origin.failure


def train(
    world: WorldSource,
    *,
    seed: int = 0,
    recipe: str | Recipe = "default",
    start_from: Source | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Train a controller for `world`. Further keywords set fields of the recipe.

    With `out`, the controller and `metrics.jsonl` go into that folder, and an unfinished run there is
    resumed. Without it nothing is written. `start_from` is a controller to train further.
    """
    seed, watcher = checked_seed(seed), watcher or Watcher()
    with training_arithmetic(), ExitStack() as stack:
        world, whereabouts = find_world(world), whereabouts_of(world)
        start = None
        if start_from is not None:
            earlier = load_start(start_from, world, changes, out)
            start, changes = earlier.network, with_start(changes, earlier, same_task=recipe == "default")
        recipe = choose_recipe(world, recipe, changes)
        if start and recipe.neuron != "lif":
            raise SpikeloopError("A spiking controller cannot be the start of a non-spiking one.")
        settings = settings_of(world, recipe, seed) | {"start": start and digest_of(start)}
        folder = None if out is None else stack.enter_context(claim_folder(Path(out), settings, overwrite))

        watcher.compiling()
        # A world that cannot run fails here, before the folder is touched.
        prepared = prepare(world, (folder and folder.resumed_recipe) or recipe, seed, watcher, start)
        progress = folder.begin(prepared.progress) if folder else prepared.progress

        recipe = progress.recipe
        course = Course(seed, recipe.window, recipe.updates, recipe.learning_rate)
        watcher.started(progress.tally.updates, course.updates)
        learn(partial(prepared.updater.update, course), progress, prepared.judge, folder, watcher)

        watcher.examining()
        run = _conclude(world, seed, prepared, progress)
        if folder:
            folder.finish(run.controller)
            if whereabouts:
                remember(run.controller, whereabouts)
    if run.failure:
        watcher.failed(f"This run did not learn: {run.failure}.")
    return run


def _conclude(world: World, seed: int, prepared: Prepared, progress: Progress) -> Run:
    tally, weights, judge = progress.tally, progress.best_weights, prepared.judge
    scores = judge.examine(weights)
    origin = replace(
        origin_in(world),
        seed=seed,
        recipe=progress.recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in scores.items()},
        failure=divergence(tally.updates)
        if tally.diverged
        else judge.failure(scores, weights, prepared.untrained),
    )
    network = as_network(world, progress.recipe, jax.device_get(weights))
    return Run(Controller(network, world.dt, record_episode(prepared.machine, network), origin), scores)
