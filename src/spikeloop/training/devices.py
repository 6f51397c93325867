"""The devices that share one run's batch, and whether the run fits in their memory."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
import psutil
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from spikeloop._util.compiling import cores
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import value_count
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.layer_plans import hidden_sizes

AXIS = "worlds"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)
MOST_CPU_DEVICES, MOST_ASKED = 16, 256
LEAST_SHARE = {"cpu": 1_000_000, "other": 100_000_000}
"""The readings and neurons, over the steps of one update, that make another device worth waiting for."""
CGROUPS = Path("/sys/fs/cgroup")
OVERHEAD = 600_000_000
"""The bytes that Python, JAX and the compiler take."""


class DeviceMesh:
    """With one device, nothing is sharded and programs run on the default one."""

    def __init__(self, devices: Sequence[jax.Device] = ()) -> None:
        self.size = max(1, len(devices))
        self._mesh = Mesh(np.array(devices), (AXIS,)) if self.size > 1 else None
        self.local_size = len(self._mesh.local_devices) if self._mesh else 1

    def on_each(
        self, function: Callable[..., PyTree], given: PyTree, results: PyTree
    ) -> Callable[..., PyTree]:
        """Each device runs `function`. The others say which trees are `REPLICATED` and which `SHARDED`."""
        if not self._mesh:
            return function
        return jax.shard_map(function, mesh=self._mesh, in_specs=given, out_specs=results, check_vma=False)

    def rank(self) -> Array | int:
        return jax.lax.axis_index(AXIS) if self._mesh else 0

    def mean(self, values: PyTree) -> PyTree:
        return jax.lax.pmean(values, AXIS) if self._mesh else values

    def minimum(self, values: Array) -> Array:
        return jax.lax.pmin(values, AXIS) if self._mesh else values

    def shapes(self, tree: PyTree, layout: PartitionSpec) -> PyTree:
        """What a program is compiled for."""
        sharding = self._mesh and NamedSharding(self._mesh, layout)
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
        )

    def place(self, tree: PyTree, layout: PartitionSpec) -> PyTree:
        """From NumPy arrays that every process has."""
        if not self._mesh:
            return jax.device_put(tree)
        sharding = NamedSharding(self._mesh, layout)
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, np.asarray(leaf).__getitem__),
            tree,
        )

    def inputs(self, tree: PyTree) -> PyTree:
        """A program on local devices takes NumPy arrays faster than they can be placed for it."""
        return tree if self.local_size == self.size else self.place(tree, REPLICATED)


def choose_mesh(world: World, recipe: Recipe, wanted: int | None, processes: int = 1) -> DeviceMesh:
    """`wanted` devices of each process, or as many as the work keeps busy."""
    here = jax.local_device_count()
    if recipe.gradient == "learned":
        if (wanted or 1) * processes > 1:
            raise SpikeloopError(
                "A run with a learned gradient takes one device in one process. For more, sweep the seeds."
            )
        return DeviceMesh()
    if wanted is None:
        work = (
            recipe.batch
            * recipe.window
            * (value_count(world.readings) + sum(hidden_sizes(world, recipe)))
            // processes
        )
        busy = min(here, work // LEAST_SHARE["cpu" if jax.default_backend() == "cpu" else "other"])
        wanted = next((count for count in range(busy, 1, -1) if not recipe.batch % (count * processes)), 1)
    if wanted > here:
        raise SpikeloopError(
            f"JAX has {here} device{'s' * (here > 1)} here, not {wanted}. For more on a CPU, set "
            "JAX_NUM_CPU_DEVICES before it starts."
        )
    if recipe.batch % (wanted * processes):
        raise SpikeloopError(
            f"A batch of {recipe.batch} cannot be shared evenly among {wanted * processes} devices. "
            "Change --batch."
        )
    return DeviceMesh([each for rank in range(processes) for each in jax.local_devices(rank)[:wanted]])


def checked_devices(wanted: int | None) -> int | None:
    if wanted is not None and not (isinstance(wanted, int) and 1 <= wanted <= MOST_ASKED):
        raise SpikeloopError(f"The devices must be a whole number from 1 to {MOST_ASKED}, not {wanted!r}.")
    return wanted


def start_jax(wanted: int | None) -> None:
    """Start JAX with each core as a device, unless it has started or been told a number.

    The number goes by way of XLA's flags, because JAX would not let its own setting be put back.
    """
    flag, before = "--xla_force_host_platform_device_count", os.environ.get("XLA_FLAGS")
    count = max(checked_devices(wanted) or 1, min(cores(), MOST_CPU_DEVICES))
    if flag not in (before or ""):
        os.environ["XLA_FLAGS"] = f"{before or ''} {flag}={count}".strip()
    try:
        jax.local_devices()
    finally:
        if before is None:
            del os.environ["XLA_FLAGS"]
        else:
            os.environ["XLA_FLAGS"] = before


def require_memory(per_device: int, devices: int) -> None:
    """`devices` of this machine each need so many bytes."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics and "bytes_limit" in statistics:
        needed, room, owner = per_device, statistics["bytes_limit"], "each device"
    else:
        needed, room, owner = per_device * devices + OVERHEAD, _host_room(), "this machine"
    if needed > room:
        raise SpikeloopError(
            f"This needs about {needed / 1e9:.1f} GB of memory, and {owner} has {room / 1e9:.1f} to spare. "
            "Lower the batch, the window or the layer sizes, or a sweep's --workers."
        )


def _host_room() -> int:
    """What is free or already ours, within the limit of a container or a Slurm job."""
    limits = [psutil.virtual_memory().available + psutil.Process().memory_info().rss]
    memberships = Path("/proc/self/cgroup")
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group.lstrip("/"))
            files = [CGROUPS / controllers / each / name for each in (own, *own.parents)]
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)
