"""A bar in a vertical plane with a rotor at each end, which flies to a target."""

from spikeloop.worlds.drone.state import DroneState, Upset
from spikeloop.worlds.drone.world import Drone

__all__ = ["Drone", "DroneState", "Upset"]
