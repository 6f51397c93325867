"""Neurons that turn readings into spikes. Their layer comes first, and its weights are never trained.

Each value drives a few neurons of its own, through a `Code`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikeloop.controller.neurons.base import Backend, Leaky, Neurons, State, Step, Values

POPULATION, SPAN = 12, 2.0
"""The neurons for each value, and how far from 0 the outermost are tuned, in typical sizes."""
THRESHOLDS, LEVEL_TAU = (0.02, 0.06, 0.18, 0.54), 3.0
"""Of delta modulation, in typical sizes and in steps."""


@dataclass(frozen=True, eq=False)
class Tuned(Neurons):
    """They fire at a rate that is a Gaussian of their current, as in PopSAN (Tang and others, 2020)."""

    kind, spiking, encodes = "population", True, True

    def stepper(self, backend: Backend) -> Step:
        def step(state: State, current: Values) -> tuple[State, Values]:
            charged = backend.keep(state["membrane"] + backend.xp.exp(-0.5 * current**2))
            spikes = backend.spike(charged - 1)
            return {"membrane": charged - spikes}, spikes

        return step


@dataclass(frozen=True, eq=False)
class Delta(Leaky):
    """They fire when their current is 1 above a level, which their membrane holds and which then follows."""

    kind, spiking, encodes = "delta", True, True

    def stepper(self, backend: Backend) -> Step:
        decay = self.decay(backend)

        def step(state: State, current: Values) -> tuple[State, Values]:
            level = decay * state["membrane"]
            change = backend.keep(current - level)
            spikes = backend.spike(change - 1)
            return {"membrane": level + spikes - backend.spike(-change - 1)}, spikes

        return step


class Code(NamedTuple):
    """A value x gives its neurons the currents `gains * x + offsets`. For −x they are in reverse order."""

    gains: np.ndarray
    offsets: np.ndarray


def population_code(size: int = POPULATION, span: float = SPAN) -> Code:
    """Tuning curves from −span to span, whose standard deviation is the distance between them."""
    width = 2 * span / (size - 1)
    return Code(np.full(size, 1 / width), np.linspace(span, -span, size) / width)


def delta_code(thresholds: Sequence[float] = THRESHOLDS) -> Code:
    """An ON neuron for each threshold, and then the OFF neurons in reverse order."""
    on = 1 / np.array(thresholds, float)
    return Code(np.concatenate([on, -on[::-1]]), np.zeros(2 * len(on)))
