"""Further plants of the same kinds, written for spikeloop to guard against tuning to the first ten."""

from dataclasses import dataclass

import jax.numpy as jnp
from goal import Plant, between, worst, wrapped
from plants import Acrobot

from spikeloop import Action, Reading

G = 9.81


@dataclass(frozen=True)
class BallAndBeam(Plant):
    """Roll a ball to a mark by turning its beam. The ball's speed is not measured."""

    name, dt, seconds = "ball_and_beam", 0.02, 10.0
    readings = (Reading("error", "m"), Reading("tilt", "rad"))
    actions = (Action("turn", "rad/s", -1.0, 1.0),)

    def reset(self, key):
        return between(key, [-0.4, -0.1, -0.05, -0.3], [0.4, 0.1, 0.05, 0.3])

    def observe(self, s):
        return {"error": s[0] - s[3], "tilt": s[2]}

    def step(self, s, action, disturbance):
        speed = s[1] + self.dt * 5 / 7 * (s[0] * action[0] ** 2 - G * jnp.sin(s[2]))
        return jnp.array([s[0] + self.dt * speed, speed, s[2] + self.dt * action[0], s[3]])

    def cost(self, s, action):
        return {"error": (s[0] - s[3]) ** 2, "tilt": 0.1 * s[2] ** 2}

    def lost(self, s):
        return jnp.abs(s[0]) > 0.6

    def miss(self, s):
        return worst((s[0] - s[3]) / 0.005)


@dataclass(frozen=True)
class Reactor(Plant):
    """Hold an exothermic stirred tank at its unstable point. The concentration is not measured."""

    name, dt, seconds = "reactor", 1.2, 600.0
    readings = (Reading("temperature", "K"), Reading("error", "K"))
    actions = (Action("coolant", "K", 250.0, 350.0),)

    def reset(self, key):
        return between(key, [0.45, 335, 345, 345], [0.7, 350, 355, 355])

    def observe(self, s):
        return {"temperature": s[1], "error": s[2] - s[1]}

    def step(self, s, action, disturbance):
        left, heat, wanted, feed = s
        minutes = self.dt / 60
        burnt = left * -jnp.expm1(-minutes * jnp.exp(25.0 - 8750 / heat))
        heat += minutes * (feed - heat + 2.09 * (action[0] - heat)) + 209 * burnt
        return jnp.array([left + minutes * (1 - left) - burnt, heat, wanted, feed])

    def cost(self, s, action):
        return {"error": (s[2] - s[1]) ** 2}

    def lost(self, s):
        return s[1] > 420

    def miss(self, s):
        return worst((s[2] - s[1]) / 0.5)


@dataclass(frozen=True)
class Heater(Plant):
    """Bring an oven to a set point through a dead time of 20 steps, against an unknown loss."""

    name, dt, seconds = "heater", 2.0, 1600.0
    readings = (Reading("error", "K"), Reading("temperature", "C"))
    actions = (Action("power", "", 0.0, 1.0),)

    def reset(self, key):
        return jnp.append(between(key, [15, 50, 0.8], [25, 100, 1.2]), jnp.zeros(20))

    def observe(self, s):
        return {"error": s[1] - s[0], "temperature": s[0]}

    def step(self, s, action, disturbance):
        heat = s[0] + self.dt / 200 * (150 * s[-1] - s[2] * (s[0] - 20))
        return jnp.concatenate([heat[None], s[1:3], action, s[3:-1]])

    def cost(self, s, action):
        return {"error": (s[1] - s[0]) ** 2}

    def miss(self, s):
        return worst((s[1] - s[0]) / 0.5)


@dataclass(frozen=True)
class Arm(Plant):
    """Move two links to given angles under gravity, with a payload that is not known."""

    name, dt, seconds = "arm", 0.01, 4.0
    readings = (Reading("error", "rad", count=2), Reading("angle", "rad", count=2), Reading("spin", count=2))
    actions = (Action("shoulder", "N m", -30.0, 30.0), Action("elbow", "N m", -12.0, 12.0))

    def reset(self, key):
        return between(key, [-1.5, -1.5, 0, 0, -1.5, -1.5, 0.7], [1.5, 1.5, 0, 0, 1.5, 1.5, 1.3])

    def observe(self, s):
        return {"error": s[4:6] - s[:2], "angle": s[:2], "spin": s[2:4]}

    def step(self, s, action, disturbance):
        a, b, da, db, _, _, load = s
        c, whirl = 0.25 * load, 0.25 * load * jnp.sin(b)
        m11, m12 = 0.25 + 2 * c * (1 + jnp.cos(b)), c * (1 + jnp.cos(b))
        sag = 0.5 * load * G * jnp.cos(a + b)
        one = action[0] - 0.2 * da + whirl * db * (2 * da + db) - 0.5 * (1 + load) * G * jnp.cos(a) - sag
        two = action[1] - 0.2 * db - whirl * da**2 - sag
        spin = s[2:4] + self.dt * jnp.array([c * one - m12 * two, m11 * two - m12 * one]) / (m11 * c - m12**2)
        spin = jnp.clip(spin, -20, 20)
        return jnp.concatenate([s[:2] + self.dt * spin, spin, s[4:]])

    def cost(self, s, action):
        return {"error": jnp.sum((s[4:6] - s[:2]) ** 2), "spin": 0.01 * jnp.sum(s[2:4] ** 2)}

    def miss(self, s):
        return worst(*((s[4:6] - s[:2]) / 0.02))


@dataclass(frozen=True)
class Parking(Plant):
    """Park a two-wheeled robot, which cannot move sideways, at a pose."""

    name, dt, seconds = "parking", 0.05, 25.0
    readings = (Reading("way", "m", count=2), Reading("sine"), Reading("cosine"))
    actions = (Action("speed", "m/s", -1.0, 1.0), Action("turn", "rad/s", -1.5, 1.5))

    def reset(self, key):
        return between(key, [-2, -2, -jnp.pi], [2, 2, jnp.pi])

    def observe(self, s):
        return {"way": s[:2], "sine": jnp.sin(s[2]), "cosine": jnp.cos(s[2])}

    def step(self, s, action, disturbance):
        return s + self.dt * jnp.array([action[0] * jnp.cos(s[2]), action[0] * jnp.sin(s[2]), action[1]])

    def cost(self, s, action):
        return {
            "way": s[0] ** 2 + s[1] ** 2,
            "heading": 1 - jnp.cos(s[2]),
            "effort": 0.01 * jnp.sum(action**2),
        }

    def miss(self, s):
        return worst(s[0] / 0.1, s[1] / 0.1, wrapped(s[2]) / 0.1)


@dataclass(frozen=True)
class Furuta(Plant):
    """Swing up a pendulum on the end of a turning arm, and bring the arm home."""

    name, dt, seconds = "furuta", 0.01, 6.0
    readings = tuple(map(Reading, ("arm", "arm_spin", "sine", "cosine", "spin")))
    actions = (Action("acceleration", "rad/s^2", -80.0, 80.0),)

    def reset(self, key):
        return between(key, [-0.3, -0.5, jnp.pi - 0.3, -0.5], [0.3, 0.5, jnp.pi + 0.3, 0.5])

    def observe(self, s):
        return {"arm": s[0], "arm_spin": s[1], "sine": jnp.sin(s[2]), "cosine": jnp.cos(s[2]), "spin": s[3]}

    def step(self, s, action, disturbance):
        arm, turn, angle, spin = s
        sine, cosine = jnp.sin(angle), jnp.cos(angle)
        spin += self.dt * (60 * sine + turn**2 * sine * cosine - 0.7 * action[0] * cosine - 0.1 * spin)
        turn += self.dt * (action[0] - turn)
        return jnp.array([arm + self.dt * turn, turn, angle + self.dt * spin, spin])

    def cost(self, s, action):
        return {"angle": 1 - jnp.cos(s[2]), "arm": 0.05 * s[0] ** 2, "effort": 1e-6 * action[0] ** 2}

    def lost(self, s):
        return jnp.abs(s[0]) > 2 * jnp.pi

    def miss(self, s):
        return worst(wrapped(s[2]) / 0.05, s[0] / 0.2)


@dataclass(frozen=True)
class DoublePole(Plant):
    """Balance two poles, one on top of the other, on a cart."""

    name, dt, seconds = "double_pole", 0.01, 6.0
    readings = (Reading("place", count=3), Reading("rate", count=3))
    actions = (Action("acceleration", "m/s^2", -30.0, 30.0),)

    def reset(self, key):
        return between(key, [-0.5, -0.05, -0.05, -0.1, -0.1, -0.1], [0.5, 0.05, 0.05, 0.1, 0.1, 0.1])

    def observe(self, s):
        return {"place": s[:3], "rate": s[3:]}

    def step(self, s, action, disturbance):
        _, a, b, _, da, db = s
        sine, cosine = jnp.sin(a - b), jnp.cos(a - b)
        one = 2 * (G * jnp.sin(a) - action[0] * jnp.cos(a)) / 0.6 - db**2 * sine
        two = (G * jnp.sin(b) - action[0] * jnp.cos(b)) / 0.6 + da**2 * sine
        turn = jnp.array([one - cosine * two, 2 * two - cosine * one]) / (2 - cosine**2)
        rate = s[3:] + self.dt * jnp.append(action, turn)
        return jnp.concatenate([s[:3] + self.dt * rate, rate])

    def cost(self, s, action):
        return {"offset": 0.2 * s[0] ** 2, "lean": s[1] ** 2 + s[2] ** 2, "effort": 1e-4 * action[0] ** 2}

    def lost(self, s):
        return (jnp.abs(s[0]) > 2.5) | (jnp.abs(s[1:3]).max() > 0.8)

    def miss(self, s):
        return worst(s[0] / 0.1, s[1] / 0.03, s[2] / 0.03)


@dataclass(frozen=True)
class Truck(Plant):
    """Back a trailer onto a line, without folding it."""

    name, dt, seconds = "truck", 0.2, 120.0
    readings = (Reading("offset", "m"), Reading("heading", "rad"), Reading("hitch", "rad"))
    actions = (Action("steering", "rad", -0.6, 0.6),)

    def reset(self, key):
        return between(key, [-15, -1, -0.3], [15, 1, 0.3])

    def observe(self, s):
        return {"offset": s[0], "heading": s[1], "hitch": s[2]}

    def step(self, s, action, disturbance):
        swing = -jnp.sin(s[2]) / 8
        return s + self.dt * jnp.array(
            [-jnp.cos(s[2]) * jnp.sin(s[1]), swing, -jnp.tan(action[0]) / 3 - swing]
        )

    def cost(self, s, action):
        return {"offset": s[0] ** 2, "heading": 5 * s[1] ** 2, "hitch": 5 * s[2] ** 2}

    def lost(self, s):
        return jnp.abs(s[2]) > 1.4

    def miss(self, s):
        return worst(s[0] / 0.1, s[1] / 0.02)


@dataclass(frozen=True)
class Servo(Plant):
    """Position a load against friction and an unknown torque, from its angle alone."""

    name, dt, seconds = "servo", 0.005, 2.5
    readings = (Reading("error", "rad"),)
    actions = (Action("torque", "N m", -1.0, 1.0),)

    def reset(self, key):
        return between(key, [-2, 0, -0.3, 0.03], [2, 0, 0.3, 0.1])

    def observe(self, s):
        return {"error": s[0]}

    def step(self, s, action, disturbance):
        spin = s[1] + self.dt / 0.01 * (action[0] - s[2] - s[3] * jnp.tanh(s[1] / 0.05) - 0.01 * s[1])
        return jnp.array([s[0] + self.dt * spin, spin, s[2], s[3]])

    def cost(self, s, action):
        return {"error": s[0] ** 2, "effort": 1e-3 * action[0] ** 2}

    def miss(self, s):
        return worst(s[0] / 0.01)


@dataclass(frozen=True)
class Bell(Plant):
    """Swing a weak pendulum to the top and hold it. It is paid only within a third of a radian of there."""

    name, dt, seconds = "bell", 0.05, 20.0
    readings = tuple(map(Reading, ("sine", "cosine", "spin")))
    actions = (Action("torque", "rad/s^2", -3.0, 3.0),)

    def reset(self, key):
        return between(key, [jnp.pi - 0.3, -0.3], [jnp.pi + 0.3, 0.3])

    def observe(self, s):
        return {"sine": jnp.sin(s[0]), "cosine": jnp.cos(s[0]), "spin": s[1]}

    def step(self, s, action, disturbance):
        spin = s[1] + self.dt * (G * jnp.sin(s[0]) + action[0] - 0.1 * s[1])
        return jnp.array([s[0] + self.dt * spin, spin])

    def cost(self, s, action):
        return {"angle": jnp.minimum(9 * wrapped(s[0]) ** 2, 1), "effort": 1e-3 * action[0] ** 2}

    def miss(self, s):
        return worst(wrapped(s[0]) / 0.1)


@dataclass(frozen=True)
class Pendubot(Acrobot):
    """The acrobot's links, with the motor at the shoulder. Swing them up and hold them."""

    name, dt, seconds = "pendubot", 0.02, 10.0
    actions = (Action("torque", "N m", -20.0, 20.0),)

    def step(self, s, action, disturbance):
        def slope(s):
            a, b, da, db = s
            m11, m12, m22 = 1.66 + jnp.cos(b), 0.33 + 0.5 * jnp.cos(b), 0.33
            sag, whirl = 0.5 * G * jnp.sin(a + b), 0.5 * jnp.sin(b)
            one = action[0] - 0.05 * da + whirl * db * (db + 2 * da) - 1.5 * G * jnp.sin(a) - sag
            two = -0.05 * db - whirl * da**2 - sag
            turn = jnp.array([m22 * one - m12 * two, m11 * two - m12 * one]) / (m11 * m22 - m12**2)
            return jnp.concatenate([s[2:], turn])

        s = s + self.dt * slope(s + self.dt / 2 * slope(s))
        return s.at[2:].set(jnp.clip(s[2:], -25, 25))


@dataclass(frozen=True)
class Dock(Plant):
    """Bring a boat to a small berth and keep it there. Outside the berth the cost has no slope at all."""

    name, dt, seconds = "dock", 0.05, 15.0
    readings = (Reading("way", "m", count=2), Reading("velocity", "m/s", count=2))
    actions = (Action("ahead", "m/s^2", -1.0, 1.0), Action("aside", "m/s^2", -1.0, 1.0))

    def reset(self, key):
        return between(key, [1.5, -2, 0, 0], [2.5, 2, 0, 0])

    def observe(self, s):
        return {"way": s[:2], "velocity": s[2:]}

    def step(self, s, action, disturbance):
        velocity = s[2:] + self.dt * (action - 0.3 * s[2:])
        return jnp.concatenate([s[:2] + self.dt * velocity, velocity])

    def cost(self, s, action):
        return {"outside": jnp.where(self.miss(s) < 1, 0.0, 1.0), "effort": 0.01 * jnp.sum(action**2)}

    def miss(self, s):
        return jnp.linalg.norm(s[:2]) / 0.3
