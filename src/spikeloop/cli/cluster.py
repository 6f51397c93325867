"""Joins the processes of a cluster, and stops this one when another dies."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from tyro.conf import arg

from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import status
from spikeloop.cli.listening import confine_collectives, require_free
from spikeloop.cli.supervisor import continue_supervised

JOIN_SECONDS, SILENCE_SECONDS = 120, 20


@dataclass(frozen=True)
class ClusterFlags:
    """For several processes, on one host or many. Give all three to each."""

    coordinator: Annotated[str | None, arg(metavar="HOST:PORT", help_behavior_hint="")] = None
    """Where process 0 listens."""
    processes: Annotated[int | None, arg(metavar="N", help_behavior_hint="")] = None
    """How many there are."""
    process: Annotated[int | None, arg(metavar="K", help_behavior_hint="")] = None
    """Which this is, from 0."""


@contextmanager
def joined(flags: ClusterFlags, devices: int | None = None) -> Iterator[bool]:
    """Gives whether this process is the one that prints the results."""
    if flags == ClusterFlags():
        yield True
        return
    if flags.coordinator is None or flags.processes is None or flags.process is None:
        raise SpikeloopError(
            "A cluster needs --coordinator HOST:PORT, --processes N and --process K together."
        )
    host, _, port = flags.coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise SpikeloopError(f"The coordinator is HOST:PORT, not {flags.coordinator!r}.")
    if not 0 <= flags.process < flags.processes:
        raise SpikeloopError(f"--process must be from 0 to one less than --processes, not {flags.process}.")
    host = host.strip("[]")
    if flags.process == 0:
        require_free(host, int(port))
    continue_supervised()
    import jax

    from spikeloop.training.devices import checked_devices

    # A failure must not leave by way of Python's exit, where JAX waits minutes for the others.
    try:
        if jax.config.values["jax_num_cpu_devices"] < 0:
            jax.config.update("jax_num_cpu_devices", checked_devices(devices) or 1)
        jax.distributed.initialize(
            flags.coordinator,
            flags.processes,
            flags.process,
            cluster_detection_method="deactivate",
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=SILENCE_SECONDS,
            coordinator_bind_address=flags.coordinator,
        )
        confine_collectives(host, int(port))
        yield flags.process == 0
    except (SpikeloopError, OSError) as error:
        print(f"spikeloop: {error}", file=sys.stderr)
        # The others may have the same to say, and are aborted once process 0 has gone.
        time.sleep(2)
        os._exit(status.BAD_INPUT)
    except Exception as error:
        if isinstance(error, jax.errors.JaxRuntimeError) or "Gloo" in str(error):
            os.write(2, f"{error}\n".encode())
            os._exit(status.CLUSTER_BROKE)
        traceback.print_exc()
        os._exit(status.FAILED)
