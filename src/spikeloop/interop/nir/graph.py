"""Opens a NIR file, and finds the chain of nodes in it and their numbers."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO, NamedTuple

import h5py
import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError

MOST_NUMBERS = 20_000_000
LARGEST = 1e30
"""Training and C compute in float32."""
WEIGHTS, SPIKING = (nir.Affine, nir.Linear), (nir.LIF, nir.CubaLIF)
NEURONS = (*SPIKING, nir.LI)
RUNNABLE = (nir.Input, *WEIGHTS, *NEURONS, nir.NIRGraph, nir.Output)
ONLY_CHAINS = (
    "Only a chain of Affine, Linear, LIF, CubaLIF and LI nodes can be imported, in which neurons may feed "
    "themselves through Affine or Linear nodes."
)


class Link(NamedTuple):
    """A node of a chain."""

    name: str
    node: nir.NIRNode
    cycle: tuple["Link", ...] = ()
    """The weights through which its output comes back to it, in order."""

    @property
    def title(self) -> str:
        return f"The {type(self.node).__name__} node {self.name!r}"

    @property
    def plain(self) -> bool:
        """Whether it has neither a synapse nor a cycle."""
        return not (self.cycle or isinstance(self.node, nir.CubaLIF))


def read_graph(file: Path | BinaryIO, title: str, type_check: bool = False) -> nir.NIRGraph:
    """Other tools state shapes loosely, so by default the sizes are left for the chain to check."""
    try:
        _check_size(file, title)
        graph = nir.read(file, type_check=type_check)
    except SpikeloopError:
        raise
    except Exception as error:  # nir and h5py raise whatever a damaged file happens to cause.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise SpikeloopError(f"{title} cannot be read as a NIR graph: {cause}") from None
    if not isinstance(graph, nir.NIRGraph):
        raise SpikeloopError(f"{title} holds one {type(graph).__name__} node, and no graph.")
    return graph


def _check_size(file: Path | BinaryIO, title: str) -> None:
    """Before anything is unpacked, since a small file may hold huge arrays."""
    items: list[h5py.HLObject] = []
    with h5py.File(file, "r") as contents:
        contents.visititems(lambda _, item: items.append(item))
        if sum(getattr(item, "size", 0) or 0 for item in items) > MOST_NUMBERS:
            raise SpikeloopError(f"{title} holds more than the limit of {MOST_NUMBERS:,} numbers.")


def chain_of(graph: nir.NIRGraph, prefix: str = "") -> list[Link]:
    """The nodes between the input and the output, in order, with those of a nested graph in its place."""
    nodes = {prefix + name: node for name, node in graph.nodes.items()}
    edges = [(prefix + source, prefix + target) for source, target in graph.edges]
    others = [f"{name!r} ({type(n).__name__})" for name, n in nodes.items() if type(n) not in RUNNABLE]
    if others:
        listed = ", ".join(others[:8]) + ", ..." * (len(others) > 8)
        raise SpikeloopError(f"Cannot run the node{'s' * (len(others) > 1)} {listed}. {ONLY_CHAINS}")
    cycles = _cycles(nodes, edges)
    beside = {link.name for cycle in cycles.values() for link in cycle}
    names = _in_order(
        {name: node for name, node in nodes.items() if name not in beside},
        [edge for edge in edges if beside.isdisjoint(edge)],
    )
    links: list[Link] = []
    for name in names:
        node = nodes[name]
        if isinstance(node, nir.NIRGraph):
            links += chain_of(node, f"{name}.")
        elif not isinstance(node, nir.Input | nir.Output):
            links.append(Link(name, node, cycles.get(name, ())))
    return links


def _cycles(nodes: dict[str, nir.NIRNode], edges: list[tuple[str, str]]) -> dict[str, tuple[Link, ...]]:
    """By the name of their neurons, the weights that lead from them, back to them, and nowhere else."""
    uses = Counter(name for edge in edges for name in edge)
    onward = {a: b for a, b in edges if isinstance(nodes.get(a), WEIGHTS) and uses[a] == 2}
    cycles = {}
    for source, name in edges:
        if isinstance(nodes.get(source), NEURONS):
            cycle = []
            while name in onward:
                cycle.append(Link(name, nodes[name]))
                name = onward[name]
            if cycle and name == source:
                cycles[source] = tuple(cycle)
    return cycles


def _in_order(nodes: dict[str, nir.NIRNode], edges: list[tuple[str, str]]) -> list[str]:
    following: dict[str, str] = {}
    for source, target in edges:
        if source in following or target in following.values():
            name = source if source in following else target
            raise SpikeloopError(f"The graph branches or loops at the node {name!r}. {ONLY_CHAINS}")
        following[source] = target
    names = [name for name, node in nodes.items() if isinstance(node, nir.Input)][:1]
    while names and following.get(names[-1]) in nodes.keys() - names:
        names.append(following[names[-1]])
    if stray := [name for name in nodes if name not in names]:
        raise SpikeloopError(f"The node {stray[0]!r} is not on the way from the input. {ONLY_CHAINS}")
    if not names or names[-1] in following or not isinstance(nodes[names[-1]], nir.Output):
        raise SpikeloopError(f"The graph does not run from an Input to an Output. {ONLY_CHAINS}")
    return names


def field_of(link: Link, name: str, size: int, may_be_infinite: bool = False) -> np.ndarray:
    """One number may stand for all."""
    title, values = link.title, np.ravel(getattr(link.node, name))
    numeric = values.dtype.kind in "fiub"
    if (
        not numeric
        or not ((np.abs(values.astype(float)) < LARGEST) | np.isinf(values) & may_be_infinite).all()
    ):
        advice = " If snnTorch or Spyx wrote it, give --tool." * bool(
            name.startswith("tau") and not may_be_infinite
        )
        raise SpikeloopError(f"{title} has a {name} that is not a finite number below {LARGEST:g}.{advice}")
    if values.size not in (1, size):
        raise SpikeloopError(f"{title} has {values.size} values of {name}, where {size} are needed.")
    return np.broadcast_to(values.astype(float), size)
