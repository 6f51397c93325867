"""A world with imperfections. It is a world too, so whatever takes one takes the other."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.streams import CAMERA_KEY, SPREAD_KEY, Stream, draw_by_name, stream_key
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import user_errors
from spikeloop.controller.signals import Reading
from spikeloop.core.camera import Defects
from spikeloop.core.camera_flaws import (
    DRAWS_PER_PIXEL,
    cameras_in,
    defects_of,
    shot_of,
    with_flaws,
    without_flaws,
)
from spikeloop.core.imperfections import ACTUATOR_FLAWS, CAMERA_FLAWS, SENSOR_FLAWS, TIMES, Imperfections
from spikeloop.core.recipe import Recipe
from spikeloop.core.signal_flaws import SensorDraws, Sensors, actuated, require_movable
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.trial import Trial
from spikeloop.core.world import World, WorldWrapper, require_parameters, with_values

LONGEST_DELAY = 200
"""In steps."""


class ImperfectState(NamedTuple):
    inner: PyTree
    """The world's own state."""
    commands: Array
    """The latest actions, newest first."""
    applied: Array
    """What the actuators last did."""
    sensed: dict[str, Array]
    """The latest readings, newest first."""
    factors: dict[str, Array]
    """What the parameters are multiplied by in this episode."""
    defects: tuple[Defects, ...]
    """Of each event camera."""
    offsets: dict[str, Array]
    """The bias and the drift so far, of the readings that have either."""


@dataclass(frozen=True)
class ImperfectWorld(WorldWrapper[ImperfectState]):
    flaws: Imperfections
    sensors: Sensors
    cameras: tuple[tuple[int, ...], ...] = ()
    """The shape of each event camera, if they have flaws."""

    def reset(self, key: Array, start: Callable[[Array], PyTree] | None = None) -> ImperfectState:
        """The queues start full: of the first readings, and of the action of a network at rest."""
        shapes = {name: jnp.asarray(self.parameters()[name]).shape for name in self.flaws.spread}
        draws = draw_by_name(
            partial(jax.random.uniform, minval=-1), jax.random.fold_in(key, SPREAD_KEY), shapes
        )
        factors = {name: 1 + self.flaws.spread[name] * draw for name, draw in draws.items()}
        world = self._varied(factors)
        inner = (start or world.reset)(key)
        resting = actuated(self.flaws, self.actions, jnp.array([action.resting for action in self.actions]))
        offsets = self.sensors.first_offsets(key)
        sensed = self.sensors.read(world.observe(inner), offsets, self.sensors.draw(key))
        sensed = {name: self._queue(value, self.flaws.reading_delay) for name, value in sensed.items()}
        commands = self._queue(resting, self.flaws.action_delay)
        draws_by_camera = self._pixel_draws(key, DRAWS_PER_PIXEL)
        defects = tuple(defects_of(self.flaws, self.dt, each) for each in draws_by_camera)
        return ImperfectState(inner, commands, resting, sensed, factors, defects, offsets)

    def disturb(self, key: Array) -> tuple[PyTree, SensorDraws, list[Array]]:
        shots = [shot_of(self.flaws, self.dt, each[0]) for each in self._pixel_draws(key, 1)]
        return self.world.disturb(key), self.sensors.draw(key), shots

    def observe(self, state: ImperfectState) -> dict[str, Array]:
        return {name: self._late(queue, self.flaws.reading_delay) for name, queue in state.sensed.items()}

    def step(self, state: ImperfectState, action: Array, disturbance: PyTree) -> ImperfectState:
        (upset, draws, shots), world = disturbance, self._varied(state.factors)
        commands = _push(state.commands, actuated(self.flaws, self.actions, action))
        kept = math.exp(-self.dt / self.flaws.action_lag) if self.flaws.action_lag else 0.0
        applied = kept * state.applied + (1 - kept) * self._late(commands, self.flaws.action_delay)
        if self.cameras:
            inner = without_flaws(world.step(with_flaws(state.inner, state.defects, shots), applied, upset))
        else:
            inner = world.step(state.inner, applied, upset)
        offsets = {name: offset + draws.drift.get(name, 0) for name, offset in state.offsets.items()}
        sent = self.sensors.read(world.observe(inner), offsets, draws)
        held = {
            name: jnp.where(lost, state.sensed[name][0], sent[name]) for name, lost in draws.dropped.items()
        }
        sensed = jax.tree.map(_push, state.sensed, sent | held)
        return ImperfectState(inner, commands, applied, sensed, state.factors, state.defects, offsets)

    def cost(self, state: ImperfectState, action: Array) -> Mapping[str, Array]:
        return self._varied(state.factors).cost(state.inner, state.applied)

    def lost(self, state: ImperfectState) -> Array:
        return self._varied(state.factors).lost(state.inner)

    def mirror(
        self, readings: dict[str, np.ndarray], action: np.ndarray
    ) -> tuple[Mapping[str, ArrayLike], ArrayLike] | None:
        return self.world.mirror(readings, action)

    def gauges(self, state: ImperfectState) -> Mapping[str, Array]:
        return self._varied(state.factors).gauges(state.inner)

    def trials(self) -> tuple[Trial, ...]:
        return tuple(
            replace(
                trial,
                measure=_Unwrapping(trial.measure),
                finished=trial.finished and _Unwrapping(trial.finished),
                start=trial.start and partial(self.under(trial.conditions).reset, start=trial.start),
            )
            for trial in self.world.trials()
        )

    def _varied(self, factors: Mapping[str, Array]) -> World:
        values = self.parameters()
        return self.world.under({name: jnp.asarray(values[name]) * each for name, each in factors.items()})

    def _pixel_draws(self, key: Array, count: int) -> list[Array]:
        shapes = {str(number): (count, *shape) for number, shape in enumerate(self.cameras)}
        draws = draw_by_name(jax.random.uniform, jax.random.fold_in(key, CAMERA_KEY), shapes)
        return [draws[name] for name in shapes]

    def _steps(self, delay: float) -> float:
        return round(delay / self.dt, 6)

    def _queue(self, value: Array, delay: float) -> Array:
        return jnp.tile(value, (1 + math.ceil(self._steps(delay)), 1))

    def _late(self, queue: Array, delay: float) -> Array:
        """What went in `delay` ago. Between two steps it is a blend of both."""
        newer = -self._steps(delay) % 1
        return newer * queue[-2] + (1 - newer) * queue[-1] if newer else queue[-1]


@dataclass(frozen=True)
class _Unwrapping:
    """A trial's function, given the world's own state and the applied action.

    Equal functions make equal wrappers, so trials still share their compiled programs.
    """

    function: Callable[..., PyTree]

    def __call__(self, state: ImperfectState, *action: Array) -> PyTree:
        return self.function(state.inner, state.applied) if action else self.function(state.inner)


def with_imperfections(world: World, imperfections: Imperfections, readings: tuple[Reading, ...]) -> World:
    """`world` with these imperfections, or itself if there are none."""
    for flaw in SENSOR_FLAWS:
        require_known(
            getattr(imperfections, flaw), [each.name for each in world.readings], f"{world.name} reading"
        )
    for flaw in ACTUATOR_FLAWS:
        require_known(
            getattr(imperfections, flaw), [each.name for each in world.actions], f"{world.name} action"
        )
    for action in world.actions:
        require_movable(imperfections, action)
    require_parameters(world, imperfections.spread)
    world = (
        with_values(world, imperfections.parameters).within_limits({}) if imperfections.parameters else world
    )
    flaws = Imperfections(**imperfections.present() | {"parameters": {}})
    for name in TIMES:
        if (seconds := getattr(flaws, name)) > LONGEST_DELAY * world.dt:
            raise SpikeloopError(
                f"The {name} is in seconds, and {seconds:g} s is past the limit of {LONGEST_DELAY} steps "
                f"({LONGEST_DELAY * world.dt:g} s)."
            )
    for name, share in flaws.spread.items():
        value = np.asarray(world.parameters()[name])
        if value.dtype.kind not in "fi" or not value.any():
            raise SpikeloopError(f"The spread multiplies {name}, which is {value}, so it would do nothing.")
        for factor in (1 - share, 1 + share):
            world.within_limits({name: value * factor})
    if not flaws.present():
        return world
    return ImperfectWorld(world, flaws, Sensors(flaws, readings, world.dt), _flawed_cameras(world, flaws))


def in_training(world: World, recipe: Recipe) -> World:
    """With the machine's parameters and the recipe's conditions, and no other imperfection."""
    return with_values(world, recipe.parameters).under(recipe.conditions)


def _flawed_cameras(world: World, flaws: Imperfections) -> tuple[tuple[int, ...], ...]:
    if not (given := [name for name in CAMERA_FLAWS if getattr(flaws, name)]):
        return ()
    if max(flaws.shot_rate, flaws.leak_rate) * world.dt > 1:
        raise SpikeloopError(
            f"A pixel fires at most once a step, so its rates can be {1 / world.dt:g} at most."
        )
    with user_errors(f"{type(world).__name__}.reset"):
        state = jax.eval_shape(lambda: world.reset(stream_key(Stream.SURVEY, 0)))
    if not (cameras := cameras_in(state)):
        raise SpikeloopError(f"The {given[0]} is that of an event camera, and {world.name} has none.")
    return tuple(pixels.level.shape for pixels in cameras)


def own_state(state: PyTree) -> PyTree:
    """The world's own, whether or not it has imperfections."""
    return state.inner if isinstance(state, ImperfectState) else state


def own_world(world: World) -> World:
    """The world without its imperfections."""
    return world.world if isinstance(world, ImperfectWorld) else world


def with_own_world(world: World, own: World) -> World:
    """`own` with the imperfections of `world`."""
    return replace(world, world=own) if isinstance(world, ImperfectWorld) else own


def with_own_state(state: PyTree, own: PyTree) -> PyTree:
    return state._replace(inner=own) if isinstance(state, ImperfectState) else own


def with_own_disturbance(world: World, disturbance: PyTree, own: PyTree) -> PyTree:
    return (own, *disturbance[1:]) if isinstance(world, ImperfectWorld) else own


def applied_action(after: PyTree, action: Array) -> Array:
    """What the world itself got, in the step from `action` that led to this state."""
    return after.applied if isinstance(after, ImperfectState) else action


def simulated_in(world: World) -> SimulatedWorld | None:
    """The world without its imperfections, if another simulator steps it."""
    return own if isinstance(own := own_world(world), SimulatedWorld) else None


def release(world: World, states: PyTree) -> None:
    """Tell the world's simulator, if it has one, that these states will not be stepped again."""
    if simulated := simulated_in(world):
        simulated.release(own_state(states))


def _push(queue: Array, value: Array) -> Array:
    return jnp.concatenate([value[None], queue[:-1]])
