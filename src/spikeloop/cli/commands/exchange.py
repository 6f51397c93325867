"""Commands that take a controller to another tool, or from one."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import spikeloop
from spikeloop.cli import OK
from spikeloop.cli.flags import (
    WORLD,
    ControllerName,
    OwnWorld,
    load_controller,
)
from spikeloop.cli.results import print_results
from spikeloop.core.score_tables import Caption
from spikeloop.interop.export import TARGETS


def export(
    controller: ControllerName,
    to: Annotated[str, arg(metavar="FORMAT", help=f"One of {', '.join(TARGETS)}.")],
    out: Annotated[str, arg(metavar="PATH")],
    name: Annotated[str | None, arg(metavar="PREFIX", help_behavior_hint="(default: controller)")] = None,
    world: OwnWorld = None,
    overwrite: bool = False,
) -> int:
    """Write a controller for a microcontroller or another spiking tool, and check it.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        out: The folder for C or a Crazyflie's app, or the file for NIR.
        name: What the names in C begin with.
        world: The built-in world, Python file or Gymnasium id in which to score c-fixed.
        overwrite: Replace the files if they exist.
    """
    loaded = load_controller(controller)
    if to in TARGETS and TARGETS[to].notice:
        print(TARGETS[to].notice, file=sys.stderr)
    result = spikeloop.export(loaded, to, out, name=name, world=world, overwrite=overwrite)
    if result.scores:
        print_results(Caption.as_trained(loaded.origin), result.scores, as_json=False)
    print(f"Wrote {', '.join(map(str, result.files))}. {result.check}", file=sys.stderr)
    return OK


def import_nir(
    graph: Annotated[Positional[Path], arg(metavar="GRAPH.nir")],
    world: Annotated[str, WORLD],
    out: Annotated[Path, arg(metavar="FILE")],
    tool: Annotated[str | None, arg(metavar="norse|snntorch|spyx", help_behavior_hint="")] = None,
    reset: Annotated[str | None, arg(metavar="zero|subtract|VALUE", help_behavior_hint="")] = None,
    reset_delay: Annotated[str | None, arg(metavar="true|false", help_behavior_hint="")] = None,
    discretisation: Annotated[str | None, arg(metavar="euler|exact", help_behavior_hint="")] = None,
    dt: Annotated[float | None, arg(metavar="SECONDS", help_behavior_hint="")] = None,
    initial_membrane: Annotated[str | None, arg(metavar="zero|v_leak", help_behavior_hint="")] = None,
    synapse_first: bool = False,
    overwrite: bool = False,
) -> int:
    """Turn a NIR graph from another tool into a controller.

    Args:
        graph: A chain of Affine or Linear, LIF, CubaLIF and LI nodes, whose neurons may be recurrent.
        out: The controller file to write.
        tool: The tool that wrote the graph, whose rules are then followed. Our own files need no flags.
        reset: What a spike does to the membrane in that tool. With commas, one for each spiking node.
        reset_delay: That option of snnTorch's neurons. A graph with a CubaLIF node or a cycle needs it.
        discretisation: How any other tool steps the graph.
        dt: The tool's time step, of which the graph takes one in each step of the world.
        initial_membrane: Where membranes start, if a v_leak is not 0 and no tool is named.
        synapse_first: State that any other tool charges a CubaLIF's membrane with the same step's current.
        overwrite: Replace the file if it exists.
    """
    spikeloop.import_nir(
        graph,
        world,
        tool=tool,
        discretisation=discretisation,
        dt=dt,
        reset=reset,
        reset_delay=reset_delay,
        initial_membrane=initial_membrane,
        synapse_first=synapse_first,
        out=out,
        overwrite=overwrite,
    )
    print(f"Wrote {out}. Next: spikeloop eval {shlex.quote(str(out))}", file=sys.stderr)
    return OK
