"""Deals a sweep's runs to processes, and within each to threads that share their compiled programs."""

import contextlib
import json
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack

import jax
import numpy as np

from spikeloop._util.compiling import cores, training_context
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically
from spikeloop._util.types import Json
from spikeloop.controller import Origin, load
from spikeloop.core.recipe import Recipe
from spikeloop.evaluation import evaluate
from spikeloop.evaluation.cost_trial import has_goal
from spikeloop.training.distribution import Distribution, distribution_for
from spikeloop.training.folder import is_finished, locked
from spikeloop.training.job import TrainingJob, identify
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.training.programs import ProgramCache
from spikeloop.training.sweep.outcomes import Outcome, Sweep
from spikeloop.training.sweep.plan import Grid, SweepRun, as_begun, hold_to_plan, note_kept_recipes, plan
from spikeloop.training.train import run_job
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import WorldSource, find_world, open_world

OUTCOME_NAME = "outcome.json"
MOST_WORKERS = 8
"""By default. Threads share one interpreter, which sees to every update."""


def sweep(
    world: WorldSource,
    *,
    seeds: int | Sequence[int],
    out: str | PathLike[str],
    grid: Grid | None = None,
    recipe: str | Recipe = "default",
    workers: int | None = None,
    ended: Callable[[Outcome, int], None] = lambda outcome, left: None,
    **keywords: Unpack[TrainingKeywords],
) -> Sweep:
    """Train every seed at every setting of a grid.

    Args:
        world: A world, its Python file, or the name of a built-in one.
        seeds: How many, counted from 0, or a list of them.
        out: The folder for all the runs. Those that are there are kept or resumed.
        grid: Fields of the recipe and their values, as in `{"learning_rate": [0.01, 0.02]}`.
        recipe: The recipe that the grid and the keywords change, or its name.
        workers: How many runs go at once in each process. By default, one for each core or GPU.
        ended: Hears of each of this process's runs as it ends, and of how many are left.
        **keywords: Fields of the recipe to change, and the world's own options.
    """
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 256):
        raise SpikeloopError(f"The workers must be a whole number from 1 to 256, not {workers!r}.")
    distribution, folder = distribution_for(None), Path(out)
    with training_context(), ExitStack() as stack:
        found, changes = open_world(plain := find_world(world), keywords)
        asked = plan(
            found, recipe, changes, grid or {}, range(seeds) if isinstance(seeds, int | np.integer) else seeds
        )
        runs = as_begun(folder, found, recipe if isinstance(recipe, str) else None, asked)
        identity, file = identify(world, plain, found)
        recipes = {f"recipe at {run.setting}": run.recipe.model_dump_json() for run in runs}
        distribution.require_agreement(recipes | {"seeds": sorted({run.seed for run in runs})}, identity)

        share, devices = distribution.own_share(runs), _worker_devices(workers)
        programs = ProgramCache(found, concurrent_runs=max(1, min(devices.count(devices[0]), len(share))))
        distribution.on_the_lead(lambda: stack.enter_context(locked(folder)))
        distribution.on_the_lead(lambda: hold_to_plan(folder, programs, identity, runs))
        note_kept_recipes(folder, asked, runs)

        job_for = partial(TrainingJob, found, identity, file=file)
        outcomes = _Workers(programs, job_for, folder, devices, ended).run_all(share, distribution)
    return Sweep(found.name, outcomes, has_goal(found))


def _worker_devices(workers: int | None) -> list[jax.Device | None]:
    """A device for each worker. A CPU's cores are all one default device."""
    if jax.default_backend() == "cpu":
        return [None] * (workers or min(cores(), MOST_WORKERS))
    devices = jax.local_devices()
    return [devices[number % len(devices)] for number in range(workers or len(devices))]


class _Stopped(Exception):
    pass


class _Workers(Watcher):
    def __init__(
        self,
        programs: ProgramCache,
        job_for: Callable[[Recipe, int], TrainingJob],
        out: Path,
        devices: list[jax.Device | None],
        ended: Callable[[Outcome, int], None],
    ) -> None:
        self._programs, self._job_for, self._out, self._ended = programs, job_for, out, ended
        self._free: queue.SimpleQueue[jax.Device | None] = queue.SimpleQueue()
        for device in devices:
            self._free.put(device)
        self._stopping, self._telling = threading.Event(), threading.Lock()

    def run_all(self, runs: Sequence[SweepRun], distribution: Distribution) -> list[Outcome]:
        """The outcomes of every process, given the runs of this one."""
        pool, self._left = ThreadPoolExecutor(self._free.qsize()), len(runs)
        try:
            return list(
                map(Outcome.of_plain, distribution.results([pool.submit(self._run, run) for run in runs]))
            )
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def updated(self, metrics: dict[str, Json]) -> None:
        if self._stopping.is_set():
            raise _Stopped

    def warned(self, message: str) -> None:
        """The table tells what came of it."""

    def _run(self, run: SweepRun) -> dict[str, Json]:
        device = self._free.get()
        try:
            with jax.enable_x64(False), jax.default_device(device):
                outcome = self._outcome(run)
        except _Stopped:
            raise
        except Exception as error:  # Whatever stops one run, such as a user's score, must not stop the rest.
            cause = str(error) if isinstance(error, SpikeloopError) else f"{type(error).__name__}: {error}"
            outcome = Outcome(run.setting, run.seed, str(run.folder), cause.partition("\n")[0].rstrip("."))
        finally:
            self._free.put(device)
        with self._telling:
            self._left -= 1
            self._ended(outcome, self._left)
        return outcome.as_plain()

    def _outcome(self, run: SweepRun) -> Outcome:
        folder, job = self._out / run.folder, self._job_for(run.recipe, run.seed)
        if is_finished(folder):
            controller = load(folder)
            if stored := _stored_outcome(folder, controller.origin):
                return stored
            found = evaluate(controller, world=job.world)
            scores = {name: score for name, score in found.items() if name in controller.origin.scores}
        else:
            trained = run_job(job, self._programs, Distribution(devices=1), folder, False, self)
            controller, scores = trained.controller, trained.scores
        outcome = Outcome(run.setting, run.seed, str(run.folder), controller.origin.failure, scores)
        write_atomically(folder / OUTCOME_NAME, json.dumps(outcome.as_plain()).encode(), overwrite=True)
        return outcome


def _stored_outcome(folder: Path, origin: Origin) -> Outcome | None:
    """None if it was never written, is damaged, or is that of a controller which has since been replaced."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        outcome = Outcome.of_plain(json.loads((folder / OUTCOME_NAME).read_bytes()))
        scores = {name: score.as_json() for name, score in outcome.scores.items()}
        if (scores, outcome.failure) == (origin.scores, origin.failure):
            return outcome
    return None
