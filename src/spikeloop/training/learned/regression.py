"""The model and the critic: networks that are fitted, a step at a time, to targets of any scale."""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from spikeloop.training.perceptron import Layers, Moments, forward, masked_mean, untrained_layers
from spikeloop.training.soap import scale_by_soap

HIDDEN = (128, 128)
REFRESH_EVERY = 30
"""Of SOAP's basis. Its eigenvectors would otherwise take a third of the time."""
OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), scale_by_soap(0.9, 0.99, REFRESH_EVERY))
FARTHEST = 8.0
"""In standard deviations. An input is clipped there."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Regression:
    layers: Layers
    optimiser: optax.OptState
    inputs: Moments
    outputs: Moments
    bounded: bool = field(metadata={"static": True})
    """A critic is fitted to its own values, and would diverge if those could grow with the input."""

    @classmethod
    def untrained(cls, inputs: int, outputs: int, bounded: bool) -> Self:
        layers = untrained_layers((inputs, *HIDDEN, outputs))
        return cls(layers, OPTIMISER.init(layers), Moments.unknown(inputs), Moments.unknown(outputs), bounded)

    def __call__(self, inputs: Array) -> Array:
        outputs = self._standard_outputs(self.layers, inputs)
        mean, deviation = jnp.broadcast_arrays(self.outputs.mean, self.outputs.deviation, outputs)[:2]
        return mean + deviation * outputs

    def scaled_for_inputs(self, inputs: Array, valid: Array, rate: ArrayLike) -> Self:
        return replace(self, inputs=self.inputs.following(inputs, valid, rate))

    def scaled_for_targets(self, targets: Array, valid: Array, rate: ArrayLike) -> Self:
        """The last layer makes up for the new scale, so that the outputs stay as they are."""
        old, new = self.outputs, self.outputs.following(targets, valid, rate)
        last = self.layers[-1] * jnp.where(new.varies, old.deviation / new.deviation, 0)[None]
        last = last.at[-1].add(new.standardised(old.mean))
        return replace(self, layers=[*self.layers[:-1], last], outputs=new)

    def fitted(
        self, inputs: Array, targets: Array, valid: Array, learning_rate: ArrayLike, knee: float
    ) -> tuple[Self, Array]:
        """After one step, and the mean squared error before it, as a share of the targets' variance.

        An error of more than `knee` standard deviations pulls no harder than that.
        """
        inputs, targets = (jnp.where(valid[..., None], each, 0) for each in (inputs, targets))

        def loss(layers: Layers) -> tuple[Array, Array]:
            squares = (self._standard_outputs(layers, inputs) - self.outputs.standardised(targets)) ** 2
            errors = knee * jnp.sqrt(squares + knee**2), squares
            softened, plain = (masked_mean(each.mean(axis=-1), valid) for each in errors)
            return softened, plain

        gradient, error = jax.grad(loss, has_aux=True)(self.layers)
        direction, optimiser = OPTIMISER.update(gradient, self.optimiser)
        layers = optax.tree.add_scale(self.layers, -jnp.asarray(learning_rate), direction)
        return replace(self, layers=layers, optimiser=optimiser), error

    def _standard_outputs(self, layers: Layers, inputs: Array) -> Array:
        return forward(layers, self.inputs.standardised(inputs).clip(-FARTHEST, FARTHEST), self.bounded)
