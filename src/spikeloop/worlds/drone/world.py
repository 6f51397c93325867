"""The drone's starts, readings, physics and cost."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop import Action, Reading, Recipe, Trial, World
from spikeloop.worlds.arrival import ARRIVAL_RADIUS
from spikeloop.worlds.drone.recipes import RECIPES
from spikeloop.worlds.drone.state import HALF_HEIGHT, MAX_THRUST, DroneState, Upset
from spikeloop.worlds.drone.trials import TRIALS

MASS = 1.0
GRAVITY = 9.81
HOVER_THRUST = MASS * GRAVITY / 2
HOVER_OFFSET = math.log(HOVER_THRUST / (MAX_THRUST - HOVER_THRUST))
SIGHT = 1.5
BOUNCE = 0.3
TARGET_ROOM = 0.85


@dataclass(frozen=True)
class Drone(World):
    """The defaults are those of the `standard` trial."""

    mass: float = MASS
    arm: float = 0.25
    inertia: float = 0.04
    drag: float = 0.3
    spin_drag: float = 0.02

    any_angle: float = 0.5
    """The share of starts at a uniformly random angle."""
    thrown: float = 0.0
    """The share of starts that are thrown: fast and spinning."""
    jump_rate: float = 0.0
    """Jumps of the target, per second."""
    gust_rate: float = 0.0
    """Gusts per second."""

    name = "drone"
    dt = 0.01
    readings = (
        Reading("way_x", "m", SIGHT, meaning=f"Target minus position, rightward, clipped to ±{SIGHT}."),
        Reading("way_y", "m", SIGHT, meaning=f"Target minus position, upward, clipped to ±{SIGHT}."),
        Reading("velocity_x", "m/s", 4.0, meaning="Rightward, in the world's frame."),
        Reading("velocity_y", "m/s", 4.0, meaning="Upward, in the world's frame."),
        Reading("sin_angle", typical=1.0, meaning="The angle runs anticlockwise from upright."),
        Reading("cos_angle", typical=1.0, meaning="1 is upright."),
        Reading("spin", "rad/s", 8.0, meaning="Anticlockwise."),
    )
    actions = tuple(
        Action(
            f"{side}_thrust",
            "N",
            0.0,
            MAX_THRUST,
            offset=HOVER_OFFSET,
            meaning=f"Lifts, and turns it {turn}.",
        )
        for side, turn in (("left", "clockwise"), ("right", "anticlockwise"))
    )
    limits = (
        dict.fromkeys(["mass", "arm", "inertia"], (1e-6, math.inf))
        | dict.fromkeys(["drag", "spin_drag", "jump_rate", "gust_rate"], (0, math.inf))
        | dict.fromkeys(["any_angle", "thrown"], (0, 1))
    )

    def reset(self, key: Array) -> DroneState:
        # Two draws in all, because each call of the generator is slow to compile.
        uniform_key, normal_key = jax.random.split(key)
        uniform, normal = jax.random.uniform(uniform_key, (8,)), jax.random.normal(normal_key, (4,))
        signed = 2 * uniform - 1
        box = jnp.array([0.9 + 3.1 * uniform[0], HALF_HEIGHT])
        thrown = uniform[1] < self.thrown
        return DroneState(
            position=0.9 * box * signed[2:4],
            velocity=jnp.where(thrown, 4.0, 1.5) * normal[:2],
            angle=jnp.where(uniform[4] < self.any_angle, math.pi * signed[5], 0.4 * normal[2]),
            spin=jnp.where(thrown, 15.0, 3.0) * normal[3],
            target=TARGET_ROOM * box * signed[6:8],
            box=box,
        )

    def disturb(self, key: Array) -> Upset:
        uniform_key, normal_key = jax.random.split(key)
        uniform, normal = jax.random.uniform(uniform_key, (4,)), jax.random.normal(normal_key, (3,))
        gust = jnp.where(uniform[0] < self.gust_rate * self.dt, normal, 0.0)
        return Upset(
            push=2.0 * gust[:2],
            twist=8.0 * gust[2],
            target_jumps=uniform[1] < self.jump_rate * self.dt,
            new_target=TARGET_ROOM * (2 * uniform[2:] - 1),
        )

    def observe(self, state: DroneState) -> dict[str, Array]:
        way = jnp.clip(state.target - state.position, -SIGHT, SIGHT)
        return {
            "way_x": way[0],
            "way_y": way[1],
            "velocity_x": state.velocity[0],
            "velocity_y": state.velocity[1],
            "sin_angle": jnp.sin(state.angle),
            "cos_angle": jnp.cos(state.angle),
            "spin": state.spin,
        }

    def step(self, state: DroneState, action: Array, disturbance: Upset | None = None) -> DroneState:
        left, right = action
        up = jnp.array([-jnp.sin(state.angle), jnp.cos(state.angle)])
        force = (left + right) * up - self.drag * state.velocity - self.mass * jnp.array([0.0, GRAVITY])
        torque = (right - left) * self.arm - self.spin_drag * state.spin
        velocity = state.velocity + self.dt * force / self.mass
        spin = state.spin + self.dt * torque / self.inertia
        position = state.position + self.dt * velocity
        moved = state._replace(
            position=jnp.clip(position, -state.box, state.box),
            velocity=jnp.where(jnp.abs(position) > state.box, -BOUNCE * velocity, velocity),
            angle=state.angle + self.dt * spin,
            spin=spin,
        )
        if disturbance is None:
            return moved
        return moved._replace(
            velocity=moved.velocity + disturbance.push,
            spin=moved.spin + disturbance.twist,
            target=jnp.where(disturbance.target_jumps, disturbance.new_target * state.box, state.target),
        )

    def cost(self, state: DroneState, action: Array) -> dict[str, Array]:
        distance = state.distance()
        return {
            "distance": distance,
            # Levels off outside the arrival circle, so it counts the time spent away and pays for precision.
            "away": distance / (distance + ARRIVAL_RADIUS),
            "tilt": 1 - jnp.cos(state.angle),
            "spin": state.spin**2,
        }

    def mirror(self, readings: dict[str, Any], action: Any) -> tuple[dict[str, Any], Any] | None:
        # A subclass may have a wind, or a weak rotor.
        if type(self) is not Drone:
            return None
        turned = {name: -readings[name] for name in ("way_x", "velocity_x", "sin_angle", "spin")}
        return readings | turned, action[::-1]

    def gauges(self, state: DroneState) -> dict[str, Array]:
        return {"distance to the target (m)": state.distance()}

    def plot_episode(self, figure: Any, states: DroneState) -> None:
        # Matplotlib is slow to import, and only a report needs it.
        from spikeloop.worlds.drone.drawing import plot_flight

        plot_flight(figure, states, self.arm, self.dt)

    def trials(self) -> tuple[Trial, ...]:
        return TRIALS

    def recipes(self) -> dict[str, Recipe]:
        return RECIPES
