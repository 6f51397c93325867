from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider, li_layer, lif_layer

import spikeloop
from spikeloop import Controller, Reading
from spikeloop.controller import Layer, Network, Origin, Recording
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.rectifier import Rectifier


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


def test_a_rectifiers_output_multiplies():
    found = counted(Layer(WEIGHT, np.zeros(3), Rectifier(FORGETFUL)))
    assert (found.accumulates, found.multiply_accumulates) == (0.5 * 2, 2 + 0.5 * 1)


@pytest.mark.slow
def test_the_shipped_drone_does_a_fraction_of_its_dense_work():
    found, drone = spikeloop.operations("drone"), spikeloop.load("drone")
    assert (found.dense, found.multiply_accumulates) == (7 * 64 + 64 * 64 + 64 * 2, pytest.approx(7 * 64))
    spikes = drone.origin.scores["standard"]["spikes_per_step"]
    assert 128 * (1 - found.activation_sparsity) == pytest.approx(spikes, rel=0.05)
    assert 2 * spikes < found.accumulates < 64 * spikes
