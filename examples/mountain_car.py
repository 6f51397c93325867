"""Rock a weak car out of a valley and up to a flag, as in Gymnasium's MountainCarContinuous-v0."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from spikeloop import Action, Figure, Reading, Score, Trial, World

WALL, FLAG = -1.2, 0.45


@dataclass(frozen=True)
class MountainCar(World):
    power: float = 0.0015
    gravity: float = 0.0025

    name = "mountain_car"
    dt = 1.0  # Gymnasium counts time in steps.
    readings = (Reading("position"), Reading("velocity"))
    actions = (Action("force", "", -1.0, 1.0),)

    def reset(self, key):
        return jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def observe(self, state):
        return {"position": state[0], "velocity": state[1]}

    def step(self, state, action, disturbance):
        position, velocity = state
        velocity += self.power * action[0] - self.gravity * jnp.cos(3 * position)
        velocity = jnp.clip(velocity, -0.07, 0.07)
        position += velocity
        moved = jnp.where(position <= WALL, jnp.array([WALL, 0.0]), jnp.array([position, velocity]))
        return jnp.where(at_flag(state), state, moved)

    def cost(self, state, action):
        """A prize at the flag has no gradient, so this pays for the height that the car could coast to."""
        reach = jnp.sin(3 * state[0]) + 1.5 * state[1] ** 2 / self.gravity
        return {"shortfall": jnp.where(at_flag(state), 0, jax.nn.relu(1.1 - reach)), "effort": action[0] ** 2}

    def trials(self):
        def measure(state, action):
            return {"at_flag": at_flag(state), "effort": action[0] ** 2}

        return (Trial("climb", 256, 999 * self.dt, measure, score, finished=at_flag),)


def at_flag(state):
    return state[0] >= FLAG


def score(episodes):
    arrived = episodes.measured["at_flag"][:, -1].mean()
    reward = 100 * arrived - 0.1 * (episodes.measured["effort"] * episodes.running).sum(axis=1).mean()
    figures = {"arrived": Figure("at the flag", arrived, "{:.1%}"), "return": Figure("return", reward)}
    return Score(figures, success=arrived, penalty=-reward)
