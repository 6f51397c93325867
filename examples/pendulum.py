"""Swing a weak pendulum up and hold it there, as in Gymnasium's Pendulum-v1."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from spikeloop import Action, Reading, World


@dataclass(frozen=True)
class Pendulum(World):
    mass: float = 1.0
    length: float = 1.0
    gravity: float = 10.0

    name = "pendulum"
    dt = 0.05
    readings = (Reading("cos_angle"), Reading("sin_angle"), Reading("spin", "rad/s"))
    actions = (Action("torque", "N m", -2.0, 2.0),)

    def reset(self, key):
        """The state is the angle from upright, and the spin."""
        return jax.random.uniform(key, (2,), minval=-1, maxval=1) * jnp.array([jnp.pi, 1.0])

    def observe(self, state):
        angle, spin = state
        return {"cos_angle": jnp.cos(angle), "sin_angle": jnp.sin(angle), "spin": spin}

    def step(self, state, action, disturbance):
        angle, spin = state
        torque = self.mass * self.gravity * self.length / 2 * jnp.sin(angle) + action[0]
        spin = jnp.clip(spin + self.dt * torque / (self.mass * self.length**2 / 3), -8, 8)
        return jnp.array([angle + self.dt * spin, spin])

    def cost(self, state, action):
        """Gymnasium's own."""
        angle, spin = state
        wrapped = (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
        return {"angle": wrapped**2, "spin": 0.1 * spin**2, "effort": 0.001 * action[0] ** 2}
