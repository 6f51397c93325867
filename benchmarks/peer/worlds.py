"""The drone and the racer as first published, in plain JAX, with no part of spikeloop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from jax.nn import relu, sigmoid

State = dict[str, Any]


class Drone:
    layers, taus, readings = (64, 64, 2), (3, 3, 5), 7
    updates, batch, steps, learning_rate = 4000, 256, 200, 0.002

    def reset(self, key: Array) -> State:
        keys = random.split(key, 8)
        box = jnp.array([random.uniform(keys[0], minval=0.9, maxval=4), 1.5])
        any_angle = random.uniform(keys[1], minval=-jnp.pi, maxval=jnp.pi)
        return {
            "box": box,
            "position": 0.9 * box * random.uniform(keys[2], (2,), minval=-1),
            "target": 0.85 * box * random.uniform(keys[3], (2,), minval=-1),
            "angle": jnp.where(random.bernoulli(keys[4], 0.4), any_angle, 0.4 * random.normal(keys[5])),
            "velocity": 1.5 * random.normal(keys[6], (2,)),
            "spin": 3 * random.normal(keys[7]),
        }

    def disturb(self, key: Array) -> Any:
        keys = random.split(key, 4)
        gust = random.bernoulli(keys[0], 0.01 / 2) * random.normal(keys[1], (3,)) * jnp.array([2, 2, 8])
        return gust, random.bernoulli(keys[2], 0.01 / 1.2), random.uniform(keys[3], (2,), minval=-1)

    def observe(self, state: State) -> Array:
        way, angle = jnp.clip(state["target"] - state["position"], -1.5, 1.5), state["angle"]
        return jnp.r_[way / 1.5, state["velocity"] / 4, jnp.sin(angle), jnp.cos(angle), state["spin"] / 8]

    def step(self, state: State, output: Array, disturbance: Any) -> tuple[State, Array]:
        gust, jumps, new_target = disturbance
        left, right = 12 * sigmoid(output + np.log(4.905 / (12 - 4.905)))
        up, box = jnp.array([-jnp.sin(state["angle"]), jnp.cos(state["angle"])]), state["box"]
        force = (left + right) * up - 0.3 * state["velocity"] - jnp.array([0, 9.81])
        velocity = state["velocity"] + 0.01 * force
        spin = state["spin"] + 0.01 * ((right - left) * 0.25 - 0.02 * state["spin"]) / 0.04
        position = state["position"] + 0.01 * velocity
        state = state | {
            "position": jnp.clip(position, -box, box),
            "velocity": jnp.where(jnp.abs(position) > box, -0.3 * velocity, velocity) + gust[:2],
            "angle": state["angle"] + 0.01 * spin,
            "spin": spin + gust[2],
            "target": jnp.where(jumps, 0.85 * box * new_target, state["target"]),
        }
        distance = jnp.linalg.norm(state["position"] - state["target"])
        return state, distance + 0.05 * (1 - jnp.cos(state["angle"])) + 0.002 * state["spin"] ** 2


class Racer:
    layers, taus, readings = (96, 64, 2), (3, 3, 4), 577
    updates, batch, steps, learning_rate = 3000, 32, 150, 0.001

    def __init__(self, spike: Callable[[Array], Array]) -> None:
        self.spike = spike

    def reset(self, key: Array) -> State:
        keys = random.split(key, 3)
        strength, phase = random.uniform(keys[0], (2, 4, 1))
        size, stretch, side, left, skew, speed = random.uniform(keys[1], (6,))
        angle, k = jnp.linspace(0, 2 * jnp.pi, 128, endpoint=False), jnp.arange(2, 6)[:, None]
        wobble = (strength * 0.9 / k**1.5 * jnp.cos(k * angle + 2 * jnp.pi * phase)).sum(axis=0)
        radius = (6 + 4 * size) * (1 + wobble * 0.65 / jnp.maximum(0.65, -wobble.min()))
        shape = jnp.array([0.7 + 0.6 * stretch, jnp.sign(side - 0.5) / (0.7 + 0.6 * stretch)])
        line = radius[:, None] * shape * jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=1)
        line = jnp.roll(line, random.randint(keys[2], (), 0, 128), axis=0)
        return self.start(line, 0.8 * left - 0.4, 0.6 * skew - 0.3, 4 * speed)

    def start(self, line: Array, left: Any, skew: Any, speed: Any) -> State:
        direction = jnp.arctan2(*(line[1] - line[0])[::-1])
        position = line[0] + left * jnp.array([-jnp.sin(direction), jnp.cos(direction)])
        state = {"line": line, "position": position, "heading": direction + skew, "speed": speed}
        return state | {"level": self._log_brightness(state), "events": jnp.zeros(576)}

    def disturb(self, key: Array) -> None:
        return None

    def observe(self, state: State) -> Array:
        return jnp.r_[state["events"], state["speed"] / 6]

    def step(self, state: State, output: Array, disturbance: None) -> tuple[State, Array]:
        speed = state["speed"] + 0.02 * (6 * sigmoid(output[1]) - state["speed"]) / 0.5
        heading = state["heading"] + 0.02 * speed * jnp.tan(0.6 * jnp.tanh(output[0])) / 0.4
        position = state["position"] + 0.02 * speed * jnp.array([jnp.cos(heading), jnp.sin(heading)])
        state = state | {"position": position, "heading": heading, "speed": speed}
        change = self._log_brightness(state) - state["level"]
        on, off = self.spike(change - 0.15), self.spike(-change - 0.15)
        distance, _, direction, _ = _nearest(state["line"], position[None])
        along = speed * jnp.cos(heading - direction)
        cost = distance**2 / 0.8**2 + 4 * relu(distance - 0.8) ** 2 - 0.5 * along / 6
        return state | {"level": state["level"] + 0.15 * (on - off), "events": jnp.r_[on, off]}, cost[0]

    def _log_brightness(self, state: State) -> Array:
        row, column = np.divmod(np.arange(288), 24)
        ahead = 0.6 * (7 / 0.6) ** (row / 11)
        left, cos, sin = (
            ahead * (-0.9 + 1.8 * column / 23),
            jnp.cos(state["heading"]),
            jnp.sin(state["heading"]),
        )
        ground = state["position"] + jnp.stack([ahead * cos - left * sin, ahead * sin + left * cos], axis=1)
        distance, mileage, _, length = _nearest(state["line"], ground)
        period = length / jnp.maximum(1, jnp.round(length / 1.5))
        verge = sigmoid((distance - 0.8) / 0.12)
        dash = sigmoid((0.08 - distance) / 0.03) * sigmoid(6 * jnp.sin(2 * jnp.pi * mileage / period))
        return jnp.log(0.12 + 0.7 * verge + 0.6 * dash * (1 - verge))


def _nearest(line: Array, points: Array) -> tuple[Array, Array, Array, Array]:
    """For each point, its distance, and the line's mileage and direction there. Then the line's length."""
    edges = jnp.roll(line, -1, axis=0) - line
    lengths = jnp.linalg.norm(edges, axis=1)

    def project(points: Array, index: Any) -> tuple[Array, Array]:
        start_x, start_y, edge_x, edge_y, length = (each[index] for each in (*line.T, *edges.T, lengths))
        x, y = points[:, 0] - start_x, points[:, 1] - start_y
        share = jnp.clip((x * edge_x + y * edge_y) / length**2, 0, 1)
        return share, (x - share * edge_x) ** 2 + (y - share * edge_y) ** 2

    # `argmin` gives the same, but takes twice as long as the whole published step did.
    every = project(jax.lax.stop_gradient(points), np.s_[:, None])[1]
    index = jnp.where(every == every.min(axis=0), jnp.arange(len(line))[:, None], 0).max(axis=0)
    share, squared = project(points, index)
    mileage = lengths.cumsum()[index] - (1 - share) * lengths[index]
    return jnp.sqrt(squared + 1e-6), mileage, jnp.arctan2(edges[:, 1], edges[:, 0])[index], lengths.sum()
