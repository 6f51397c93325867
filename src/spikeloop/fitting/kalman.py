"""A Kalman filter and its smoother, for a step that is linear in its inputs.

The inputs of a step are the state, the action and the parameters, and each has white noise of its own. Its
outputs are the next state and the readings. The smoother is that of Durbin and Koopman, "Time Series Analysis
by State Space Methods", section 4.5.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.fitting.scanning import ChunkedScan

Values = Array | np.ndarray


class Linear(NamedTuple):
    """One step near a point."""

    to_state: Values
    """`[state, input]`"""
    to_readings: Values
    """`[reading, input]`, with zeros for a reading that is missing."""


class Variances(NamedTuple):
    inputs: Values
    readings: Values


class Gain(NamedTuple):
    """What the filter does in one step, which does not depend on the readings."""

    correction: Values
    """From an innovation to the next state."""
    precision: Values
    """The inverse of the innovation's covariance."""
    transition: Values
    """From an error of the inputs to that of the next state."""


class Signals(NamedTuple):
    """Departures from the point of linearisation. The filter is linear, so each column runs by itself."""

    others: Values
    """`[input, column]`, of the action and the parameters."""
    readings: Values
    drift: Values
    """`[state, column]`: how far the step ends from the next point."""


class Smoothed(NamedTuple):
    """Times a noise's variance, a score is the best guess of that noise."""

    input_scores: Values
    input_information: Values
    """The variance of each score, if the noises are as assumed."""
    reading_scores: Values
    reading_information: Values


def gain_of(covariance: Values, step: Linear, noise: Variances) -> tuple[Array, Gain]:
    """The next state's covariance, in Joseph's form, which rounding cannot make negative."""
    spread = jnp.pad(covariance, (0, noise.inputs.size - len(covariance))) + jnp.diag(noise.inputs)
    shared = spread @ step.to_readings.T
    precision = inverse(step.to_readings @ shared + jnp.diag(noise.readings))
    correction = step.to_state @ shared @ precision
    transition = step.to_state - correction @ step.to_readings
    after = transition @ spread @ transition.T + (correction * noise.readings[None]) @ correction.T
    return (after + after.T) / 2, Gain(correction, precision, transition)


def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix, by sweeping. A call of LAPACK would take longer than the whole step."""

    def sweep(pivot: Array, matrix: Array) -> Array:
        chosen = jnp.arange(len(matrix)) == pivot
        row = jnp.where(chosen, -1, matrix[pivot])
        kept = jnp.where(chosen[:, None] | chosen[None], 0, matrix)
        return kept - row[:, None] * row[None] / matrix[pivot, pivot]

    return -jax.lax.fori_loop(0, len(matrix), sweep, matrix)


def _filter_step(
    carry: tuple[Array, Array], given: tuple[Linear, Variances, Signals]
) -> tuple[tuple[Array, Array], tuple[Gain, Values]]:
    (states, covariance), (step, noise, signals) = carry, given
    covariance, gain = gain_of(covariance, step, noise)
    inputs = jnp.concatenate([states, signals.others])
    innovations = signals.readings - step.to_readings @ inputs
    states = step.to_state @ inputs + gain.correction @ innovations + signals.drift
    return (states, covariance), (gain, innovations)


def _smoother_step(
    carry: tuple[Array, Array], given: tuple[Array, Gain, Array]
) -> tuple[tuple[Array, Array], Smoothed]:
    (score, information), (to_readings, gain, innovation) = carry, given
    weighted = gain.precision @ innovation
    reading_scores = weighted - score @ gain.correction
    of_readings = jnp.diag(gain.precision) + jnp.sum(
        gain.correction * (information @ gain.correction), axis=0
    )
    input_scores = weighted @ to_readings + score @ gain.transition
    of_inputs = (
        to_readings.T @ gain.precision @ to_readings + gain.transition.T @ information @ gain.transition
    )
    state = slice(len(score))
    smoothed = Smoothed(input_scores, jnp.diag(of_inputs), reading_scores, of_readings)
    return (input_scores[state], of_inputs[state, state]), smoothed


run_filter = ChunkedScan(_filter_step, 125)
"""From the first states and their covariance, to each step's gain and innovations."""
run_smoother = ChunkedScan(_smoother_step, 125)
"""From the last step to the first. It ends with the first state's score and information."""
