"""Leaky integrators, which output their membranes. Every readout is made of these."""

from dataclasses import dataclass

from spikeloop.controller.neurons.base import Backend, Leaky, State, Step, Values


@dataclass(frozen=True, eq=False)
class LI(Leaky):
    kind = "li"

    def stepper(self, backend: Backend) -> Step:
        decay = self.decay(backend)

        def step(state: State, current: Values) -> tuple[State, Values]:
            membrane = backend.keep(decay * state["membrane"] + current)
            return {"membrane": membrane}, membrane

        return step
