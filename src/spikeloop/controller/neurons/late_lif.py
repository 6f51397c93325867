"""The LIF neurons of snnTorch and Spyx, whose reset looks back at the membrane of the step before."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from spikeloop._util.errors import require_known
from spikeloop.controller.neurons.base import OPTION, Backend, Leaky, State, Step, Values
from spikeloop.controller.neurons.cuba import behind_synapse

LateReset = Literal["subtract", "zero", "subtract-at-once"]


@dataclass(frozen=True, eq=False)
class LateLIF(Leaky):
    kind, spiking = "late-lif", True

    threshold: Values
    fires_late: bool = field(metadata=OPTION)
    """Spyx also sends the spike in the step after the crossing."""
    reset: LateReset = field(default="subtract", metadata=OPTION)
    """What follows a step that ends above the threshold. With `zero`, the next step's input is lost. With
    `subtract-at-once`, the spike has been subtracted already, and the next one needs twice the threshold."""
    synapse_tau: Values | None = None
    """As that of `CubaLIF`, if the input passes through a synapse."""

    def __post_init__(self) -> None:
        require_known([self.reset], get_args(LateReset), "reset")

    def stepper(self, backend: Backend) -> Step:
        decay, threshold = self.decay(backend), backend.array(self.threshold)

        def step(state: State, current: Values) -> tuple[State, Values]:
            crossed = backend.spike(state["membrane"] - threshold)
            charged = decay * state["membrane"] + current
            membrane = charged * (1 - crossed) if self.reset == "zero" else charged - crossed * threshold
            spikes = crossed if self.fires_late else backend.spike(membrane - threshold)
            if self.reset == "subtract-at-once":
                membrane = charged - spikes * threshold
            return {"membrane": membrane}, spikes

        return step if self.synapse_tau is None else behind_synapse(step, self.synapse_tau, backend)

    def rest(self, backend: Backend, zeros: Values) -> State:
        return super().rest(backend, zeros) | ({} if self.synapse_tau is None else {"synapse": zeros})
