"""An extended Kalman filter, which follows the machine's state along a log and linearises each step."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.fitting.kalman import Linear, Values, Variances, gain_of, inverse
from spikeloop.fitting.model import HORIZON, Given, Model, with_real_values
from spikeloop.fitting.scanning import ChunkedScan

OUTLIER = 5.0
"""In standard deviations. A reading that is further off is left out."""
LARGEST_JOLT, FADING = 1.0, 0.5
"""A jolt fades slowly, so that the filter forgets the steps in which it was too far off to be linear."""


class Memory(NamedTuple):
    state: PyTree
    covariance: Values
    suspects: Values
    """The readings that were left out when they last came."""
    jolt: Values
    """Further variance for the next step's state, in its sizes squared."""


class Tracked(NamedTuple):
    state: PyTree
    """The best guess before the step, from earlier readings alone."""
    step: Linear
    used: Values
    """Which readings were there, and no outliers."""
    innovation: Values
    correction: Values
    """What was added to the next state."""
    jolt: Values
    """The further variance that each input had."""
    cost: Values
    """How unlikely the readings were."""


def tracker(model: Model) -> ChunkedScan:
    """From a `Memory`, and each step's `Given`, readings and `Variances`, to `Tracked` rows."""
    return ChunkedScan(partial(_track, model), HORIZON)


def _track(model: Model, memory: Memory, row: tuple[Given, Array, Variances]) -> tuple[Memory, Tracked]:
    """A reading that is far off is an outlier. Two in a row mean that the state has jumped."""
    (given, readings, noise), count = row, len(memory.covariance)
    doubt = jnp.sqrt(jnp.diag(memory.covariance).clip(0) + noise.inputs[:count])
    outputs, after, slopes = model.linearised(memory.state, given, doubt)
    # A length has no slope at exactly 0, where a machine at rest may well be.
    slopes = jnp.nan_to_num(slopes, posinf=0, neginf=0)
    state_squares = jnp.where(jnp.arange(given.sizes.size) < count, given.sizes**2, 0)
    jolt = memory.jolt * state_squares
    noise = noise._replace(inputs=noise.inputs + jolt)

    expected = outputs[count:] + slopes[count:, count:] @ given.until_read

    def using(chosen: Array) -> tuple[Linear, Array]:
        step = Linear(slopes[:count], jnp.where(chosen[:, None], slopes[count:], 0))
        return step, jnp.where(chosen, readings - expected, 0)

    present = ~jnp.isnan(readings)
    whole, surprise = using(present)
    precision = gain_of(memory.covariance, whole, noise)[1].precision
    squares = (precision @ surprise) ** 2 / jnp.diag(precision)
    suspects = present & (squares > OUTLIER**2)
    step, innovation = using(present & ~suspects)
    covariance, gain = gain_of(memory.covariance, step, noise)
    correction = gain.correction @ innovation

    # The smallest move of the state that would explain the readings tells how far it has jumped.
    reach = whole.to_readings * state_squares[None]
    move = surprise @ inverse(reach @ whole.to_readings.T + jnp.diag(noise.readings)) @ reach / given.sizes
    jumped = (suspects & memory.suspects).any()
    next_jolt = jnp.maximum(
        FADING * memory.jolt, jnp.where(jumped, jnp.minimum(move @ move, LARGEST_JOLT), 0)
    )

    beyond = OUTLIER**2 * (1 + jnp.log(squares / OUTLIER**2))
    cost = jnp.sum(jnp.where(suspects, beyond, squares) - jnp.log(jnp.diag(precision))) / 2
    after = with_real_values(after, outputs[:count] + correction)
    return (
        Memory(after, covariance, jnp.where(present, suspects, memory.suspects), next_jolt),
        Tracked(memory.state, step, present & ~suspects, innovation, correction, jolt, cost),
    )
