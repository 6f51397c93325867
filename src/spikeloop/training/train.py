"""A run from start to end: resolve, compile, loop, validate, save."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from spikeloop._util.compiling import training_context
from spikeloop.controller import Controller, Source
from spikeloop.core.recipe import Recipe
from spikeloop.core.trial import Score
from spikeloop.training.autotune import autotune, resume
from spikeloop.training.checkpoint import Progress, Tally
from spikeloop.training.distribution import Distribution, distribution_for
from spikeloop.training.health import divergence
from spikeloop.training.job import TrainingJob, resolve_job
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.training.loop import run_updates
from spikeloop.training.packaging import origin_in
from spikeloop.training.parameters import initial_parameters
from spikeloop.training.programs import ProgramCache
from spikeloop.training.schedule import Schedule
from spikeloop.training.validation import Validator
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import WorldSource


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        controller: The one that did best in validation.
        scores: Its results, by trial.
    """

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
    devices: int | None = None,
    **keywords: Unpack[TrainingKeywords],
) -> Run:
    """Train a controller, and score it in the world's trials.

    Args:
        world: A world, its Python file, or the name of a built-in one.
        seed: The same seed gives the same controller on the same machine.
        recipe: How to train: the name of one of the world's recipes, or a recipe.
        start_from: A controller to train further, in place of a new one.
        out: The folder for the controller and `metrics.jsonl`. An unfinished run there is resumed. Without it
            nothing is written.
        overwrite: Replace the run that is in the folder. Its controller stays until the new one is there.
        watcher: Hears of the run's progress.
        devices: The cores or GPUs of each process that share the batch. By default, as many as pay.
        **keywords: Fields of the recipe to change, and the world's own options.
    """
    distribution, watcher = distribution_for(devices), watcher or Watcher()
    folder = None if out is None else Path(out)
    with training_context():
        job = resolve_job(world, seed, recipe, start_from, folder, keywords)
        run = run_job(job, ProgramCache(job.world), distribution, folder, overwrite, watcher)
    if run.failure:
        watcher.failed(f"This run did not learn: {run.failure}.")
    return run


def run_job(
    job: TrainingJob,
    programs: ProgramCache,
    distribution: Distribution,
    out: Path | None,
    overwrite: bool,
    watcher: Watcher,
) -> Run:
    # Devices that cannot share the batch are refused before any work.
    distribution.mesh(job.world, job.recipe)
    with distribution.open_store(job, out, overwrite) as store:
        if store.note:
            watcher.warned(store.note)
        watcher.compiling()
        # A world that cannot learn is refused here, before anything in the folder changes.
        if store.resumed_recipe:
            start = resume(job, store.resumed_recipe, programs, watcher)
        else:
            start = autotune(job, programs, distribution, watcher)
        recipe = distribution.agreed(start.recipe)

        step = programs.train_step(recipe, distribution.mesh(job.world, recipe))
        validator = programs.validator(recipe)

        state, schedule = step.first_state(start.parameters), Schedule(recipe, job.seed)
        fresh = Progress(recipe, state, start.best, Tally(best_penalty=start.best_penalty))
        progress = store.begin(fresh, lambda: step.window(schedule, step.place(state), 0))
        run_updates(progress, job.seed, step, validator, store, watcher)

        run = _try_the_best(job, progress, validator, watcher)
        store.finish(run.controller)
    return run


def _try_the_best(job: TrainingJob, progress: Progress, validator: Validator, watcher: Watcher) -> Run:
    watcher.examining()
    tally, network = progress.tally, validator.network(progress.best)
    untrained = validator.network(initial_parameters(job.world, progress.recipe, job.seed))
    scores, failure = validator.final_trials(network, untrained, watcher)
    origin = replace(
        origin_in(job.world, job.identity),
        seed=job.seed,
        recipe=progress.recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in scores.items()},
        failure=divergence(tally.updates) if tally.diverged else failure,
    )
    return Run(Controller(network, job.world.dt, validator.record(network), origin), scores)
