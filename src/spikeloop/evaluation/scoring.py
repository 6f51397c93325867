"""A controller's results in its world's trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import Stream, checked_seed
from spikeloop.controller import Source, load
from spikeloop.core.trial import Score
from spikeloop.evaluation.setup import machine_for, trials_for, world_for
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.worlds import WorldSource, fitted
from spikeloop.worlds.racer.circuits import TrackSource


def evaluate(
    controller: Source,
    trials: str | Sequence[str] = (),
    *,
    world: WorldSource | None = None,
    seed: int = 0,
    silence: int = 0,
    episodes: int | None = None,
    perfect: bool = False,
    track: TrackSource | None = None,
    scale: float | None = None,
    **imperfections: Any,
) -> dict[str, Score]:
    """The result of each of `trials`, by name; of all the world's trials if none is named.

    `seed` draws other cases than the benchmark's. `silence` silences that many neurons, a new set in
    each episode. `world` is needed if the controller trained in a world that was passed as an object.
    The machine has the imperfections that the controller trained with, or none if `perfect`. Further
    keywords set them, as in `action_delay=0.02`.
    `track` is a circuit's file for the racer, or a folder of them.
    """
    seed, controller = checked_seed(seed), load(controller)
    world = fitted(world_for(controller, world), track, scale)
    trials = trials or ("track" if track is not None else ())
    neurons = sum(controller.network.hidden_sizes)
    if not 0 <= silence <= neurons:
        raise SpikeloopError(f"Cannot silence {silence} neurons: choose from 0 to {neurons}.")
    machine = machine_for(controller, world, perfect, imperfections)
    runner, scores = TrialRunner(machine), {}
    for trial in trials_for(controller, machine, trials, episodes):
        run = runner.episodes(controller.network, trial, Stream.TRIAL, seed, silence)
        scores[trial.name] = trial.score(run)
        if (count := len(trial.variants)) > 1:
            for number, name in zip(range(trial.episodes), trial.variants, strict=False):
                scores[f"{trial.name}: {name}"] = trial.score(run.only(np.s_[number::count]))
    return scores
