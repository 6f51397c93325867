"""How a graph's continuous time becomes steps. Our own files say; for any other, the user does."""

import math
from typing import NamedTuple

import nir
import numpy as np

from spikeloop.errors import SpikeloopError, require_known
from spikeloop.importing.facts import facts_of

METHODS = ("exact", "euler")


class Stepping(NamedTuple):
    method: str
    dt: float
    """The graph's time that passes in one control step."""

    def leak(self, tau: np.ndarray) -> np.ndarray:
        """The share of the way to its resting value that a membrane goes in one step."""
        return self.dt / tau if self.method == "euler" else -np.expm1(-self.dt / tau)


def stepping_of(graph: nir.NIRGraph, method: str | None, dt: float | None) -> Stepping:
    method = method and method.lower()
    if facts := facts_of(graph):
        stated = Stepping(facts.discretisation.split(",")[0], facts.solver_dt or facts.dt)
        if method not in (None, stated.method) or dt not in (None, stated.dt):
            raise SpikeloopError(
                f"This file states its own discretisation: {stated.method}, with a step of {stated.dt:g} s. "
                "Leave out --discretisation and --dt."
            )
        method, dt = stated
    if method is None or dt is None:
        raise SpikeloopError(
            "A NIR graph does not say how it is stepped, and a wrong guess gives other spikes. Give "
            "--discretisation euler or exact, and --dt in seconds, as in the tool that wrote it. For Norse, "
            "export with to_nir(..., dt=1), and give euler and its cells' dt. For snnTorch, give euler and "
            "0.0001, and use only reset_mechanism='zero': it writes any other reset as that one."
        )
    require_known([method], METHODS, "discretisation")
    if not 0 < dt < math.inf:
        raise SpikeloopError(f"--dt must be a positive number of seconds, not {dt:g}.")
    return Stepping(method, dt)
