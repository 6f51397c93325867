"""Leaky integrate-and-fire neurons, which leak, add their input, fire and reset, all in one step."""

from dataclasses import dataclass, field
from typing import Literal, Self, get_args

import numpy as np

from spikeloop._util.errors import require_known
from spikeloop.controller.neurons.base import OPTION, Backend, Leaky, State, Step, Values

Reset = Literal["subtract", "zero"]


@dataclass(frozen=True, eq=False)
class LIF(Leaky):
    kind, spiking = "lif", True

    threshold: Values
    reset: Reset = field(metadata=OPTION)

    def __post_init__(self) -> None:
        require_known([self.reset], get_args(Reset), "reset")

    def stepper(self, backend: Backend) -> Step:
        decay, threshold = self.decay(backend), backend.array(self.threshold)

        def step(state: State, current: Values) -> tuple[State, Values]:
            charged = backend.keep(decay * state["membrane"] + current)
            spikes = backend.spike(charged - threshold)
            return {"membrane": self.after(charged, spikes, threshold)}, spikes

        return step

    def after(self, charged: Values, spikes: Values, threshold: Values) -> Values:
        """The membranes once those that fired are reset."""
        return charged * (1 - spikes) if self.reset == "zero" else charged - spikes * threshold

    @classmethod
    def untrained(cls, tau: np.ndarray) -> Self:
        # NIR can express a reset to zero, and not one by subtraction.
        return cls(tau, np.ones(tau.shape), "zero")
