"""The threads that do a process's runs, and share their compiled programs."""

import contextlib
import json
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import jax

from spikeloop._util.compiling import cores
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically
from spikeloop._util.types import Json
from spikeloop.controller import Controller, Origin
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.world import World
from spikeloop.evaluation import evaluate
from spikeloop.evaluation.operation_counts import OperationCounter
from spikeloop.training.distribution import Distribution
from spikeloop.training.folder import add_curves, is_finished
from spikeloop.training.job import TrainingJob
from spikeloop.training.notebook import ProgressBar
from spikeloop.training.programs import ProgramCache
from spikeloop.training.sweep.outcomes import OPERATIONS, Outcome
from spikeloop.training.sweep.plan import SweepRun
from spikeloop.training.train import run_job
from spikeloop.training.watcher import Watcher
from spikeloop.worlds.world_sources import WorldFile

OUTCOME_NAME = "outcome.json"
MOST_WORKERS = 8
"""By default. Threads share one interpreter, which sees to every update."""


@dataclass(frozen=True)
class SweptWorld:
    """A world of a sweep, and what its runs share."""

    world: World
    identity: WorldIdentity
    file: WorldFile | None
    subfolder: Path
    """Within the sweep's. A sweep of one world has none, which is `Path()`."""
    asked: list[SweepRun]
    runs: list[SweepRun]
    """Those that were asked for, with the recipes that the sweep began with."""
    programs: ProgramCache
    counter: OperationCounter


class Task(NamedTuple):
    swept: SweptWorld
    run: SweepRun

    @property
    def folder(self) -> Path:
        return self.swept.subfolder / self.run.folder


def worker_devices(workers: int | None) -> list[jax.Device | None]:
    """A device for each worker. A CPU's cores are all one default device."""
    if jax.default_backend() == "cpu":
        return [None] * (workers or min(cores(), MOST_WORKERS))
    devices = jax.local_devices()
    return [devices[number % len(devices)] for number in range(workers or len(devices))]


class _Stopped(Exception):
    pass


class SweepProgress:
    """Tells the caller, and a notebook's bar, how far this process's runs are. Any thread may call it."""

    def __init__(
        self, runs: int, ended: Callable[[Outcome, int], None] | None, bar: ProgressBar | None
    ) -> None:
        self._runs, self._ended, self._bar, self._lock = runs, ended, bar, threading.Lock()
        self._done = self._failed = 0
        self._under_way: dict[str, float] = {}
        """The share of its updates that each run has done, by its folder."""
        self._show(at_once=True)

    def advanced(self, folder: str, share: float) -> None:
        with self._lock:
            self._under_way[folder] = share
            self._show(at_once=False)

    def ended(self, outcome: Outcome) -> None:
        with self._lock:
            self._under_way.pop(outcome.folder, None)
            self._done += 1
            self._failed += bool(outcome.failure)
            self._show(at_once=True)
            if self._ended:
                self._ended(outcome, self._runs - self._done)

    def _show(self, at_once: bool) -> None:
        if self._bar and self._runs:
            status = f"{self._done} of {self._runs} runs done" + f", {self._failed} failed" * bool(
                self._failed
            )
            self._bar.show(status, (self._done + sum(self._under_way.values())) / self._runs, at_once)


class _RunWatcher(Watcher):
    def __init__(self, task: Task, progress: SweepProgress, stopping: threading.Event) -> None:
        self._folder, self._progress, self._stopping = str(task.folder), progress, stopping

    def started(self, done: int, total: int) -> None:
        self._total = total

    def shortened(self, total: int) -> None:
        self._total = total

    def updated(self, metrics: dict[str, Json]) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self._progress.advanced(self._folder, metrics["update"] / self._total)

    def warned(self, message: str) -> None:
        """The table tells what came of it."""


class Workers:
    def __init__(
        self, out: Path, devices: list[jax.Device | None], progress: SweepProgress, tensorboard: bool
    ) -> None:
        self._out, self._progress, self._tensorboard = out, progress, tensorboard
        self._free: queue.SimpleQueue[jax.Device | None] = queue.SimpleQueue()
        for device in devices:
            self._free.put(device)
        self._stopping = threading.Event()

    def run_all(self, tasks: Sequence[Task], distribution: Distribution) -> list[Outcome]:
        """The outcomes of every process, given the tasks of this one."""
        pool = ThreadPoolExecutor(self._free.qsize())
        try:
            futures = [pool.submit(self._run, task) for task in tasks]
            return list(map(Outcome.of_plain, distribution.results(futures)))
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def _run(self, task: Task) -> dict[str, Json]:
        device, run, folder = self._free.get(), task.run, str(task.folder)
        try:
            with jax.enable_x64(False), jax.default_device(device):
                outcome = replace(self._outcome(task), folder=folder)
        except _Stopped:
            raise
        except Exception as error:  # Whatever stops one run, such as a user's score, must not stop the rest.
            cause = str(error) if isinstance(error, SpikeloopError) else f"{type(error).__name__}: {error}"
            outcome = Outcome(run.setting, run.seed, folder, cause.partition("\n")[0].rstrip("."))
        finally:
            self._free.put(device)
        self._progress.ended(outcome)
        return outcome.as_plain()

    def _outcome(self, task: Task) -> Outcome:
        (swept, run), folder = task, self._out / task.folder
        if is_finished(folder):
            if self._tensorboard:
                add_curves(folder)
            controller = run.controller_in(self._out / swept.subfolder)
            if stored := _stored_outcome(folder, controller.origin):
                # Release 0.3.0 stored no operations.
                return replace(stored, operations=stored.operations or _count(controller, swept.counter))
            found = evaluate(controller, world=swept.world)
            scores = {name: score for name, score in found.items() if name in controller.origin.scores}
        else:
            job = TrainingJob(swept.world, swept.identity, run.recipe, run.seed, swept.file)
            watcher, alone = _RunWatcher(task, self._progress, self._stopping), Distribution(devices=1)
            trained = run_job(
                job, swept.programs, alone, folder, False, watcher, tensorboard=self._tensorboard
            )
            controller, scores = trained.controller, trained.scores
        counts = _count(controller, swept.counter)
        outcome = Outcome(run.setting, run.seed, str(run.folder), controller.origin.failure, scores, counts)
        write_atomically(folder / OUTCOME_NAME, json.dumps(outcome.as_plain()).encode(), overwrite=True)
        return outcome


def _count(controller: Controller, counter: OperationCounter) -> dict[str, float]:
    """A network whose operations cannot be counted has none, and keeps its scores."""
    try:
        counted = counter.count(controller)
    except SpikeloopError:
        return {}
    return {name: getattr(counted, name) for name in OPERATIONS}


def _stored_outcome(folder: Path, origin: Origin) -> Outcome | None:
    """None if it was never written, is damaged, or is that of a controller which has since been replaced."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        outcome = Outcome.of_plain(json.loads((folder / OUTCOME_NAME).read_bytes()))
        scores = {name: score.as_json() for name, score in outcome.scores.items()}
        if (scores, outcome.failure) == (origin.scores, origin.failure):
            return outcome
    return None
