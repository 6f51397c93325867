"""Runs a neuron model over time, as a Flax module. The model itself is the one that a controller has."""

from collections.abc import Sequence

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.layer import with_recurrence
from spikeloop.controller.neurons.base import Neurons, Values, is_time_constant
from spikeloop.controller.neurons.own import PREFIX, OwnModel
from spikeloop.neurons import jax_backend
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate

PerNeuron = ArrayLike | Sequence[float]
Shape = tuple[int, ...]


class NeuronLayer(linen.Module, kw_only=True):
    """What all layers of neurons share.

    Attributes:
        recurrent: Whether each neuron also reads the layer's last output, through the weights `recurrent`.
        learn_tau: Whether the time constants are parameters, which start from the given values.
    """

    recurrent: bool = False
    learn_tau: bool = False

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        """The layer's model, with parameters that broadcast to `shape`."""
        raise NotImplementedError

    @linen.nowrap
    def learned_names(self, neurons: Neurons) -> list[str]:
        """Which of the model's parameters are trained."""
        return neurons.time_constants() if self.learn_tau else []

    @linen.nowrap
    def own_model(self) -> OwnModel | None:
        """The code that a controller's file lacks, if this is a user's own model."""
        return None

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = as_sequence(currents)
        shape, size = currents.shape[1:], currents.shape[-1]
        neurons = self.neurons(shape)
        values = neurons.parameters()
        for name in self.learned_names(neurons):
            values[name] = self._parameter(name.removeprefix(PREFIX), values[name], size)
        spread = {
            name: jnp.broadcast_to(jnp.asarray(each, currents.dtype), shape) for name, each in values.items()
        }
        weights = self.param("recurrent", linen.initializers.zeros, (size, size)) if self.recurrent else None
        return run(self, neurons.with_parameters(spread), currents, surrogate_of(self), weights)

    def _parameter(self, name: str, first: Values, size: int) -> Array:
        """What starts positive is learned as its logarithm, and so stays positive."""
        positive = is_time_constant(name) or (isinstance(first, np.ndarray) and (first > 0).all())
        first = jnp.broadcast_to(jnp.asarray(first, float), (size,))
        if positive:
            return jnp.exp(self.param(f"log_{name}", lambda key: jnp.log(first)))
        return self.param(name, lambda key: first)


def surrogate_of(layer: object) -> Surrogate:
    surrogate = getattr(layer, "surrogate", NEURON_SURROGATE)
    if isinstance(surrogate, type) or not callable(surrogate):
        raise SpikeloopError(
            f"A layer's surrogate is a function, such as spikeloop.surrogate.ATan(), and not {surrogate!r}."
        )
    return surrogate


def as_sequence(currents: ArrayLike) -> Array:
    sequence = jnp.asarray(currents, jnp.result_type(currents, float))
    if sequence.ndim < 2:
        raise SpikeloopError(f"Spiking layers take [time, batch, ...], not the shape {sequence.shape}.")
    return sequence


def constant(name: str, value: PerNeuron, shape: Shape, positive: bool = True) -> Values:
    """A shared or per-neuron constant, once it is known to fit neurons of this shape."""
    # A traced value, such as a parameter of the user's, has nothing to check yet.
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    values = jnp.asarray(value) if traced else np.asarray(value, float)
    if positive and not traced and not np.all(values > 0):
        raise SpikeloopError(f"{name} must be positive, not {value}.")
    try:
        np.broadcast_to(np.empty(values.shape, bool), shape)
    except ValueError:
        raise SpikeloopError(
            f"{name} has the shape {values.shape}, which does not fit neurons of shape {shape}. "
            "Give one value, or one for each neuron."
        ) from None
    return values


def run(
    layer: linen.Module,
    neurons: Neurons,
    currents: Array,
    surrogate: Surrogate,
    recurrent: Array | None = None,
) -> Array:
    """The outputs over time, from the layer's `state` collection and back into it."""
    if not layer.is_mutable_collection("state"):
        raise SpikeloopError('Spiking layers keep their membranes in "state": apply with mutable=["state"].')
    backend, zeros = jax_backend(currents.dtype, surrogate), jnp.zeros(currents.shape[1:], currents.dtype)
    rest = neurons.rest(backend, zeros) | ({} if recurrent is None else {"output": zeros})
    variables = {name: layer.variable("state", name, rest.__getitem__, name) for name in rest}
    if (held := variables["membrane"].value.shape) != zeros.shape:
        raise SpikeloopError(
            f"The membranes have the shape {held}, but one step of input has {zeros.shape}. "
            'Pass "state": {} to start at rest.'
        )
    step = neurons.stepper(backend)
    if recurrent is not None:
        step = with_recurrence(step, recurrent.astype(currents.dtype))
    state = {name: variable.value.astype(currents.dtype) for name, variable in variables.items()}
    after, outputs = jax.lax.scan(step, state, currents)
    # `init` gives membranes at rest: its example input must leave no trace.
    if not layer.is_initializing():
        for name, variable in variables.items():
            variable.value = after[name]
    return outputs
