"""Adaptive LIF neurons (Bellec and others, 2018), whose threshold rises with each spike and sinks back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spikeloop.controller.neurons.base import NUMPY, Backend, State, Step, Values, decay_of
from spikeloop.controller.neurons.lif import LIF

ADAPTATION, ADAPTATION_TAU = 0.1, 20.0
"""Of untrained neurons."""


@dataclass(frozen=True, eq=False)
class ALIF(LIF):
    kind = "alif"

    adaptation: Values
    """What one spike adds to the threshold."""
    adaptation_tau: Values
    """The time constant with which the threshold sinks back, in steps."""

    def stepper(self, backend: Backend) -> Step:
        decay, sinking = self.decay(backend), self.adaptation_decay(backend)
        threshold, adaptation = backend.array(self.threshold), backend.array(self.adaptation)

        def step(state: State, current: Values) -> tuple[State, Values]:
            charged = backend.keep(decay * state["membrane"] + current)
            raised = threshold + state["rise"]
            # The surrogate widens with the threshold, or the gradient through the reset would explode.
            spikes = backend.spike((charged - raised) * (threshold / raised))
            rise = sinking * state["rise"] + adaptation * spikes
            return {"membrane": self.after(charged, spikes, threshold), "rise": rise}, spikes

        return step

    def rest(self, backend: Backend, zeros: Values) -> State:
        return super().rest(backend, zeros) | {"rise": zeros}

    def adaptation_decay(self, backend: Backend = NUMPY) -> Values:
        """The share of a threshold's rise that is left after one step."""
        return decay_of(self.adaptation_tau, backend)

    @classmethod
    def untrained(cls, tau: np.ndarray) -> Self:
        ones = np.ones(tau.shape)
        return cls(tau, ones, "zero", ADAPTATION * ones, ADAPTATION_TAU * ones)
