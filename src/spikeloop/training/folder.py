"""A run's folder: the log, a checkpoint while the run is unfinished, and the controller once it is done."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
import jax
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import discard_drafts, naming, require_writable
from spikeloop._util.settings import first_difference
from spikeloop.controller import Controller, save
from spikeloop.controller.locate import CHECKPOINT_NAME, FILE_NAME
from spikeloop.core.recipe import ResolvedRecipe
from spikeloop.training.checkpoint import Checkpoint, FirstWindow, Progress, write_checkpoint
from spikeloop.training.job import TrainingJob
from spikeloop.training.step import TrainState
from spikeloop.training.tensorboard import EventFile, event_files, require_tensorboardx
from spikeloop.worlds.world_sources import remember

LOG_NAME = "metrics.jsonl"
EARLIER_LOG_NAME = "metrics.earlier.jsonl"
"""The log of a finished run, while another is on its way to replacing it."""
LOCK_NAME = ".lock"
CHECKPOINT_SECONDS, QUICK_SAVE = 2.0, 0.02
"""A checkpoint that takes longer than that to write is written so much less often."""


class RunStore:
    """Where a run keeps its progress. This one keeps nothing."""

    resumed_recipe: ResolvedRecipe | None = None
    """That of the unfinished run which is to be resumed, so that nothing is measured twice."""
    note: str | None = None
    """What the user should know of that run."""

    def begin(self, fresh: Progress, first_window: FirstWindow) -> Progress:
        """The progress to carry on from: the checkpoint's if there is one, else `fresh`."""
        return fresh

    def checkpoint_is_due(self, updates: int) -> bool:
        return False

    def gathered(self, state: TrainState) -> TrainState:
        """From the devices, as NumPy arrays."""
        return jax.tree.map(np.asarray, state)

    def log(self, metrics: Mapping[str, object]) -> None:
        pass

    def checkpoint(self, progress: Progress) -> None:
        pass

    def finish(self, controller: Controller, resumable: bool = False) -> None:
        pass


class RunFolder(RunStore):
    def __init__(self, path: Path, job: TrainingJob, overwrite: bool, tensorboard: bool) -> None:
        """Takes up an unfinished run of this job. Without `overwrite`, it refuses any other."""
        self._path, self._job, self._settings = path, job, job.settings
        self._controller, self._log, self._checkpoint = (
            path / FILE_NAME,
            path / LOG_NAME,
            path / CHECKPOINT_NAME,
        )
        require_writable(self._controller, self._log, self._checkpoint, overwrite=True)
        self._resumed: Checkpoint | None = None
        self._tensorboard = tensorboard
        self._events: EventFile | None = None
        if overwrite:
            return
        if self._checkpoint.exists():
            self._resumed = Checkpoint(self._checkpoint, job)
            self.resumed_recipe = self._resumed.recipe
            self._settings = self._resumed.settings
            # A run that has begun its curves carries on with them.
            if event_files(path):
                self._tensorboard = True
                require_tensorboardx()
            unnamed = {} if self._settings["recipe"] else {"recipe": None}
            if difference := first_difference(self._settings, job.settings | unnamed):
                self.note = (
                    f"The run in {path} carries on with the recipe that it began with, whose {difference}. "
                    "To start afresh, give --overwrite."
                )
        elif self._controller.exists() or self._log.exists():
            held = "a finished run" if self._controller.exists() else f"another run's {self._log.name}"
            raise SpikeloopError(
                f"{path} holds {held}. Choose another --out, or replace it with --overwrite."
            )

    def begin(self, fresh: Progress, first_window: FirstWindow) -> Progress:
        progress = self._resumed.restore(fresh, first_window) if self._resumed else fresh
        earlier_log = self._path / EARLIER_LOG_NAME
        with naming(self._log):
            self._log.touch()
            if is_finished(self._path) and not earlier_log.exists():
                self._log.replace(earlier_log)
        self._save(progress)
        discard_drafts(self._checkpoint)
        discard_drafts(self._controller)
        # Lines logged after the checkpoint are about to be logged again.
        with naming(self._log), self._log.open("ab") as file:
            file.truncate(min(progress.tally.log_bytes, file.tell()))
        for stale in event_files(self._path):
            stale.unlink()
        self._events = EventFile(self._log) if self._tensorboard else None
        return progress

    def checkpoint_is_due(self, updates: int) -> bool:
        return time.monotonic() - self._saved_at > self._saving_interval

    def log(self, metrics: Mapping[str, object]) -> None:
        with naming(self._log), self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics, allow_nan=False) + "\n")
        if self._events:
            self._events.add(metrics)

    def checkpoint(self, progress: Progress) -> None:
        progress.tally.log_bytes = self._log.stat().st_size
        self._save(progress)
        if self._events:
            self._events.flush()

    def finish(self, controller: Controller, resumable: bool = False) -> None:
        # The curves are whole before the run counts as finished.
        self.close()
        if self._job.file:
            remember(controller, self._job.file, self._controller)
        save(controller, self._controller, overwrite=True)
        (self._path / EARLIER_LOG_NAME).unlink(missing_ok=True)
        if not resumable:
            self._checkpoint.unlink()

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _save(self, progress: Progress) -> None:
        began = time.monotonic()
        write_checkpoint(self._checkpoint, self._settings, self._job.identity, progress)
        self._saved_at = time.monotonic()
        self._saving_interval = CHECKPOINT_SECONDS * max(1, (self._saved_at - began) / QUICK_SAVE)


def log_of_controller(path: Path) -> Path:
    """The log of the run that made the controller in this folder."""
    return path / EARLIER_LOG_NAME if (path / EARLIER_LOG_NAME).exists() else path / LOG_NAME


def add_curves(path: Path) -> None:
    """Give a finished run its event file, unless it has one."""
    if not event_files(path) and (path / LOG_NAME).exists():
        EventFile(path / LOG_NAME).close()


def is_finished(path: Path) -> bool:
    return (path / FILE_NAME).exists() and not (path / CHECKPOINT_NAME).exists()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps a folder from other processes. The system frees the lock of one that is killed."""
    if path.exists() and not path.is_dir():
        raise SpikeloopError(f"{path} is a file. A run needs a folder.")
    with naming(path):
        path.mkdir(parents=True, exist_ok=True)
        (path / LOCK_NAME).touch()
    try:
        lock = filelock.FileLock(path / LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise SpikeloopError(
            f"Another run is training in {path}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield


@contextmanager
def claim_folder(path: Path, job: TrainingJob, overwrite: bool, tensorboard: bool) -> Iterator[RunFolder]:
    new = not path.exists()
    try:
        with locked(path), closing(RunFolder(path, job, overwrite, tensorboard)) as folder:
            yield folder
    finally:
        # A run that was refused leaves nothing behind.
        if new and path.is_dir() and {each.name for each in path.iterdir()} <= {LOCK_NAME}:
            shutil.rmtree(path)
