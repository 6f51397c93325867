"""The loop of updates, with its validations, log and checkpoints."""

import math
from functools import cache

import jax
import numpy as np

from spikeloop._util.json_values import json_ready
from spikeloop.core.simulated_world import reward_threshold_of
from spikeloop.training.checkpoint import Progress
from spikeloop.training.folder import RunStore
from spikeloop.training.health import FaultWatch, LayerWatch
from spikeloop.training.job import TrainingJob
from spikeloop.training.parameters import initial_parameters
from spikeloop.training.schedule import Schedule
from spikeloop.training.step import TrainStep
from spikeloop.training.stopping import has_levelled_out, may_end_early, shortened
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
    """Move `progress` on until the recipe's updates are done, or the run has levelled out or diverged."""
    recipe, tally = progress.recipe, progress.tally
    schedule = Schedule(shortened(recipe, tally.held_until), job.seed)
    layers, faults = LayerWatch(job.world, recipe), FaultWatch(job.world)
    validate_at = {
        math.ceil(recipe.updates * (1 + n) / recipe.validations) for n in range(recipe.validations)
    }

    @cache
    def untrained_penalty() -> float:
        return total_penalty(validator.validate(initial_parameters(job.world, recipe, job.seed)))

    def is_level() -> bool:
        penalties, threshold = [each for _, each in tally.validations], reward_threshold_of(job.world)
        solved = threshold is not None and -tally.best_penalty >= threshold
        return has_levelled_out(penalties, untrained_penalty(), recipe.patience, solved)

    watcher.started(tally.updates, schedule.recipe.updates)
    coming = None
    while tally.updates < (total := schedule.recipe.updates) and not tally.diverged:
        state, measured = coming or step.update(schedule, step.place(progress.state), tally.updates)
        # The next update runs while Python sees to this one.
        following = tally.updates + 1
        coming = step.update(schedule, state, following) if following < total else None
        tally.count(skipped=bool(measured.pop("skipped")))
        tally.outage = faults.outage if tally.diverged else None
        measured = jax.tree.map(_plain, measured)
        metrics = {
            "update": tally.updates,
            **json_ready(measured),
            "skipped_updates": tally.skipped,
        }

        # The last sound parameters of a run that diverged may still be its best.
        validating = tally.updates in validate_at or tally.updates == total or tally.diverged
        if saving := validating or store.checkpoint_is_due(tally.updates):
            jax.block_until_ready(coming)
            progress.state = store.gathered(state)
        if validating:
            watcher.validating()
            scores = validator.validate(progress.state.parameters)
            progress.keep_if_best(total_penalty(scores))
            metrics["validation"] = {name: score.as_json() for name, score in scores.items()}
            if not tally.held_until and may_end_early(recipe, tally.updates) and is_level():
                # The next update has already run with the whole learning rate.
                tally.held_until = tally.updates + 1
                schedule = Schedule(shortened(recipe, tally.held_until), job.seed)
                watcher.shortened(schedule.recipe.updates)
        for trouble in (*layers.troubles(measured["firing_rates"]), *faults.troubles()):
            watcher.warned(f"At update {tally.updates}, {trouble}")
        store.log(metrics)
        if saving:
            store.checkpoint(progress)
        watcher.updated(metrics)
    step.finish(progress.state)


def _plain(value: jax.Array) -> float:
    number = np.asarray(value)
    # By way of its text, a float32 gets no spurious digits.
    return int(number) if number.dtype.kind == "i" else float(str(number))
