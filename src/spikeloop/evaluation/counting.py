"""The cost of a step, by the definitions of NeuroBench (Yik and others, Nature Communications, 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikeloop.controller import Network, Source, load
from spikeloop.controller.signals import value_count
from spikeloop.core.trial import Trial
from spikeloop.evaluation.setup import machine_for, trials_for, world_for
from spikeloop.evaluation.tracing import Episode, Tracer
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.worlds import WorldSource

BYTES_PER_NUMBER = 4
MOST_EPISODES, MOST_STEPS = 64, 5000
MOST_VALUES = 20_000_000
"""Of readings and outputs, held at once."""


@dataclass(frozen=True)
class Operations:
    """Means per step. An operation is effective if neither its input nor its weight is 0."""

    accumulates: float
    """Effective, with an input that is only ever -1, 0 or 1."""
    multiply_accumulates: float
    """Effective, with any other input."""
    dense: int
    """Effective or not."""
    membrane_updates: int
    activation_sparsity: float
    """The share of the hidden neurons' outputs that are 0."""
    connection_sparsity: float
    """The share of the weights that are 0."""
    footprint_bytes: int
    """Weights, biases, time constants, thresholds and membranes, in float32."""
    episodes: int
    steps: int
    """What the means were taken over."""


def operations(controller: Source, *, world: WorldSource | None = None) -> Operations:
    """What a step costs, over the first episodes of the world's first trial. `world` is as for `evaluate`."""
    controller = load(controller)
    machine = machine_for(controller, world_for(controller, world))
    trial = trials_for(controller, machine, (), None)[0]
    return count_operations(
        controller.network, sample_episodes(Tracer(TrialRunner(machine)), controller.network, trial)
    )


def sample_episodes(tracer: Tracer, network: Network, trial: Trial) -> list[Episode]:
    width = value_count(network.readings) + sum(network.hidden_sizes)
    steps = min(trial.steps(tracer.dt), MOST_STEPS)
    count = min(trial.episodes, MOST_EPISODES, max(1, MOST_VALUES // (steps * width)))
    return tracer.trace(network, trial, range(count), steps)


def count_operations(network: Network, episodes: Sequence[Episode]) -> Operations:
    # Unscaled, since a reading's scale folds into its weights.
    readings = np.nan_to_num(np.concatenate([each.readings for each in episodes]))
    outputs = np.nan_to_num(np.concatenate([each.outputs for each in episodes]))
    weights = [layer.weight for layer in network.layers]
    # Each reading is judged apart, so that one speed does not make a camera's events multiply.
    sources = [*network.by_reading(readings), *network.by_layer(outputs)]
    binary = np.concatenate([np.full(each.shape[1], np.isin(each, (-1, 0, 1)).all()) for each in sources])
    active = np.concatenate([(each != 0).mean(axis=0) for each in sources])
    fan_out = np.concatenate([np.count_nonzero(each, axis=1) for each in weights])
    dense, neurons = sum(each.size for each in weights), sum(layer.bias.size for layer in network.layers)
    held = sum(layer.neurons.numbers_held() for layer in network.layers)
    return Operations(
        accumulates=float(active[binary] @ fan_out[binary]),
        multiply_accumulates=float(active[~binary] @ fan_out[~binary]),
        dense=dense,
        membrane_updates=neurons,
        activation_sparsity=float((outputs == 0).mean()),
        connection_sparsity=float(1 - fan_out.sum() / dense),
        footprint_bytes=BYTES_PER_NUMBER * (dense + neurons + held),
        episodes=len(episodes),
        steps=len(outputs),
    )
