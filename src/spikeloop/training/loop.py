"""The loop of updates, with its validations, log and checkpoints."""

import math
import time
from typing import Any

import jax
import numpy as np

from spikeloop.training.autotune import Prepared
from spikeloop.training.checkpoint import Progress
from spikeloop.training.devices import gathered
from spikeloop.training.folder import RunFolder
from spikeloop.training.health import LayerWatch
from spikeloop.training.schedule import Schedule
from spikeloop.training.validation import total_penalty
from spikeloop.training.watcher import Watcher

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_UPDATES = 50
"""In a cluster, whose processes must agree on when."""


def learn(
    prepared: Prepared,
    seed: int,
    progress: Progress,
    folder: RunFolder | None,
    watcher: Watcher,
    together: bool,
) -> None:
    """Move `progress` on until the recipe's updates are done, or the run has diverged.

    `together` is whether other processes take part.
    """
    recipe, updater, tally = progress.recipe, prepared.updater, progress.tally
    schedule, layers, saved_at = Schedule(recipe, seed), LayerWatch(recipe), time.monotonic()
    validate_at = {
        math.ceil(recipe.updates * (1 + n) / recipe.validations) for n in range(recipe.validations)
    }
    coming: Any = None
    while tally.updates < recipe.updates and not tally.diverged:
        learner, measured = coming or updater.update(schedule, updater.place(progress.learner), tally.updates)
        # The next update runs while Python sees to this one.
        following = tally.updates + 1
        coming = updater.update(schedule, learner, following) if following < recipe.updates else None
        measured = jax.tree.map(np.asarray, measured)
        tally.count(skipped=bool(measured.pop("skipped")))
        metrics = {
            "update": tally.updates,
            **jax.tree.map(_plain, measured),
            "skipped_updates": tally.skipped,
        }

        # The last sound weights of a run that diverged may still be its best.
        validating = tally.updates in validate_at or tally.diverged
        due = (
            not tally.updates % CHECKPOINT_UPDATES
            if together
            else time.monotonic() - saved_at > CHECKPOINT_SECONDS
        )
        if validating or due:
            jax.block_until_ready(coming)
            progress.learner, saved_at = gathered(learner), time.monotonic()
        if validating:
            watcher.validating()
            scores = prepared.bench.result().judge.validate(progress.learner.weights)
            progress.keep_if_best(total_penalty(scores))
            metrics["validation"] = {name: score.as_json() for name, score in scores.items()}
        for trouble in layers.troubles(measured["firing_rates"]):
            watcher.warned(f"At update {tally.updates}, {trouble}")
        if folder:
            folder.log(metrics)
            if validating or due:
                folder.checkpoint(progress)
        watcher.updated(metrics)


def _plain(value: np.ndarray) -> float | None:
    """A float32 with no spurious digits, or null where JSON has no number for it."""
    return float(str(value)) if np.isfinite(value) else None
