"""The schedule of a run: settle its settings, learn, then try and package the result."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax

from spikeloop._util.compiling import training_arithmetic
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import checked_seed
from spikeloop.checks.differentiability import explaining_gradients
from spikeloop.controller import Controller, Network, Source
from spikeloop.controller.locate import CHECKPOINT_NAME, FILE_NAME
from spikeloop.core.recipe import Recipe
from spikeloop.core.trial import Score
from spikeloop.training.autotune import Prepared, prepare
from spikeloop.training.checkpoint import Checkpoint, Progress, Tally
from spikeloop.training.cluster import ProcessGroup
from spikeloop.training.devices import DeviceMesh, choose_mesh, offer_cores
from spikeloop.training.folder import RunFolder, claim_folder
from spikeloop.training.health import divergence
from spikeloop.training.loop import learn
from spikeloop.training.packaging import origin_in
from spikeloop.training.programs import ProgramCache
from spikeloop.training.resolve import choose_recipe
from spikeloop.training.schedule import Schedule
from spikeloop.training.start import digest_of, load_start, with_start
from spikeloop.training.watcher import Watcher
from spikeloop.training.weights import as_network
from spikeloop.worlds import WorldSource, open_world
from spikeloop.worlds.world_sources import remember, source_of


@dataclass(frozen=True)
class Run:
    """A finished run: the controller that did best in validation, and its results by trial."""

    controller: Controller
    scores: dict[str, Score]

    @property
    def failure(self) -> str | None:
        """Why the run did not learn, or None if it did."""
        return self.controller.origin.failure


class Place(NamedTuple):
    folder: Path | None
    overwrite: bool = False


def train(
    world: WorldSource,
    *,
    seed: int = 0,
    recipe: str | Recipe = "default",
    start_from: Source | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    devices: int | None = None,
    **changes: Any,
) -> Run:
    """Train a controller for `world`. Further keywords set fields of the recipe.

    With `out`, the controller and `metrics.jsonl` go into that folder, and an unfinished run there is
    resumed. Without it nothing is written. `start_from` is a controller to train further.
    `track`, `scale` and `resolution` are for the racer. The worlds are shared among `devices` of each
    process, or as many as pay.
    """
    seed, watcher = checked_seed(seed), watcher or Watcher()
    offer_cores(devices)
    with training_arithmetic():
        (world, changes), source = open_world(world, changes), source_of(world)
        start = None
        if start_from is not None:
            earlier = load_start(start_from, world, changes, out)
            start, changes = earlier.network, with_start(changes, earlier, same_task=recipe == "default")
        recipe = choose_recipe(world, recipe, changes)
        if start and recipe.neuron != "lif":
            raise SpikeloopError("A spiking controller cannot be the start of a non-spiking one.")
        choose_mesh(world, recipe, devices)
        place = Place(None if out is None else Path(out), overwrite)
        team_for = partial(choose_mesh, world, wanted=devices)
        run = run_course(ProgramCache(world), Schedule(recipe, seed), place, watcher, start, team_for)
        if out is not None and source:
            remember(run.controller, source, Path(out, FILE_NAME))
    if run.failure:
        watcher.failed(f"This run did not learn: {run.failure}.")
    return run


def run_course(
    programs: ProgramCache,
    schedule: Schedule,
    place: Place,
    watcher: Watcher,
    start: Network | None = None,
    team_for: Callable[[Recipe], DeviceMesh] | None = None,
) -> Run:
    """With no `team_for`, the run keeps to one device, even in a cluster."""
    world, (recipe, seed) = programs.world, schedule
    peers = ProcessGroup(together=team_for is not None and jax.process_count() > 1)
    settings = {"world": world.name, "seed": seed, **recipe.model_dump(mode="json")}
    settings["start"] = start and digest_of(start)
    peers.require_agreement(settings, programs.identity)
    with ExitStack() as stack:

        def claim() -> RunFolder | None:
            if place.folder is None or not peers.lead:
                return None
            checkpoint = Checkpoint(place.folder / CHECKPOINT_NAME, settings, world, programs.identity)
            return stack.enter_context(claim_folder(checkpoint, place.overwrite))

        folder = peers.all_or_none(claim)
        resumed = folder and folder.resumed_recipe
        recipe, resuming = peers.leads_recipe(resumed or recipe), peers.from_the_lead(bool(resumed))
        watcher.compiling()
        # A world that cannot run fails here, before the folder is touched.
        with explaining_gradients(world.under(recipe.conditions), recipe.detach):
            prepared = prepare(
                programs,
                Schedule(recipe, seed),
                watcher,
                start,
                team_for or (lambda _: DeviceMesh()),
                peers,
                resuming,
            )
        progress = peers.all_or_none(
            lambda: folder.begin(prepared.progress, prepared.first_gradient) if folder else prepared.progress
        )
        progress.tally = Tally(**peers.from_the_lead(vars(progress.tally)))
        progress.learner, progress.best_weights = peers.arrays_from_the_lead(
            (progress.learner, progress.best_weights)
        )

        watcher.started(progress.tally.updates, progress.recipe.updates)
        learn(prepared, seed, progress, folder, watcher, peers.together)
        watcher.examining()
        run = _conclude(programs, seed, prepared, progress, watcher)
        peers.all_or_none(lambda: folder.finish(run.controller) if folder else None)
    return run


def _conclude(
    programs: ProgramCache, seed: int, prepared: Prepared, progress: Progress, watcher: Watcher
) -> Run:
    tally, weights, (judge, recorder) = progress.tally, progress.best_weights, prepared.bench.result()
    world, scores = programs.world, judge.examine(weights)
    origin = replace(
        origin_in(world, programs.identity),
        seed=seed,
        recipe=progress.recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in scores.items()},
        failure=divergence(tally.updates)
        if tally.diverged
        else judge.failure(scores, weights, prepared.untrained, watcher),
    )
    network = as_network(world, progress.recipe, jax.device_get(weights))
    return Run(Controller(network, world.dt, recorder.record(network), origin), scores)
