"""The built-in neuron models as Flax layers."""

import flax.linen as linen
import numpy as np
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons import alif, cuba, li, lif
from spikeloop.controller.neurons.base import Neurons
from spikeloop.nn.base import NeuronLayer, PerNeuron, Shape, constant
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate


class LIF(NeuronLayer):
    """Leaky integrate-and-fire neurons, which output their spikes.

    Attributes:
        tau: The time constant in steps, for all neurons or for each.
        threshold: A membrane at or above this fires.
        reset: Whether a spike takes the threshold off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.
        recurrent: Whether each neuron also reads the layer's last spikes.
        learn_tau: Whether the time constants are trained.
    """

    tau: PerNeuron
    threshold: PerNeuron = 1.0
    reset: lif.Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        return lif.LIF(reset=self.reset, **_constants(self, shape, "tau", "threshold"))


class CubaLIF(NeuronLayer):
    """Current-based LIF neurons, whose input first passes through a synapse. They output their spikes.

    Attributes:
        tau: The membrane's time constant in steps, for all neurons or for each.
        synapse_tau: The same for the synaptic current. A steady input passes unchanged.
        threshold: A membrane at or above this fires.
        reset: Whether a spike takes the threshold off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.
        recurrent: Whether each neuron also reads the layer's last spikes.
        learn_tau: Whether both time constants are trained.
    """

    tau: PerNeuron
    synapse_tau: PerNeuron
    threshold: PerNeuron = 1.0
    reset: lif.Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        return cuba.CubaLIF(reset=self.reset, **_constants(self, shape, "tau", "synapse_tau", "threshold"))


class ALIF(NeuronLayer):
    """Adaptive LIF neurons, whose threshold rises with each spike. They output their spikes.

    Attributes:
        tau: The membrane's time constant in steps, for all neurons or for each.
        adaptation_tau: The time constant with which the threshold sinks back.
        adaptation: What one spike adds to the threshold.
        threshold: The threshold at rest.
        reset: Whether a spike takes the threshold at rest off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.
        recurrent: Whether each neuron also reads the layer's last spikes.
        learn_tau: Whether both time constants are trained.
    """

    tau: PerNeuron
    adaptation_tau: PerNeuron = alif.ADAPTATION_TAU
    adaptation: PerNeuron = alif.ADAPTATION
    threshold: PerNeuron = 1.0
    reset: lif.Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        adaptation = constant("adaptation", self.adaptation, shape, positive=False)
        if isinstance(adaptation, np.ndarray) and not (adaptation >= 0).all():
            raise SpikeloopError(f"adaptation must be 0 or more, not {self.adaptation}.")
        constants = _constants(self, shape, "tau", "adaptation_tau", "threshold")
        return alif.ALIF(reset=self.reset, adaptation=adaptation, **constants)


class LI(NeuronLayer):
    """Leaky integrators, which output their membranes.

    Attributes:
        tau: The time constant in steps, for all neurons or for each.
        recurrent: Whether each neuron also reads the layer's last membranes.
        learn_tau: Whether the time constants are trained.
    """

    tau: PerNeuron

    @linen.nowrap
    def neurons(self, shape: Shape) -> Neurons:
        return li.LI(**_constants(self, shape, "tau"))


class Flatten(linen.Module):
    """From a convolution's `[time, batch, ...]` to the `[time, batch, features]` of a dense layer."""

    def __call__(self, spikes: Array) -> Array:
        return spikes.reshape(*spikes.shape[:2], -1)


def _constants(layer: NeuronLayer, shape: Shape, *names: str) -> dict[str, PerNeuron]:
    return {name: constant(name, getattr(layer, name), shape) for name in names}
