"""The LIF neurons of snnTorch and Spyx, which subtract the threshold in the step after they cross it."""

from dataclasses import dataclass, field

from spikeloop.controller.neurons.base import OPTION, Backend, Leaky, State, Step, Values


@dataclass(frozen=True, eq=False)
class LateLIF(Leaky):
    kind, description, spiking = "late-lif", "neurons that reset a step late", True

    threshold: Values
    fires_late: bool = field(metadata=OPTION)
    """Spyx also sends the spike in that later step."""

    def stepper(self, backend: Backend) -> Step:
        decay, threshold = self.decay(backend), backend.array(self.threshold)

        def step(state: State, current: Values) -> tuple[State, Values]:
            crossed = backend.spike(state["membrane"] - threshold)
            charged = decay * state["membrane"] + current - crossed * threshold
            return {"membrane": charged}, crossed if self.fires_late else backend.spike(charged - threshold)

        return step
