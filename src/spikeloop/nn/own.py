"""The base of a user's own neuron model, and what lets a controller run it."""

import dataclasses
from functools import partial
from typing import Any, ClassVar

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.controller.neurons.base import NUMPY, Backend, Neurons, State, Step, Values, is_time_constant
from spikeloop.controller.neurons.own import Own
from spikeloop.nn.base import NeuronLayer, Shape, constant
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate, spike

FIELDS_ALONE = "A neuron model keeps its constants in fields, and names those to train in `learned`."


class Neuron(NeuronLayer, kw_only=True):
    """Subclass this for a neuron model of your own. Give it fields for its constants, and a `step`.

    Attributes:
        learned: A class attribute: the fields that are trained, with a value for each neuron.
        spiking: A class attribute: whether the output is spikes, each 0 or 1.
        surrogate: The derivative that the method `spike` has in the gradient.
        recurrent: Whether each neuron also reads the layer's last output.
        learn_tau: Whether the fields with names such as `tau` and `tau_mem` are trained too.
    """

    learned: ClassVar[tuple[str, ...]] = ()
    spiking: ClassVar[bool] = True

    surrogate: Surrogate = NEURON_SURROGATE

    def spike(self, x: Array) -> Array:
        """1 from 0 up, else 0, with the layer's surrogate or the run's.

        Args:
            x: The distance above a threshold.
        """
        return spike(x, self.surrogate)

    def rest(self, zeros: Array) -> dict[str, Array]:
        """The state at the start of an episode, by name. It must have a `membrane`.

        Args:
            zeros: One for each neuron.
        """
        return {"membrane": zeros}

    def step(self, state: dict[str, Array], current: Array) -> tuple[dict[str, Array], Array]:
        """One step, in JAX.

        Args:
            state: As `rest` or the last step gave it.
            current: The input of each neuron.

        Returns:
            The next state, and the output.
        """
        raise SpikeloopError(f"{type(self).__name__} needs a method step(self, state, current).")

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        fields = [each.name for each in dataclasses.fields(self) if each.name not in dir(Neuron)]
        names = [self.learned] if isinstance(self.learned, str) else list(self.learned)
        if unknown := [name for name in names if name not in fields]:
            raise SpikeloopError(
                f"{type(self).__name__} has no field {unknown[0]} to learn. A field needs an annotation, "
                f"as in {unknown[0]}: float = 1.0."
            )
        if type(self).setup is not Neuron.setup:
            raise SpikeloopError(f"{type(self).__name__} has a setup method. {FIELDS_ALONE}")
        taus = list(filter(is_time_constant, fields))
        if self.learn_tau and not taus:
            raise SpikeloopError(
                f"For learn_tau, {type(self).__name__} needs a field such as tau or tau_mem."
            )
        names += taus if self.learn_tau else []
        values = {name: constant(name, getattr(self, name), shape, name in taus) for name in names}
        return Own(values, self.own_model())

    @linen.nowrap
    def param(self, *arguments: Any, **keywords: Any) -> Any:
        # A step runs unbound, where Flax would fail with no message.
        if self.scope is None:
            raise SpikeloopError(f"{type(self).__name__} calls self.param. {FIELDS_ALONE}")
        return super().param(*arguments, **keywords)

    @linen.nowrap
    def learned_names(self, neurons: Neurons) -> list[str]:
        return list(neurons.parameters())

    @linen.nowrap
    def own_model(self) -> "_Model":
        return _Model(self)


class _Model:
    """A user's layer as a controller's `OwnModel`. Two of one layer are equal, so they share programs."""

    def __init__(self, layer: Neuron) -> None:
        self._layer, self.name, self.spiking = layer, type(layer).__name__, layer.spiking

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Model) and other._layer is self._layer

    def __hash__(self) -> int:
        return id(self._layer)

    def rest(self, values: dict[str, Values], backend: Backend, zeros: Values) -> State:
        if backend is NUMPY:
            with jax.enable_x64(True):
                return jax.device_get(self._rest(values, jnp.asarray(zeros)))
        return self._rest(values, zeros)

    def stepper(self, values: dict[str, Values], backend: Backend) -> Step:
        if backend is not NUMPY:
            return partial(self._step, values, surrogate=backend.surrogate)
        compiled = jax.jit(self._step)

        def step(state: State, current: Values) -> tuple[State, Values]:
            with jax.enable_x64(True):
                state, output = jax.device_get(compiled(values, state, current))
            if self.spiking and not np.isin(output, (0, 1)).all():
                raise SpikeloopError(
                    f"{self.name}.step gave an output that is neither 0 nor 1. If it does not spike, give "
                    "the class spiking = False."
                )
            return state, output

        return step

    def _with(self, values: dict[str, Values], like: Array, surrogate: Surrogate | None = None) -> Neuron:
        arrays: dict[str, Values] = {name: jnp.asarray(each, like.dtype) for name, each in values.items()}
        return self._layer.clone(parent=None, surrogate=surrogate or self._layer.surrogate, **arrays)

    def _rest(self, values: dict[str, Values], zeros: Array) -> State:
        with user_errors(f"{self.name}.rest"):
            state = {name: zeros + each for name, each in self._with(values, zeros).rest(zeros).items()}
        if "membrane" not in state or "output" in state:
            raise SpikeloopError(f'{self.name}.rest must give a "membrane", and nothing called "output".')
        return state

    def _step(
        self, values: dict[str, Values], state: State, current: Array, surrogate: Surrogate | None = None
    ) -> tuple[State, Array]:
        own = {name: each for name, each in state.items() if name != "output"}
        with user_errors(f"{self.name}.step"):
            result = self._with(values, current, surrogate).step(dict(own), current)
        shapes = partial(jax.tree.map, jnp.shape)
        if not isinstance(result, tuple) or shapes(result) != shapes((own, current)):
            raise SpikeloopError(
                f"{self.name}.step must return the next state, which has {', '.join(own)}, and the output. "
                "Each needs a value for every neuron."
            )
        if any(map(jnp.iscomplexobj, jax.tree.leaves(result))):
            raise SpikeloopError(
                f"{self.name} has complex values. Keep their real and imaginary parts apart."
            )
        return jax.tree.map(lambda each: jnp.asarray(each, current.dtype), result)
