"""How far a run has got, and the file that lets it carry on from there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop.archive import Format
from spikeloop.errors import SpikeloopError
from spikeloop.training.update import Learner

FORMAT = Format("checkpoint", version=1)


@dataclass
class Tally:
    updates: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    best_update: int = 0
    best_rank: list[float] | None = None
    log_bytes: int = 0

    def count(self, skipped: bool) -> None:
        self.updates += 1
        self.skipped += skipped
        self.skipped_in_a_row = self.skipped_in_a_row + 1 if skipped else 0


@dataclass
class Progress:
    """With the settings, this fixes the rest of the run."""

    learner: Learner
    best_weights: list[Any]
    tally: Tally

    def keep_if_best(self, rank: list[float]) -> None:
        """Keep the present weights unless earlier ones ranked better, which is lower."""
        if self.tally.best_rank is None or rank <= self.tally.best_rank:
            self.best_weights = self.learner.weights
            self.tally.best_rank, self.tally.best_update = rank, self.tally.updates


def write_checkpoint(path: Path, settings: dict[str, Any], progress: Progress) -> None:
    leaves = jax.tree.leaves((progress.learner, progress.best_weights))
    tensors = {str(index): np.asarray(leaf) for index, leaf in enumerate(leaves)}
    FORMAT.write(path, {"settings": settings, "tally": vars(progress.tally)}, tensors, overwrite=True)


def read_checkpoint(path: Path, settings: dict[str, Any], like: Progress) -> Progress:
    """The stored progress, if it is of a run with these settings. `like` gives its structure."""
    try:
        contents, tensors = FORMAT.read(path)
    except SpikeloopError as error:
        raise SpikeloopError(f"{error} Start again with --overwrite.") from None
    for name, value in settings.items():
        if (stored := contents["settings"].get(name)) != value:
            raise SpikeloopError(
                f"{path.parent} holds an unfinished run whose {name} is {stored}, not {value}. Repeat its "
                "command to resume it, choose another --out, or replace it with --overwrite."
            )
    expected, structure = jax.tree.flatten((like.learner, like.best_weights))
    leaves = [tensors[str(index)] for index in range(len(tensors))]
    if [leaf.shape for leaf in leaves] != [leaf.shape for leaf in expected]:
        raise SpikeloopError(
            f"The world's state has changed since {path} was written. Start again with --overwrite."
        )
    learner, best_weights = jax.tree.unflatten(structure, leaves)
    return Progress(learner, best_weights, Tally(**contents["tally"]))
