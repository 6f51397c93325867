"""The loop of updates, with its validations, log and checkpoints."""

import math

import jax
import numpy as np

from spikeloop.training.checkpoint import Progress
from spikeloop.training.folder import RunStore
from spikeloop.training.health import LayerWatch
from spikeloop.training.schedule import Schedule
from spikeloop.training.step import TrainStep
from spikeloop.training.validation import Validator, total_penalty
from spikeloop.training.watcher import Watcher


def run_updates(
    progress: Progress, seed: int, step: TrainStep, validator: Validator, store: RunStore, watcher: Watcher
) -> None:
    """Move `progress` on until the recipe's updates are done, or the run has diverged."""
    recipe, tally = progress.recipe, progress.tally
    schedule, layers = Schedule(recipe, seed), LayerWatch(recipe)
    validate_at = {
        math.ceil(recipe.updates * (1 + n) / recipe.validations) for n in range(recipe.validations)
    }
    watcher.started(tally.updates, recipe.updates)
    coming = None
    while tally.updates < recipe.updates and not tally.diverged:
        state, measured = coming or step.update(schedule, step.place(progress.state), tally.updates)
        # The next update runs while Python sees to this one.
        following = tally.updates + 1
        coming = step.update(schedule, state, following) if following < recipe.updates else None
        measured = jax.tree.map(np.asarray, measured)
        tally.count(skipped=bool(measured.pop("skipped")))
        metrics = {
            "update": tally.updates,
            **jax.tree.map(_plain, measured),
            "skipped_updates": tally.skipped,
        }

        # The last sound parameters of a run that diverged may still be its best.
        validating = tally.updates in validate_at or tally.diverged
        if saving := validating or store.checkpoint_is_due(tally.updates):
            jax.block_until_ready(coming)
            progress.state = store.gathered(state)
        if validating:
            watcher.validating()
            scores = validator.validate(progress.state.parameters)
            progress.keep_if_best(total_penalty(scores))
            metrics["validation"] = {name: score.as_json() for name, score in scores.items()}
        for trouble in layers.troubles(measured["firing_rates"]):
            watcher.warned(f"At update {tally.updates}, {trouble}")
        store.log(metrics)
        if saving:
            store.checkpoint(progress)
        watcher.updated(metrics)


def _plain(value: np.ndarray) -> float | None:
    """A float32 with no spurious digits, or null where JSON has no number for it."""
    return float(str(value)) if np.isfinite(value) else None
