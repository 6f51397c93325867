"""A controller in integers: the model that the fixed-point C matches bit for bit. It needs no JAX."""

from spikeloop.controller.fixed.network import FixedNetwork, FixedPilot
from spikeloop.controller.fixed.rounding import fixed_point

__all__ = ["FixedNetwork", "FixedPilot", "fixed_point"]
