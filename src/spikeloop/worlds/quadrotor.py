"""A Crazyflie in three dimensions, which flies to a target."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.spatial.transform import Rotation

from spikeloop import Action, Episodes, Reading, Recipe, Score, Trial, World
from spikeloop.core.recipe import memory
from spikeloop.worlds.arrival import ARRIVAL_RADIUS, score_arrivals

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MASS = 0.03
GRAVITY = 9.81
THRUST_COEFFICIENT = 2.3e-8
TOP_SPEED = 2500.0
HOVER_SPEED = math.sqrt(MASS * GRAVITY / (4 * THRUST_COEFFICIENT))
HOVER_OFFSET = math.log(HOVER_SPEED / (TOP_SPEED - HOVER_SPEED))
ROTORS = (
    ("front_left", "left", "M4"),
    ("front_right", "right", "M1"),
    ("rear_right", "left", "M2"),
    ("rear_left", "right", "M3"),
)
"""At +x+y, +x−y, −x−y and −x+y: the name, the way it yaws the body, and its motor on a Crazyflie."""
FRAME = "In the body's frame: x forward, y left, z up."
SIGHT = 1.0
LOST_DISTANCE = 20.0
VIEWS = {"from above": (0, 1), "from the side": (0, 2), "from the front": (1, 2)}


class QuadrotorState(NamedTuple):
    """What changes during a flight."""

    position: Array
    """From the target, in the world's frame, whose z is up."""
    velocity: Array
    attitude: Array
    """The unit quaternion (x, y, z, w) that turns the body's frame into the world's."""
    rates: Array
    """In the body's frame."""
    rotors: Array
    """Their speeds."""

    def distance(self) -> Array:
        """The distance to the target. The tiny floor keeps the gradient finite exactly on it."""
        return jnp.sqrt(jnp.sum(self.position**2) + 1e-20)


@dataclass(frozen=True)
class Quadrotor(World[QuadrotorState]):
    """A Crazyflie that flies to a target. The defaults are those of the `standard` trial.

    Attributes:
        mass: The mass, in kg.
        arm: The distance from the middle to a rotor, in metres.
        tilt_inertia: The moment of inertia in roll and in pitch, in kg m².
        yaw_inertia: The moment of inertia in yaw, in kg m².
        thrust_coefficient: A rotor's thrust over the square of its speed, in N s².
        torque_coefficient: A rotor's torque over the square of its speed, in N m s².
        rotor_lag: The time constant of a rotor's speed, in seconds.
        drag: The deceleration over the speed, per second.
        tumbled: The share of starts at a uniformly random attitude.
        top_speed: A higher command counts as this, in rad/s.
        motor_gains: Each rotor's steady speed over its command. A spread of them unbalances the craft.
    """

    mass: float = MASS
    arm: float = 0.043
    tilt_inertia: float = 1.43e-5
    yaw_inertia: float = 2.89e-5
    thrust_coefficient: float = THRUST_COEFFICIENT
    torque_coefficient: float = 7.8e-10
    rotor_lag: float = 0.072
    drag: float = 0.22

    tumbled: float = 0.0

    top_speed: float = TOP_SPEED
    motor_gains: tuple[float, float, float, float] = (1.0, 1.0, 1.0, 1.0)

    name = "quadrotor"
    dt = 0.01
    readings = (
        Reading("way", "m", 0.3, 3, f"Target minus position, shortened to at most {SIGHT:g} m. {FRAME}"),
        Reading("velocity", "m/s", 1.5, 3, FRAME),
        Reading("up", "", 0.7, 3, f"The unit vector against gravity. {FRAME}"),
        Reading("rates", "rad/s", 5.0, 3, f"Right-handed, as a gyroscope reads. {FRAME}"),
    )
    actions = tuple(
        Action(
            rotor,
            "rad/s",
            0.0,
            TOP_SPEED,
            offset=HOVER_OFFSET,
            meaning=f"Rotor speed. It yaws the body {yaw}. On a Crazyflie it is motor {motor}: wire by that "
            "number, not by this index. It is not a thrust, a PWM value or RPM.",
        )
        for rotor, yaw, motor in ROTORS
    )
    limits = (
        dict.fromkeys(["mass", "arm", "tilt_inertia", "yaw_inertia", "rotor_lag"], (1e-9, math.inf))
        | dict.fromkeys(["thrust_coefficient", "torque_coefficient", "drag"], (0, math.inf))
        | dict.fromkeys(["top_speed", "motor_gains"], (0, math.inf))
        | {"tumbled": (0, 1)}
    )

    def reset(self, key: Array) -> QuadrotorState:
        uniform_key, normal_key = jax.random.split(key)
        uniform, normal = jax.random.uniform(uniform_key, (4,)), jax.random.normal(normal_key, (10,))
        any_attitude, near_upright = normalised(normal[6:]), Rotation.from_rotvec(0.3 * normal[6:9]).as_quat()
        return QuadrotorState(
            position=2 * uniform[:3] - 1,
            velocity=0.5 * normal[:3],
            attitude=jnp.where(uniform[3] < self.tumbled, any_attitude, near_upright),
            rates=normal[3:6],
            rotors=jnp.full(4, HOVER_SPEED),
        )

    def observe(self, state: QuadrotorState) -> dict[str, Array]:
        axes = as_matrix(state.attitude)
        way = -state.position / jnp.maximum(1, state.distance() / SIGHT)
        return {
            "way": jnp.sum(way[:, None] * axes, axis=0),
            "velocity": jnp.sum(state.velocity[:, None] * axes, axis=0),
            "up": axes[2],
            "rates": state.rates,
        }

    def step(self, state: QuadrotorState, action: Array, disturbance: None = None) -> QuadrotorState:
        """Thrust and attitude are those of mid-step: plain Euler would hide half a step of lag."""
        half_decay = jnp.exp(-self.dt / 2 / self.rotor_lag)
        steady = self.steady_speeds(action)
        midway_rotors = steady + half_decay * (state.rotors - steady)
        first, second, third, fourth = squares = midway_rotors**2
        leverage = self.thrust_coefficient * self.arm / math.sqrt(2)
        p, q, r = state.rates
        gyroscopic = (self.yaw_inertia - self.tilt_inertia) * r
        acceleration = [
            (leverage * (first - second - third + fourth) - gyroscopic * q) / self.tilt_inertia,
            (leverage * (-first - second + third + fourth) + gyroscopic * p) / self.tilt_inertia,
            self.torque_coefficient * (first - second + third - fourth) / self.yaw_inertia,
        ]
        rates = state.rates + self.dt * jnp.array(acceleration)
        attitude = turned(state.attitude, self.dt * (state.rates + rates) / 2)
        midway_up = (as_matrix(state.attitude)[:, 2] + as_matrix(attitude)[:, 2]) / 2
        lift = self.thrust_coefficient * squares.sum() / self.mass * midway_up
        velocity = state.velocity + self.dt * (lift - self.drag * state.velocity - jnp.array([0, 0, GRAVITY]))
        position = state.position + self.dt * (state.velocity + velocity) / 2
        return QuadrotorState(
            position, velocity, attitude, rates, steady + half_decay * (midway_rotors - steady)
        )

    def steady_speeds(self, action: Array) -> Array:
        """The speeds that the rotors would reach.

        Args:
            action: Their commands.
        """
        return jnp.asarray(self.motor_gains) * jnp.minimum(action, self.top_speed)

    def cost(self, state: QuadrotorState, action: Array) -> dict[str, Array]:
        distance = state.distance()
        return {
            "distance": distance,
            "away": distance / (distance + ARRIVAL_RADIUS),
            "tilt": 1 - as_matrix(state.attitude)[2, 2],
            "spin": jnp.sum(state.rates**2),
            "speed": jnp.sqrt(jnp.sum(state.velocity**2) + 1e-12),
        }

    def lost(self, state: QuadrotorState) -> Array:
        return state.distance() > LOST_DISTANCE

    def gauges(self, state: QuadrotorState) -> dict[str, Array]:
        return {"distance to the target (m)": state.distance()}

    def plot_episode(self, figure: "SubFigure", states: QuadrotorState) -> None:
        # Matplotlib is slow to import, and only a report needs it.
        from matplotlib.patches import Circle

        from spikeloop._util.style import GREEN, INK, ORANGE

        for axes, (title, (across, up)) in zip(figure.subplots(1, len(VIEWS)), VIEWS.items(), strict=True):
            path = states.position[:, [across, up]]
            axes.add_patch(Circle((0, 0), ARRIVAL_RADIUS, color=ORANGE, alpha=0.3, linewidth=0))
            axes.plot(*path.T, color=GREEN)
            axes.plot(*path[0], "o", color=INK, markersize=4)
            axes.annotate("start", path[0], (6, 4), textcoords="offset points")
            axes.set(title=title, xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)")
            axes.set_aspect("equal", "datalim")

    def poses_in_space(self, states: QuadrotorState) -> np.ndarray:
        return np.concatenate([states.position, states.attitude], axis=-1)

    def trials(self) -> tuple[Trial, ...]:
        return TRIALS

    def recipes(self) -> dict[str, Recipe]:
        return RECIPES


def normalised(quaternion: Array) -> Array:
    return quaternion / jnp.linalg.norm(quaternion)


def turned(attitude: Array, small_turn: Array) -> Array:
    """The attitude after a small turn about the body's axes. Composing two `Rotation`s is 40% slower."""
    (x, y, z, w), (p, q, r) = attitude, small_turn / 2
    change = [w * p + y * r - z * q, w * q + z * p - x * r, w * r + x * q - y * p, -x * p - y * q - z * r]
    return normalised(attitude + jnp.array(change))


def as_matrix(attitude: Array) -> Array:
    """The matrix whose columns are the body's axes in the world's frame."""
    return Rotation(attitude).as_matrix()


def measure(state: QuadrotorState, action: Array) -> dict[str, Array]:
    return {"distance": state.distance()}


def score_flights(flights: Episodes) -> Score:
    last_second = flights.measured["distance"][:, -round(1 / flights.dt) :]
    return score_arrivals(flights, last_second.mean(axis=1))


def flights(name: str, tumbled: float) -> Trial:
    conditions = {"tumbled": tumbled}
    return Trial(name, 100, 6.0, measure, score_flights, conditions, float64=True, validation_episodes=256)


TRIALS = (flights("standard", 0.0), flights("tumbled", 1.0))


DEFAULT = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=2,
    updates=2000,
    batch=32,
    window=110,
    episode=220,
    learning_rate=0.01,
    beta1=0.95,
    weights={"distance": 1, "away": 1, "tilt": 0.1, "spin": 0.0015, "speed": 0.02},
    conditions={"tumbled": 0.75},
    ramp_from={"tumbled": 0},
)

# A craft that is heavier than the network expects would hover low, so the network needs an integrator.
REAL = memory(DEFAULT).changed(
    updates=4000,
    episode=440,
    world_clip=5,
    # With late readings, a craft that turns as briskly as the default one can rock itself over.
    weights={"spin": 0.01, "tilt": 0.3},
    # The firmware allows a motor 0.12 N, which is 2,284 rad/s. With the spread, the limit is 2,261 to 2,499.
    parameters={"top_speed": 2380},
    reading_delay=0.01,
    action_delay=0.005,
    noise={"way": 0.01, "velocity": 0.03, "up": 0.01, "rates": 0.1},
    bias={"velocity": 0.01, "up": 0.02, "rates": 0.01},
    spread={
        "mass": 0.15,
        "thrust_coefficient": 0.1,
        "top_speed": 0.05,
        "motor_gains": 0.04,
        "rotor_lag": 0.3,
        "tilt_inertia": 0.15,
        # The firmware gives a rotor a fifth of the torque that RotorPy does.
        "torque_coefficient": 0.8,
    },
)

RECIPES = {"default": DEFAULT, "real": REAL}
