"""Balance a pole on a cart, as in Gymnasium's CartPole-v1, which takes only the sign of the force."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from spikeloop import Action, Reading, World

TRACK, TOPPLED = 2.4, jnp.pi / 15


@dataclass(frozen=True)
class CartPole(World):
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5

    name = "cartpole"
    dt = 0.02
    readings = (
        Reading("x", "m"),
        Reading("velocity", "m/s"),
        Reading("angle", "rad"),
        Reading("spin", "rad/s"),
    )
    actions = (Action("force", "N", -10.0, 10.0),)

    def reset(self, key):
        """Wider than Gymnasium's starts, so that the controller learns to come back to the middle."""
        return jax.random.uniform(key, (4,), minval=-1, maxval=1) * jnp.array([1.0, 0.5, 0.1, 0.5])

    def observe(self, state):
        return {reading.name: value for reading, value in zip(self.readings, state, strict=True)}

    def step(self, state, action, disturbance):
        """Gymnasium pushes with full force, by the action's sign. The gradient passes straight through."""
        _, velocity, angle, spin = state
        force = action[0] + jax.lax.stop_gradient(jnp.where(action[0] > 0, 10.0, -10.0) - action[0])
        mass, sin, cos = self.cart_mass + self.pole_mass, jnp.sin(angle), jnp.cos(angle)
        push = (force + self.pole_mass * self.half_length * spin**2 * sin) / mass
        swing = (9.8 * sin - cos * push) / (self.half_length * (4 / 3 - self.pole_mass * cos**2 / mass))
        acceleration = push - self.pole_mass * self.half_length * swing * cos / mass
        return state + self.dt * jnp.array([velocity, acceleration, spin, swing])

    def cost(self, state, action):
        return {"offset": (state[0] / TRACK) ** 2, "tilt": (state[2] / TOPPLED) ** 2}

    def lost(self, state):
        return (jnp.abs(state[0]) > TRACK) | (jnp.abs(state[2]) > TOPPLED)
