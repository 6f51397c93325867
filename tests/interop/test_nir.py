import nir
import numpy as np
import pytest
from scipy.special import expit
from toys import one_neuron

import spikeloop
from spikeloop import SpikeloopError


def exported(controller, folder):
    spikeloop.export(controller, "nir", folder / "graph.nir")
    return nir.read(folder / "graph.nir", type_check=True)


def chain(graph):
    following, name = dict(graph.edges), "input"
    while name:
        yield graph.nodes[name]
        name = following.get(name)


def simulate(graph, readings):
    """NIR's equations, solved exactly with the input held over each step."""
    nodes, membranes = list(chain(graph)), {}
    for signal in readings:
        spikes = []
        for index, node in enumerate(nodes):
            if isinstance(node, nir.Affine):
                signal = node.weight @ signal + node.bias
            elif isinstance(node, nir.LIF | nir.LI):
                goal = node.v_leak + node.r * signal
                signal = goal + (membranes.get(index, 0) - goal) * np.exp(-graph.metadata["dt"] / node.tau)
                membranes[index] = signal
                if isinstance(node, nir.LIF):
                    signal = signal > node.v_threshold
                    membranes[index] = np.where(signal, node.v_reset, membranes[index])
                    spikes.append(signal)
        yield np.concatenate(spikes), signal


@pytest.mark.parametrize("name", ["drone", "racer"])
def test_the_graph_alone_gives_our_spikes_and_actions(name, tmp_path):
    graph, recording = exported(name, tmp_path), spikeloop.load(name).recording
    spikes, readout = map(np.array, zip(*simulate(graph, recording.readings), strict=True))
    assert spikes.any()
    np.testing.assert_array_equal(spikes, recording.spikes)
    low, high, gain, offset = (graph.metadata[f"action_{key}"] for key in ("low", "high", "gain", "offset"))
    np.testing.assert_allclose(
        low + (high - low) * expit(gain * readout + offset), recording.actions, atol=1e-9
    )


def test_the_graph_is_a_chain_in_seconds_with_named_signals(tmp_path):
    graph = exported("drone", tmp_path)
    nodes = list(chain(graph))
    assert " ".join(type(node).__name__ for node in nodes) == "Input Affine LIF Affine LIF Affine LI Output"
    assert [nodes[index].tau[0] for index in (2, 4, 6)] == pytest.approx([0.03, 0.03, 0.05])
    assert (graph.metadata["reading_names"][6], graph.metadata["reading_units"][6]) == (b"spin", b"rad/s")


def test_a_membrane_exactly_on_the_threshold_fires(tmp_path):
    ((spikes, _),) = simulate(exported(one_neuron(), tmp_path), [np.ones(1)])
    assert spikes.all()


def test_reset_by_subtraction_is_refused_by_name(tmp_path):
    with pytest.raises(SpikeloopError, match="subtraction of lif_0"):
        exported(one_neuron("subtract"), tmp_path)
    assert not list(tmp_path.iterdir())
