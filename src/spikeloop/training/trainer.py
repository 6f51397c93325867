"""The course of a run: updates, validations, checkpoints, then the final trials."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop.compiling import jit, training_arithmetic
from spikeloop.controller import Controller, Origin
from spikeloop.recipe import Recipe
from spikeloop.streams import check_seed
from spikeloop.training.checkpoint import Progress, Tally
from spikeloop.training.folder import RunFolder, claim_folder
from spikeloop.training.health import MOST_SKIPPED_IN_A_ROW, divergence, layer_troubles
from spikeloop.training.judge import Judge, rank
from spikeloop.training.packaging import record_episode, versions
from spikeloop.training.preflight import choose_recipe
from spikeloop.training.update import first_learner, update
from spikeloop.training.weights import as_network
from spikeloop.trial import Score
from spikeloop.watcher import Watcher
from spikeloop.world import World
from spikeloop.worlds import find_world

CHECKPOINT_SECONDS = 2.0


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
    check_seed(seed)
    world, watcher = find_world(world), watcher or Watcher()
    with ExitStack() as stack:
        stack.enter_context(training_arithmetic())
        recipe = choose_recipe(world, recipe, changes)
        settings = _settings(world, recipe, seed)
        folder = None if out is None else stack.enter_context(claim_folder(Path(out), settings, overwrite))

        learner = jit(partial(first_learner, world, recipe))(seed)
        progress = Progress(learner, learner.weights, Tally())
        if folder:
            progress = folder.begin(progress, overwrite)
        judge = Judge(world, recipe)
        watcher.started(progress.tally.updates, recipe.updates)
        _learn(world, recipe, seed, progress, judge, folder, watcher)

        watcher.examining()
        run = _conclude(world, recipe, seed, progress, judge, learner.weights)
        if folder:
            folder.finish(run.controller)
    if run.failure:
        watcher.failed(f"This run did not learn: {run.failure}.")
    return run


def _learn(
    world: World,
    recipe: Recipe,
    seed: int,
    progress: Progress,
    judge: Judge,
    folder: RunFolder | None,
    watcher: Watcher,
) -> None:
    step = jit(partial(update, world, recipe))
    validate_at = {
        math.ceil(recipe.updates * (1 + n) / recipe.validations) for n in range(recipe.validations)
    }
    tally, warned, saved_at = progress.tally, set[str](), time.monotonic()
    while tally.updates < recipe.updates and tally.skipped_in_a_row < MOST_SKIPPED_IN_A_ROW:
        progress.learner, measured = step(progress.learner, seed, tally.updates)
        measured = jax.device_get(measured)
        tally.count(skipped=bool(measured.pop("skipped")))
        metrics = {
            "update": tally.updates,
            **jax.tree.map(_plain, measured),
            "skipped_updates": tally.skipped,
        }

        if tally.updates in validate_at:
            scores = judge.validate(as_network(world, recipe, jax.device_get(progress.learner.weights)))
            progress.keep_if_best(rank(scores))
            metrics["validation"] = {name: score.as_json() for name, score in scores.items()}
        for trouble in sorted(set(layer_troubles(measured["firing_rates"])) - warned):
            warned.add(trouble)
            watcher.warned(f"At update {tally.updates}, {trouble}")
        if folder:
            folder.log(metrics)
            if "validation" in metrics or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                folder.checkpoint(progress)
                saved_at = time.monotonic()
        watcher.updated(metrics)


def _conclude(
    world: World, recipe: Recipe, seed: int, progress: Progress, judge: Judge, first_weights: list[Any]
) -> Run:
    tally = progress.tally
    network, untrained = (
        as_network(world, recipe, jax.device_get(weights))
        for weights in (progress.best_weights, first_weights)
    )
    scores = judge.examine(network)
    stopped_early = tally.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW
    origin = Origin(
        world=world.name,
        seed=seed,
        recipe=recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in scores.items()},
        failure=divergence(tally.updates) if stopped_early else judge.failure(scores, network, untrained),
        versions=versions(),
    )
    return Run(Controller(network, world.dt, record_episode(world, network), origin), scores)


def _settings(world: World, recipe: Recipe, seed: int) -> dict[str, Any]:
    """What a run must share with a checkpoint to resume from it."""
    parameters = {f"parameter {name}": str(value) for name, value in world.parameters().items()}
    return {"world": world.name, "seed": seed, **recipe.model_dump(mode="json"), **parameters}


def _plain(value: np.ndarray) -> float | None:
    """A float32 with no spurious digits, or null where JSON has no number for it."""
    return float(str(value)) if np.isfinite(value) else None
