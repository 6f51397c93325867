"""The Neuromorphic Intermediate Representation, in its plain encoding.

NIR is in continuous time, τ·dv/dt = (v_leak − v) + r·I. With the input held over a step, its exact solution
is v ← d·v + (1 − d)·r·I, where d = exp(−dt/τ). So r = 1/(1 − d) gives our neurons.
"""

import io
from itertools import pairwise

import nir
import numpy as np

from spikeloop.controller import Controller, Layer, SpikingLayer
from spikeloop.errors import SpikeloopError
from spikeloop.signals import value_names


def nir_bytes(controller: Controller) -> bytes:
    network = controller.network
    nodes: dict[str, nir.NIRNode] = {"input": nir.Input(np.array([network.typical_sizes.size]))}
    for index, layer in enumerate(network.layers):
        weight = layer.weight.T.astype(float)
        if index == 0:
            weight /= network.typical_sizes
        nodes[f"affine_{index}"] = nir.Affine(np.ascontiguousarray(weight), layer.bias.astype(float))
        name = f"lif_{index}" if isinstance(layer, SpikingLayer) else "readout"
        nodes[name] = _neurons(name, layer, controller.dt)
    nodes["output"] = nir.Output(np.array([len(network.actions)]))
    graph = nir.NIRGraph(nodes, list(pairwise(nodes)), metadata=_metadata(controller))
    file = io.BytesIO()
    nir.write(file, graph)
    return file.getvalue()


def _neurons(name: str, layer: Layer, dt: float) -> nir.NIRNode:
    zeros = np.zeros(layer.tau.shape)
    dynamics = {"tau": layer.tau * dt, "r": 1 / (1 - layer.decay), "v_leak": zeros}
    if not isinstance(layer, SpikingLayer):
        return nir.LI(**dynamics)
    if layer.reset != "zero":
        raise SpikeloopError(f"NIR cannot express the reset by subtraction of {name}: it resets to a value.")
    # NIR fires above the threshold and we fire on it. A float32 step below holds in either precision.
    threshold = np.nextafter(layer.threshold.astype(np.float32), np.float32(-np.inf))
    return nir.LIF(**dynamics, v_threshold=threshold.astype(float), v_reset=zeros)


def _metadata(controller: Controller) -> dict[str, object]:
    network = controller.network
    low, high, gain, offset = network.action_map
    return {
        "world": controller.origin.world,
        "dt": controller.dt,
        "discretisation": "exact, with the input held over each step of dt seconds",
        "reading_names": value_names(network.readings),
        "reading_units": [each.unit for each in network.readings for _ in range(each.count)],
        "action_names": [each.name for each in network.actions],
        "action_units": [each.unit for each in network.actions],
        "action_map": "low + (high - low) * sigmoid(gain * output + offset)",
        "action_low": low,
        "action_high": high,
        "action_gain": gain,
        "action_offset": offset,
    }
