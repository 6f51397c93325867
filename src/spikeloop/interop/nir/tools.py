"""How each spiking tool runs the neurons that it writes, which a NIR file does not record."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

Reset = Literal["subtract"] | float
"""What a spike does to the membrane: it subtracts the threshold, or sets a value."""


class Tool(NamedTuple):
    title: str
    flags: str
    """What the user has to give, in words."""
    writes: str
    """With `{r}` and `{tau}` for the names of those fields, since a synapse is written like a membrane."""
    wrote: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From r and dt/tau, whether each neuron is as `writes` says."""
    dt: float | None = None
    reset: Reset | None = None
    """Given only if the tool has no other."""
    initial_membrane: str = "zero"
    has_beta: bool = False
    """Whether it steps v ← β·v + I whatever r says, with β clamped to [0, 1]."""
    subtracts_late: bool = False
    """Whether the threshold is subtracted in the step after the crossing, once the membrane has leaked."""
    fires_late: bool = False
    """Whether the spike, too, comes in that step."""
    only_plain_chains: bool = False
    """Whether we lack its rules for CubaLIF nodes and for cycles."""


def _close(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.isclose(values, expected, rtol=1e-4, atol=0)


TOOLS = {
    "norse": Tool(
        "Norse",
        "--tool norse, --dt (its cells' dt times that of to_nir) and --reset zero, subtract or its v_reset",
        "{r} = 1",
        lambda r, leak: r == 1,
        initial_membrane="v_leak",
    ),
    "snntorch": Tool(
        "snnTorch",
        "--tool snntorch and --reset zero or subtract (its reset_mechanism, which is subtract by default)",
        "{r} = {tau}/dt",
        lambda r, leak: _close(1 / r, leak),
        dt=1e-4,
        has_beta=True,
        subtracts_late=True,
    ),
    "spyx": Tool(
        "Spyx",
        "--tool spyx, and --dt if that of to_nir was not 1",
        "{r} = 1 - dt/{tau}",
        lambda r, leak: _close(1 - r, leak),
        dt=1.0,
        reset="subtract",
        has_beta=True,
        subtracts_late=True,
        fires_late=True,
        only_plain_chains=True,
    ),
}
MULTI_SPIKE_TOOLS = {"rockpool": "Rockpool", "sinabs": "sinabs"}
