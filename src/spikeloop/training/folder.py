"""A run's folder: the log, a checkpoint while the run is unfinished, and the controller once it is done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from spikeloop.controller import Controller, save
from spikeloop.controller.locate import FILE_NAME
from spikeloop.errors import SpikeloopError
from spikeloop.files import discard_drafts
from spikeloop.recipe import Recipe
from spikeloop.training.checkpoint import Progress, read_checkpoint, restore, write_checkpoint

LOG_NAME = "metrics.jsonl"
LOCK_NAME = ".lock"
CHECKPOINT_NAME = "checkpoint.safetensors"


class RunFolder:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path = path
        self._settings = settings
        self._controller = path / FILE_NAME
        self._checkpoint = path / CHECKPOINT_NAME
        self._log = path / LOG_NAME
        self.resumed_recipe: Recipe | None = None
        """That of the unfinished run which is to be resumed, so that nothing is measured twice."""

    def begin(self, fresh: Progress) -> Progress:
        """The progress to carry on from: the checkpoint's if there is one, else `fresh`."""
        if self.resumed_recipe:
            progress = restore(self._checkpoint, self._settings, fresh)
        else:
            progress = fresh
            write_checkpoint(self._checkpoint, self._settings, progress)
            self._controller.unlink(missing_ok=True)
        discard_drafts(self._checkpoint)
        discard_drafts(self._controller)
        # Lines logged after the checkpoint are about to be logged again.
        self._log.touch()
        os.truncate(self._log, min(progress.tally.log_bytes, self._log.stat().st_size))
        return progress

    def adopt(self) -> None:
        """Take up an unfinished run with these settings, and refuse a folder that holds any other."""
        if self._checkpoint.exists():
            contents, _ = read_checkpoint(self._checkpoint, self._settings)
            self.resumed_recipe = Recipe(**contents["recipe"])
        elif self._controller.exists() or self._log.exists():
            held = "a finished run" if self._controller.exists() else f"another run's {self._log.name}"
            raise SpikeloopError(
                f"{self._path} holds {held}. Choose another --out, or replace it with --overwrite."
            )

    def log(self, metrics: dict[str, Any]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics, allow_nan=False) + "\n")

    def checkpoint(self, progress: Progress) -> None:
        progress.tally.log_bytes = self._log.stat().st_size
        write_checkpoint(self._checkpoint, self._settings, progress)

    def finish(self, controller: Controller) -> None:
        save(controller, self._controller, overwrite=True)
        self._checkpoint.unlink()


def is_finished(path: Path) -> bool:
    return (path / FILE_NAME).exists() and not (path / CHECKPOINT_NAME).exists()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps a folder from other processes. The system frees the lock of one that is killed."""
    if path.exists() and not path.is_dir():
        raise SpikeloopError(f"{path} is a file. A run needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise SpikeloopError(
            f"Another run is training in {path}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield


@contextmanager
def claim_folder(path: Path, settings: dict[str, Any], overwrite: bool) -> Iterator[RunFolder]:
    new = not path.exists()
    try:
        with locked(path):
            folder = RunFolder(path, settings)
            if not overwrite:
                folder.adopt()
            yield folder
    finally:
        # A run that was refused leaves nothing behind.
        if new and path.is_dir() and {each.name for each in path.iterdir()} <= {LOCK_NAME}:
            shutil.rmtree(path)
