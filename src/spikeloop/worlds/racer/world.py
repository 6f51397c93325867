"""The racer's starts, readings, physics and cost."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop import Action, EventCamera, Reading, Recipe, Trial, World
from spikeloop.worlds.racer.recipes import RECIPES
from spikeloop.worlds.racer.search import nearest_segment_around
from spikeloop.worlds.racer.state import SPEED_LAG, TOP_SPEED, Place, RacerState
from spikeloop.worlds.racer.track import POINTS, Track, random_track
from spikeloop.worlds.racer.trials import TRIALS
from spikeloop.worlds.racer.view import LAYOUT, PIXELS, brightness

CAMERA = EventCamera(brightness)
MAX_STEERING = 0.6
EDGE_MARGIN = 0.2
MAX_SHORTCUT = 0.6


@dataclass(frozen=True)
class Racer(World):
    """The defaults are those of the `standard` trial."""

    wheelbase: float = 0.4
    speed_lag: float = SPEED_LAG

    bend: float = 0.9
    """How winding the tracks are."""
    start_anywhere: float = 0.0
    """The share of the loop over which starts are spread."""
    start_offset: float = 0.0
    """The most that a start is off the middle, in metres."""
    start_skew: float = 0.0
    """The most that a start is askew, in radians."""
    start_speed: float = 0.0
    """The most speed at a start."""

    name = "racer"
    dt = 0.02
    readings = (
        Reading("on", count=PIXELS, meaning=f"1 where a pixel got brighter in this step, else 0. {LAYOUT}"),
        Reading("off", count=PIXELS, meaning="1 where a pixel got darker, else 0, in the same order."),
        Reading("speed", "m/s", TOP_SPEED, meaning="Forward."),
    )
    actions = (
        # With a gain of 2 this is MAX_STEERING·tanh(u).
        Action("steering", "rad", -MAX_STEERING, MAX_STEERING, gain=2.0, meaning="Positive to the left."),
        Action("target_speed", "m/s", 0.0, TOP_SPEED, meaning="Forward."),
    )
    limits = (
        dict.fromkeys(["bend", "start_offset", "start_skew"], (0, math.inf))
        | dict.fromkeys(["wheelbase", "speed_lag"], (dt, math.inf))
        | {"start_anywhere": (0, 1), "start_speed": (0, TOP_SPEED)}
    )

    def reset(self, key: Array) -> RacerState:
        track_key, start_key = jax.random.split(key)
        track = random_track(track_key, self.bend)
        where, offset, skew, speed = jax.random.uniform(start_key, (4,))
        # By point and not by metre: points crowd together in the sharpest bends, where starts are hardest.
        mileage = track.segments((where * self.start_anywhere * POINTS).astype(int) % POINTS).mileage
        return self.start(
            track,
            mileage,
            left=(2 * offset - 1) * self.start_offset,
            skew=(2 * skew - 1) * self.start_skew,
            speed=speed * self.start_speed,
        )

    def start(
        self,
        track: Track,
        mileage: Array | float = 0.0,
        left: Array | float = 0.0,
        skew: Array | float = 0.0,
        speed: Array | float = 0.0,
    ) -> RacerState:
        """A car on `track`: by default at rest on the first point, pointing at the second."""
        index = jnp.sum(track.segments().mileage <= mileage) - 1
        segment = track.segments(index)
        along = mileage - segment.mileage
        x = segment.x + along * segment.forward_x - left * segment.forward_y
        y = segment.y + along * segment.forward_y + left * segment.forward_x
        heading = track.heading[index] + skew
        pixels = CAMERA.open(track, x, y, heading)
        place = _locate(track, jnp.asarray(mileage), x, y)
        return RacerState(x, y, heading, jnp.asarray(speed, float), pixels, place, jnp.zeros(()), track)

    def observe(self, state: RacerState) -> dict[str, Array]:
        return {"on": state.pixels.on, "off": state.pixels.off, "speed": state.speed}

    def step(self, state: RacerState, action: Array, disturbance: None = None) -> RacerState:
        steering, target_speed = action
        speed = state.speed + self.dt * (target_speed - state.speed) / self.speed_lag
        heading = state.heading + self.dt * speed * jnp.tan(steering) / self.wheelbase
        x = state.x + self.dt * speed * jnp.cos(heading)
        y = state.y + self.dt * speed * jnp.sin(heading)
        track = state.track
        pixels = CAMERA.expose(state.pixels, track, x, y, heading)
        place = _locate(track, state.place.mileage, x, y)
        covered = state.covered + track.gap(state.place.mileage, place.mileage)
        return RacerState(x, y, heading, speed, pixels, place, covered, track)

    def cost(self, state: RacerState, action: Array) -> dict[str, Array]:
        place, half_width = state.place, state.track.half_width
        throttle = state.speed / TOP_SPEED
        smooth_direction = place.direction + place.curvature * place.past_middle
        # The inside of a bend is shorter. Without this nothing pays for cutting a corner.
        shortcut = jnp.clip(place.curvature * place.left, -MAX_SHORTCUT, MAX_SHORTCUT)
        return {
            "centre": (place.distance / half_width) ** 2,
            "edge": jax.nn.relu(place.distance - half_width + EDGE_MARGIN) ** 2,
            "off_road": jax.nn.relu(place.distance - half_width) ** 2,
            "speed_along": -throttle * jnp.cos(state.heading - place.direction),
            "progress": -throttle * jnp.cos(state.heading - smooth_direction) / (1 - shortcut),
            # For a recipe that learns to stop: a throttle shut tight passes no other gradient.
            "crawl": -jnp.log(action[1] / TOP_SPEED + 1e-12),
        }

    def lost(self, state: RacerState) -> Array:
        return state.lost()

    def gauges(self, state: RacerState) -> dict[str, Array]:
        return {
            "speed along the road (m/s)": state.speed * jnp.cos(state.heading - state.place.direction),
            "distance from the middle (m)": state.place.distance,
        }

    def plot_episode(self, figure: Any, states: RacerState) -> None:
        # Matplotlib is slow to import, and only a report needs it.
        from spikeloop.worlds.racer.drawing import plot_drive

        plot_drive(figure, states, self.dt)

    def trials(self) -> tuple[Trial, ...]:
        return TRIALS

    def recipes(self) -> dict[str, Recipe]:
        return RECIPES


def _locate(track: Track, last_mileage: Array, x: Array, y: Array) -> Place:
    index = nearest_segment_around(track, last_mileage, x, y)
    segment = track.segments(index)
    along, left, squared = segment.project(x, y)
    return Place(
        mileage=segment.mileage + along,
        distance=jnp.sqrt(squared + 1e-6),
        left=left,
        direction=track.heading[index],
        curvature=track.curvature[index],
        past_middle=along - segment.length / 2,
    )
