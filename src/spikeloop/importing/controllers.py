"""A graph, fitted to a world's readings and actions."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import nir
import numpy as np

from spikeloop.controller import Controller, Origin, Recording, save
from spikeloop.errors import SpikeloopError
from spikeloop.files import require_writable
from spikeloop.importing.chain import layers_of, network_of
from spikeloop.importing.graph import chain_of, read_graph
from spikeloop.importing.stepping import Stepping, is_ours, stepping_of
from spikeloop.signals import Action, Reading, value_names

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource


def import_nir(
    graph: str | PathLike[str],
    world: "WorldSource | None" = None,
    *,
    discretisation: str | None = None,
    dt: float | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Controller:
    """The controller in a NIR file. With `out`, it is also saved there.

    The graph takes the readings in SI units and gives the readout u, from which the world's actions follow.
    Unless spikeloop wrote it, state the `discretisation`, `euler` or `exact`, and its step `dt`.
    With no world, the controller can only be run, and its outputs are in `pilot.membranes[-1]`.
    """
    if not Path(graph).is_file():
        raise SpikeloopError(f"There is no NIR file at {graph}.")
    if out is not None:
        if Path(out).suffix.lower() == ".nir" or Path(out).resolve() == Path(graph).resolve():
            raise SpikeloopError(f"{out} names a graph. Give a file such as controller.safetensors.")
        require_writable(Path(out), overwrite=overwrite)
    contents = read_graph(Path(graph), str(graph))
    chain_of(contents)  # A node that cannot run is the first thing to know.
    stepping = stepping_of(contents, discretisation, dt)
    controller = _alone(contents, stepping) if world is None else _in_world(contents, stepping, world)
    if out is not None:
        save(controller, out, overwrite=overwrite)
    return controller


def _alone(graph: nir.NIRGraph, stepping: Stepping) -> Controller:
    layers = layers_of(graph, stepping)
    readings = (Reading("input", count=len(layers[0].weight)),)
    actions = tuple(Action(f"output_{index}", "", 0.0, 1.0) for index in range(len(layers[-1].bias)))
    network = network_of(graph, stepping, readings, _own_map(graph, actions))
    recording = Recording.of(network, np.random.default_rng(0).random((50, readings[0].count)))
    dt = float(graph.metadata["dt"]) if is_ours(graph) else stepping.dt
    return Controller(network, dt, recording, Origin("none"))


def _in_world(graph: nir.NIRGraph, stepping: Stepping, source: "WorldSource") -> Controller:
    # Only a world needs JAX.
    from spikeloop.checks.contract import check_contract
    from spikeloop.compiling import training_arithmetic
    from spikeloop.training.packaging import origin_in, record_episode
    from spikeloop.worlds import find_world
    from spikeloop.worlds.whereabouts import remember, whereabouts_of

    with training_arithmetic():
        world = find_world(source)
        check_contract(world)
        readings = _own_sizes(graph, world.readings, world.actions, world.dt)
        network = network_of(graph, stepping, readings, _own_map(graph, world.actions))
        # The cost trial weighs the terms as the recipe does.
        default = world.recipes().get("default")
        origin = replace(origin_in(world), recipe={"weights": default.weights} if default else {})
        controller = Controller(network, world.dt, record_episode(world, network), origin)
    if whereabouts := whereabouts_of(source):
        remember(controller, whereabouts)
    return controller


def _own_sizes(
    graph: nir.NIRGraph, readings: tuple[Reading, ...], actions: tuple[Action, ...], dt: float
) -> tuple[Reading, ...]:
    """The readings with the typical sizes in a file of ours, which must be one for such a world."""
    if not is_ours(graph):
        return readings
    facts = graph.metadata
    ours = {"reading_names": value_names(readings), "action_names": [action.name for action in actions]}
    for key, names in ours.items():
        if [name.decode() for name in facts[key]] != names:
            raise SpikeloopError(
                f"The graph is for {facts.get('world')!r}, whose {key} are not this world's."
            )
    if facts["dt"] != dt:
        raise SpikeloopError(f"The graph steps every {facts['dt']:g} s, and the world every {dt:g} s.")
    if "reading_typical" not in facts:
        return readings
    sizes = facts["reading_typical"][np.cumsum([reading.count for reading in readings]) - 1]
    return tuple(replace(reading, typical=size) for reading, size in zip(readings, sizes, strict=True))


def _own_map(graph: nir.NIRGraph, actions: tuple[Action, ...]) -> tuple[Action, ...]:
    """A file of ours says what its outputs mean, even if the world has since changed its ranges."""
    if not is_ours(graph):
        return actions
    fields = {name: graph.metadata[f"action_{name}"] for name in ("low", "high", "gain", "offset")}
    return tuple(
        replace(action, **{name: values[index] for name, values in fields.items()})
        for index, action in enumerate(actions)
    )
