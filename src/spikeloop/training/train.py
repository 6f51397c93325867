"""A run from start to end: resolve, compile, loop, validate, save."""

from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack

from spikeloop._util.compiling import training_context
from spikeloop._util.display import as_html
from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Source
from spikeloop.core.recipe import Recipe
from spikeloop.core.score_tables import Caption, Scores, score_blocks
from spikeloop.core.trial import Score
from spikeloop.evaluation.lqr import NotLinearisable
from spikeloop.training.autotune import autotune, resume
from spikeloop.training.checkpoint import Progress, Tally
from spikeloop.training.distribution import Distribution, distribution_for
from spikeloop.training.gradient import Window
from spikeloop.training.health import divergence, outage
from spikeloop.training.job import TrainingJob, resolve_job
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.training.loop import run_updates
from spikeloop.training.notebook import watcher_or_default
from spikeloop.training.packaging import origin_in
from spikeloop.training.parameters import initial_parameters
from spikeloop.training.programs import ProgramCache
from spikeloop.training.schedule import Schedule
from spikeloop.training.tensorboard import require_tensorboardx
from spikeloop.training.validation import Validator
from spikeloop.training.verdict import Verdict, has_own_recipes, verdict_on
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import WorldSource


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        controller: The one that did best in validation.
        scores: Its results, by trial.
        verdict: What else was measured, such as whether it was still improving, and what to try next.
        lqr: By the name of the main trial, the result of a regulator that sees the whole state. It is empty
            if the world has its own recipes, or cannot be linearised.
    """

    controller: Controller
    scores: dict[str, Score]
    verdict: Verdict
    lqr: dict[str, Score]

    @property
    def failure(self) -> str | None:
        """Why the run failed, or None. In a world with no goal, None only says that it beat doing nothing."""
        return self.controller.origin.failure

    def _failure_with_advice(self) -> str:
        return " ".join([f"This run did not learn: {self.failure}.", *self.verdict.advice])

    def _repr_html_(self) -> str:
        tables = score_blocks(Caption.as_trained(self.controller.origin), self.scores, self.lqr)
        return as_html(
            filter(None, [*tables, str(self.verdict), self.failure and self._failure_with_advice()])
        )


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
    tensorboard: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> Run:
    """Train a controller, and score it in the world's trials.

    Args:
        world: A world, its Python file, or the name of a built-in one. A Gymnasium environment will do too,
            by its id, its file or as an object.
        seed: The same seed gives the same controller on the same machine.
        recipe: How to train: the name of one of the world's recipes, or a recipe.
        start_from: A controller to train further, in place of a new one.
        out: The folder for the controller and `metrics.jsonl`. An unfinished run there is resumed. Without it
            nothing is written.
        overwrite: Replace the run that is in the folder. Its controller stays until the new one is there.
        watcher: Hears of the run's progress. Without one, a notebook shows a progress bar.
        devices: The cores or GPUs of each process that share the batch. By default, as many as pay.
        tensorboard: Also write the curves for TensorBoard, into `out`.
        **keywords: Fields of the recipe to change, and the world's own options. `fitted=` takes the values of
            a `Fit` or its file, and their uncertainty as spread.
    """
    distribution, folder = distribution_for(devices), None if out is None else Path(out)
    if tensorboard:
        if not folder:
            raise SpikeloopError("The curves for TensorBoard go into the run's folder, so give `out` too.")
        require_tensorboardx()
    with training_context(), watcher_or_default(watcher) as watcher:
        job = resolve_job(world, seed, recipe, start_from, folder, keywords)
        # A world with recipes of its own is tuned to train fast, so its baseline is left to `eval --lqr`.
        with_lqr = not has_own_recipes(job.world) and job.recipe.gradient == "exact"
        run = run_job(
            job, ProgramCache(job.world), distribution, folder, overwrite, watcher, with_lqr, tensorboard
        )
    if run.failure:
        watcher.failed(run._failure_with_advice())
    return run


def run_job(
    job: TrainingJob,
    programs: ProgramCache,
    distribution: Distribution,
    out: Path | None,
    overwrite: bool,
    watcher: Watcher,
    with_lqr: bool = False,
    tensorboard: bool = False,
) -> Run:
    # Devices that cannot share the batch are refused before any work.
    distribution.mesh(job.world, job.recipe)
    with distribution.open_store(job, out, overwrite, tensorboard) as store:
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

        state = step.first_state(start.parameters)
        fresh = Progress(recipe, state, start.best, Tally(best_penalty=start.best_penalty))
        progress = store.begin(fresh, partial(_first_window, programs, distribution, job, fresh))
        run_updates(progress, job, step, validator, store, watcher)

        run = _try_the_best(job, progress, validator, watcher, with_lqr)
        store.finish(run.controller, resumable=bool(progress.tally.outage))
    return run


def _first_window(
    programs: ProgramCache, distribution: Distribution, job: TrainingJob, fresh: Progress
) -> Window:
    step = programs.exact_step(fresh.recipe, distribution.mesh(job.world, fresh.recipe))
    return step.window(Schedule(fresh.recipe, job.seed), step.place(fresh.state), 0)


def _why_it_stopped(tally: Tally) -> str | None:
    if tally.outage:
        return outage(tally.updates, tally.outage)
    return divergence(tally.updates) if tally.diverged else None


def _try_the_best(
    job: TrainingJob, progress: Progress, validator: Validator, watcher: Watcher, with_lqr: bool
) -> Run:
    watcher.examining()
    tally, best = progress.tally, validator.network(progress.best)
    untrained = validator.network(initial_parameters(job.world, progress.recipe, job.seed))
    network, recording, evidence = validator.examine(best, untrained, watcher)
    try:
        lqr, no_lqr = validator.lqr(network) if with_lqr else {}, None
    except NotLinearisable as reason:
        lqr, no_lqr = {}, str(reason)
    origin = replace(
        origin_in(job.world, job.identity),
        seed=job.seed,
        recipe=progress.recipe.model_dump(mode="json"),
        update=tally.best_update,
        scores={name: score.as_json() for name, score in evidence.scores.items()},
        failure=_why_it_stopped(tally) or evidence.failure,
    )
    controller = Controller(network, job.world.dt, recording, origin)
    return Run(controller, Scores(evidence.scores), verdict_on(job, tally, evidence, lqr, no_lqr), lqr)
