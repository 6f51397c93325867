"""Keeps every port of a cluster on the network that its coordinator is on."""

import ipaddress
import os
import socket
from functools import partial

from spikeloop._util.errors import SpikeloopError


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
