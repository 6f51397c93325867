"""controller.h, which says all that a port needs: the rate, and each value's place, unit, frame and range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.guard import AWAY_STEPS, CALM_STEPS, LASTING_STEPS, MOST_STEPS, Thresholds
from spikeloop.controller.locate import SHIPPED, shipped
from spikeloop.controller.signals import Action, Reading, value_count
from spikeloop.core.imperfections import describe, imperfections_for
from spikeloop.interop.c import layers
from spikeloop.interop.c.guard import guard_cautions, watched_places
from spikeloop.interop.c.state import element_type, state_arrays
from spikeloop.interop.c.text import comment, filled, identifiers, literal

GUARDED = (
    "A reading outside its limits raises an alarm, and counts as the nearer limit. One that has a steady "
    f"range also raises it after {AWAY_STEPS} steps outside that."
)
UNGUARDED = (
    "It has NO RANGES, because it was imported or an earlier release trained it. So it takes any finite "
    "reading as it is, and never raises an alarm. Training it further, with --start-from, gives it ranges."
)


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
        GUARDED if network.ranges else UNGUARDED,
        *guard_cautions(controller, fixed),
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
    actions = [
        f"Its safe value is {safe:g}. From {each.low:g} to {each.high:g}."
        for each, safe in zip(network.actions, controller.safe_actions, strict=True)
    ]
    level = f"int{fixed.precision.level_bits}_t" if fixed else "float"
    fields = [
        f"    {element_type(array, level)} {array}[{each.length(name)}]; /* {each.meaning} */"
        for array, each in state_arrays(network).items()
    ]
    if centring:
        fields.append(f"    float offsets[{name.upper()}_READINGS]; /* The readings less their centres. */")
    watched = watched_places(network.ranges).size if network.ranges else 0
    if watched:
        fields.append(f"    {name}_watch watches[{name.upper()}_WATCHED];")
    if network.ranges:
        copies = ["float limited", *["int16_t limited_core"] * bool(fixed)]
        fields += [
            f"    {each}[{name.upper()}_READINGS]; /* Used only when a reading is outside its limits. */"
            for each in copies
        ]
    last_core = "\n    int16_t last_core;" * bool(fixed)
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
        reading_list=_places(f"{name.upper()}_READING", network.readings, readings, _ranges(network, fixed)),
        action_list=_places(
            f"{name.upper()}_ACTION", _fully_described(controller), actions, [[]] * len(actions)
        ),
        banks=network.banks,
        has_ranges=int(bool(network.ranges)),
        lasting_steps=LASTING_STEPS,
        calm_steps=CALM_STEPS,
        most_steps=MOST_STEPS,
        watch=filled("guard/watch.h", name, watched=watched, last_core=last_core) if watched else "",
        fields="\n".join(fields),
        core=filled("core.h", name, most_reading=fixed.most_reading) if fixed else "",
    )


def _ranges(network: Network, fixed: FixedNetwork | None) -> list[list[str]]:
    """For each reading, a line for each of its values, or one for all if they are alike."""
    if network.ranges is None:
        return [[] for _ in network.readings]
    floats, core = network.ranges.thresholds(), fixed.core_thresholds() if fixed else None
    sentences = [
        f"Trained on {_span(trained)}, {_checks(floats, place)}"
        + (f" In the core: {_checks(core, place)}" if core else "")
        for place, trained in enumerate(floats.trained.T)
    ]
    return [
        [f"[{index}] {each}" for index, each in enumerate(values)] if len(set(values)) > 1 else [values[0]]
        for values in network.by_reading(np.array(sentences))
    ]


def _checks(thresholds: Thresholds, place: int) -> str:
    _, limits, steady, steps = (each[..., place] for each in thresholds)
    return (
        f"limits {_span(limits)}"
        + f", steady {_span(steady)}" * bool((steady != limits).any())
        + (f". Stuck after {steps} equal steps." if steps else ". It may rest.")
    )


def _span(ends: np.ndarray) -> str:
    whole = ends.dtype.kind == "i"
    return " to ".join(
        f"{end:.6g}" if whole or np.ptp(ends) < 0.1 * abs(end) else f"{end:.3g}" for end in ends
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


def _places(
    prefix: str, signals: Sequence[Reading | Action], remarks: Sequence[str], lines: Sequence[Sequence[str]]
) -> str:
    entries, place = [], 0
    words = identifiers([each.name for each in signals])
    for signal, word, remark, further in zip(signals, words, remarks, lines, strict=True):
        count = signal.count if isinstance(signal, Reading) else 1
        title = signal.name + f", {count} values" * (count > 1) + f", in {signal.unit}" * bool(signal.unit)
        opening = " ".join(filter(None, [f"{title}.", signal.meaning, remark]))
        text = "\n".join(comment(each, "     * ") for each in (opening, *further))
        entries.append(f"    /*{text.removeprefix('     *')} */\n    {prefix}_{word} = {place}")
        place += count
    return ",\n".join(entries)
