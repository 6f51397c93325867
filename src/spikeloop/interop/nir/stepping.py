"""How a graph's continuous time becomes steps. Our own files say; for any other, the user does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop.interop.nir.facts import Facts, facts_of
from spikeloop.interop.nir.graph import LARGEST
from spikeloop.interop.nir.tools import MULTI_SPIKE_TOOLS, TOOLS, Reset, Tool

METHODS = ("exact", "euler")
INITIAL_MEMBRANES = ("zero", "v_leak")
ANY_TOOL = "--discretisation euler or exact, --dt in seconds and --reset zero, subtract or a value"

Resets = str | float | Sequence[str | float]


class Stepping(NamedTuple):
    method: str
    dt: float
    """The graph's time that passes in one control step."""
    resets: tuple[Reset, ...]
    """One for each LIF node, in order."""
    initial_membrane: str | None
    """It may be left unsaid while every v_leak is 0."""
    tool: Tool | None = None

    def leak(self, tau: np.ndarray) -> np.ndarray:
        """The share of the way to its resting value that a membrane goes in one step."""
        return self.dt / tau if self.method == "euler" else -np.expm1(-self.dt / tau)


def stepping_of(
    graph: nir.NIRGraph,
    *,
    tool: str | None = None,
    method: str | None = None,
    dt: float | None = None,
    reset: Resets | None = None,
    initial_membrane: str | None = None,
) -> Stepping:
    """What the user has stated, with what the file or the named tool settles. Nothing else is filled in."""
    method, initial_membrane = method and method.lower(), initial_membrane and initial_membrane.lower()
    count = sum(isinstance(node, nir.LIF | nir.CubaLIF) for node in graph.nodes.values())
    if facts := facts_of(graph):
        resets = None if reset is None else _resets(reset, count)
        stated = _own_stepping(facts, count)
        given = method, dt, resets, initial_membrane, tool
        if any(each not in (None, own) for each, own in zip(given, stated, strict=True)):
            raise SpikeloopError(
                f"This file states its own discretisation: {stated.method}, with a step of {stated.dt:g} s "
                "and a reset to zero. Leave out the flags for other tools' files."
            )
        return stated

    named = None if tool is None else _tool(tool.lower())
    if named:
        if method not in (None, "euler"):
            raise SpikeloopError(f"{named.title} takes Euler steps. Leave out --discretisation.")
        method, initial_membrane = "euler", initial_membrane or named.initial_membrane
        dt, reset = named.dt if dt is None else dt, named.reset if reset is None else reset
    if method is None or dt is None or reset is None:
        raise _unstated(named, {"--discretisation": method, "--dt": dt, "--reset": reset})
    require_known([method], METHODS, "discretisation")
    if initial_membrane is not None:
        require_known([initial_membrane], INITIAL_MEMBRANES, "initial membrane")
    if not 0 < dt < math.inf:
        raise SpikeloopError(f"--dt must be a positive number of seconds, not {dt:g}.")
    resets = _resets(reset, count)
    if named and named.has_beta and set(resets) - ({named.reset} if named.reset else {"subtract", 0.0}):
        raise SpikeloopError(f"{named.title} has no such reset. Give {named.flags}.")
    return Stepping(method, dt, resets, initial_membrane, named)


def _own_stepping(facts: Facts, count: int) -> Stepping:
    stated = Stepping(facts.discretisation.split(",")[0], facts.solver_dt or facts.dt, (0.0,) * count, "zero")
    if stated.method not in METHODS or stated.dt <= 0:
        raise SpikeloopError("The graph's metadata has been altered: its discretisation is none of ours.")
    return stated


def _tool(name: str) -> Tool:
    if name in MULTI_SPIKE_TOOLS:
        raise SpikeloopError(
            f"A neuron of {MULTI_SPIKE_TOOLS[name]} may fire several spikes in one step, and ours fire "
            "at most one, so its graphs cannot be imported with the same spikes."
        )
    if name not in TOOLS:
        raise SpikeloopError(f"Unknown tool {name!r}. Choose from: {', '.join(TOOLS)}. Or give {ANY_TOOL}.")
    return TOOLS[name]


def _unstated(tool: Tool | None, flags: dict[str, object]) -> SpikeloopError:
    missing = [flag for flag, value in flags.items() if value is None]
    problem = (
        f"{' and '.join(missing)} must be given, as a NIR graph does not say how it is stepped and reset."
    )
    if tool:
        return SpikeloopError(f"{problem} For {tool.title}, give {tool.flags}.")
    if len(missing) == len(flags):
        problem = (
            "A NIR graph does not say how it is stepped and reset, and a wrong guess gives other spikes."
        )
    return SpikeloopError(
        f"{problem}\nName the tool that wrote it, with --tool norse --dt SECONDS --reset zero|subtract, "
        f"--tool snntorch --reset zero|subtract or --tool spyx. For another tool, give {ANY_TOOL}."
    )


def _resets(given: Resets, count: int) -> tuple[Reset, ...]:
    """One may stand for all."""
    words = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
    resets = tuple(_reset(str(word).strip().lower()) for word in words)
    if len(resets) not in (1, count):
        raise SpikeloopError(
            f"Give one --reset, or one for each of the {count} LIF nodes, not {len(resets)}."
        )
    return resets * count if len(resets) == 1 else resets


def _reset(word: str) -> Reset:
    if word == "subtract":
        return "subtract"
    try:
        value = 0.0 if word == "zero" else float(word)
    except ValueError:
        value = math.nan
    if not abs(value) < LARGEST:
        raise SpikeloopError(
            f"A neuron cannot be imported with the reset {word!r}. Give zero, subtract, or the value that a "
            "spike sets the membrane to."
        )
    return value
