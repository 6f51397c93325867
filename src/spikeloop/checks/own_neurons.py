"""Tries a user's own neuron model before anything is trained with it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons.base import NUMPY, State
from spikeloop.controller.neurons.own import Own
from spikeloop.neurons import jax_backend
from spikeloop.surrogate import Surrogate

CURRENTS = (0.5, 50.0, -50.0, 0.5)
"""One for each step. They reach both sides of a threshold in any usual unit."""


def check_neurons(neurons: Own, size: int) -> None:
    """Refuse a model that could not learn, or whose controller could not be opened again."""
    name, currents = neurons.model.name, _currents(size)
    neurons.stepper(NUMPY)(neurons.rest(NUMPY, np.zeros(size)), currents[0].astype(float))
    first, second = (jax.tree.leaves(_run(neurons, currents)) for _ in range(2))
    if not np.array_equal(
        np.concatenate(first, axis=None), np.concatenate(second, axis=None), equal_nan=True
    ):
        raise SpikeloopError(
            f"{name} gives other results each time that it runs, and a controller must repeat itself. Leave "
            "out its random numbers. For noisy inputs, train with the world's imperfections."
        )
    # A NaN reaches the output along any path of the gradient, however small its slope.
    _, slopes = jax.jvp(lambda each: _run(neurons, each)[1], [currents], [np.full_like(currents, np.nan)])
    if not np.isnan(slopes).any():
        raise SpikeloopError(
            f"No gradient passes from the current to the output of {name}.step, so nothing before it could "
            "learn. For a spike, write self.spike(membrane - threshold) in place of a comparison."
        )


def takes_surrogate(neurons: Own, size: int) -> bool:
    """A model that calls `spikeloop.spike` in place of its method keeps that one's surrogate."""
    distances: list[Array] = []

    def surrogate(distance: Array) -> Array:
        distances.append(distance)
        return distance

    currents = _currents(size)
    jax.eval_shape(lambda: jax.jvp(lambda each: _run(neurons, each, surrogate), [currents], [currents]))
    return bool(distances) or not neurons.spiking


def _currents(size: int) -> np.ndarray:
    return np.outer(CURRENTS, np.ones(size)).astype(np.float32)


def _run(neurons: Own, currents: Array | np.ndarray, *surrogate: Surrogate) -> tuple[State, Array]:
    backend = jax_backend(np.float32, *surrogate)
    return jax.lax.scan(
        neurons.stepper(backend), neurons.rest(backend, jnp.zeros_like(currents[0])), currents
    )
