"""Scores with chosen neurons silenced."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import Stream, checked_seed
from spikeloop.controller import Network, Source, load
from spikeloop.core.trial import Score, Trial
from spikeloop.evaluation.setup import machine_for, trials_for, world_for
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.worlds import WorldSource

EPISODES_AT_ONCE = 2048


def lesion(
    controller: Source,
    sets: Iterable[Collection[int]],
    trial: str | None = None,
    *,
    world: WorldSource | None = None,
    seed: int = 0,
    episodes: int | None = None,
) -> list[Score]:
    """For each set of neurons, the result of a trial with those silenced; of the first if none is named.

    Neurons are numbered from 0, on through the hidden layers. The keywords are as for `evaluate`.
    """
    seed, controller = checked_seed(seed), load(controller)
    neurons = sum(controller.network.hidden_sizes)
    sets = list(sets) if isinstance(sets, Iterable) else [sets]
    for each in sets:
        if not isinstance(each, Collection):
            raise SpikeloopError("Give a list of sets of neurons, as in [[3, 17], [40]].")
        for neuron in each:
            if isinstance(neuron, bool) or not (
                isinstance(neuron, int | np.integer) and 0 <= neuron < neurons
            ):
                raise SpikeloopError(f"There is no neuron {neuron!r}: they are numbered 0 to {neurons - 1}.")
    machine = machine_for(controller, world_for(controller, world))
    chosen = trials_for(controller, machine, trial or (), episodes)[0]
    cases = range(chosen.episodes)
    return score_lesions(
        TrialRunner(machine), controller.network, chosen, [(each, cases) for each in sets], seed
    )


def score_lesions(
    runner: TrialRunner,
    network: Network,
    trial: Trial,
    lesions: Sequence[tuple[Collection[int], range]],
    seed: int = 0,
) -> list[Score]:
    """Each lesion is the silenced neurons, and the numbers of the cases. Several share a run, to fill it."""
    neurons, scores = np.arange(sum(network.hidden_sizes)), []
    at_once = max(1, EPISODES_AT_ONCE // max((len(cases) for _, cases in lesions), default=1))
    for first in range(0, len(lesions), at_once):
        sets, cases = zip(*lesions[first : first + at_once], strict=True)
        counts = np.array([len(each) for each in cases])
        working = np.repeat([~np.isin(neurons, list(each)) for each in sets], counts, axis=0)
        episodes = runner.run(network, trial, Stream.TRIAL, seed, np.concatenate(cases), working)
        scores += [
            trial.score(episodes.only(slice(end - count, end)))
            for count, end in zip(counts, counts.cumsum(), strict=True)
        ]
    return scores
