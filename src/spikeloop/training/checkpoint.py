"""How far a run has got, and the file that lets it carry on from there."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop import migrations
from spikeloop._util.archive import Format
from spikeloop._util.errors import SpikeloopError
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.health import MOST_SKIPPED_IN_A_ROW
from spikeloop.training.step import TrainState

FORMAT = Format("checkpoint", version=4)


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

    recipe: Recipe
    """With all that was measured filled in."""
    learner: TrainState
    best_weights: list[Any]
    tally: Tally

    def keep_if_best(self, penalty: float) -> None:
        """Keep the present weights unless earlier ones had a lower penalty."""
        if penalty <= self.tally.best_penalty:
            self.best_weights = self.learner.weights
            self.tally.best_penalty, self.tally.best_update = penalty, self.tally.updates


FirstGradient = Callable[[], tuple[list[np.ndarray], float]]


@dataclass(frozen=True)
class Checkpoint:
    """The file at `path`, for a run with these settings in this world."""

    path: Path
    settings: dict[str, Any]
    world: World
    identity: WorldIdentity

    def write(self, progress: Progress) -> None:
        contents = {
            "settings": self.settings,
            "world": self.identity.as_text(),
            "recipe": progress.recipe.model_dump(mode="json"),
            "tally": vars(progress.tally),
        }
        leaves = jax.tree.leaves((progress.learner, progress.best_weights))
        FORMAT.write(
            self.path, contents, {str(n): np.asarray(leaf) for n, leaf in enumerate(leaves)}, overwrite=True
        )

    def recipe(self) -> Recipe:
        """With all that the run measured, so that nothing is measured twice."""
        return Recipe(**self._read()[0]["recipe"])

    def restore(self, fresh: Progress, first_gradient: FirstGradient) -> Progress:
        contents, tensors = self._read()
        expected, structure = jax.tree.flatten((fresh.learner, fresh.best_weights))
        loops, layers = jax.tree.leaves(fresh.learner.loops), len(fresh.best_weights)
        stored = [tensors[str(index)] for index in range(len(tensors))]
        leaves = migrations.checkpoint_leaves(
            contents, stored, len(expected) - len(loops) - layers, loops, layers
        )
        if [leaf.shape for leaf in leaves] != [leaf.shape for leaf in expected]:
            self._refuse_change("state")
        if "world" not in contents:
            self._refuse_change(migrations.checkpoint_change(contents, self.world, first_gradient))
        learner, best_weights = jax.tree.unflatten(structure, leaves)
        return Progress(fresh.recipe, learner, best_weights, Tally(**contents["tally"]))

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        try:
            contents, tensors = FORMAT.read(self.path)
        except SpikeloopError as error:
            raise SpikeloopError(f"{error} Start again with --overwrite.") from None
        contents = migrations.checkpoint_contents(contents, self.settings)
        for name, value in self.settings.items():
            if (stored := contents["settings"].get(name)) != value:
                stored, value = (textwrap.shorten(str(each), 60) for each in (stored, value))
                raise SpikeloopError(
                    f"{self.path.parent} holds an unfinished run whose {name} is {stored}, not {value}. "
                    "Repeat its command to resume it, choose another --out, or replace it with --overwrite."
                )
        if "world" in contents:
            self._refuse_change(self.identity.change_since(WorldIdentity.from_text(contents["world"])))
        return contents, tensors

    def _refuse_change(self, change: str | None) -> None:
        if change:
            raise SpikeloopError(
                f"The world has changed since the unfinished run in {self.path.parent} began, in its "
                f"{change}. Undo the change to resume it, choose another --out, or replace it with "
                "--overwrite."
            )
