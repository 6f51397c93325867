"""Bounds on how far float32 can take the C from the pilot, step by step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spikeloop.controller import Network, Pilot
from spikeloop.controller.fixed.numbers import LayerNumbers, float_numbers
from spikeloop.controller.neurons.base import State

ROUNDING = 4e-7
"""What float32 may lose of a sum, in any order, as a share of its terms' sizes: a few times its epsilon."""
MANY_TERMS = 256
"""Beyond so many, that share grows with the root of their number."""
LOOSEST = 1e-3
"""A bound past this share of its layer's largest membrane would soon let anything through."""


class Errors(NamedTuple):
    """For each neuron of a layer."""

    membrane: np.ndarray
    synapse: np.ndarray
    rise: np.ndarray
    output: np.ndarray
    """0 for a spike, since a step is given up if one could tip."""


class Current(NamedTuple):
    value: np.ndarray
    error: np.ndarray
    rounding: float
    """What adding it term by term may lose of the number that it is added to."""


class Drift:
    """The bounds for one network."""

    def __init__(self, network: Network) -> None:
        self._network, self._numbers = network, float_numbers(network)
        self._weights = [(weight, np.abs(weight)) for weight in network.weights_for_si]
        self.at_rest = [Errors(*np.zeros((4, layer.size))) for layer in network.layers]

    def step(
        self, errors: Sequence[Errors], before: Pilot, readings: np.ndarray, after: Pilot
    ) -> list[Errors] | None:
        """Those after one more step, or None if they could tip one of its spikes."""
        network, inputs = self._network, np.array([readings, np.zeros(len(readings))])
        if network.feedback:
            # A deflection's slope is at most a half.
            drift = np.abs(network.action_map[2]) * network.output(errors[-1].membrane) / 2
            inputs = np.hstack([inputs, [before.deflection, drift + ROUNDING]])
        # Each signal is two rows: its values, and their errors.
        signal, others = map(np.array, zip(*map(network.route, inputs), strict=True))
        next_errors = []
        for index, (layer, numbers) in enumerate(zip(network.layers, self._numbers, strict=True)):
            if index == network.convolutions:
                signal = np.hstack([signal, others])
            state, new = before.states[index], after.states[index]
            current = self._current(index, signal, state, errors[index])
            error, could_tip = BOUNDS.get(numbers.kind, _leaky)(numbers, state, current, errors[index], new)
            if layer.neurons.spiking:
                if could_tip.any():
                    return None
                output = after.spikes[index]
            else:
                floor = 0 if numbers.kind == "relu" else -math.inf
                output = np.maximum(new["membrane"], floor)
                error = error._replace(output=error.membrane * (new["membrane"] + error.membrane > floor))
            next_errors.append(error)
            signal = np.array([output, error.output])
        return next_errors

    def is_loose(self, errors: Sequence[Errors], pilot: Pilot) -> bool:
        """In a loop with no spike in it, the bounds can grow exponentially although the errors do not."""
        network = self._network
        return any(
            error.output.max() > LOOSEST * np.abs(membrane).max()
            for layer, error, membrane in zip(network.layers, errors, pilot.membranes, strict=True)
            if layer is not network.readout or layer.recurrent is not None
        )

    def _current(self, index: int, signal: np.ndarray, state: State, errors: Errors) -> Current:
        layer, (weight, size), (values, of_values) = self._network.layers[index], self._weights[index], signal
        terms = min(int(np.count_nonzero(values)), len(weight)) + np.count_nonzero(state.get("output", 0))
        rounding = ROUNDING * math.sqrt(max(1, terms / MANY_TERMS))
        value = layer.weighted(values, weight) + layer.bias
        error = layer.weighted(of_values + rounding * np.abs(values), size) + rounding * np.abs(layer.bias)
        if layer.recurrent is not None:
            last = state["output"].astype(float)
            value += last @ layer.recurrent
            error += (errors.output + rounding * np.abs(last)) @ np.abs(layer.recurrent)
        return Current(value, error, rounding)


Bound = tuple[Errors, np.ndarray]
"""A layer's errors after a step, and which of its spikes they could have tipped."""


def _leaky(numbers: LayerNumbers, before: State, current: Current, errors: Errors, after: State) -> Bound:
    share, kept = 1 - numbers.synapse_decay, numbers.synapse_decay * before.get("synapse", 0)
    membrane, rise = before["membrane"], before.get("rise", 0)
    of_synapse = numbers.synapse_decay * errors.synapse + current.rounding * abs(kept) + share * current.error
    of_membrane = numbers.decay * errors.membrane + current.rounding * abs(membrane) + of_synapse
    of_rise = numbers.adaptation_decay * errors.rise + ROUNDING * (abs(rise) + abs(after.get("rise", 0)))
    charged = numbers.decay * membrane + (kept + share * current.value)
    near = abs(charged - numbers.threshold - rise) < of_membrane + errors.rise
    # Quantised weights land right on a threshold, but with round numbers that float32 holds exactly.
    exact = np.isclose(charged.astype(np.float32), charged, rtol=1e-13, atol=0) & (rise == 0)
    return errors._replace(membrane=of_membrane, synapse=of_synapse, rise=of_rise), near & ~exact


def _tuned(numbers: LayerNumbers, before: State, current: Current, errors: Errors, after: State) -> Bound:
    most, rate, least = (
        np.exp(-0.5 * np.maximum(abs(current.value) + side * current.error, 0) ** 2) for side in (-1, 0, 1)
    )
    charged = before["membrane"] + rate
    # At rest and in the middle of its curve, a neuron lands on its threshold in any precision.
    exact = (before["membrane"] == 0) & (current.error == 0)
    error = errors.membrane + (most - least) + ROUNDING * charged * ~exact
    return errors._replace(membrane=error), abs(charged - 1) < error


def _delta(numbers: LayerNumbers, before: State, current: Current, errors: Errors, after: State) -> Bound:
    error = numbers.decay * errors.membrane + ROUNDING * (abs(before["membrane"]) + abs(after["membrane"]))
    change = current.value - numbers.decay * before["membrane"]
    return errors._replace(membrane=error), abs(abs(change) - 1) < error + current.error


BOUNDS: dict[str, Callable[[LayerNumbers, State, Current, Errors, State], Bound]] = {
    "population": _tuned,
    "delta": _delta,
}
"""For the models that do not leak and then add their current."""
