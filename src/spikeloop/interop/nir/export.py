"""The Neuromorphic Intermediate Representation, encoded for the way in which each reader steps it.

NIR is in continuous time, τ·dv/dt = (v_leak − v) + r·I. A reader turns that into v ← d·v + (1 − d)·r·I, with
d = exp(−step/τ) if it solves exactly and d = 1 − step/τ by Euler. Our neurons are v ← d·v + I.
"""

import io
from itertools import pairwise
from typing import NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Layer, Recording
from spikeloop.controller.signals import value_names
from spikeloop.interop.nir.chain import layers_of, network_of
from spikeloop.interop.nir.graph import read_graph
from spikeloop.interop.nir.stepping import stepping_of


class Encoding(NamedTuple):
    euler: bool = False
    step: float | None = None
    """The reader's own, if it cannot be told the controller's."""
    ignores_r: bool = False
    one_threshold: bool = False
    """Whether all neurons of a layer must share one."""


ENCODINGS = {
    "nir": Encoding(),
    "nir-norse": Encoding(euler=True, ignores_r=True),
    "nir-snntorch": Encoding(euler=True, step=1e-4, one_threshold=True),
}


def nir_bytes(controller: Controller, target: str) -> bytes:
    """The file, once it has been read back and has given the same spikes."""
    network, encoding = controller.network, ENCODINGS[target]
    nodes: dict[str, nir.NIRNode] = {"input": nir.Input(np.array([network.typical_sizes.size]))}
    makers = network.forms_in(NODES, to_be="exported to NIR")
    for index, (layer, weight, make) in enumerate(
        zip(network.layers, network.weights_for_si, makers, strict=True)
    ):
        name = "readout" if layer is network.readout else f"{layer.neurons.kind}_{index}"
        neurons, factor = make(name, layer, encoding, encoding.step or controller.dt)
        nodes[f"affine_{index}"] = nir.Affine(np.ascontiguousarray((weight * factor).T), layer.bias * factor)
        nodes[name] = neurons
    nodes["output"] = nir.Output(np.array([len(network.actions)]))
    file = io.BytesIO()
    nir.write(file, nir.NIRGraph(nodes, list(pairwise(nodes)), metadata=_metadata(controller, encoding)))
    _check_read_back(controller, file)
    return file.getvalue()


def _li(name: str, layer: Layer, encoding: Encoding, step: float) -> tuple[nir.NIRNode, np.ndarray]:
    tau = layer.tau.astype(float)
    leak, ones = -np.expm1(-1 / tau), np.ones(layer.size)
    r, factor = (ones, 1 / leak) if encoding.ignores_r else (1 / leak, ones)
    return nir.LI(tau=step / leak if encoding.euler else tau * step, r=r, v_leak=np.zeros(layer.size)), factor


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


NODES = {"li": _li, "lif": _lif}
"""For each neuron model that NIR can hold: its node, and what the weights before it are multiplied by."""


def _metadata(controller: Controller, encoding: Encoding) -> dict[str, object]:
    network = controller.network
    low, high, gain, offset = network.action_map
    exact = "exact, with the input held over each step of dt seconds"
    return {
        "world": controller.origin.world,
        "dt": controller.dt,
        "discretisation": "euler, with one step of solver_dt for each of dt" if encoding.euler else exact,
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
    }


def _check_read_back(controller: Controller, file: io.BytesIO) -> None:
    network, graph = controller.network, read_graph(file, "The export", type_check=True)
    again = network_of(layers_of(graph, stepping_of(graph)), network.readings, network.actions)
    ours, theirs = (Recording.of(each, controller.recording.readings) for each in (network, again))
    if (step := ours.first_difference(theirs)) is not None:
        raise SpikeloopError(f"Read back, the graph departs from the controller at step {step}.")
