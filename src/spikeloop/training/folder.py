"""A run's folder: the log, a checkpoint while the run is unfinished, and the controller once it is done."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import discard_drafts, naming, require_writable
from spikeloop.controller import Controller, save
from spikeloop.controller.locate import CHECKPOINT_NAME, FILE_NAME
from spikeloop.core.recipe import Recipe
from spikeloop.training.checkpoint import Checkpoint, FirstGradient, Progress

LOG_NAME = "metrics.jsonl"
EARLIER_LOG_NAME = "metrics.earlier.jsonl"
"""The log of a finished run, while another is on its way to replacing it."""
LOCK_NAME = ".lock"


class RunFolder:
    def __init__(self, checkpoint: Checkpoint, overwrite: bool) -> None:
        """Takes up an unfinished run of these settings. Without `overwrite`, it refuses any other."""
        self._path, self._checkpoint = checkpoint.path.parent, checkpoint
        self._controller, self._log = self._path / FILE_NAME, self._path / LOG_NAME
        require_writable(self._controller, self._log, checkpoint.path, overwrite=True)
        self.resumed_recipe: Recipe | None = None
        if overwrite:
            return
        if checkpoint.path.exists():
            self.resumed_recipe = checkpoint.recipe()
        elif self._controller.exists() or self._log.exists():
            held = "a finished run" if self._controller.exists() else f"another run's {self._log.name}"
            raise SpikeloopError(
                f"{self._path} holds {held}. Choose another --out, or replace it with --overwrite."
            )

    def begin(self, fresh: Progress, first_gradient: FirstGradient) -> Progress:
        """The progress to carry on from: the checkpoint's if there is one, else `fresh`."""
        progress = self._checkpoint.restore(fresh, first_gradient) if self.resumed_recipe else fresh
        earlier_log = self._path / EARLIER_LOG_NAME
        with naming(self._log):
            self._log.touch()
            if is_finished(self._path) and not earlier_log.exists():
                self._log.replace(earlier_log)
        self._checkpoint.write(progress)
        discard_drafts(self._checkpoint.path)
        discard_drafts(self._controller)
        # Lines logged after the checkpoint are about to be logged again.
        with naming(self._log), self._log.open("ab") as file:
            file.truncate(min(progress.tally.log_bytes, file.tell()))
        return progress

    def log(self, metrics: dict[str, Any]) -> None:
        with naming(self._log), self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics, allow_nan=False) + "\n")

    def checkpoint(self, progress: Progress) -> None:
        progress.tally.log_bytes = self._log.stat().st_size
        self._checkpoint.write(progress)

    def finish(self, controller: Controller) -> None:
        save(controller, self._controller, overwrite=True)
        (self._path / EARLIER_LOG_NAME).unlink(missing_ok=True)
        self._checkpoint.path.unlink()


def log_of_controller(path: Path) -> Path:
    """The log of the run that made the controller in this folder."""
    return path / EARLIER_LOG_NAME if (path / EARLIER_LOG_NAME).exists() else path / LOG_NAME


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
def claim_folder(checkpoint: Checkpoint, overwrite: bool) -> Iterator[RunFolder]:
    path = checkpoint.path.parent
    new = not path.exists()
    try:
        with locked(path):
            yield RunFolder(checkpoint, overwrite)
    finally:
        # A run that was refused leaves nothing behind.
        if new and path.is_dir() and {each.name for each in path.iterdir()} <= {LOCK_NAME}:
            shutil.rmtree(path)
