from dataclasses import replace

import nir
import numpy as np
import pytest
from layer_kinds import KINDS, Lookout, untrained
from scipy.linalg import expm
from scipy.special import expit
from toys import li_layer, one_neuron, random_controller, with_memory, with_recurrence

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.controller import Recording


def exported(controller, folder):
    spikeloop.export(controller, "nir", folder / "graph.nir")
    return nir.read(folder / "graph.nir", type_check=True)


def chain(graph):
    following, name = {a: b for a, b in graph.edges if not b.startswith("recurrent")}, "input"
    while name:
        yield graph.nodes[name]
        name = following.get(name)


def simulate(graph, readings):
    """NIR's equations, solved exactly with the input held over each step."""
    nodes, about, held, output = list(chain(graph)), graph.metadata, {}, 0
    returning = {id(graph.nodes[b]): graph.nodes[a] for a, b in graph.edges if a.startswith("recurrent")}

    def approach(key, goal, tau):
        held[key] = goal + (held.get(key, 0) - goal) * np.exp(-about["dt"] / tau)
        return held[key]

    for signal in readings:
        spikes = []
        if "feedback_names" in about:
            signal = np.append(signal, np.tanh((about["action_gain"] * output + about["action_offset"]) / 2))
        for index, node in enumerate(nodes):
            if (index, "output") in held and id(node) in returning:
                signal = signal + returning[id(node)].weight @ held[index, "output"]
            if isinstance(node, nir.Affine | nir.Linear):
                signal = node.weight @ signal + getattr(node, "bias", 0)
            elif isinstance(node, nir.CubaLIF):
                current = approach((index, "synapse"), node.w_in * signal, node.tau_syn)
                signal = approach(index, node.v_leak + node.r * current, node.tau_mem)
            elif isinstance(node, nir.LIF | nir.LI):
                signal = approach(index, node.v_leak + node.r * signal, node.tau)
            if isinstance(node, nir.LIF | nir.CubaLIF):
                signal = signal > node.v_threshold
                held[index] = np.where(signal, node.v_reset, held[index])
                spikes.append(signal)
            held[index, "output"] = signal
        output = signal
        yield np.concatenate(spikes), output


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("name", ["drone", "racer"])
def test_the_graph_alone_gives_our_spikes_and_actions(name, memory, recurrent, tmp_path):
    controller = with_memory(spikeloop.load(name)) if memory else spikeloop.load(name)
    controller = with_recurrence(controller) if recurrent else controller
    graph, recording = exported(controller, tmp_path), controller.recording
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


def test_a_graph_with_memory_names_its_further_inputs_and_sums_its_banks(tmp_path):
    graph = exported(with_memory(random_controller(0, resets=("zero", "zero"))), tmp_path)
    kinds = " ".join(type(node).__name__ for node in chain(graph))
    assert kinds == "Input Affine CubaLIF Affine CubaLIF Affine LI Linear Output"
    assert list(graph.metadata["feedback_names"]) == [b"last push 0", b"last push 1"]
    assert (*graph.input_type["input"], *graph.output_type["output"]) == (5 + 2, 2)


def test_solved_together_a_synapse_and_its_membrane_have_our_gain_and_lag_by_under_half_a_step(tmp_path):
    controller = with_memory(random_controller(0, (5, 64, 2), resets=("zero",)))
    node, neurons = exported(controller, tmp_path).nodes["cuba_0"], controller.network.hidden[0].neurons
    gains, delays = [], []
    for tau_syn, tau_mem, r, w_in in zip(node.tau_syn, node.tau_mem, node.r, node.w_in, strict=True):
        # The state is the current, the membrane and the held input, which is 1 for the first step only.
        rates = np.array([[-1 / tau_syn, 0, w_in / tau_syn], [r / tau_mem, -1 / tau_mem, 0], [0, 0, 0]])
        step = expm(rates * controller.dt)
        free, first = step[:2, :2], step[:2, 2]
        over_all_steps = np.linalg.inv(np.eye(2) - free)
        gains.append((over_all_steps @ first)[1])
        delays.append((free @ over_all_steps @ over_all_steps @ first)[1] / gains[-1])
    a, d = neurons.synapse_decay(), neurons.decay()
    np.testing.assert_allclose(gains, 1 / (1 - d))
    lag = delays - (a / (1 - a) + d / (1 - d))
    assert lag.min() > 0 and lag.max() < 0.5


def test_a_membrane_exactly_on_the_threshold_fires(tmp_path):
    ((spikes, _),) = simulate(exported(one_neuron(), tmp_path), [np.ones(1)])
    assert spikes.all()


@pytest.mark.parametrize(
    ("recipe", "feature"),
    [
        ({"neuron": "alif"}, "adaptive LIF neurons"),
        (KINDS["rectifiers"], "the rectifiers"),
        (KINDS["population"], "population encoder neurons"),
        (KINDS["delta"], "delta encoder neurons"),
        (KINDS["convolution"], "a convolution"),
    ],
)
def test_other_layers_are_refused_by_name(recipe, feature, tmp_path):
    with pytest.raises(SpikeloopError, match=f"Layer 1 of this controller has {feature}.*exported to NIR"):
        exported(untrained(Lookout(), **recipe), tmp_path)
    assert not list(tmp_path.iterdir())


def test_hidden_leaky_integrators_go_only_to_a_reader_that_has_them(tmp_path):
    controller = random_controller(0, resets=("zero", "zero"))
    first, second = controller.network.hidden
    network = replace(controller.network, hidden=(li_layer(first.weight, first.bias, first.tau), second))
    controller = with_recurrence(replace(controller, network=network), 0.1)
    ours = controller.recording
    spikes = [each for each, _ in simulate(exported(controller, tmp_path), ours.readings)]
    assert ours.spikes.any()
    np.testing.assert_array_equal(spikes, ours.spikes[:, first.size :])
    again = spikeloop.import_nir(tmp_path / "graph.nir").network
    assert Recording.of(again, ours.readings).first_difference(ours) is None
    for target in ("nir-norse", "nir-snntorch"):
        with pytest.raises(SpikeloopError, match=f"Layer 1 .* leaky integrators.*{target} takes no LI node"):
            spikeloop.export(controller, target, tmp_path / target)


def test_reset_by_subtraction_is_refused_by_name(tmp_path):
    with pytest.raises(SpikeloopError, match="subtraction of lif_0"):
        exported(one_neuron("subtract"), tmp_path)
    assert not list(tmp_path.iterdir())
