"""The values that a fit looks for, and how far it may move them at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop.core.imperfect_world import LONGEST_DELAY
from spikeloop.core.imperfections import Imperfections
from spikeloop.core.world import World, require_parameters, scalar_parameters

GROWTH, SHRINKAGE = 2.0, 0.7
"""The most that a value moves in one iteration, in its own size. Physics often divides by it."""
NEAR_ZERO = 0.01
"""From this share of its first size, a value may change its sign."""
SMALL = 0.05
"""A value counts as no smaller than this share of its first size."""
DEAD_BAND_SIZE = 0.05
"""As a share of the action's range."""


@dataclass(frozen=True)
class Unknown:
    name: str
    start: float
    size: float
    """What counts as a large change."""
    low: float
    high: float
    of_world: bool
    """Otherwise it is an imperfection of the actuators."""

    def size_at(self, value: float) -> float:
        return max(self.size, abs(value))

    def yardstick(self, value: float) -> float:
        """What an interval is wide or narrow beside. A value that is found to be 0 is no measure of that."""
        return max(abs(value), self.size * (SMALL if self.of_world else 1))

    def scaled_start(self, factor: float) -> float:
        return min(max(self.low, self.start * factor), self.high) if self.of_world else self.start

    def reach(self, value: float) -> tuple[float, float]:
        """The lowest and the highest value for the next iteration."""
        # A value that starts at 0 has no size of its own to grow by.
        scale = (
            max(abs(value), NEAR_ZERO * self.size) if self.of_world and self.start else self.size_at(value)
        )
        outwards, keeps_sign = GROWTH * scale, self.of_world and abs(value) > NEAR_ZERO * self.size
        inwards = SHRINKAGE * abs(value) if keeps_sign else outwards
        down, up = (inwards, outwards) if value > 0 else (outwards, inwards)
        return max(self.low, value - down), min(self.high, value + up)


def choices_in(world: World) -> dict[str, Unknown]:
    """All that could be fitted, each starting at the world's own value."""
    longest = LONGEST_DELAY * world.dt
    choices = [Unknown(name, 0.0, world.dt, 0.0, longest, False) for name in ("action_delay", "action_lag")]
    for each in world.actions:
        width = each.high - each.low
        choices += [Unknown(f"dead_band.{each.name}", 0.0, DEAD_BAND_SIZE * width, 0.0, 0.45 * width, False)]
    own = []
    for name, value in scalar_parameters(world).items():
        low, high = world.limits.get(name.partition("[")[0], (-math.inf, math.inf))
        own += [Unknown(name, value, abs(value) or min(1.0, high - low), low, high, True)]
    return {each.name: each for each in own} | {
        each.name: each for each in choices if each.name not in world.parameters()
    }


def unknowns_of(
    world: World, starts: Mapping[str, float | None], known: Mapping[str, float]
) -> tuple[list[Unknown], dict[str, float]]:
    """The unknowns, those of the world first, and the known values. A vector stands for all its values."""
    choices = choices_in(world)
    if not starts:
        raise SpikeloopError(f"Name the parameters to fit. Choose from: {', '.join(choices)}.")
    unknowns, given = (
        {
            each.name: each if value is None else _starting_at(each, value)
            for name, value in values.items()
            for each in _named(world, choices, name)
        }
        for values in (starts, known)
    )
    for name in unknowns.keys() & given:
        raise SpikeloopError(f"{name} is both known and to be fitted. Leave out one.")
    ordered = sorted(unknowns.values(), key=lambda each: not each.of_world)
    return ordered, {name: each.start for name, each in given.items()}


def as_imperfections(world: World, values: Mapping[str, float]) -> Imperfections:
    """Values by the names that a fit gives them, as training and trials take them."""
    own = scalar_parameters(world)
    parameters = {name: float(value) for name, value in values.items() if name in own}
    others = {name: float(value) for name, value in values.items() if name not in own}
    require_known(others, choices_in(world) if others else (), f"{world.name} parameter")
    bands = {name.partition(".")[2]: value for name, value in others.items() if "." in name}
    times = {name: value for name, value in others.items() if "." not in name}
    return Imperfections(parameters=parameters, dead_band=bands, **times)


def _named(world: World, choices: Mapping[str, Unknown], name: str) -> list[Unknown]:
    if name in choices:
        return [choices[name]]
    parts = "dead_band." if name == "dead_band" else f"{name}["
    if found := [each for each in choices.values() if each.name.startswith(parts)]:
        return found
    if name in world.parameters():
        raise SpikeloopError(f"The {world.name}'s {name} is no number or vector, so it cannot be fitted.")
    if hasattr(world, name):
        require_parameters(world, [name])
    raise SpikeloopError(f"Unknown {world.name} parameter {name!r}. Choose from: {', '.join(choices)}.")


def _starting_at(unknown: Unknown, value: float) -> Unknown:
    if not (math.isfinite(value) and unknown.low <= value <= unknown.high):
        raise SpikeloopError(
            f"{unknown.name} must be from {unknown.low:g} to {unknown.high:g}, not {value:g}."
        )
    size = abs(value) if unknown.of_world and value else unknown.size
    return Unknown(unknown.name, float(value), size, unknown.low, unknown.high, unknown.of_world)
