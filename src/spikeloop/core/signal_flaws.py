"""What ordinary sensors do to a world's readings, and ordinary actuators to its actions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import BIAS_KEY, DRIFT_KEY, DROP_KEY, NOISE_KEY, OUTLIER_KEY, draw_by_name
from spikeloop.controller.signals import Action, Reading
from spikeloop.core.imperfections import Imperfections, amount_on

ByReading = dict[str, Array]
"""A reading that lacks the flaw is left out, so it costs neither draws nor state."""


class SensorDraws(NamedTuple):
    """The chance events of one step."""

    noise: ByReading
    drift: ByReading
    """What is added to the offsets."""
    outliers: ByReading
    """0 for most values."""
    dropped: ByReading
    """One truth value for a whole reading."""


@dataclass(frozen=True)
class Sensors:
    flaws: Imperfections
    readings: tuple[Reading, ...]
    """With the typical sizes that the controller uses."""
    dt: float

    def first_offsets(self, key: Array) -> ByReading:
        """The bias of an episode, from which the drift starts."""
        drifting = {each.name: jnp.zeros(each.count) for each in self._having("drift")}
        return drifting | self._normal("bias", jax.random.fold_in(key, BIAS_KEY))

    def draw(self, key: Array) -> SensorDraws:
        drift = self._normal("drift", jax.random.fold_in(key, DRIFT_KEY))
        return SensorDraws(
            self._normal("noise", jax.random.fold_in(key, NOISE_KEY)),
            {name: math.sqrt(self.dt) * each for name, each in drift.items()},
            self._outliers(jax.random.fold_in(key, OUTLIER_KEY)),
            self._dropped(jax.random.fold_in(key, DROP_KEY)),
        )

    def read(self, true: Mapping[str, ArrayLike], offsets: ByReading, draws: SensorDraws) -> ByReading:
        """What the sensors send, whether or not it arrives."""
        sent = {name: jnp.asarray(value, float).ravel() for name, value in true.items()}
        for errors in (offsets, draws.noise, draws.outliers):
            sent |= {name: sent[name] + error for name, error in errors.items()}
        for reading, quantum in self._having("reading_quantisation").items():
            sent[reading.name] = _straight_through(sent[reading.name], _rounded(sent[reading.name], quantum))
        return sent

    def _having(self, flaw: str) -> dict[Reading, float]:
        return {each: amount for each in self.readings if (amount := amount_on(each, flaw, self.flaws))}

    def _normal(self, flaw: str, key: Array) -> ByReading:
        sizes = self._having(flaw)
        draws = draw_by_name(jax.random.normal, key, {each.name: (each.count,) for each in sizes})
        return {each.name: size * draws[each.name] for each, size in sizes.items()}

    def _outliers(self, key: Array) -> ByReading:
        chances, outliers = self._having("outliers"), {}
        draws = draw_by_name(jax.random.uniform, key, {each.name: (2, each.count) for each in chances})
        for reading, chance in chances.items():
            whether, where = draws[reading.name]
            error = self.flaws.outlier_size * reading.scale * (2 * where - 1)
            outliers[reading.name] = jnp.where(whether < chance, error, 0)
        return outliers

    def _dropped(self, key: Array) -> ByReading:
        chances = self._having("drops")
        draws = draw_by_name(jax.random.uniform, key, {each.name: () for each in chances})
        return {each.name: draws[each.name] < chance for each, chance in chances.items()}


def actuated(flaws: Imperfections, actions: Sequence[Action], command: Array) -> Array:
    """What is left of a command after quantisation and the dead band."""
    given = command
    for index, action in enumerate(actions):
        zero = action.nearest_to_zero
        if quantum := amount_on(action, "action_quantisation", flaws):
            level = zero + _rounded(given[index] - zero, quantum)
            given = given.at[index].set(level.clip(action.low, action.high))
        if band := amount_on(action, "dead_band", flaws):
            beyond = given[index] - given[index].clip(zero - band, zero + band)
            given = given.at[index].set(zero + beyond)
    return command if given is command else _straight_through(command, given)


def require_movable(flaws: Imperfections, action: Action) -> None:
    reach = max(action.high - action.nearest_to_zero, action.nearest_to_zero - action.low)
    band, quantum = (amount_on(action, flaw, flaws) for flaw in ("dead_band", "action_quantisation"))
    if band >= reach or quantum > reach:
        flaw, amount = ("dead_band", band) if band >= reach else ("action_quantisation", quantum)
        raise SpikeloopError(
            f"The {flaw} of {action.name} comes to {amount:g}, which is too much for its range of "
            f"{action.low:g} to {action.high:g}."
        )


def _rounded(value: Array, quantum: float) -> Array:
    return quantum * jax.lax.round(value / quantum)


def _straight_through(value: Array, changed: Array) -> Array:
    """`changed`, with the gradient of `value`. Its own is 0 between levels and inside a dead band."""
    return jax.lax.stop_gradient(changed) + (value - jax.lax.stop_gradient(value))
