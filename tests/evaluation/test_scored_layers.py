"""Scoring and lesions, for every kind of layer."""

from dataclasses import replace

import numpy as np
import pytest
from layer_kinds import Lookout, of_kind

import spikeloop
from spikeloop import Reading, SpikeloopError


def cut_off(controller, neurons):
    """With no weight from these neurons of the last two hidden layers, which must be dense."""
    network = controller.network
    *_, first, second = network.by_layer(~np.isin(np.arange(sum(network.hidden_sizes)), neurons)[None])

    def cut(layer, inputs, own):
        recurrent = None if layer.recurrent is None else layer.recurrent * np.transpose(own)
        return replace(layer, weight=layer.weight * np.transpose(inputs), recurrent=recurrent)

    *early, one, two = network.hidden
    hidden = *early, cut(one, 1, first), cut(two, first, second)
    return replace(
        controller, network=replace(network, hidden=hidden, readout=cut(network.readout, second, 1))
    )


@pytest.mark.parametrize("kind", ["convolution", "own"])
def test_to_silence_a_neuron_is_to_cut_all_of_its_synapses(kind):
    controller = of_kind(Lookout(), kind)
    neurons = sum(controller.network.hidden_sizes) - np.array([1, 4, 8, 9, 15])
    intact, silenced = spikeloop.lesion(controller, [[], neurons], world=Lookout(), episodes=2)
    (cut,) = spikeloop.lesion(cut_off(controller, neurons), [[]], world=Lookout(), episodes=2)
    assert silenced.penalty == pytest.approx(cut.penalty, rel=1e-6)
    assert silenced.penalty != pytest.approx(intact.penalty, rel=1e-3)


def test_a_convolution_is_refused_an_image_of_another_shape():
    class Turned(Lookout):
        readings = (Lookout.readings[0], Reading("eye", shape=(5, 4, 2)), Lookout.readings[2])

    with pytest.raises(SpikeloopError, match=r"shape of 'eye': the controller has \(4, 5, 2\)"):
        spikeloop.evaluate(of_kind(Lookout(), "convolution"), world=Turned())
