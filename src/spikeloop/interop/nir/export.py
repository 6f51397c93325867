"""The Neuromorphic Intermediate Representation, encoded for the way in which each reader steps it.

NIR is in continuous time, τ·dv/dt = (v_leak − v) + r·I. A reader turns that into v ← d·v + (1 − d)·r·I, with
d = exp(−step/τ) if it solves exactly and d = 1 − step/τ by Euler. Our neurons are v ← d·v + I.
A synapse, τ·dI/dt = w_in·x − I, is stepped in the same way, before the membrane that it charges.
Recurrence is a cycle through a Linear node, which carries the output of the step before.
"""

import io
from itertools import pairwise
from typing import NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Layer, Network, Recording
from spikeloop.controller.signals import value_names
from spikeloop.interop.nir.chain import bank_sum, network_of, stack_of
from spikeloop.interop.nir.graph import read_graph
from spikeloop.interop.nir.stepping import stepping_of


class Encoding(NamedTuple):
    euler: bool = False
    step: float | None = None
    """The reader's own, if it cannot be told the controller's."""
    ignores_r: bool = False
    one_threshold: bool = False
    """Whether all neurons of a layer must share one."""
    ignores_w_in: bool = False
    """Whether a synapse adds its input whole, so that `w_in` must make up for the synapse's leak."""
    lacks_li: bool = False
    """Whether the reader has no LI node. The user can step a plain readout, and nothing else, without it."""
    misreads_short_cycles: bool = False
    """snnTorch rewires a cycle of two nodes so that the input passes through the recurrent weights."""

    def tau(self, steps: np.ndarray, step: float) -> np.ndarray:
        """The time constants in seconds with which the reader leaks as we do."""
        return step / _leak(steps) if self.euler else steps.astype(float) * step


ENCODINGS = {
    "nir": Encoding(),
    "nir-norse": Encoding(euler=True, ignores_r=True, lacks_li=True),
    "nir-snntorch": Encoding(
        euler=True,
        step=1e-4,
        one_threshold=True,
        ignores_w_in=True,
        lacks_li=True,
        misreads_short_cycles=True,
    ),
}


def nir_bytes(controller: Controller, target: str) -> bytes:
    """The file, once it has been read back and has given the same spikes."""
    network, encoding = controller.network, ENCODINGS[target]
    nodes: dict[str, nir.NIRNode] = {"input": nir.Input(np.array([network.input_count]))}
    cycles: dict[str, nir.NIRNode] = {}
    edges: list[tuple[str, str]] = []
    makers = network.forms_in(NODES, "exported to NIR", ["recurrence"])
    if encoding.lacks_li:
        _require_only_a_plain_readout_of_li(network, target)
    for index, (layer, weight, make) in enumerate(
        zip(network.layers, network.weights_for_si, makers, strict=True)
    ):
        name = "readout" if layer is network.readout else f"{layer.neurons.kind}_{index}"
        neurons, factor = make(name, layer, encoding, encoding.step or controller.dt)
        nodes[f"affine_{index}"] = nir.Affine(_matrix(weight, factor), layer.bias * factor)
        nodes[name] = neurons
        if layer.recurrent is not None:
            cycle = {f"recurrent_{index}": nir.Linear(_matrix(layer.recurrent, factor))}
            if encoding.misreads_short_cycles:
                cycle[f"identity_{index}"] = nir.Linear(np.eye(layer.size))
            cycles |= cycle
            edges += pairwise([name, *cycle, name])
    if network.banks > 1:
        nodes["sum"] = nir.Linear(bank_sum(len(network.actions), network.banks))
    nodes["output"] = nir.Output(np.array([len(network.actions)]))
    # Norse follows the edges in order and returns the last node that it reaches, so the chain's come last.
    edges += pairwise(nodes)
    file = io.BytesIO()
    nir.write(file, nir.NIRGraph(nodes | cycles, edges, metadata=_metadata(controller, encoding)))
    _check_read_back(controller, file)
    return file.getvalue()


def _require_only_a_plain_readout_of_li(network: Network, target: str) -> None:
    for number, layer in enumerate(network.layers, start=1):
        if layer.neurons.kind == "li" and (layer is not network.readout or layer.recurrent is not None):
            raise SpikeloopError(
                f"Layer {number} of this controller has hidden or recurrent leaky integrators, and the "
                f"reader of {target} takes no LI node. Export it with --to nir."
            )


def _matrix(weight: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """NIR has a row for each neuron."""
    return np.ascontiguousarray((weight * factor).T)


def _leak(steps: np.ndarray) -> np.ndarray:
    """1 − d, for these time constants."""
    return -np.expm1(-1 / steps.astype(float))


def _li(name: str, layer: Layer, encoding: Encoding, step: float) -> tuple[nir.NIRNode, np.ndarray]:
    leak, ones = _leak(layer.tau), np.ones(layer.size)
    r, factor = (ones, 1 / leak) if encoding.ignores_r else (1 / leak, ones)
    return nir.LI(tau=encoding.tau(layer.tau, step), r=r, v_leak=np.zeros(layer.size)), factor


def _lif(name: str, layer: Layer, encoding: Encoding, step: float) -> tuple[nir.NIRNode, np.ndarray]:
    leaky, factor = _li(name, layer, encoding, step)
    if layer.neurons.options()["reset"] != "zero":
        raise SpikeloopError(f"NIR cannot express the reset by subtraction of {name}: it resets to a value.")
    threshold = layer.threshold
    if encoding.one_threshold and np.ptp(threshold):
        if (threshold <= 0).any():
            raise SpikeloopError(
                f"snnTorch needs one threshold for all of {name}, and some are not positive."
            )
        factor, threshold = factor / threshold, np.ones(layer.size)
    # NIR fires above the threshold and we fire on it. A float32 step below holds in either precision.
    single = threshold.astype(np.float32)
    below = np.where(single == threshold, np.nextafter(single, -np.inf), np.nextafter(threshold, -np.inf))
    return nir.LIF(leaky.tau, leaky.r, leaky.v_leak, v_threshold=below, v_reset=np.zeros(layer.size)), factor


def _cuba(name: str, layer: Layer, encoding: Encoding, step: float) -> tuple[nir.NIRNode, np.ndarray]:
    lif, factor = _lif(name, layer, encoding, step)
    steps = layer.neurons.parameters()["synapse_tau"]
    w_in = 1 / _leak(steps) if encoding.ignores_w_in else np.ones(layer.size)
    tau_syn = encoding.tau(steps, step)
    return nir.CubaLIF(tau_syn, lif.tau, lif.r, lif.v_leak, lif.v_threshold, lif.v_reset, w_in), factor / w_in


NODES = {"li": _li, "lif": _lif, "cuba": _cuba}
"""For each neuron model that NIR can hold: its node, and what the weights before it are multiplied by."""


def _metadata(controller: Controller, encoding: Encoding) -> dict[str, object]:
    network = controller.network
    low, high, gain, offset = network.action_map
    exact = "exact, with the input held over each step of dt seconds"
    method = "euler, with one step of solver_dt for each of dt" if encoding.euler else exact
    if any(layer.neurons.kind == "cuba" for layer in network.hidden):
        method += "; a synapse is stepped first, and its new current is the membrane's input for that step"
    if any(layer.recurrent is not None for layer in network.layers):
        method += "; a cycle carries the output of the step before, at first 0"
    feedback = {
        "feedback_names": [f"last {each.name}" for each in network.actions],
        "feedback_map": "tanh((gain * output + offset) / 2), with the output of the step before, at first 0",
    }
    return {
        "world": controller.origin.world,
        "dt": controller.dt,
        "discretisation": method,
        "solver_dt": encoding.step or controller.dt,
        "reading_names": value_names(network.readings),
        "reading_units": [each.unit for each in network.readings for _ in range(each.count)],
        "reading_typical": network.typical_sizes,
        "action_names": [each.name for each in network.actions],
        "action_units": [each.unit for each in network.actions],
        "action_map": "low + (high - low) * sigmoid(gain * output + offset)",
        "action_low": low,
        "action_high": high,
        "action_gain": gain,
        "action_offset": offset,
    } | (feedback if network.feedback else {})


def _check_read_back(controller: Controller, file: io.BytesIO) -> None:
    network, graph = controller.network, read_graph(file, "The export", type_check=True)
    again = network_of(stack_of(graph, stepping_of(graph)), network.readings, network.actions)
    readings = controller.network.limited(controller.recording.readings)
    ours, theirs = (Recording.of(each, readings) for each in (network, again))
    if (step := ours.first_difference(theirs)) is not None:
        raise SpikeloopError(f"Read back, the graph departs from the controller at step {step}.")
