"""Refuses a run that would not fit."""

from pathlib import Path

import jax
import psutil

from spikeloop._util.errors import SpikeloopError

CGROUPS = Path("/sys/fs/cgroup")
OVERHEAD = 600_000_000
"""Of Python, JAX and the compiler, in bytes."""


def require_room(per_device: int, devices: int) -> None:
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
