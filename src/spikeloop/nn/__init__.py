"""Spiking layers for Flax linen models. Input is `[time, batch, ...]`.

Membranes live in the `state` collection. Apply with `{"params": p, "state": {}}` and
`mutable=["state"]` to start at rest, and pass the returned collection back in to carry on.
"""

from spikeloop.nn.encoders import Delta, Population
from spikeloop.nn.layers import ALIF, LI, LIF, CubaLIF, Flatten
from spikeloop.nn.own import Neuron

__all__ = ["ALIF", "LI", "LIF", "CubaLIF", "Delta", "Flatten", "Neuron", "Population"]
