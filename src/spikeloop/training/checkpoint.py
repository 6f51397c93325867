"""How far a run has got, and the file that lets it carry on from there."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop.archive import Format
from spikeloop.errors import SpikeloopError
from spikeloop.recipe import Recipe
from spikeloop.training.health import MOST_SKIPPED_IN_A_ROW
from spikeloop.training.update import Learner
from spikeloop.world import World

FORMAT = Format("checkpoint", version=1)


@dataclass
class Tally:
    updates: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    best_update: int = 0
    best_penalty: float = math.inf
    log_bytes: int = 0

    @property
    def diverged(self) -> bool:
        return self.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW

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
    fingerprint: list[float]
    """Numbers from the first update, which stand for the world's code."""

    def keep_if_best(self, penalty: float) -> None:
        """Keep the present weights unless earlier ones had a lower penalty."""
        penalty = math.inf if math.isnan(penalty) else float(penalty)
        if penalty <= self.tally.best_penalty:
            self.best_weights = self.learner.weights
            self.tally.best_penalty, self.tally.best_update = penalty, self.tally.updates


def settings_of(world: World, recipe: Recipe, seed: int) -> dict[str, Any]:
    """What a run must share with a checkpoint to resume from it."""
    parameters = {f"parameter {name}": str(value) for name, value in world.parameters().items()}
    return {"world": world.name, "seed": seed, **recipe.model_dump(mode="json"), **parameters}


def write_checkpoint(path: Path, settings: dict[str, Any], progress: Progress) -> None:
    leaves = jax.tree.leaves((progress.learner, progress.best_weights))
    contents = {"settings": settings, "tally": vars(progress.tally), "fingerprint": progress.fingerprint}
    FORMAT.write(path, contents, {str(n): np.asarray(leaf) for n, leaf in enumerate(leaves)}, overwrite=True)


def read_checkpoint(path: Path, settings: dict[str, Any]) -> tuple[Any, dict[str, np.ndarray]]:
    """What is stored, if it is of a run with these settings."""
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
    return contents, tensors


def restore(path: Path, settings: dict[str, Any], fresh: Progress) -> Progress:
    """The stored progress, if its world behaves as that of `fresh` does."""
    contents, tensors = read_checkpoint(path, settings)
    expected, structure = jax.tree.flatten((fresh.learner, fresh.best_weights))
    leaves = [tensors[str(index)] for index in range(len(tensors))]
    same_shapes = [leaf.shape for leaf in leaves] == [leaf.shape for leaf in expected]
    # Loose enough for another machine's rounding.
    if not (same_shapes and np.allclose(contents["fingerprint"], fresh.fingerprint, 1e-3, equal_nan=True)):
        raise SpikeloopError(
            f"The world has changed since the unfinished run in {path.parent} began. Undo the change to "
            "resume it, choose another --out, or replace it with --overwrite."
        )
    learner, best_weights = jax.tree.unflatten(structure, leaves)
    return Progress(learner, best_weights, Tally(**contents["tally"]), contents["fingerprint"])
