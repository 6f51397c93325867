"""Five of the textbook plants, with some of their constants as parameters that a fit can look for."""

from dataclasses import dataclass

import jax.numpy as jnp
import plants
from plants import G


@dataclass(frozen=True)
class SwingUp(plants.SwingUp):
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5

    def step(self, s, action, disturbance):
        x, v, angle, spin = s
        mass, moment = self.cart_mass + self.pole_mass, self.pole_mass * self.half_length
        push = (action[0] + moment * spin**2 * jnp.sin(angle)) / mass
        turn = (G * jnp.sin(angle) - jnp.cos(angle) * push) / (
            self.half_length * (4 / 3 - self.pole_mass * jnp.cos(angle) ** 2 / mass)
        )
        v, spin = v + self.dt * (push - moment * turn * jnp.cos(angle) / mass), spin + self.dt * turn
        return jnp.array([x + self.dt * v, v, angle + self.dt * spin, spin])


@dataclass(frozen=True)
class Maglev(plants.Maglev):
    """Only the ratio of `strength` to `mass` shows in a log."""

    mass: float = 0.068
    strength: float = 6.53e-5
    response: float = 0.5

    def step(self, s, action, disturbance):
        gap, rate, current, wanted = s
        current += self.response * (action[0] - current)
        rate += self.dt * (G - self.strength * current**2 / (2 * self.mass * jnp.maximum(gap, 0.002) ** 2))
        return jnp.array([gap + self.dt * rate, rate, current, wanted])


@dataclass(frozen=True)
class Tanks(plants.Tanks):
    pumps: tuple[float, float] = (3.14, 3.29)
    valves: tuple[float, float] = (0.43, 0.34)

    def inflow(self, volts):
        (one, two), (first, second) = jnp.array(self.pumps) * volts, self.valves
        return jnp.array([first * one, second * two, (1 - second) * two, (1 - first) * one])


@dataclass(frozen=True)
class Motor(plants.Motor):
    constant: float = 0.05
    inertia: float = 1e-4
    resistance: float = 2.0

    def step(self, s, action, disturbance):
        speed, current, wanted, load = s
        current += 0.4 * ((action[0] - self.constant * speed) / self.resistance - current)
        speed += self.dt * (self.constant * current - 1e-5 * speed - load) / self.inertia
        return jnp.array([speed, current, wanted, load])


@dataclass(frozen=True)
class TwoMasses(plants.TwoMasses):
    """The spring is a part of the state, so only the sum of the masses shows in a log."""

    pushed_mass: float = 1.0
    far_mass: float = 1.0

    def step(self, s, action, disturbance):
        pull = s[4] * (s[0] - s[1])
        velocity = s[2:4] + self.dt * jnp.array([(action[0] - pull) / self.pushed_mass, pull / self.far_mass])
        return jnp.concatenate([s[:2] + self.dt * velocity, velocity, s[4:]])
