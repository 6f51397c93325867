"""The non-spiking baseline's neurons: they leak, never reset, and output max(membrane, 0)."""

import math
from dataclasses import dataclass

from spikeloop.controller.neurons.base import Backend, Leaky, State, Step, Values


@dataclass(frozen=True, eq=False)
class Rectifier(Leaky):
    kind, description = "relu", "the rectifiers of a non-spiking baseline"

    def stepper(self, backend: Backend) -> Step:
        decay = self.decay(backend)

        def step(state: State, current: Values) -> tuple[State, Values]:
            membrane = backend.keep(decay * state["membrane"] + current)
            return {"membrane": membrane}, backend.xp.where(membrane <= 0, 0, membrane)

        return step

    def weight_gain(self) -> Values:
        # Nothing resets a rectifier, so its membrane grows to its input over the leak.
        return math.sqrt(2) * (1 - self.decay())
