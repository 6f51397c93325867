"""The built-in worlds. They use nothing that a user's own world cannot."""

from spikeloop.errors import SpikeloopError, require_known
from spikeloop.world import World
from spikeloop.worlds.drone import Drone
from spikeloop.worlds.racer import Racer

__all__ = ["Drone", "Racer", "find_world"]

BUILT_IN: dict[str, World] = {world.name: world for world in (Drone(), Racer())}


def find_world(world: str | World) -> World:
    """The built-in world of that name, or the world itself."""
    if isinstance(world, World):
        return world
    if isinstance(world, type):
        raise SpikeloopError(f"Give a world, not its class: {world.__name__}().")
    require_known([world], BUILT_IN, "world")
    return BUILT_IN[world]
