"""Opens a NIR file, and finds the chain of nodes in it and their numbers."""

from pathlib import Path
from typing import BinaryIO

import h5py
import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.interop.nir.facts import facts_of

MOST_NUMBERS = 20_000_000
LARGEST = 1e30
"""Training and C compute in float32."""
RUNNABLE = (nir.Input, nir.Affine, nir.Linear, nir.LIF, nir.LI, nir.Output)
ONLY_CHAINS = "Only a chain of Affine, Linear, LIF and LI nodes can be imported."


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


def chain_of(graph: nir.NIRGraph) -> dict[str, nir.NIRNode]:
    """The nodes between the input and the output, in order."""
    # Tools differ in how they step a synapse, and only our own files say.
    runnable = (*RUNNABLE, nir.CubaLIF) if facts_of(graph) else RUNNABLE
    others = [f"{name!r} ({type(n).__name__})" for name, n in graph.nodes.items() if type(n) not in runnable]
    if others:
        listed = ", ".join(others[:8]) + ", ..." * (len(others) > 8)
        raise SpikeloopError(f"Cannot run the node{'s' * (len(others) > 1)} {listed}. {ONLY_CHAINS}")
    following: dict[str, str] = {}
    for source, target in graph.edges:
        if source in following or target in following.values():
            name = source if source in following else target
            raise SpikeloopError(f"The graph branches or loops at the node {name!r}. {ONLY_CHAINS}")
        following[source] = target
    names = [name for name, node in graph.nodes.items() if isinstance(node, nir.Input)][:1]
    while names and following.get(names[-1]) in graph.nodes.keys() - names:
        names.append(following[names[-1]])
    if stray := [name for name in graph.nodes if name not in names]:
        raise SpikeloopError(f"The node {stray[0]!r} is not on the way from the input. {ONLY_CHAINS}")
    if not names or names[-1] in following or not isinstance(graph.nodes[names[-1]], nir.Output):
        raise SpikeloopError(f"The graph does not run from an Input to an Output. {ONLY_CHAINS}")
    return {name: graph.nodes[name] for name in names[1:-1]}


def field_of(
    title: str, node: nir.NIRNode, name: str, size: int, may_be_infinite: bool = False
) -> np.ndarray:
    """One number may stand for all."""
    values = np.ravel(getattr(node, name))
    numeric = values.dtype.kind in "fiub"
    if (
        not numeric
        or not ((np.abs(values.astype(float)) < LARGEST) | np.isinf(values) & may_be_infinite).all()
    ):
        advice = " If snnTorch or Spyx wrote it, give --tool." * bool(name == "tau" and not may_be_infinite)
        raise SpikeloopError(f"{title} has a {name} that is not a finite number below {LARGEST:g}.{advice}")
    if values.size not in (1, size):
        raise SpikeloopError(f"{title} has {values.size} values of {name}, where {size} are needed.")
    return np.broadcast_to(values.astype(float), size)
