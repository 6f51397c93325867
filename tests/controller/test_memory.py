"""Synaptic currents, the fed-back action and the readout's banks."""

import jax
import numpy as np
import pytest
from toys import li_layer, random_controller, with_memory

import spikeloop
from spikeloop import Action, Reading
from spikeloop.controller import Layer, Network, Recording
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.pilot import Pilot
from spikeloop.core.rollout import at_rest, network_step

ONE = np.ones(1)


def one_neuron(weights, threshold, readout, feedback=False):
    neuron = Layer(
        np.array(weights, float)[:, None], 0 * ONE, CubaLIF(1e-3 * ONE, threshold * ONE, "zero", 5 * ONE)
    )
    action = Action("push", "N", 2.0, 6.0, gain=-2.0, offset=0.5)
    return Pilot(Network((Reading("x"),), (neuron,), readout, (action,), feedback))


def test_a_synapse_follows_a_step_with_its_time_constant():
    pilot = one_neuron([1], 9, li_layer(np.zeros((1, 1)), 0 * ONE, ONE))
    for step in range(1, 20):
        pilot.step([3.0])
        assert pilot.states[0]["synapse"] == pytest.approx(3 * (1 - np.exp(-step / 5)))


def test_the_first_layer_reads_the_last_action_from_the_resting_one_on():
    pilot = one_neuron([0, 1], 9, li_layer(np.zeros((1, 1)), 0.1 * ONE, 9 * ONE), feedback=True)
    last, synapse, decay = Action("push", "N", 2.0, 6.0, offset=0.5).resting, 0.0, np.exp(-1 / 5)
    for _ in range(10):
        synapse = decay * synapse + (1 - decay) * (last - 4) / 2
        (last,) = pilot.step([7.0])
        assert pilot.states[0]["synapse"] == pytest.approx(synapse)


def test_a_slow_bank_integrates_beside_a_fast_one():
    pilot = one_neuron([0], 9, li_layer(np.zeros((1, 2)), np.array([0.3, -0.01]), np.array([1e-3, 1e9])))
    for step in range(1, 50):
        assert pilot.step([0.0]) == pytest.approx(2 + 4 / (1 + np.exp(2 * (0.3 - 0.01 * step) - 0.5)))


@pytest.mark.parametrize("seed", range(2))
def test_jax_and_the_saved_file_follow_the_pilot(seed, float64, tmp_path):
    controller = with_memory(random_controller(seed, scale=3.0), seed)
    network, recording = controller.network, controller.recording
    assert 0.02 < recording.spikes.mean() < 0.9
    _, activity = jax.lax.scan(
        lambda neurons, row: network_step(network, neurons, row),
        at_rest(network, None).neurons,
        recording.readings,
    )
    in_jax = Recording(recording.readings, np.hstack(activity.outputs), np.asarray(activity.action))
    assert recording.first_difference(in_jax) is None
    spikeloop.save(controller, tmp_path / "memory.safetensors")
    spikeloop.load(tmp_path / "memory.safetensors").self_test()
