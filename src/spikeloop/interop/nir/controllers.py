"""A graph, fitted to a world's readings and actions."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable
from spikeloop.controller import Controller, Origin, Recording, save
from spikeloop.controller.signals import Action, Reading, value_names
from spikeloop.interop.nir.chain import Stack, network_of, stack_of
from spikeloop.interop.nir.facts import Facts, facts_of
from spikeloop.interop.nir.graph import read_graph
from spikeloop.interop.nir.stepping import Delays, Resets, stepping_of

if TYPE_CHECKING:
    from spikeloop.core.world import World
    from spikeloop.worlds import WorldSource


def import_nir(
    graph: str | PathLike[str],
    world: "WorldSource | None" = None,
    *,
    tool: str | None = None,
    discretisation: str | None = None,
    dt: float | None = None,
    reset: Resets | None = None,
    reset_delay: Delays | None = None,
    initial_membrane: str | None = None,
    synapse_first: bool = False,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Controller:
    """Turn a NIR graph into a controller.

    The graph takes the readings in SI units and gives the readout u, from which the world's actions follow.
    With no world, the controller can only be run, and its outputs are in `pilot.membranes[-1]`.

    Unless spikeloop wrote the file, state how it is run. An error names whatever is missing.

    Args:
        graph: The NIR file.
        world: The world whose readings and actions it has: the world, its file or its name.
        tool: `norse`, `snntorch` or `spyx`, whose rules are then followed.
        discretisation: For any other tool, `euler` or `exact`.
        dt: The tool's time step. snnTorch and Spyx have their own.
        reset: `zero`, `subtract` or the value that a spike sets, or one of these for each spiking node.
        reset_delay: That option of snnTorch's neurons, or one for each spiking node. A graph with a CubaLIF
            node or a cycle needs it.
        initial_membrane: `zero` or `v_leak`, where a v_leak is not 0 and no tool is named.
        synapse_first: State that any other tool steps a CubaLIF's synapse, and then charges the membrane
            with the new current.
        out: A controller file to save it in.
        overwrite: Replace that file if it exists.
    """
    if not Path(graph).is_file():
        raise SpikeloopError(f"There is no NIR file at {graph}.")
    if out is not None:
        if Path(out).suffix.lower() == ".nir" or Path(out).resolve() == Path(graph).resolve():
            raise SpikeloopError(f"{out} names a graph. Give a file such as controller.safetensors.")
        require_writable(Path(out), overwrite=overwrite)
    contents = read_graph(Path(graph), str(graph))
    stepping = stepping_of(
        contents,
        tool=tool,
        method=discretisation,
        dt=dt,
        reset=reset,
        reset_delay=reset_delay,
        initial_membrane=initial_membrane,
        synapse_first=synapse_first,
    )
    stack, facts = stack_of(contents, stepping), facts_of(contents)
    controller = _alone(stack, facts, stepping.dt) if world is None else _in_world(stack, facts, world, out)
    if out is not None:
        save(controller, out, overwrite=overwrite)
    return controller


def _alone(stack: Stack, facts: Facts | None, dt: float) -> Controller:
    readings = (Reading("input", count=stack.inputs),)
    actions = tuple(Action(f"output_{index}", "", 0.0, 1.0) for index in range(stack.outputs))
    network = network_of(stack, readings, _own_actions(facts) if facts else actions)
    recording = Recording.of(network, np.random.default_rng(0).random((50, readings[0].count)))
    origin = Origin(facts.world if facts else "unknown")
    return Controller(network, facts.dt if facts else dt, recording, origin)


def _in_world(
    stack: Stack, facts: Facts | None, source: "WorldSource", out: str | PathLike[str] | None
) -> Controller:
    # Only a world needs JAX.
    from spikeloop._util.compiling import training_context
    from spikeloop.checks.contract import check_contract
    from spikeloop.core.identity import WorldIdentity
    from spikeloop.training.packaging import Recorder, origin_in
    from spikeloop.worlds import find_world
    from spikeloop.worlds.world_sources import remember, world_file

    with training_context():
        world = find_world(source)
        check_contract(world)
        identity = WorldIdentity.of(world)
        readings, actions = _own_signals(facts, world) if facts else (world.readings, world.actions)
        network = network_of(stack, readings, actions)
        # The cost trial weighs the terms as the recipe does.
        default = world.recipes().get("default")
        origin = replace(origin_in(world, identity), recipe={"weights": default.weights} if default else {})
        controller = Controller(network, world.dt, Recorder(world).record(network), origin)
    if file := world_file(source, lambda: identity):
        remember(controller, file, None if out is None else Path(out))
    return controller


def _own_signals(facts: Facts, world: "World") -> tuple[tuple[Reading, ...], tuple[Action, ...]]:
    """The world's, with the file's typical sizes and action map, which are those that it trained with."""
    readings, counts = world.readings, [reading.count for reading in world.readings]
    expected = {
        "reading_names": value_names(readings),
        "action_names": [action.name for action in world.actions],
        "reading_units": [each.unit for each in readings for _ in range(each.count)],
        "action_units": [action.unit for action in world.actions],
        "dt": world.dt,
    }
    for key, value in expected.items():
        if getattr(facts, key) != value:
            raise SpikeloopError(
                f"The graph is for {facts.world!r}, and differs from this world in its {key}."
            )
    if facts.reading_typical:
        sizes = np.array(facts.reading_typical)[np.cumsum(counts) - 1]
        readings = tuple(replace(each, typical=size) for each, size in zip(readings, sizes, strict=True))
    pairs = zip(_own_actions(facts), world.actions, strict=True)
    return readings, tuple(
        replace(own, meaning=declared.meaning, safe=declared.safe) for own, declared in pairs
    )


def _own_actions(facts: Facts) -> tuple[Action, ...]:
    ranges = facts.action_low, facts.action_high, facts.action_gain, facts.action_offset
    return tuple(map(Action, facts.action_names, facts.action_units, *ranges))
