"""Deals a sweep's runs to processes, and within each to threads that share their compiled programs."""

import contextlib
import json
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop._util.compiling import cores, training_arithmetic
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically
from spikeloop.controller import Origin, load
from spikeloop.controller.locate import FILE_NAME
from spikeloop.core.recipe import Recipe
from spikeloop.evaluation import evaluate
from spikeloop.training.cluster import ProcessGroup
from spikeloop.training.devices import offer_cores
from spikeloop.training.folder import is_finished, locked
from spikeloop.training.programs import ProgramCache
from spikeloop.training.schedule import Schedule
from spikeloop.training.sweep.outcomes import Outcome, Sweep
from spikeloop.training.sweep.plan import Grid, Job, hold_to_plan, plan
from spikeloop.training.train import Place, run_course
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import WorldSource, open_world
from spikeloop.worlds.world_sources import remember, source_of

OUTCOME_NAME = "outcome.json"
MOST_WORKERS = 8
"""By default. Threads share one interpreter, which sees to every update."""
POLL_SECONDS = 0.5


def sweep(
    world: WorldSource,
    *,
    seeds: int | Sequence[int],
    out: str | PathLike[str],
    grid: Grid | None = None,
    recipe: str | Recipe = "default",
    workers: int | None = None,
    ended: Callable[[Outcome, int], None] = lambda outcome, left: None,
    **changes: Any,
) -> Sweep:
    """Train every seed at every setting of `grid`, such as `{"learning_rate": [0.01, 0.02]}`.

    `seeds` is a count from 0, or a list. Runs in `out` are resumed or kept. `workers` of them go at once.
    `ended` hears of each of this process's, and of how many are left. The rest is as for `train`.
    """
    # As `train` does, since the number of devices is part of what a kept program is known by.
    offer_cores(None)
    peers, out = ProcessGroup(together=jax.process_count() > 1), Path(out)
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 256):
        raise SpikeloopError(f"The workers must be a whole number from 1 to 256, not {workers!r}.")
    with training_arithmetic(), ExitStack() as stack:
        (world, changes), source = open_world(world, changes), source_of(world)
        jobs = plan(
            world, recipe, changes, grid or {}, range(seeds) if isinstance(seeds, int | np.integer) else seeds
        )
        mine, places = jobs[jax.process_index() :: jax.process_count()], _places(workers)
        programs = ProgramCache(world, _rivals(places, len(mine)))
        recipes = {f"recipe at {job.setting}": job.recipe.model_dump_json() for job in jobs}
        peers.require_agreement(recipes | {"seeds": sorted({job.seed for job in jobs})}, programs.identity)

        def claim() -> None:
            if peers.lead:
                stack.enter_context(locked(out))
                hold_to_plan(out, world, programs.identity, jobs)

        peers.all_or_none(claim)
        runner = _Runner(programs, out, source, places, ended, len(mine))
        outcomes = runner.run_all(mine, peers)
        dealt = peers.from_all([each.as_plain() for each in outcomes])
    return Sweep(
        world.name, [Outcome.of_plain(dealt[n % len(dealt)][n // len(dealt)]) for n in range(len(jobs))]
    )


def _places(workers: int | None) -> list[Any]:
    """A device for each worker. A CPU's cores are all one default device."""
    if jax.default_backend() == "cpu":
        return [None] * (workers or min(cores(), MOST_WORKERS))
    devices = jax.local_devices()
    return [devices[number % len(devices)] for number in range(workers or len(devices))]


def _rivals(places: list[Any], runs: int) -> int:
    return max(1, min(places.count(places[0]), runs))


class _Stopped(Exception):
    pass


class _Runner(Watcher):
    def __init__(
        self,
        programs: ProgramCache,
        out: Path,
        source: str | None,
        places: list[Any],
        ended: Callable[[Outcome, int], None],
        runs: int,
    ) -> None:
        self._workshop, self._out, self._source, self._ended = programs, out, source, ended
        self._workers, self._left = len(places), runs
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for place in places:
            self._free.put(place)
        self._stopping, self._telling = threading.Event(), threading.Lock()

    def run_all(self, jobs: Sequence[Job], peers: ProcessGroup) -> list[Outcome]:
        pool = ThreadPoolExecutor(self._workers)
        try:
            futures = [pool.submit(self._run, job) for job in jobs]
            # Asking the others all along also finds one that has died.
            while any(peers.from_all(bool(wait(futures, POLL_SECONDS).not_done))):
                time.sleep(POLL_SECONDS * peers.together)
            return [future.result() for future in futures]
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def updated(self, metrics: dict[str, Any]) -> None:
        if self._stopping.is_set():
            raise _Stopped

    def warned(self, message: str) -> None:
        """The table tells what came of it."""

    def _run(self, job: Job) -> Outcome:
        device = self._free.get()
        try:
            with jax.enable_x64(False), jax.default_device(device):
                outcome = self._outcome(job)
        except _Stopped:
            raise
        except Exception as error:  # Whatever stops one run, such as a user's score, must not stop the rest.
            cause = str(error) if isinstance(error, SpikeloopError) else f"{type(error).__name__}: {error}"
            outcome = Outcome(job.setting, job.seed, str(job.folder), cause.partition("\n")[0].rstrip("."))
        finally:
            self._free.put(device)
        with self._telling:
            self._left -= 1
            self._ended(outcome, self._left)
        return outcome

    def _outcome(self, job: Job) -> Outcome:
        folder = self._out / job.folder
        if not is_finished(folder):
            run = run_course(self._workshop, Schedule(job.recipe, job.seed), Place(folder), self)
            controller, scores = run.controller, run.scores
        else:
            controller = load(folder)
            if stored := _stored_outcome(folder, controller.origin):
                return stored
            found = evaluate(controller, world=self._workshop.world)
            scores = {name: score for name, score in found.items() if name in controller.origin.scores}
        if self._source:
            remember(controller, self._source, folder / FILE_NAME)
        outcome = Outcome(job.setting, job.seed, str(job.folder), controller.origin.failure, scores)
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
