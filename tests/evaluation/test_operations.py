from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from layer_kinds import KINDS, Lookout, untrained
from toys import Slider, li_layer, lif_layer

import spikeloop
from spikeloop import Controller, Reading
from spikeloop.controller import Layer, Network, Origin, Recording
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.late_lif import LateLIF
from spikeloop.controller.neurons.rectifier import Rectifier
from spikeloop.evaluation.operation_counts import count_operations
from spikeloop.evaluation.tracing import Episode


@dataclass(frozen=True)
class Blinker(Slider):
    """Of two lamps, one is lit on every other step. The level is never 0."""

    readings = (Reading("lamps", typical=0.5, count=2), Reading("level"))

    def reset(self, key):
        return jnp.zeros(())

    def observe(self, state):
        return {"lamps": jnp.array([state % 2, 0]), "level": jnp.array(0.5)}

    def step(self, state, action, disturbance):
        return state + 1


# The first neuron follows the lamp, the second always fires, and the third never does.
WEIGHT = np.array([[2.0, 0, -1], [1, 1, 1], [0, 4, -1]])
FORGETFUL = np.full(3, 1e-3)


def counted(hidden, banks=1, feedback=False):
    readout = li_layer(np.tile([[1.0], [0], [1]], banks), np.ones(banks), np.ones(banks))
    network = Network(Blinker.readings, (hidden,), readout, Blinker.actions, feedback)
    controller = Controller(network, Blinker.dt, Recording.of(network, np.zeros((1, 3))), Origin("blinker"))
    return spikeloop.operations(controller, world=Blinker())


def test_only_inputs_and_weights_that_are_not_zero_count_and_events_only_accumulate():
    found = counted(lif_layer(WEIGHT, np.zeros(3), FORGETFUL, np.ones(3), "zero"))
    assert (found.accumulates, found.multiply_accumulates, found.dense) == (0.5 * 2 + 0.5 * 1, 2, 12)
    assert (found.activation_sparsity, found.connection_sparsity) == (0.5, 0.25)
    assert (found.membrane_updates, found.footprint_bytes) == (4, 4 * (12 + 3 * 4 + 3))
    assert found.synapse_updates == 0 and found.steps == found.episodes * 500


def test_memory_costs_its_synapses_its_further_inputs_and_its_banks():
    # The last action reaches two neurons, too weakly to change a spike. It is 0 only on the first step.
    weight = np.vstack([WEIGHT, [0, 0.1, 0.1]])
    found = counted(Layer(weight, np.zeros(3), CubaLIF(FORGETFUL, np.ones(3), "zero", FORGETFUL)), 2, True)
    assert (found.accumulates, found.dense) == (0.5 * 2 + 0.5 * 2, 18)
    assert found.multiply_accumulates == pytest.approx(2 + 2 * 499 / 500)
    assert (found.membrane_updates, found.synapse_updates) == (5, 3)
    assert found.footprint_bytes == 4 * (18 + 3 * 6 + 2 * 3)


def test_a_late_reset_to_zero_loses_every_other_step_and_its_synapses_count():
    # Each neuron is driven above its threshold on every step.
    neurons = LateLIF(FORGETFUL, np.ones(3), False, "zero", FORGETFUL)
    found = counted(Layer(0 * WEIGHT, np.full(3, 2.0), neurons))
    assert (found.accumulates, found.activation_sparsity) == (0.5 * 2, 0.5)
    assert (found.membrane_updates, found.synapse_updates, found.other_updates) == (4, 3, 0)
    assert found.footprint_bytes == 4 * (12 + 3 * 6 + 3)


def test_a_rectifiers_output_multiplies():
    found = counted(Layer(WEIGHT, np.zeros(3), Rectifier(FORGETFUL)))
    assert (found.accumulates, found.multiply_accumulates) == (0.5 * 2, 2 + 0.5 * 1)


def random_episode(network, steps, random):
    """The eye gives events, and the other readings and the actions are never 0."""
    readings = random.normal(size=(steps, network.input_count - network.feedback))
    eye = network.by_reading(readings)[1]
    eye[:] = random.integers(-1, 2, eye.shape)
    outputs = [
        (random.random((steps, layer.size)) < 0.3) * (1 if layer.neurons.spiking else 0.5)
        for layer in network.hidden
    ]
    return Episode(readings, np.hstack(outputs), random.uniform(0.1, 1, (steps, 1)), {}, None, "complete")


def one_by_one(network, episode):
    """Follows each input that is not 0 through a layer alone, and counts the neurons that it reaches."""
    counts, last = {True: 0, False: 0}, [np.zeros(size) for size in network.hidden_sizes]
    fed_back = [[0.0], *episode.actions] if network.feedback else [[]] * len(episode.actions)
    for readings, outputs, actions in zip(episode.readings, episode.outputs, fed_back, strict=False):
        first, others = network.route(np.concatenate([readings, actions]))
        signals = [first, *network.by_layer(outputs)]
        for index, (layer, signal) in enumerate(zip(network.layers, signals, strict=True)):
            whole = np.append(signal, others) if index == network.convolutions else signal
            for value, alone in zip(whole[whole != 0], np.eye(len(whole))[whole != 0], strict=True):
                counts[abs(value) == 1] += np.count_nonzero(layer.weighted(alone, layer.weight))
            if layer.recurrent is not None:
                for value, row in zip(last[index], layer.recurrent, strict=True):
                    counts[abs(value) == 1] += np.count_nonzero(value * row)
        last = signals[1:]
    return counts[True], counts[False]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_layer_costs_what_its_synapses_do_one_by_one(kind):
    network, random = untrained(Lookout(), pruned=0.2, **KINDS[kind]).network, np.random.default_rng(0)
    episodes = [random_episode(network, steps, random) for steps in (2, 5)]
    found = count_operations(network, episodes)
    expected = np.sum([one_by_one(network, each) for each in episodes], axis=0) / 7
    assert (found.accumulates, found.multiply_accumulates) == pytest.approx(expected)


def fixed_costs(**recipe):
    network = untrained(Lookout(), hidden=(6,), **recipe).network
    found = count_operations(network, [random_episode(network, 2, np.random.default_rng(0))])
    assert found.connection_sparsity == 0
    # The readout has 6 weights, and a bias, a time constant and a membrane.
    return found.dense - 6, found.footprint_bytes / 4 - 9, found.other_updates


def test_shared_weights_are_stored_once_and_padding_and_an_encoders_zeros_cost_nothing():
    assert fixed_costs(neuron="alif", recurrent=True) == (42 * 6 + 36, 42 * 6 + 36 + 6 * 8, 6)
    assert fixed_costs(encoding="population") == (504 + 504 * 6, 504 * 3 + 504 * 6 + 6 * 4, 0)
    # A kernel of 3 × 3 at strides of 2 covers 3 + 2 rows of the eye, and 2 + 3 + 2 columns.
    assert fixed_costs(conv=(3,), kernel=3, stride=2) == (
        5 * 7 * 2 * 3 + 20 * 6,
        9 * 2 * 3 + 18 * 4 + 20 * 6 + 6 * 4,
        0,
    )


@pytest.mark.slow
def test_the_shipped_drone_does_a_fraction_of_its_dense_work():
    found, drone = spikeloop.operations("drone"), spikeloop.load("drone")
    assert (found.dense, found.multiply_accumulates) == (7 * 64 + 64 * 64 + 64 * 2, pytest.approx(7 * 64))
    spikes = drone.origin.scores["standard"]["spikes_per_step"]
    assert 128 * (1 - found.activation_sparsity) == pytest.approx(spikes, rel=0.05)
    assert 2 * spikes < found.accumulates < 64 * spikes
