"""The neuron models, one to a file. The table holds only names, so that a command's help loads no NumPy."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spikeloop.controller.neurons.base import Neurons

TRAINABLE_MODELS = {
    "lif": "lif:LIF",
    "cuba": "cuba:CubaLIF",
    "alif": "alif:ALIF",
    "relu": "rectifier:Rectifier",
}
"""The choices of a recipe's `neuron`."""
NEURON_MODELS = TRAINABLE_MODELS | {
    "li": "li:LI",
    "late-lif": "late_lif:LateLIF",
    "population": "encoders:Tuned",
    "delta": "encoders:Delta",
    "own": "own:Own",
}


def neuron_model(kind: str) -> "type[Neurons]":
    return resolve_name(f"{__name__}.{NEURON_MODELS[kind]}")
