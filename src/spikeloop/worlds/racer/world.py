"""The racer's starts, readings, physics and cost."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import Action, EventCamera, Reading, Recipe, Trial, World, kept
from spikeloop.worlds.racer.circuit_table import CircuitRoad, CircuitTable
from spikeloop.worlds.racer.circuits import TrackSource, read_circuits
from spikeloop.worlds.racer.recipes import RECIPES
from spikeloop.worlds.racer.resolution import RESOLUTION, checked_resolution
from spikeloop.worlds.racer.road import Road, place_on
from spikeloop.worlds.racer.segment import wrap
from spikeloop.worlds.racer.shapes import POINTS, random_track
from spikeloop.worlds.racer.state import SPEED_LAG, TOP_SPEED, RacerState
from spikeloop.worlds.racer.trials import TRIALS, circuit_trials
from spikeloop.worlds.racer.view import brightness

MAX_STEERING = 0.6
EDGE_MARGIN = 0.2
LANE = 0.5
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
    cornered: float = 0.0
    """The share of tracks that are straights, hairpins and chicanes instead, of many widths."""

    road_contrast: float = 1.0
    """Multiplies how much brighter than the road its verges and dashes are."""
    resolution: tuple[int, int] = RESOLUTION
    """The camera's columns and rows."""

    circuits: CircuitTable | None = None
    """From files, in place of random tracks."""
    circuit: float = -1.0
    """Which of them a drive is on, from 0. Below 0, a random one."""

    name = "racer"
    dt = 0.02
    actions = (
        # With a gain of 2 this is MAX_STEERING·tanh(u).
        Action("steering", "rad", -MAX_STEERING, MAX_STEERING, gain=2.0, meaning="Positive to the left."),
        Action("target_speed", "m/s", 0.0, TOP_SPEED, meaning="Forward."),
    )
    limits = (
        dict.fromkeys(["road_contrast", "bend", "start_offset", "start_skew"], (0, math.inf))
        | dict.fromkeys(["wheelbase", "speed_lag"], (dt, math.inf))
        | {"cornered": (0, 1), "start_anywhere": (0, 1), "start_speed": (0, TOP_SPEED)}
    )

    def __post_init__(self) -> None:
        columns, rows = checked_resolution(self.resolution)
        layout = f"{rows} rows of {columns}, from the nearest row to the farthest, each from right to left."
        readings = (
            Reading(
                "on",
                typical=1.0,
                count=rows * columns,
                meaning=f"1 where a pixel got brighter in this step, else 0. {layout}",
            ),
            Reading(
                "off",
                typical=1.0,
                count=rows * columns,
                meaning="1 where a pixel got darker, else 0, in the same order.",
            ),
            Reading("speed", "m/s", TOP_SPEED, meaning="Forward."),
        )
        object.__setattr__(self, "resolution", (columns, rows))
        # A subclass may declare other readings.
        if not hasattr(type(self), "readings"):
            object.__setattr__(self, "readings", readings)

    def parameters(self) -> dict[str, Any]:
        unused = () if self.circuits else ("circuits", "circuit")
        return {name: value for name, value in super().parameters().items() if name not in unused}

    def on(self, track: TrackSource, scale: float | None = None) -> Self:
        """This racer on the circuit in a file, or on those in a folder."""
        return replace(self, circuits=CircuitTable(read_circuits(track, scale)))

    def road(self, track: Any) -> Road:
        return CircuitRoad(self.circuits, track) if self.circuits else track

    @property
    def camera(self) -> EventCamera:
        return EventCamera(partial(brightness, resolution=self.resolution, contrast=self.road_contrast))

    def reset(self, key: Array) -> RacerState:
        track_key, start_key = jax.random.split(key)
        where, offset, skew, speed, which = jax.random.uniform(start_key, (5,))
        # By point and not by metre: points crowd together in the sharpest bends, where starts are hardest.
        where *= self.start_anywhere
        track: Any
        if self.circuits:
            number = jnp.where(self.circuit < 0, which * len(self.circuits.circuits), self.circuit)
            track, mileage = self.circuits.draw(number.astype(jnp.int32), where)
        else:
            track = random_track(track_key, self.bend, self.cornered)
            mileage = track.segments((where * POINTS).astype(int) % POINTS).mileage
        return self.start(
            track,
            mileage,
            left=(2 * offset - 1) * self.start_offset,
            skew=(2 * skew - 1) * self.start_skew,
            speed=speed * self.start_speed,
        )

    def start(
        self,
        track: Any,
        mileage: Array | float = 0.0,
        left: Array | float = 0.0,
        skew: Array | float = 0.0,
        speed: Array | float = 0.0,
    ) -> RacerState:
        """A car on `track`: by default at rest on the first point, pointing at the second."""
        road = self.road(track)
        index = road.segment_at(mileage)
        segment = road.segments(index)
        along = mileage - segment.mileage
        x = segment.x + along * segment.forward_x - left * segment.forward_y
        y = segment.y + along * segment.forward_y + left * segment.forward_x
        heading = road.bearing(index)[0] + skew
        pixels = self.camera.open(road, x, y, heading)
        place = place_on(road, road.nearest_segment_around(index, jnp.asarray(mileage), x, y), x, y)
        return RacerState(x, y, heading, jnp.asarray(speed, float), pixels, place, jnp.zeros(()), track)

    def observe(self, state: RacerState) -> dict[str, Array]:
        return {"on": state.pixels.on, "off": state.pixels.off, "speed": state.speed}

    def step(self, state: RacerState, action: Array, disturbance: None = None) -> RacerState:
        steering, target_speed = action
        speed = state.speed + self.dt * (target_speed - state.speed) / self.speed_lag
        heading = state.heading + self.dt * speed * jnp.tan(steering) / self.wheelbase
        x = state.x + self.dt * speed * jnp.cos(heading)
        y = state.y + self.dt * speed * jnp.sin(heading)
        road, before = self.road(state.track), state.place
        pixels = self.camera.expose(state.pixels, road, x, y, heading)
        place = place_on(road, kept(road.nearest_segment_around(before.segment, before.mileage, x, y)), x, y)
        covered = state.covered + wrap(place.mileage - before.mileage, road.length)
        return RacerState(x, y, heading, speed, pixels, place, covered, state.track)

    def cost(self, state: RacerState, action: Array) -> dict[str, Array]:
        place, half_width = state.place, state.place.half_width
        throttle = state.speed / TOP_SPEED
        smooth_direction = place.direction + place.curvature * place.past_middle
        # The inside of a bend is shorter. Without this nothing pays for cutting a corner.
        shortcut = jnp.clip(place.curvature * place.left, -MAX_SHORTCUT, MAX_SHORTCUT)
        return {
            "centre": (place.distance / half_width) ** 2,
            "edge": jax.nn.relu(place.distance - half_width + EDGE_MARGIN) ** 2,
            # On a wide road, a car that hugs the edge may take the road beyond a thin verge for its own.
            "lane": jax.nn.relu(place.distance - LANE) ** 2,
            "off_road": jax.nn.relu(place.distance - half_width) ** 2,
            "speed_along": -throttle * jnp.cos(state.heading - place.direction),
            "progress": -throttle * jnp.cos(state.heading - smooth_direction) / (1 - shortcut),
            # For a recipe that learns to stop: a throttle shut tight passes no other gradient.
            "crawl": -jnp.log(action[1] / TOP_SPEED + 1e-12),
        }

    def lost(self, state: RacerState) -> Array:
        return state.lost()

    def mirror(self, readings: dict[str, Any], action: Any) -> tuple[dict[str, Any], Any] | None:
        # A subclass may pull to one side.
        if type(self) is not Racer:
            return None
        flipped = {name: readings[name].reshape(self.resolution[::-1])[:, ::-1] for name in ("on", "off")}
        return readings | flipped, action * (-1, 1)

    def gauges(self, state: RacerState) -> dict[str, Array]:
        return {
            "speed along the road (m/s)": state.speed * jnp.cos(state.heading - state.place.direction),
            "distance from the middle (m)": state.place.distance,
        }

    def plot_episode(self, figure: Any, states: RacerState) -> None:
        # Matplotlib is slow to import, and only a report needs it.
        from spikeloop.worlds.racer.drawing import plot_drive

        if self.circuits:
            circuit = self.circuits.circuits[states.track.number[0]]
            points, half_widths = circuit.points, circuit.half_widths
        else:
            points = states.track.table[0, :, :2]
            half_widths = np.full(points.shape, states.track.half_width[0])
        plot_drive(figure, states, points, half_widths, self.resolution, self.dt)

    def trials(self) -> tuple[Trial, ...]:
        return circuit_trials(self.circuits.circuits) if self.circuits else TRIALS

    def recipes(self) -> dict[str, Recipe]:
        return RECIPES
