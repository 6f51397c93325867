"""Current-based LIF neurons, whose input passes through a synapse that smooths and remembers it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spikeloop.controller.neurons.base import NUMPY, Backend, State, Step, Values, decay_of
from spikeloop.controller.neurons.lif import LIF

QUICK, SLOWEST = 0.3, 20.0
"""Time constants of untrained synapses, in steps."""


def behind_synapse(fire: Step, tau: Values, backend: Backend) -> Step:
    """The step `fire`, with its input passed through a synapse, whose current is the state's `synapse`."""
    decay = decay_of(tau, backend)

    def step(state: State, current: Values) -> tuple[State, Values]:
        synapse = backend.keep(decay * state["synapse"] + (1 - decay) * current)
        after, spikes = fire(state, synapse)
        return after | {"synapse": synapse}, spikes

    return step


@dataclass(frozen=True, eq=False)
class CubaLIF(LIF):
    kind = "cuba"

    synapse_tau: Values
    """The synaptic current's time constant, in steps. A steady input passes unchanged."""

    def stepper(self, backend: Backend) -> Step:
        return behind_synapse(super().stepper(backend), self.synapse_tau, backend)

    def rest(self, backend: Backend, zeros: Values) -> State:
        return super().rest(backend, zeros) | {"synapse": zeros}

    def synapse_decay(self, backend: Backend = NUMPY) -> Values:
        """The share of a synaptic current that is left after one step."""
        return decay_of(self.synapse_tau, backend)

    @classmethod
    def untrained(cls, tau: np.ndarray) -> Self:
        return cls(tau, np.ones(tau.shape), "zero", mixed_taus(len(tau)))


def mixed_taus(neurons: int, quick: float = QUICK) -> np.ndarray:
    """Every other one is quick, and the rest ever slower. The halves are alike, since a mirror pairs them."""
    half = max(1, neurons // 2)
    return np.resize(np.where(np.arange(half) % 2, np.geomspace(1, SLOWEST, half), quick), neurons)
