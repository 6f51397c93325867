"""The built-in worlds, which use nothing that a user's own cannot, and the way from a name to any world.

Names load on first use, so only the world that is asked for is imported, and this package needs no JAX.
"""

from typing import TYPE_CHECKING

import lazy_loader

BUILT_IN = {
    "drone": "Drone",
    "racer": "Racer",
    "quadrotor": "Quadrotor",
}
"""Each world's name, which is also that of its module here, and its class."""

BRIDGES = {"rotorpy": "quadrotor_rotorpy"}
"""The simulators that run a built-in world's trials, each named as its extra is, and its module here."""

if TYPE_CHECKING:
    from spikeloop.worlds.drone import Drone as Drone
    from spikeloop.worlds.quadrotor import Quadrotor as Quadrotor
    from spikeloop.worlds.racer import Racer as Racer
    from spikeloop.worlds.registry import WorldSource as WorldSource
    from spikeloop.worlds.registry import file_of as file_of
    from spikeloop.worlds.registry import find_world as find_world
    from spikeloop.worlds.registry import is_built_in as is_built_in
    from spikeloop.worlds.registry import open_world as open_world

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={module: [kind] for module, kind in BUILT_IN.items()}
    | {"registry": ["WorldSource", "file_of", "find_world", "is_built_in", "open_world"]},
)
