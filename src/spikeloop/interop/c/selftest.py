"""selftest.c: the controller's recorded episode, and what the C must do with it."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Network, Pilot
from spikeloop.controller.fixed import FixedNetwork, FixedPilot
from spikeloop.interop.c.body import centred
from spikeloop.interop.c.text import braced, filled, listed, literal

ROUNDING = 4e-7
"""What float32 may lose of a sum, in any order, as a share of its terms' sizes: a few times its epsilon."""


class Step(NamedTuple):
    readings: np.ndarray
    spikes: int
    membranes: float
    slack: float
    actions: np.ndarray


def float_selftest(controller: Controller, name: str) -> tuple[str, str]:
    """With what was checked, in words."""
    (network, centres), rows = centred(controller), controller.recording.readings.astype(np.float32)
    steps = list(_steps_clear_of_thresholds(network, centres, rows))
    check = f"Float32 is sure to give the same spikes in {len(steps)} of the {len(rows)} recorded steps"
    if len(steps) < len(rows) / 2:
        raise SpikeloopError(
            f"{check}: in the others a membrane is within rounding of its threshold. Nothing was written. "
            "Training it a little further, with --start-from, moves them apart."
        )
    low, high, gain, _ = network.action_map
    # The logistic function's slope is at most a quarter.
    drift = (high - low) * np.abs(gain) * max(step.slack for step in steps) / 4
    return _selftest(name, steps, "float", drift + _last_digits(low, high)), f"{check}."


def fixed_selftest(controller: Controller, fixed: FixedNetwork, name: str) -> str:
    pilot = fixed.start()
    steps = [
        _step(pilot, row, pilot.step(row), 0) for row in controller.recording.readings.astype(np.float32)
    ]
    return _selftest(name, steps, "int64_t", _last_digits(*controller.network.action_map[:2]))


def _steps_clear_of_thresholds(network: Network, centres: np.ndarray, rows: np.ndarray) -> Iterator[Step]:
    """A step is left out if float32 could tip one of its spikes, so that no sound target ever fails."""
    pilot, errors = Pilot(network), [np.zeros(layer.bias.shape) for layer in network.layers]
    for row in rows:
        before, membranes, offsets = pilot.states, pilot.membranes, row.astype(float) - centres
        actions, next_errors, clear = pilot.step(offsets), [], True
        inputs = offsets, *pilot.spikes
        for layer, weight, signal, membrane, error in zip(
            network.layers, network.weights_for_si, inputs, membranes, errors, strict=True
        ):
            sizes = np.abs(membrane) + np.abs(layer.bias) + np.abs(signal) @ np.abs(weight)
            next_errors.append(layer.neurons.decay() * error + ROUNDING * sizes)
            charged = layer.neurons.decay() * membrane + (signal @ weight + layer.bias)
            near = np.abs(charged - layer.threshold) < next_errors[-1]
            # Quantised weights land right on a threshold, but with round numbers that float32 holds exactly.
            exact = np.isclose(charged.astype(np.float32), charged, rtol=1e-13, atol=0)
            clear &= layer is network.readout or not (near & ~exact).any()
        if clear:
            errors = next_errors
            yield _step(pilot, row, actions, float(np.concatenate(errors).sum()))
        else:
            pilot.states = before


def _step(pilot: Pilot | FixedPilot, readings: np.ndarray, actions: np.ndarray, slack: float) -> Step:
    spikes = reduce(lambda total, spike: (31 * total + spike) % 2**32, np.hstack(pilot.spikes).tolist(), 0)
    return Step(readings, spikes, np.hstack(pilot.membranes).sum(), slack, actions)


def _last_digits(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What a compiler that fuses a product with a sum, or another expf, may change of an action."""
    return 2 * ROUNDING * (np.abs(low) + np.abs(high))


def _selftest(name: str, steps: Sequence[Step], total: str, action_slack: np.ndarray) -> str:
    def sparse(readings: np.ndarray) -> str:
        return listed([*(braced(at, readings[at]) for at in np.flatnonzero(readings)), braced(-1, 0)])

    rows = [braced(f"{step.spikes}UL", step.membranes, step.slack, braced(*step.actions)) for step in steps]
    return filled(
        "selftest.c",
        name,
        steps=len(steps),
        recorded="\n".join(sparse(step.readings) for step in steps),
        total=total,
        expected="\n".join(listed([row]) for row in rows),
        action_slack=", ".join(map(literal, action_slack)),
    )
