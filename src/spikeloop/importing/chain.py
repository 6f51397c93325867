"""From a chain of NIR nodes to our layers. A node is run as it is written, or refused by name."""

from dataclasses import replace

import nir
import numpy as np

from spikeloop.controller import Layer, Network, SpikingLayer
from spikeloop.errors import SpikeloopError
from spikeloop.importing.facts import facts_of
from spikeloop.importing.graph import MOST_NUMBERS, chain_of
from spikeloop.importing.stepping import Stepping
from spikeloop.signals import Action, Reading, summarise, value_count

LARGEST = 1e30
"""Training and C compute in float32."""
FORGETFUL = 1e-3
"""A time constant, in steps, after which exactly nothing is left."""


def network_of(layers: list[Layer], readings: tuple[Reading, ...], actions: tuple[Action, ...]) -> Network:
    *hidden, readout = layers
    inputs, outputs = len(layers[0].weight), len(readout.bias)
    if (inputs, outputs) != (value_count(readings), len(actions)):
        raise SpikeloopError(
            f"The graph has {inputs} inputs and {outputs} outputs, but the world has {value_count(readings)} "
            f"readings ({summarise(readings)}) and {len(actions)} actions."
        )
    spiking = [layer for layer in hidden if isinstance(layer, SpikingLayer)]
    sizes = Network(readings, tuple(spiking), readout, actions).typical_sizes
    spiking[0] = replace(spiking[0], weight=_tidy(spiking[0].weight * sizes[:, None]))
    return Network(readings, tuple(spiking), readout, actions)


def layers_of(graph: nir.NIRGraph, stepping: Stepping) -> list[Layer]:
    """LIF layers, then a readout. The first takes the graph's inputs as they are."""
    ours = facts_of(graph) is not None
    layers: list[Layer] = []
    pending: tuple[np.ndarray, np.ndarray] | None = None
    size, readout = int(np.prod(next(iter(graph.input_type.values())))), None
    for name, node in chain_of(graph).items():
        title = f"The {type(node).__name__} node {name!r}"
        if readout:
            raise SpikeloopError(f"{readout} is followed by {name!r}. An LI node can only be the last.")
        if isinstance(node, nir.Affine | nir.Linear):
            weight, bias = _affine(title, node, size)
            pending = (pending[0] @ weight, pending[1] @ weight + bias) if pending else (weight, bias)
            size = len(bias)
            continue
        weight, bias = pending or _identity(size)
        layers.append(_neurons(title, node, weight, bias, stepping, ours))
        pending, readout = None, title if isinstance(node, nir.LI) else None
    if not any(isinstance(layer, SpikingLayer) for layer in layers):
        raise SpikeloopError("The graph has no LIF node, and a controller needs one.")
    if not readout:
        # What the last node gives is then passed on as it is.
        weight, bias = pending or _identity(size)
        layers.append(Layer(weight, bias, np.full(size, FORGETFUL)))
    return layers


def _identity(size: int) -> tuple[np.ndarray, np.ndarray]:
    if size**2 > MOST_NUMBERS:
        raise SpikeloopError(f"{size} neurons with no Affine or Linear node beside them are past the limit.")
    return np.eye(size), np.zeros(size)


def _affine(title: str, node: nir.NIRNode, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    shape = np.shape(node.weight)
    if len(shape) < 2 or shape[-1] != inputs or np.prod(shape[:-2]) != 1 or not shape[-2]:
        raise SpikeloopError(f"{title} has weights of the shape {shape}, but is given {inputs} values.")
    weight = _field(title, node, "weight", shape[-2] * inputs).reshape(shape[-2:]).T
    return weight, _field(title, node, "bias", shape[-2]) if isinstance(node, nir.Affine) else 0 * weight[0]


def _neurons(
    title: str, node: nir.NIRNode, weight: np.ndarray, bias: np.ndarray, stepping: Stepping, ours: bool
) -> Layer:
    tau, r, rest = (_field(title, node, name, len(bias)) for name in ("tau", "r", "v_leak"))
    if (tau <= 0).any():
        raise SpikeloopError(f"{title} has a tau that is not positive.")
    leak = stepping.leak(tau)
    # A tau of one step, stored in float32, may come out a hair shorter.
    if (leak > 1 + 1e-6).any():
        raise SpikeloopError(
            f"{title} has a tau of {tau.min():g} s, so an Euler step of {stepping.dt:g} s overshoots. "
            "Check --dt."
        )
    with np.errstate(divide="ignore"):
        steps = np.maximum(FORGETFUL, -1 / np.log1p(-leak.clip(max=1)))
    numbers = _tidy(weight * (leak * r)), _tidy(leak * (r * bias + rest)), _tidy(steps).astype(float)
    if isinstance(node, nir.LI):
        return Layer(*numbers)
    if _field(title, node, "v_reset", len(bias)).any():
        raise SpikeloopError(f"{title} has a v_reset that is not 0, and our neurons reset to 0.")
    # NIR fires above the threshold and we fire on it. A float32 step up holds in either precision. Our own
    # export took a finer step down only from a threshold that float32 cannot hold.
    below = _field(title, node, "v_threshold", len(bias))
    single = below.astype(np.float32)
    threshold = np.where(ours & (single != below), np.nextafter(below, np.inf), np.nextafter(single, np.inf))
    # JAX flushes the tiniest numbers to 0, and a neuron at rest must not fire on a threshold of 0.
    return SpikingLayer(*numbers, np.where(below == 0, np.finfo(np.float32).tiny, threshold), "zero")


def _field(title: str, node: nir.NIRNode, name: str, size: int) -> np.ndarray:
    """One number may stand for all."""
    values = np.ravel(getattr(node, name))
    if values.dtype.kind not in "fiub" or not (np.abs(values.astype(float)) < LARGEST).all():
        raise SpikeloopError(f"{title} has a {name} that is not a finite number below {LARGEST:g}.")
    if values.size not in (1, size):
        raise SpikeloopError(f"{title} has {values.size} values of {name}, where {size} are needed.")
    return np.broadcast_to(values.astype(float), size)


def _tidy(values: np.ndarray) -> np.ndarray:
    """As float32 if that is what they were before an export scaled them, which undoes its rounding."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.allclose(single, values, rtol=1e-13, atol=0) else values
