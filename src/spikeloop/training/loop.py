"""The loop of updates, with its validations, log and checkpoints."""

import math

import jax
import numpy as np

from spikeloop._util.json_values import json_ready
from spikeloop.training.checkpoint import Progress
from spikeloop.training.folder import RunStore
from spikeloop.training.health import LayerWatch
from spikeloop.training.job import TrainingJob
from spikeloop.training.schedule import Schedule
from spikeloop.training.step import TrainStep
from spikeloop.training.validation import Validator, total_penalty
from spikeloop.training.watcher import Watcher


def run_updates(
    progress: Progress,
    job: TrainingJob,
    step: TrainStep,
    validator: Validator,
    store: RunStore,
    watcher: Watcher,
) -> None:
    """Move `progress` on until the recipe's updates are done, or the run has diverged."""
    recipe, tally = progress.recipe, progress.tally
    schedule, layers = Schedule(recipe, job.seed), LayerWatch(job.world, recipe)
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
        tally.count(skipped=bool(measured.pop("skipped")))
        # By way of its text, a float32 gets no spurious digits.
        measured = jax.tree.map(lambda value: float(str(np.asarray(value))), measured)
        metrics = {
            "update": tally.updates,
            **json_ready(measured),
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
