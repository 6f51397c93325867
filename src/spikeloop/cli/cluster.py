"""Joins the processes of a cluster on its coordinator's network, and stops this one when another dies."""

import ipaddress
import os
import re
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NoReturn

from tyro.conf import arg

from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import BAD_INPUT, CLUSTER_BROKE, FAILED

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
        os._exit(BAD_INPUT)
    except Exception as error:
        if isinstance(error, jax.errors.JaxRuntimeError) or "Gloo" in str(error):
            os.write(2, f"{error}\n".encode())
            os._exit(CLUSTER_BROKE)
        traceback.print_exc()
        os._exit(FAILED)


def require_free(host: str, port: int) -> None:
    """JAX would crash on an address that it cannot have."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise SpikeloopError(f"Process 0 cannot listen at port {port} of {host}: {error}.") from None


def confine_collectives(host: str, port: int) -> None:
    """Call it before JAX makes its devices, which is when each process opens a port for the others."""
    from jaxlib import _jax

    if (address := _own_address(host, port)) is None:
        return
    # Gloo takes an address, but JAX has no setting for it and gives none, which means the host name's.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname=address)
    if ipaddress.ip_address(address).is_loopback:
        # GPUs talk through NCCL, which takes an interface and by default avoids this one.
        os.environ["NCCL_SOCKET_IFNAME"] = "=lo"


def _own_address(host: str, port: int) -> str | None:
    """The one from which this host reaches the coordinator. None if that listens everywhere."""
    failure: OSError | None = None
    # Gloo cannot mix families, so every process tries IPv4 first.
    for family, kind, _, _, target in sorted(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)):
        address = ipaddress.ip_address(target[0])
        if address.is_unspecified:
            return None
        try:
            with socket.socket(family, kind) as probe:
                # A datagram socket only looks up the route, and sends nothing.
                probe.connect(target)
                return str(address) if address.is_loopback else probe.getsockname()[0]
        except OSError as error:
            failure = error
    raise SpikeloopError(f"There is no route to the coordinator, {host}: {failure}.")


def continue_supervised() -> None:
    """Return in a child process, whose parent waits and says why it ended.

    When a peer dies, XLA aborts the process with pages of its own log. So Python's output stays where it
    was, and that of libraries goes to a log.
    """
    if not hasattr(os, "fork"):
        raise SpikeloopError(
            "A cluster needs os.fork, which this system lacks. Run it on Linux, macOS or WSL, or use several "
            "cores in one process: --devices N for train, and --workers N for sweep."
        )
    log, (parent_gone, parent_lives) = tempfile.TemporaryFile(), os.pipe()  # noqa: SIM115 (both hold it)
    if child := os.fork():
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        _conclude(ending, log.read().decode(errors="replace"))
    os.close(parent_lives)
    threading.Thread(target=lambda: os.read(parent_gone, 1) or os._exit(1), daemon=True).start()
    sys.stdout, sys.stderr = (os.fdopen(os.dup(number), "w", buffering=1) for number in (1, 2))
    for number in (1, 2):
        os.dup2(log.fileno(), number)


def _conclude(ending: int, log: str) -> NoReturn:
    if ending in (-signal.SIGABRT, CLUSTER_BROKE):
        said = re.search(r"[A-Z_]{7,}: .{1,160}", log)
        print(
            "spikeloop: Another process of the cluster has stopped, or cannot be reached. To resume, start "
            "them all again." + (f" JAX said: {said[0]}" if said else ""),
            file=sys.stderr,
        )
        ending = CLUSTER_BROKE
    elif ending < 0:
        print(f"spikeloop: This process was ended by {signal.Signals(-ending).name}.", file=sys.stderr)
        ending = 128 - ending
    os._exit(ending)
