"""How far a run has got, and the file that lets it carry on from there."""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spikeloop.archive import Format
from spikeloop.errors import SpikeloopError
from spikeloop.recipe import AUTOMATIC, Recipe
from spikeloop.training.health import MOST_SKIPPED_IN_A_ROW
from spikeloop.training.update import Learner
from spikeloop.world import World

FORMAT = Format("checkpoint", version=3)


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
    learner: Learner
    best_weights: list[Any]
    tally: Tally
    fingerprint: list[float]
    """Numbers from the first update, which stand for the world's code."""

    def keep_if_best(self, penalty: float) -> None:
        """Keep the present weights unless earlier ones had a lower penalty."""
        if penalty <= self.tally.best_penalty:
            self.best_weights = self.learner.weights
            self.tally.best_penalty, self.tally.best_update = penalty, self.tally.updates


def settings_of(world: World, recipe: Recipe, seed: int) -> dict[str, Any]:
    """What a run must share with a checkpoint to resume from it."""
    parameters = {f"parameter {name}": str(value) for name, value in world.parameters().items()}
    return {"world": world.name, "seed": seed, **recipe.model_dump(mode="json"), **parameters}


def write_checkpoint(path: Path, settings: dict[str, Any], progress: Progress) -> None:
    leaves = jax.tree.leaves((progress.learner, progress.best_weights))
    contents = {
        "settings": settings,
        "recipe": progress.recipe.model_dump(mode="json"),
        "tally": vars(progress.tally),
        "fingerprint": progress.fingerprint,
        "since": FORMAT.version,
    }
    FORMAT.write(path, contents, {str(n): np.asarray(leaf) for n, leaf in enumerate(leaves)}, overwrite=True)


def read_checkpoint(path: Path, settings: dict[str, Any]) -> tuple[Any, dict[str, np.ndarray]]:
    """What is stored, if it is of a run with these settings."""
    try:
        contents, tensors = FORMAT.read(path)
    except SpikeloopError as error:
        raise SpikeloopError(f"{error} Start again with --overwrite.") from None
    if "recipe" not in contents:
        contents = _from_version_1(contents, settings)
    # A field that is newer than the checkpoint has its default there.
    stored_settings = Recipe().model_dump(mode="json") | contents["settings"]
    if "since" not in contents:
        stored_settings = {
            name: settings[name] for name in settings if name.startswith("parameter ")
        } | stored_settings
        if stored_settings["world"] == "racer" and "cornered" in settings["conditions"]:
            stored_settings["conditions"] = {"cornered": 0.0} | stored_settings["conditions"]
            stored_settings["weights"] = {"lane": 0.0} | stored_settings["weights"]
    for name, value in settings.items():
        if (stored := stored_settings.get(name)) != value:
            stored, value = (textwrap.shorten(str(each), 60) for each in (stored, value))
            raise SpikeloopError(
                f"{path.parent} holds an unfinished run whose {name} is {stored}, not {value}. Repeat its "
                "command to resume it, choose another --out, or replace it with --overwrite."
            )
    return contents, tensors


def _from_version_1(contents: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had fewer recipe fields, and gave a world with no recipe the plain defaults."""
    plain, automatic = Recipe().model_dump(mode="json"), AUTOMATIC.model_dump(mode="json")
    stored = plain | contents["settings"]
    recipe = {name: stored[name] for name in plain}
    if settings["measure"]:
        unset = [name for name in plain if stored[name] == plain[name] and settings[name] == automatic[name]]
        stored |= {name: settings[name] for name in (*unset, "measure")}
    return contents | {"settings": stored, "recipe": recipe}


def _from_version_2(leaves: list[np.ndarray], fresh: Progress) -> list[np.ndarray]:
    """Its draws and the racer's state were other ones. All that was learned stays, and the worlds restart."""
    learned = len(jax.tree.leaves(fresh.learner._replace(loops=None)))  # type: ignore[arg-type]
    return [*leaves[:learned], *jax.tree.leaves(fresh.learner.loops), *leaves[-len(fresh.best_weights) :]]


def restore(path: Path, settings: dict[str, Any], fresh: Progress) -> Progress:
    """The stored progress, if its world behaves as that of `fresh` does."""
    contents, tensors = read_checkpoint(path, settings)
    expected, structure = jax.tree.flatten((fresh.learner, fresh.best_weights))
    leaves = [tensors[str(index)] for index in range(len(tensors))]
    if "since" not in contents:
        leaves = _from_version_2(leaves, fresh)
        contents["fingerprint"] = fresh.fingerprint
    same_shapes = [leaf.shape for leaf in leaves] == [leaf.shape for leaf in expected]
    # Loose enough for another machine's rounding.
    if not (same_shapes and np.allclose(contents["fingerprint"], fresh.fingerprint, 1e-3, equal_nan=True)):
        raise SpikeloopError(
            f"The world has changed since the unfinished run in {path.parent} began. Undo the change to "
            "resume it, choose another --out, or replace it with --overwrite."
        )
    learner, best_weights = jax.tree.unflatten(structure, leaves)
    return Progress(fresh.recipe, learner, best_weights, Tally(**contents["tally"]), contents["fingerprint"])
