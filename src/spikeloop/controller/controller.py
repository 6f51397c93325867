"""A controller: a network, its time step, a recorded episode and where it came from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.network import Network
from spikeloop.controller.pilot import Pilot
from spikeloop.controller.signals import safe_actions


@dataclass(frozen=True)
class Origin:
    """How a controller was made. Nothing here is needed to run it."""

    world: str
    built_in: bool = False
    """Whether the world was the built-in one of that name, unchanged."""
    parameters: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    update: int | None = None
    """The update after which these weights were kept."""
    scores: dict[str, dict[str, int | float | None]] = field(default_factory=dict)
    failure: str | None = None
    """Why the run counts as not having learned, if it does."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of the packages, and under `world` the identity of the world."""

    @property
    def world_identity(self) -> str | None:
        """None for a controller of release 0.3.0 or earlier."""
        return self.versions.get("world")


@dataclass(frozen=True, eq=False)
class Recording:
    """A short episode from rest, as `[step, value]`, against which any runner can test itself."""

    readings: np.ndarray
    spikes: np.ndarray
    """Of all hidden layers, side by side."""
    actions: np.ndarray

    @classmethod
    def of(cls, network: Network, readings: np.ndarray) -> Self:
        """What `network` does when given these readings."""
        pilot = Pilot(network)
        steps = [(pilot.step(row), np.concatenate(pilot.spikes)) for row in readings]
        actions, spikes = map(np.array, zip(*steps, strict=True))
        return cls(readings, spikes, actions)

    def first_difference(self, other: "Recording") -> int | None:
        """The first step with other spikes or actions, if there is one."""
        same = (self.spikes == other.spikes).all(axis=1)
        same &= np.isclose(self.actions, other.actions, rtol=1e-9, atol=1e-9).all(axis=1)
        return None if same.all() else int(same.argmin())


@dataclass(frozen=True, eq=False)
class Controller:
    """All that is needed to run a trained network. It holds no state: `start` gives a pilot that does.

    Attributes:
        network: Its `readings`, `hidden` layers, `readout` and `actions`, and the guard's `ranges`.
        dt: Seconds between steps.
        recording: A short episode, for self-tests.
        origin: Its `world`, `seed`, `recipe`, `scores`, and the `failure` of a run that did not learn.
        path: The file that it was loaded from, if any.
    """

    network: Network = field(repr=False)
    dt: float
    recording: Recording = field(repr=False)
    origin: Origin
    path: Path | None = field(default=None, repr=False)

    @property
    def safe_actions(self) -> np.ndarray:
        """What to apply after a failed step or a lasting alarm, in order and in their own units."""
        return safe_actions(self.network.actions)

    def start(self) -> Pilot:
        """A new pilot, at rest."""
        return Pilot(self.network)

    def self_test(self) -> None:
        """Replay the recorded episode, and raise unless this machine gives the same spikes and actions."""
        if (step := self.first_departure()) is not None:
            raise SpikeloopError(f"The controller departs from its recorded episode at step {step}.")

    def first_departure(self) -> int | None:
        """The first step at which `self_test` would fail, if there is one."""
        return Recording.of(self.network, self.recording.readings).first_difference(self.recording)
