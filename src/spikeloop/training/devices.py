"""The devices that share one run's worlds."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from spikeloop._util.compiling import cores
from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import value_count
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World

AXIS = "worlds"
WHOLE, SHARED_OUT = PartitionSpec(), PartitionSpec(AXIS)
MOST_CPU_DEVICES, MOST_ASKED = 16, 256
LEAST_SHARE = {"cpu": 1_000_000, "other": 100_000_000}
"""The readings and neurons, over the steps of one update, that make another device worth waiting for."""


class DeviceMesh:
    """With one device, nothing is sharded and programs run on the default one."""

    def __init__(self, devices: Sequence[Any] = ()) -> None:
        self.size = max(1, len(devices))
        self._mesh = Mesh(np.array(devices), (AXIS,)) if self.size > 1 else None

    def together(self, function: Callable[..., Any], given: Any, results: Any) -> Callable[..., Any]:
        """Each device runs `function`. The others say which trees are `WHOLE` and which `SHARED_OUT`."""
        if not self._mesh:
            return function
        return jax.shard_map(function, mesh=self._mesh, in_specs=given, out_specs=results, check_vma=False)

    def rank(self) -> Array | int:
        return jax.lax.axis_index(AXIS) if self._mesh else 0

    def mean(self, values: Any) -> Any:
        return jax.lax.pmean(values, AXIS) if self._mesh else values

    def shapes(self, tree: Any, layout: PartitionSpec) -> Any:
        """What a program is compiled for."""
        sharding = self._mesh and NamedSharding(self._mesh, layout)
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
        )

    def place(self, tree: Any, layout: PartitionSpec) -> Any:
        """From NumPy arrays that every process has."""
        if not self._mesh:
            return jax.device_put(tree)
        sharding = NamedSharding(self._mesh, layout)
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, np.asarray(leaf).__getitem__),
            tree,
        )


def gathered(tree: Any) -> Any:
    """As NumPy arrays. In a cluster, every process must call this."""

    def whole(leaf: Any) -> np.ndarray:
        if isinstance(leaf, Array) and not (leaf.is_fully_addressable or leaf.is_fully_replicated):
            return multihost_utils.process_allgather(leaf, tiled=True)
        return np.asarray(leaf)

    return jax.tree.map(whole, tree)


def offer_cores(wanted: int | None, only: bool = False) -> None:
    """Have JAX show the cores as devices, unless it has started or been told a number."""
    if wanted is not None and not (isinstance(wanted, int) and 1 <= wanted <= MOST_ASKED):
        raise SpikeloopError(f"The devices must be a whole number from 1 to {MOST_ASKED}, not {wanted!r}.")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not jax.distributed.is_initialized():
        with contextlib.suppress(RuntimeError):
            jax.config.update(
                "jax_num_cpu_devices", max(wanted or 1, 1 if only else min(cores(), MOST_CPU_DEVICES))
            )


def choose_mesh(world: World, recipe: Recipe, wanted: int | None) -> DeviceMesh:
    """`wanted` devices of each process, or as many as the work keeps busy."""
    processes, here = jax.process_count(), jax.local_device_count()
    if wanted is None:
        work = recipe.batch * recipe.window * (value_count(world.readings) + sum(recipe.hidden)) // processes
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
