"""A pendulum on a test rig, and logs of it, for the tests of fitting."""

from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from spikeloop import Action, Reading, World

TRUTH = {"length": 0.7, "friction": 0.9}
HEADER = "time,angle,spin,torque"


@dataclass(frozen=True)
class Rig(World):
    """The angle is 0 upright, where it is unstable. Only the ratio of `gear` to `mass` shows."""

    length: float = 0.5
    friction: float = 0.6
    mass: float = 1.0
    gear: float = 1.0
    paint: float = 1.0

    name, dt = "rig", 0.02
    readings = (Reading("angle", "rad"), Reading("spin", "rad/s"))
    actions = (Action("torque", "N m", -10.0, 10.0),)

    def reset(self, key):
        return 0.2 * jax.random.normal(key, (2,))

    def observe(self, state):
        return {"angle": state[0], "spin": state[1]}

    def step(self, state, action, disturbance):
        pull = 9.81 / self.length * jnp.sin(state[0]) + self.gear * action[0] / (self.mass * self.length**2)
        spin = state[1] + self.dt * (pull - self.friction * state[1])
        return jnp.stack([state[0] + self.dt * spin, spin])

    def cost(self, state, action):
        return {"angle": state[0] ** 2}


@cache
def balanced(seed=0, steps=400, delay=0, lag=0.0, hold=1, gusts=0.0, band=0.0, substeps=1):
    """Rows of `HEADER`. The controller acts on the noisy readings, every `hold` steps, with a test signal."""
    random, (length, friction) = np.random.default_rng(seed), TRUTH.values()
    signal = random.uniform(-2, 2, steps)[np.arange(steps) // 10]
    dt, kept = Rig.dt / substeps, np.exp(-Rig.dt / lag) if lag else 0
    angle, spin, torque, sent, rows = 0.1, -0.2, 0.0, [0.0] * (delay + 1), []
    for step in range(steps):
        read = np.array([angle, spin]) + random.normal(size=2) * [0.001, 0.004]
        sent.append(sent[-1] if step % hold else signal[step] - read @ [16, 3])
        rows.append([step * dt, *read, sent[-1]])
        torque = kept * torque + (1 - kept) * (sent[-1 - delay] - np.clip(sent[-1 - delay], -band, band))
        pull = 9.81 / length * np.sin(angle) + torque / length**2 + gusts * random.normal()
        spin += dt * (pull - friction * spin)
        angle += dt * spin
    return np.array(rows)


def text_of(rows, header=HEADER):
    return "\n".join([header, *(",".join(f"{each:.7f}".replace("nan", "") for each in row) for row in rows)])


def saved(folder, rows, header=HEADER, name="log.csv"):
    (folder / name).write_text(text_of(rows, header))
    return folder / name
