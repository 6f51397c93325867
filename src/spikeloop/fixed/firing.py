"""Whether rounding has changed how a layer fires, on the controller's recorded episode."""

import numpy as np

from spikeloop.controller import Controller, Recording
from spikeloop.errors import SpikeloopError
from spikeloop.fixed.network import FixedNetwork

# A layer is spoiled if its count of spikes is off by this share, and by more than a few.
SLACK, FEW = 0.5, 5


def check_firing(controller: Controller, fixed: FixedNetwork) -> str:
    """The spikes of each layer in words, or an error that names the first that is spoiled."""
    readings, pilot = controller.recording.readings, fixed.start()
    before = Recording.of(controller.network, readings).spikes.sum(axis=0)
    after = np.zeros_like(before)
    for row in readings:
        pilot.step(row)
        after += np.concatenate(pilot.spikes)
    firsts = np.cumsum([0, *controller.network.hidden_sizes[:-1]])
    counts = list(enumerate(np.add.reduceat([before, after], firsts, axis=1).T, start=1))
    for layer, (floating, rounded) in counts:
        if abs(rounded - floating) > max(FEW, SLACK * floating) or (floating and not rounded):
            raise SpikeloopError(
                f"Rounding to 8 bits spoils LIF layer {layer}: it fires {rounded} times in the recorded "
                f"episode, against {floating} in float. Nothing was written. Export it with --to c."
            )
    return ", and ".join(f"layer {n} fires {new} times against {old}" for n, (old, new) in counts)
