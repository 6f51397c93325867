"""How far a run has got, and the file that lets it carry on from there."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import jax
import numpy as np

from spikeloop import migrations
from spikeloop._util.archive import Format
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.settings import first_difference
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe, ResolvedRecipe
from spikeloop.training.gradient import Window
from spikeloop.training.health import MOST_SKIPPED_IN_A_ROW
from spikeloop.training.job import TrainingJob
from spikeloop.training.parameters import Parameters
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
    held_until: int | None = None
    """The update at which the learning rate began to fall, if the run levelled out before its time."""
    outage: str | None = None
    """The simulator's fault that stopped the run. It may pass, so such a run can be resumed."""
    validations: list[tuple[int, float]] = field(default_factory=list)
    """The update and the penalty of each."""

    @property
    def diverged(self) -> bool:
        return self.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW

    def count(self, skipped: bool) -> None:
        self.updates += 1
        self.skipped += skipped
        self.skipped_in_a_row = self.skipped_in_a_row + 1 if skipped else 0


@dataclass
class Progress:
    """With the job, this fixes the rest of the run."""

    recipe: ResolvedRecipe
    state: TrainState
    best: Parameters
    tally: Tally

    def keep_if_best(self, penalty: float) -> None:
        """Keep the present parameters unless earlier ones had a lower penalty."""
        self.tally.validations.append((self.tally.updates, penalty))
        if penalty <= self.tally.best_penalty:
            self.best = self.state.parameters
            self.tally.best_penalty, self.tally.best_update = penalty, self.tally.updates

    def arrays(self) -> dict[str, np.ndarray]:
        """By their places, as in `state.parameters[0]['affine']`, and in the order of the leaves."""
        return {
            f"{name}{jax.tree_util.keystr(path)}": np.asarray(leaf)
            for name, tree in (("state", self.state), ("best", self.best))
            for path, leaf in jax.tree.leaves_with_path(tree)
        }


FirstWindow = Callable[[], Window]
"""Runs a fresh run's first window, by which release 0.3.0 knew a checkpoint's world."""


def write_checkpoint(
    path: Path, settings: dict[str, object], identity: WorldIdentity, progress: Progress
) -> None:
    contents = {
        "settings": settings,
        "world": identity.as_text(),
        "recipe": progress.recipe.model_dump(mode="json"),
        "tally": vars(progress.tally),
    }
    FORMAT.write(path, contents, progress.arrays(), overwrite=True)


class Checkpoint:
    """An unfinished run that `job` may resume. One of another job is refused."""

    def __init__(self, path: Path, job: TrainingJob) -> None:
        self._folder = path.parent
        try:
            contents, self._tensors = FORMAT.read(path)
        except SpikeloopError as error:
            raise SpikeloopError(f"{error} Start again with --overwrite.") from None
        self._contents = contents = migrations.checkpoint_contents(contents)
        self.settings: dict[str, object] = contents["settings"]
        # A file only describes a given network. If that is not the job's, the settings differ.
        self.recipe = ResolvedRecipe.of(Recipe(**contents["recipe"]), network=job.recipe.network)

        if difference := first_difference(self.settings, self._stated_settings(job)):
            raise SpikeloopError(
                f"{self._folder} holds an unfinished run whose {difference}. Repeat its command to resume "
                "it, choose another --out, or replace it with --overwrite."
            )
        if change := migrations.checkpoint_change(contents, job.world, job.identity):
            self._refuse(change)

    def restore(self, fresh: Progress, first_window: FirstWindow) -> Progress:
        expected = fresh.arrays()
        arrays = migrations.checkpoint_arrays(self._contents, self._tensors, expected)
        if {name: each.shape for name, each in arrays.items()} != {
            name: each.shape for name, each in expected.items()
        }:
            self._refuse("state")
        if not migrations.has_same_first_window(self._contents, first_window):
            self._refuse("behaviour")
        state, best = jax.tree.unflatten(
            jax.tree.structure((fresh.state, fresh.best)), map(arrays.get, expected)
        )
        tally = Tally(**self._contents["tally"])
        if tally.outage:
            tally.outage, tally.skipped_in_a_row = None, 0
        return Progress(fresh.recipe, state, best, tally)

    def _stated_settings(self, job: TrainingJob) -> dict[str, object]:
        """What the job leaves unsaid comes from the checkpoint, so a recipe that was retuned does no harm."""
        wanted, name = job.settings, self.settings["recipe"]
        if not (name and job.recipe_name) or job.recipe_name == "default":
            del wanted["recipe"]
        asked = job.recipe
        stored = Recipe.model_validate({each: self.settings[each] for each in asked.model_dump()})
        if self.settings[migrations.EARLIER]:
            asked = migrations.recipe_then(job.world, stored, asked, job.recipe_name, job.changes)
        elif job.recipe_name and job.recipe_name in ("default", name):
            asked = stored.changed(**job.changes)
        return wanted | asked.model_dump(mode="json") | {"network": job.recipe.network}

    def _refuse(self, change: str) -> NoReturn:
        raise SpikeloopError(
            f"The world has changed since the unfinished run in {self._folder} began, in its {change}. To "
            "resume it, undo the change and repeat any options. Or choose another --out, or replace it "
            "with --overwrite."
        )
