"""The arrays of the state struct, and which layers have a part in each."""

from typing import NamedTuple

from spikeloop.controller import Network


class StateArray(NamedTuple):
    sizes: list[int]
    """Of each layer's part."""
    meaning: str
    macro: str = ""
    """The header's name for its length, if it has one."""

    def length(self, name: str) -> str:
        return f"{name.upper()}_{self.macro}" if self.macro else str(sum(self.sizes))


def state_arrays(network: Network) -> dict[str, StateArray]:
    """By name, without those that no layer needs."""
    layers, readout = network.layers, network.readout

    def of_kind(kind: str) -> list[int]:
        return [layer.size * (layer.neurons.kind == kind) for layer in layers]

    outputs = [layer.size * (not layer.neurons.spiking) for layer in network.hidden]
    arrays = {
        "membranes": StateArray(
            [layer.size for layer in layers], "Layer by layer, the readout last.", "MEMBRANES"
        ),
        "currents": StateArray(of_kind("cuba"), "Of the synapses of current-based neurons."),
        "rises": StateArray(of_kind("alif"), "What spikes have added to adaptive neurons' thresholds."),
        "outputs": StateArray(
            [*outputs, readout.size * (readout.recurrent is not None)], "Of the neurons that do not spike."
        ),
        "spikes": StateArray(
            [*network.hidden_sizes, 0], "1 for a neuron that fired in the last step.", "NEURONS"
        ),
    }
    return {name: array for name, array in arrays.items() if any(array.sizes)}


def element_type(array: str, level: str = "level") -> str:
    return "unsigned char" if array == "spikes" else level


def part(network: Network, array: str, index: int) -> str:
    """A pointer to the part of layer `index`."""
    return shifted(f"state->{array}", sum(state_arrays(network)[array].sizes[:index]))


def shifted(pointer: str, by: int) -> str:
    return f"{pointer} + {by}" if by else pointer
