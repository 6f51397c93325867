"""A Crazyflie in three dimensions, which flies to a target."""

from spikeloop.worlds.quadrotor.state import QuadrotorState
from spikeloop.worlds.quadrotor.world import Quadrotor

__all__ = ["Quadrotor", "QuadrotorState"]
