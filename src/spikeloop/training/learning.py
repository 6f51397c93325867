"""The loop of updates, with its validations, log and checkpoints."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from spikeloop.training.checkpoint import Progress
from spikeloop.training.folder import RunFolder
from spikeloop.training.health import layer_troubles
from spikeloop.training.judge import Judge, total_penalty
from spikeloop.training.update import Learner
from spikeloop.watcher import Watcher

CHECKPOINT_SECONDS = 2.0


def learn(
    step: Callable[[Learner, int], tuple[Learner, dict[str, Any]]],
    progress: Progress,
    judge: Judge,
    folder: RunFolder | None,
    watcher: Watcher,
) -> None:
    """Move `progress` on until the recipe's updates are done, or the run has diverged."""
    recipe = progress.recipe
    validate_at = {
        math.ceil(recipe.updates * (1 + n) / recipe.validations) for n in range(recipe.validations)
    }
    tally, warned, saved_at = progress.tally, set[str](), time.monotonic()
    while tally.updates < recipe.updates and not tally.diverged:
        progress.learner, measured = step(progress.learner, tally.updates)
        measured = jax.device_get(measured)
        tally.count(skipped=bool(measured.pop("skipped")))
        metrics = {
            "update": tally.updates,
            **jax.tree.map(_plain, measured),
            "skipped_updates": tally.skipped,
        }

        # The last sound weights of a run that diverged may still be its best.
        if tally.updates in validate_at or tally.diverged:
            watcher.validating()
            scores = judge.validate(progress.learner.weights)
            progress.keep_if_best(total_penalty(scores))
            metrics["validation"] = {name: score.as_json() for name, score in scores.items()}
        for trouble in sorted(set(layer_troubles(measured["firing_rates"], recipe.neuron == "lif")) - warned):
            warned.add(trouble)
            watcher.warned(f"At update {tally.updates}, {trouble}")
        if folder:
            folder.log(metrics)
            if "validation" in metrics or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                folder.checkpoint(progress)
                saved_at = time.monotonic()
        watcher.updated(metrics)


def _plain(value: np.ndarray) -> float | None:
    """A float32 with no spurious digits, or null where JSON has no number for it."""
    return float(str(value)) if np.isfinite(value) else None
