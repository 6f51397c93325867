"""controller.h, which says all that a port needs: the rate, and each value's place, unit, frame and range."""

from collections.abc import Sequence
from dataclasses import replace

from spikeloop.controller import Controller
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.locate import SHIPPED, shipped
from spikeloop.controller.signals import Action, Reading, value_count
from spikeloop.core.imperfections import describe, imperfections_for
from spikeloop.interop.c import layers
from spikeloop.interop.c.state import element_type, state_arrays
from spikeloop.interop.c.text import comment, filled, identifiers, literal


def header(
    controller: Controller,
    name: str,
    notes: Sequence[str],
    fixed: FixedNetwork | None,
    *,
    centring: bool = False,
) -> str:
    network, origin = controller.network, controller.origin
    sizes = " -> ".join(map(layers.describe, network.hidden))
    about = [
        f'For the world "{origin.world}": {value_count(network.readings)} readings -> {sizes} -> '
        f"{len(network.actions)} actions. Call {name}_step {1 / controller.dt:g} times a second: at any "
        "other rate it is another controller.",
        *notes,
    ]
    if network.feedback:
        about.append("It also reads its own last actions, which it takes from its state.")
    if flaws := imperfections_for(origin.recipe).present():
        about.append(f"It trained for a machine with {describe(flaws)}. This code adds none of that.")
    if origin.failure:
        about.append(f"Its run did not learn: {origin.failure}.")

    readings = [f"Typically {each.scale:g} in size." for each in network.readings]
    for index, reading in enumerate(network.readings):
        if len(reading.shape) > 1:
            readings[index] += f" In the order of a C array{''.join(f'[{n}]' for n in reading.shape)}."
    if fixed and len(fixed.counts) > len(readings):
        readings = [
            f"{each} Each value has its own centre and scale, in `inputs` in {name}.c." for each in readings
        ]
    elif fixed:
        for index, (centre, scale) in enumerate(zip(fixed.centres, fixed.scales, strict=True)):
            reach, value = fixed.most_reading / scale, f"(value - {centre!s})" if centre else "value"
            readings[index] += f" It saturates outside {centre - reach:.4g} to {centre + reach:.4g}."
            readings[index] += f" The core takes {value} * {scale!s}, rounded."
    actions = [f"From {each.low:g} to {each.high:g}." for each in network.actions]
    level = f"int{fixed.precision.level_bits}_t" if fixed else "float"
    fields = [
        f"    {element_type(array, level)} {array}[{each.length(name)}]; /* {each.meaning} */"
        for array, each in state_arrays(network).items()
    ]
    if centring:
        fields.append(f"    float offsets[{name.upper()}_READINGS]; /* The readings less their centres. */")
    return filled(
        "controller.h",
        name,
        spiking="spiking" if any(layer.neurons.spiking for layer in network.hidden) else "non-spiking",
        arithmetic="in fixed point" if fixed else "in single precision",
        about="\n *\n".join(comment(paragraph, " * ") for paragraph in about),
        includes="\n#include <stdint.h>\n" if fixed else "",
        dt=literal(float(controller.dt)),
        readings=value_count(network.readings),
        actions=len(network.actions),
        neurons=sum(network.hidden_sizes),
        reading_list=_places(f"{name.upper()}_READING", network.readings, readings),
        action_list=_places(f"{name.upper()}_ACTION", _fully_described(controller), actions),
        banks=network.banks,
        fields="\n".join(fields),
        core=filled("core.h", name, most_reading=fixed.most_reading) if fixed else "",
    )


def _fully_described(controller: Controller) -> list[Action]:
    """Its actions, with what a built-in world has added to their meanings since the controller was saved."""
    # The shipped controller has the world's words, and unlike the world it needs no JAX.
    world = controller.origin.world
    known = world in (file.stem for file in SHIPPED.glob("*.safetensors"))
    current = {each.name: each.meaning for each in shipped(world).network.actions} if known else {}
    return [
        replace(each, meaning=current[each.name])
        if each.meaning and current.get(each.name, "").startswith(each.meaning)
        else each
        for each in controller.network.actions
    ]


def _places(prefix: str, signals: Sequence[Reading | Action], ranges: Sequence[str]) -> str:
    entries, place = [], 0
    for signal, word, extent in zip(signals, identifiers([s.name for s in signals]), ranges, strict=True):
        count = signal.count if isinstance(signal, Reading) else 1
        title = signal.name + f", {count} values" * (count > 1) + f", in {signal.unit}" * bool(signal.unit)
        words = comment(" ".join(filter(None, [f"{title}.", signal.meaning, extent])), "     * ")
        entries.append(f"    /*{words.removeprefix('     *')} */\n    {prefix}_{word} = {place}")
        place += count
    return ",\n".join(entries)
