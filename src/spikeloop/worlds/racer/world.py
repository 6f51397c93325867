"""The racer's starts, readings, physics, cost and recipes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import Action, EventCamera, Reading, Recipe, Trial, World, kept
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop.worlds.cameras import RESOLUTION, checked_resolution
from spikeloop.worlds.options import OPTIONS
from spikeloop.worlds.racer.circuit_table import CircuitRoad, CircuitTable
from spikeloop.worlds.racer.circuits import read_circuits
from spikeloop.worlds.racer.road import Road, place_on, wrap
from spikeloop.worlds.racer.shapes import POINTS, random_track
from spikeloop.worlds.racer.state import SPEED_LAG, TOP_SPEED, RacerState
from spikeloop.worlds.racer.trials import TRIALS, circuit_trials
from spikeloop.worlds.racer.view import brightness

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MAX_STEERING = 0.6
EDGE_MARGIN = 0.2
LANE = 0.5
MAX_SHORTCUT = 0.6


@dataclass(frozen=True)
class Racer(World[RacerState]):
    """A car that laps a track by its event camera. The defaults are those of the `standard` trial.

    Attributes:
        wheelbase: The distance between the axles, in metres.
        speed_lag: The time constant of the speed, in seconds.
        bend: How winding the random tracks are.
        start_anywhere: The share of the loop over which starts are spread.
        start_offset: The most that a start is off the middle, in metres.
        start_skew: The most that a start is askew, in radians.
        start_speed: The most speed at a start, in m/s.
        cornered: The share of tracks that are straights, hairpins and chicanes instead, of many widths.
        road_contrast: Multiplies how much brighter than the road its verges and dashes are.
        resolution: The camera's columns and rows.
        circuits: Circuits from files, in place of random tracks. `on` sets them.
        circuit: Which of them a drive is on, from 0. Below 0, it is a random one.
        start_skew_sd: The standard deviation of a normal draw that is added to a start's skew, in radians.
        narrow_view: Above 0, the camera sees only the stretch of a random track that is round the car.
    """

    wheelbase: float = 0.4
    speed_lag: float = SPEED_LAG

    bend: float = 0.9
    start_anywhere: float = 0.0
    start_offset: float = 0.0
    start_skew: float = 0.0
    start_speed: float = 0.0
    cornered: float = 0.0

    road_contrast: float = 1.0
    resolution: tuple[int, int] = RESOLUTION

    circuits: CircuitTable | None = None
    circuit: float = -1.0

    start_skew_sd: float = 0.0
    narrow_view: float = 0.0

    name = "racer"
    dt = 0.02
    actions = (
        # With a gain of 2 this is MAX_STEERING·tanh(u).
        Action("steering", "rad", -MAX_STEERING, MAX_STEERING, gain=2.0, meaning="Positive to the left."),
        Action("target_speed", "m/s", 0.0, TOP_SPEED, meaning="Forward."),
    )
    limits = (
        dict.fromkeys(["road_contrast", "bend", "start_offset", "start_skew", "start_skew_sd"], (0, math.inf))
        | dict.fromkeys(["wheelbase", "speed_lag"], (dt, math.inf))
        | dict.fromkeys(["cornered", "start_anywhere", "narrow_view"], (0, 1))
        | {"start_speed": (0, TOP_SPEED)}
    )
    declared_options = MappingProxyType({name: OPTIONS[name] for name in ("track", "scale", "resolution")})

    def __post_init__(self) -> None:
        columns, rows = checked_resolution(self.resolution)
        layout = f"{rows} rows of {columns}, from the nearest row to the farthest, each from right to left."
        readings = (
            Reading(
                "on",
                typical=1.0,
                shape=(rows, columns),
                meaning=f"1 where a pixel got brighter in this step, else 0. {layout}",
            ),
            Reading(
                "off",
                typical=1.0,
                shape=(rows, columns),
                meaning="1 where a pixel got darker, else 0, in the same order.",
            ),
            Reading("speed", "m/s", TOP_SPEED, meaning="Forward."),
        )
        object.__setattr__(self, "resolution", (columns, rows))
        # A subclass may declare other readings.
        if not hasattr(type(self), "readings"):
            object.__setattr__(self, "readings", readings)

    def parameters(self) -> dict[str, PyTree]:
        unused = () if self.circuits else ("circuits", "circuit")
        return {name: value for name, value in super().parameters().items() if name not in unused}

    def with_options(self, **options: Any) -> Self:
        track, scale = options.pop("track", None), options.pop("scale", None)
        if scale is not None and track is None:
            raise SpikeloopError("--scale resizes a track, so it needs --track FILE.")
        racer = super().with_options(**options)
        return racer if track is None else racer.on(track, scale)

    def on(self, track: str | PathLike[str], scale: float | None = None) -> Self:
        """This racer on circuits from files.

        Args:
            track: A circuit's file, or a folder of them.
            scale: Multiplies the line and the widths: 0.1 for 1:10.
        """
        return replace(self, circuits=CircuitTable(read_circuits(track, scale)))

    def road(self, track: PyTree) -> Road:
        """The geometry of a drive's road.

        Args:
            track: The `track` of a state.
        """
        return CircuitRoad(self.circuits, track) if self.circuits else track

    @property
    def camera(self) -> EventCamera:
        """The car's event camera."""
        return EventCamera(
            partial(
                brightness, resolution=self.resolution, contrast=self.road_contrast, narrow=self.narrow_view
            )
        )

    def reset(self, key: Array) -> RacerState:
        track_key, start_key = jax.random.split(key)
        where, offset, skew, speed, which = jax.random.uniform(start_key, (5,))
        # Starts go by point, not by metre: points crowd in the sharpest bends, where starts are hardest.
        where *= self.start_anywhere
        track: PyTree
        if self.circuits:
            number = jnp.where(self.circuit < 0, which * len(self.circuits.circuits), self.circuit)
            track, mileage = self.circuits.draw(number.astype(jnp.int32), where)
        else:
            track = random_track(track_key, self.bend, self.cornered)
            mileage = track.segments((where * POINTS).astype(int) % POINTS).mileage
        left, skew = (2 * offset - 1) * self.start_offset, (2 * skew - 1) * self.start_skew
        # Each call of the generator is slow to compile, and only the published recipe needs this one.
        if isinstance(self.start_skew_sd, Array) or self.start_skew_sd:
            skew += self.start_skew_sd * jax.random.normal(jax.random.fold_in(start_key, 1))
        return self.start(track, mileage, left, skew, speed * self.start_speed)

    def start(
        self,
        track: PyTree,
        mileage: Array | float = 0.0,
        left: Array | float = 0.0,
        skew: Array | float = 0.0,
        speed: Array | float = 0.0,
    ) -> RacerState:
        """A car on a track: by default at rest on the first point, pointing at the second.

        Args:
            track: A `Track`, or the `track` of a state.
            mileage: Metres along the centre line.
            left: Metres to the left of it.
            skew: Radians anticlockwise from the road's direction.
            speed: The speed, in m/s.
        """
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
            # This is for a recipe that learns to stop: a throttle shut tight passes no other gradient.
            "crawl": -jnp.log(action[1] / TOP_SPEED + 1e-12),
        }

    def lost(self, state: RacerState) -> Array:
        return state.lost()

    def mirror(
        self, readings: dict[str, np.ndarray], action: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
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

    def plot_episode(self, figure: "SubFigure", states: RacerState) -> None:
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


STARTS = {"start_anywhere": 1, "start_offset": 0.4, "start_speed": 4}

PUBLISHED = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=4,
    init="flax",
    updates=3000,
    batch=32,
    window=150,
    episode=150,
    optimiser="adam",
    learning_rate=0.001,
    warmup=100 / 3000,
    final_rate=1 / 20,
    beta2=0.999,
    smoothness=0,
    weights={"centre": 1, "edge": 0, "lane": 0, "off_road": 4, "speed_along": 0.5, "progress": 0, "crawl": 0},
    conditions=STARTS | {"start_skew_sd": 0.25, "narrow_view": 1},
)

DEFAULT = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=4,
    symmetry="mirror",
    updates=900,
    batch=40,
    window=12,
    episode=200,
    optimiser="soap",
    learning_rate=0.003,
    beta1=0.95,
    beta2=0.99,
    smoothness=0.4,
    # The clip is near the usual norm, so that a batch with a lost car weighs little more than any other.
    clip=0.1,
    weights={"centre": 0, "edge": 5, "lane": 5, "off_road": 0, "speed_along": 0, "progress": 2, "crawl": 0},
    conditions=STARTS | {"start_skew": 0.3, "bend": 2.4, "cornered": 0.5},
    validations=2,
)

NOISY = DEFAULT.changed(camera="noisy", spread={"road_contrast": 0.5})

RECIPES = {"default": DEFAULT, "noisy": NOISY, "published": PUBLISHED}
