"""The course of a run: settle its settings, learn, then try and package the result."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from spikeloop.compiling import jit, training_arithmetic
from spikeloop.controller import Controller, Origin
from spikeloop.recipe import Recipe
from spikeloop.streams import checked_seed
from spikeloop.training.checkpoint import Progress, Tally, settings_of
from spikeloop.training.folder import claim_folder
from spikeloop.training.health import divergence
from spikeloop.training.judge import Judge
from spikeloop.training.learning import learn
from spikeloop.training.packaging import record_episode, versions
from spikeloop.training.preflight import choose_recipe
from spikeloop.training.update import first_learner, update
from spikeloop.training.weights import as_network
from spikeloop.trial import Score
from spikeloop.watcher import Watcher
from spikeloop.world import World
from spikeloop.worlds import BUILT_IN, find_world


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
    world: str | World,
    *,
    seed: int = 0,
    recipe: str | Recipe = "default",
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Train a controller for `world`. Further keywords set fields of the recipe.

    With `out`, the controller and `metrics.jsonl` go into that folder, and an unfinished run there is
    resumed. Without it nothing is written.
    """
    seed, world, watcher = checked_seed(seed), find_world(world), watcher or Watcher()
    with training_arithmetic(), ExitStack() as stack:
        recipe = choose_recipe(world, recipe, changes)
        settings = settings_of(world, recipe, seed)
        folder = None if out is None else stack.enter_context(claim_folder(Path(out), settings, overwrite))

        watcher.compiling()
        learner = jit(partial(first_learner, world, recipe))(seed)
        step = partial(jit(partial(update, world, recipe)), seed)
        # A trial update: a world that cannot run fails before the folder is touched, and one whose code
        # has changed since a checkpoint gives other numbers.
        _, first = step(learner, 0)
        fingerprint = [float(first["loss"]), float(first["gradient_norm"])]
        progress = Progress(learner, learner.weights, Tally(), fingerprint)
        if folder:
            progress = folder.begin(progress, overwrite)

        judge = Judge(world, recipe)
        watcher.started(progress.tally.updates, recipe.updates)
        learn(step, recipe, progress, judge, folder, watcher)

        watcher.examining()
        run = _conclude(world, recipe, seed, progress, judge, learner.weights)
        if folder:
            folder.finish(run.controller)
    if run.failure:
        watcher.failed(f"This run did not learn: {run.failure}.")
    return run


def _conclude(
    world: World, recipe: Recipe, seed: int, progress: Progress, judge: Judge, first_weights: list[Any]
) -> Run:
    tally, weights = progress.tally, progress.best_weights
    scores = judge.examine(weights)
    origin = Origin(
        world=world.name,
        built_in=world == BUILT_IN.get(world.name),
        parameters={name: str(value) for name, value in world.parameters().items()},
        seed=seed,
        recipe=recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in scores.items()},
        failure=divergence(tally.updates)
        if tally.diverged
        else judge.failure(scores, weights, first_weights),
        versions=versions(),
    )
    network = as_network(world, recipe, jax.device_get(weights))
    return Run(Controller(network, world.dt, record_episode(world, network), origin), scores)
