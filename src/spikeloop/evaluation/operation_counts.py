"""The cost of a step, by the definitions of NeuroBench (Yik and others, Nature Communications, 2025)."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from spikeloop.controller import Controller, Network, Source
from spikeloop.controller.signals import value_count
from spikeloop.core.trial import Trial
from spikeloop.core.world import World
from spikeloop.evaluation.setup import Setup
from spikeloop.evaluation.synapses import outgoing, synapse_count, weight_count
from spikeloop.evaluation.tracing import Episode, EpisodeRecorder
from spikeloop.worlds import WorldSource

BYTES_PER_NUMBER = 4
MOST_EPISODES, MOST_STEPS = 64, 5000
MOST_VALUES = 20_000_000
"""The most readings and outputs that are held at once."""


@dataclass(frozen=True)
class Operations:
    """Means per step. An operation is effective if neither its input nor its weight is 0.

    Attributes:
        accumulates: Effective operations whose input is only ever -1, 0 or 1.
        multiply_accumulates: Effective operations with any other input.
        dense: All operations, effective or not.
        membrane_updates: One for each neuron, in every bank of the readout too.
        synapse_updates: One for each neuron that has a synaptic current.
        other_updates: One for each further value of a neuron's state, such as an adaptive threshold.
        activation_sparsity: The share of the hidden neurons' outputs that are 0.
        connection_sparsity: The share of the weights that are 0.
        footprint_bytes: The weights, and each neuron's bias, parameters and state, in float32.
        episodes: How many episodes the means were taken over.
        steps: How many steps those had in all.
    """

    accumulates: float
    multiply_accumulates: float
    dense: int
    membrane_updates: int
    synapse_updates: int
    other_updates: int
    activation_sparsity: float
    connection_sparsity: float
    footprint_bytes: int
    episodes: int
    steps: int


def operations(controller: Source, *, world: WorldSource | None = None) -> Operations:
    """Count what a step costs, over the first episodes of the world's first trial.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
    """
    setup = Setup.of(controller, world)
    network = setup.controller.network
    return count_operations(network, sample_episodes(setup.episode_recorder, network, setup.trials()[0]))


class OperationCounter:
    """`operations` for many controllers of one world, which share their compiled programs."""

    def __init__(self, world: World) -> None:
        self._world, self._lock = world, threading.Lock()
        self._shared: dict[Hashable, tuple[EpisodeRecorder, Trial]] = {}

    def count(self, controller: Controller) -> Operations:
        setup, network = Setup.of(controller, self._world), controller.network
        key = str(setup.imperfections.present()), network.readings
        with self._lock:
            if key not in self._shared:
                self._shared[key] = setup.episode_recorder, setup.trials()[0]
        episode_recorder, trial = self._shared[key]
        return count_operations(network, sample_episodes(episode_recorder, network, trial))


def sample_episodes(episode_recorder: EpisodeRecorder, network: Network, trial: Trial) -> list[Episode]:
    width = value_count(network.readings) + sum(network.hidden_sizes)
    steps = min(trial.steps(episode_recorder.dt), MOST_STEPS)
    count = min(trial.episodes, MOST_EPISODES, max(1, MOST_VALUES // (steps * width)))
    return episode_recorder.trace(network, trial, range(count), steps)


def count_operations(network: Network, episodes: Sequence[Episode]) -> Operations:
    # The readings stay unscaled, since a reading's scale folds into its weights.
    readings = np.nan_to_num(np.concatenate([each.readings for each in episodes]))
    outputs = np.nan_to_num(np.concatenate([each.outputs for each in episodes]))
    fed_back = (
        [np.concatenate([_last_actions(network, each) for each in episodes])] if network.feedback else []
    )
    # Each reading is judged apart, so that one speed does not make a camera's events multiply.
    sources = [*network.by_reading(readings), *fed_back, *network.by_layer(outputs)]
    binary = np.concatenate([np.full(each.shape[1], np.isin(each, (-1, 0, 1)).all()) for each in sources])
    active = np.concatenate([(each != 0).mean(axis=0) for each in sources])
    from_inputs, onward, recurrent = outgoing(network, power=0)
    effective = active * np.concatenate([from_inputs, onward])
    # An episode's last output is never fed back.
    returning = sum(np.count_nonzero(np.nan_to_num(each.outputs[:-1]), axis=0) for each in episodes)
    effective[network.input_count :] += recurrent * returning / len(outputs)

    layers = network.layers
    weights = sum(map(weight_count, layers))
    matrices = [each for layer in layers for each in (layer.weight, layer.recurrent) if each is not None]
    states = [(name, layer.size) for layer in layers for name in layer.rest()]
    parameters = sum(layer.size * (1 + len(layer.neurons.parameters())) for layer in layers)
    return Operations(
        accumulates=float(effective[binary].sum()),
        multiply_accumulates=float(effective[~binary].sum()),
        dense=sum(map(synapse_count, layers)),
        membrane_updates=sum(layer.size for layer in layers),
        synapse_updates=sum(size for name, size in states if name == "synapse"),
        other_updates=sum(size for name, size in states if name not in ("membrane", "synapse", "output")),
        activation_sparsity=float((outputs == 0).mean()),
        connection_sparsity=float(1 - sum(map(np.count_nonzero, matrices)) / weights),
        footprint_bytes=BYTES_PER_NUMBER * (weights + parameters + sum(size for _, size in states)),
        episodes=len(episodes),
        steps=len(outputs),
    )


def _last_actions(network: Network, episode: Episode) -> np.ndarray:
    """What is fed back on each step, from −1 to 1."""
    low, high = network.action_map[:2]
    last = np.vstack([[action.resting for action in network.actions], episode.actions[:-1]])
    return np.nan_to_num(2 * (last - low) / (high - low) - 1)
