"""How a graph's continuous time becomes steps. Our own files say; for any other, the user does."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop.interop.nir.facts import Facts, facts_of
from spikeloop.interop.nir.graph import LARGEST, SPIKING, Link, chain_of
from spikeloop.interop.nir.tools import MULTI_SPIKE_TOOLS, TOOLS, Reset, Tool

METHODS = ("exact", "euler")
INITIAL_MEMBRANES = ("zero", "v_leak")
ANY_TOOL = "--discretisation euler or exact, --dt in seconds and --reset zero, subtract or a value"

Resets = str | float | Sequence[str | float]
Delays = str | bool | Sequence[bool]
Choice = TypeVar("Choice")


class Stepping(NamedTuple):
    method: str
    dt: float
    """The graph's time that passes in one control step."""
    resets: tuple[Reset, ...]
    """One for each spiking node, in order."""
    delays: tuple[bool, ...]
    """For each of them, snnTorch's `reset_delay`."""
    initial_membrane: str | None
    """It may be left unsaid while every v_leak is 0."""
    tool: Tool | None = None
    ours: bool = False
    """Whether spikeloop wrote the file."""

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
    reset_delay: Delays | None = None,
    initial_membrane: str | None = None,
    synapse_first: bool = False,
) -> Stepping:
    """What the user has stated, with what the file or the named tool settles. Nothing else is filled in."""
    method, initial_membrane = method and method.lower(), initial_membrane and initial_membrane.lower()
    links = chain_of(graph)  # A node that cannot run is the first thing to know.
    count = len(spiking := [link for link in links if isinstance(link.node, SPIKING)])
    resets = None if reset is None else _for_each(reset, _reset, count, "--reset")
    delays = None if reset_delay is None else _for_each(reset_delay, _delay, count, "--reset-delay")
    if facts := facts_of(graph):
        stated = _own_stepping(facts, count)
        given = method, dt, resets, delays, initial_membrane, tool
        if any(each not in (None, own) for each, own in zip(given, stated, strict=False)):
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
        dt = named.dt if dt is None else dt
        if resets is None and named.reset:
            resets = (named.reset,) * count
    if method is None or dt is None or resets is None:
        raise _unstated(named, {"--discretisation": method, "--dt": dt, "--reset": resets})
    require_known([method], METHODS, "discretisation")
    if initial_membrane is not None:
        require_known([initial_membrane], INITIAL_MEMBRANES, "initial membrane")
    if not 0 < dt < math.inf:
        raise SpikeloopError(f"--dt must be a positive number of seconds, not {dt:g}.")
    if named and named.has_beta and set(resets) - ({named.reset} if named.reset else {"subtract", 0.0}):
        raise SpikeloopError(f"{named.title} has no such reset. Give {named.flags}.")
    _require_known_rules(links, named, synapse_first)
    return Stepping(method, dt, resets, _delays(spiking, named, delays), initial_membrane, named)


def _require_known_rules(links: list[Link], tool: Tool | None, synapse_first: bool) -> None:
    """Of synapses and cycles, which tools step in more ways than a membrane."""
    for link in links:
        if tool and tool.only_plain_chains and not link.plain:
            raise SpikeloopError(
                f"{link.title} has a synapse or a cycle, and spikeloop lacks {tool.title}'s rules for those."
            )
        if isinstance(link.node, nir.CubaLIF) and not (tool or synapse_first):
            raise SpikeloopError(
                f"{link.title} has a synapse, and a NIR graph does not say how that is stepped. Name the "
                "--tool. For another, give --synapse-first if it steps the synapse by NIR's equation, and "
                "then charges the membrane with the new current."
            )


def _delays(spiking: list[Link], tool: Tool | None, given: tuple[bool, ...] | None) -> tuple[bool, ...]:
    if tool is not TOOLS["snntorch"]:
        if given is not None:
            raise SpikeloopError("--reset-delay is an option of snnTorch, and goes with --tool snntorch.")
        return (bool(tool and tool.subtracts_late),) * len(spiking)
    if given is None and (unclear := [link for link in spiking if not link.plain]):
        raise SpikeloopError(
            f"{unclear[0].title} gives other spikes with snnTorch's reset_delay than without, and the graph "
            "does not say which it had.\nGive --reset-delay true, its default, or false, as the NIR paper's "
            "Braille graphs need. With commas, give one for each spiking node: in snnTorch 1.0, an RSynaptic "
            "ignores the option and needs true."
        )
    return given or (True,) * len(spiking)


def _own_stepping(facts: Facts, count: int) -> Stepping:
    method, dt = facts.discretisation.split(",")[0], facts.solver_dt or facts.dt
    stated = Stepping(method, dt, (0.0,) * count, (False,) * count, "zero", ours=True)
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


def _for_each(
    given: Resets | Delays, parse: Callable[[str], Choice], count: int, flag: str
) -> tuple[Choice, ...]:
    """A choice for each spiking node. One may stand for all."""
    words = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
    choices = tuple(parse(str(word).strip().lower()) for word in words)
    if len(choices) not in (1, count):
        raise SpikeloopError(
            f"Give one {flag}, or one for each of the {count} spiking nodes, not {len(choices)}."
        )
    return choices * count if len(choices) == 1 else choices


def _delay(word: str) -> bool:
    require_known([word], ("true", "false"), "reset delay")
    return word == "true"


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
