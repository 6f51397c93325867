"""A bar in a vertical plane with a rotor at each end, which flies to a target."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import Action, Episodes, Figure, Reading, Recipe, Score, Trial, World
from spikeloop.core.recipe import tough
from spikeloop.worlds.arrival import ARRIVAL_RADIUS, arrival_times, score_arrivals

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

HALF_HEIGHT = 1.5
MAX_THRUST = 12.0
MASS = 1.0
GRAVITY = 9.81
HOVER_THRUST = MASS * GRAVITY / 2
HOVER_OFFSET = math.log(HOVER_THRUST / (MAX_THRUST - HOVER_THRUST))
SIGHT = 1.5
BOUNCE = 0.3
TARGET_ROOM = 0.85
UPRIGHT_COSINE = 0.9
NEAR_LIMIT = 0.5
STROBE = 0.1
"""Seconds between the drone's pictures in a report."""


class DroneState(NamedTuple):
    """What changes during a flight."""

    position: Array
    velocity: Array
    angle: Array
    spin: Array
    target: Array
    box: Array
    """Half the width and half the height."""

    def distance(self) -> Array:
        """The distance to the target. The tiny floor keeps the gradient finite exactly on it."""
        return jnp.sqrt(jnp.sum((self.target - self.position) ** 2) + 1e-20)


class Upset(NamedTuple):
    """What chance adds to one step."""

    push: Array
    twist: Array
    target_jumps: Array
    new_target: Array
    """As a share of the box."""


@dataclass(frozen=True)
class Drone(World[DroneState]):
    """A drone in a vertical plane, which flies to a target. The defaults are the `standard` trial's.

    Attributes:
        mass: The mass, in kg.
        arm: The distance from the middle to a rotor, in metres.
        inertia: The moment of inertia, in kg m².
        drag: The air's force over the speed, in N s/m.
        spin_drag: The air's torque over the spin, in N m s.
        any_angle: The share of starts at a uniformly random angle.
        thrown: The share of starts that are thrown: fast and spinning.
        jump_rate: Jumps of the target, per second.
        gust_rate: Gusts per second.
    """

    mass: float = MASS
    arm: float = 0.25
    inertia: float = 0.04
    drag: float = 0.3
    spin_drag: float = 0.02

    any_angle: float = 0.5
    thrown: float = 0.0
    jump_rate: float = 0.0
    gust_rate: float = 0.0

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
        # There are only two draws, because each call of the generator is slow to compile.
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
            # This levels off outside the arrival circle, so it counts time away and pays for precision.
            "away": distance / (distance + ARRIVAL_RADIUS),
            "tilt": 1 - jnp.cos(state.angle),
            "spin": state.spin**2,
        }

    def mirror(
        self, readings: dict[str, np.ndarray], action: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        # A subclass may have a wind, or a weak rotor.
        if type(self) is not Drone:
            return None
        turned = {name: -readings[name] for name in ("way_x", "velocity_x", "sin_angle", "spin")}
        return readings | turned, action[::-1]

    def gauges(self, state: DroneState) -> dict[str, Array]:
        return {"distance to the target (m)": state.distance()}

    def plot_episode(self, figure: "SubFigure", states: DroneState) -> None:
        # Matplotlib is slow to import, and only a report needs it.
        from matplotlib.patches import Circle, Rectangle

        from spikeloop._util.style import GREEN, INK, LINE, MUTED, ORANGE

        title = f"the drone every {STROBE} s, with a mark on its upper side, and its target"
        axes = figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)", title=title)
        box, target = np.asarray(states.box[0]), np.asarray(states.target[-1])
        axes.add_patch(Rectangle(tuple(-box), *2 * box, facecolor="none", edgecolor=LINE, linewidth=2))
        axes.add_patch(Circle(tuple(target), ARRIVAL_RADIUS, color=ORANGE, alpha=0.3, linewidth=0))
        axes.plot(*states.position.T, color=GREEN)
        every = round(STROBE / self.dt)
        centres, angles = np.asarray(states.position[::every]), states.angle[::every]
        across = self.arm * np.column_stack([np.cos(angles), np.sin(angles)])
        up = 0.3 * across[:, ::-1] * (-1, 1)
        strokes = np.stack([centres - across, centres + across, centres, centres + up]).transpose(2, 0, 1)
        axes.plot(*strokes, color=MUTED, alpha=0.6, linewidth=1)
        axes.plot(*strokes[:, :, 0], color=INK, linewidth=2)
        axes.annotate("start", tuple(centres[0]), (8, 8), textcoords="offset points")

    def trials(self) -> tuple[Trial, ...]:
        return TRIALS

    def recipes(self) -> dict[str, Recipe]:
        return RECIPES


def measure(state: DroneState, action: Array) -> dict[str, Array]:
    """All trials use this one function, so that they share a compiled program."""
    near_limit = jnp.minimum(action, MAX_THRUST - action) <= NEAR_LIMIT
    return {"distance": state.distance(), "cos_angle": jnp.cos(state.angle), "near_limit": near_limit.mean()}


def score_flights(flights: Episodes) -> Score:
    inverted = np.isfinite(arrival_times(flights))[flights.at_start["cos_angle"] < 0]
    righted = Figure.share("arrived from past a quarter turn", inverted)
    return score_arrivals(flights, flights.measured["distance"][:, -1], arrived_from_inverted=righted)


def score_recovery(flights: Episodes) -> Score:
    arrival = np.median(arrival_times(flights))
    upright = np.median(flights.time_of_first(flights.measured["cos_angle"] > UPRIGHT_COSINE))
    half_second = round(0.5 / flights.dt)
    first, last = flights.spikes[:, :half_second], flights.spikes[:, -half_second:]
    figures = {
        "upright_s": Figure("first upright", upright, "{:.2f} s"),
        "arrived_s": Figure("arrived at", arrival, "{:.2f} s"),
        "rotors_near_limit": Figure(
            f"rotors within {NEAR_LIMIT} N of a limit",
            flights.per_step(flights.measured["near_limit"]),
            "{:.1%}",
        ),
        "spikes_first_half_second": Figure("spikes, first 0.5 s", first.sum(axis=1).mean(), "{:.0f}"),
        "spikes_last_half_second": Figure("spikes, last 0.5 s", last.sum(axis=1).mean(), "{:.0f}"),
    }
    return Score(figures, success=float(np.isfinite(arrival)), penalty=arrival)


def recovery(
    name: str, position: tuple[float, float], velocity: tuple[float, float], angle: float, spin: float
) -> Trial:
    def start(key: Array) -> DroneState:
        values = position, velocity, angle, spin, (0, 0), (2.5, HALF_HEIGHT)
        return DroneState(*(jnp.array(value, float) for value in values))

    return Trial(
        name,
        1,
        3.0,
        measure,
        score_recovery,
        start=start,
        float64=True,
        validation_episodes=0,
        pass_mark=0,
        about=f"One fixed start. It is upright from the first step with cos θ > {UPRIGHT_COSINE}, so at "
        "once if it starts level. Once it has arrived, its last 0.5 s are a steady hover.",
    )


TRIALS = (
    Trial("standard", 1000, 6.0, measure, score_flights, float64=True, validation_episodes=256),
    Trial(
        "thrown",
        1000,
        6.0,
        measure,
        score_flights,
        {"thrown": 1.0},
        float64=True,
        validation_episodes=256,
        pass_mark=0,
    ),
    recovery("upside-down", (-1, 0.5), (0, 0), 3.1, 0),
    recovery("thrown-spinning", (-1.5, 0), (4, 2), 0, 12),
    recovery("falling-sideways", (1, 1), (0, -2), 1.57, 0),
)


PUBLISHED = Recipe(
    hidden=(64, 64),
    tau=3,
    readout_tau=5,
    init="flax",
    updates=4000,
    batch=256,
    window=200,
    episode=200,
    optimiser="adam",
    learning_rate=0.002,
    warmup=100 / 4000,
    final_rate=1 / 20,
    beta2=0.999,
    smoothness=0,
    weights={"distance": 1, "away": 0, "tilt": 0.05, "spin": 0.002},
    conditions={"any_angle": 0.4, "jump_rate": 1 / 1.2, "gust_rate": 0.5},
)

DEFAULT = PUBLISHED.changed(
    init="lively",
    symmetry="mirror",
    updates=650,
    batch=32,
    window=150,
    episode=300,
    optimiser="soap",
    learning_rate=0.02,
    warmup=0.05,
    final_rate=0,
    beta1=0.95,
    beta2=0.99,
    smoothness=0.6,
    weights={"away": 1, "tilt": 0.3},
    conditions={"thrown": 0.2, "jump_rate": 0},
    ramp_from={"any_angle": 0, "thrown": 0, "gust_rate": 0},
)

# Damage teaches caution. These weights keep the intact drone quick.
TOUGH = tough(DEFAULT).changed(weights={"away": 2, "spin": 0})

RECIPES = {"default": DEFAULT, "published": PUBLISHED, "tough": TOUGH}
