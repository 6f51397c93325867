"""A world whose physics is a MuJoCo model file."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError, import_needing, require_known
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import Action, Reading
from spikeloop.core.simulated_world import Faults, SimulatedWorld
from spikeloop.core.world import require_parameters
from spikeloop.worlds.mujoco.state import MujocoState, call_simulator, single

if TYPE_CHECKING:
    from spikeloop.worlds.mujoco.model import ModelFile

LEAST_MASS = 1e-6
"""As a factor. The others may be 0."""


class Joint(NamedTuple):
    """One joint's part of the state. A hinge or a slide has single numbers."""

    qpos: Array
    qvel: Array


def load_model(path: Path) -> "ModelFile":
    import_needing("mujoco", "mujoco", "mujoco")
    from spikeloop.worlds.mujoco.model import ModelFile

    return ModelFile(path)


@dataclass(frozen=True)
class MujocoWorld(SimulatedWorld[MujocoState]):
    """A world that MuJoCo steps. A subclass gives `name`, `model`, `dt` and `cost`.

    The readings are the model's sensors, and the actions are its actuators. Beside the subclass's fields, the
    parameters are factors on the model's values: `mass`, `friction`, `gain` and `damping` for the whole
    model, and `mass.BODY`, `friction.GEOM`, `gain.ACTUATOR` and `damping.JOINT` for one part.

    Attributes:
        model: The MJCF file. A relative path starts in the folder of the file that defines the class.
        hidden_sensors: Those that a cost may use, but that the controller does not read.
        own_readings: Further readings, after the sensors. `observe` looks them up in `state.own`.
        factors: Those that `under` has set, with their names.
    """

    simulator: ClassVar[str] = "MuJoCo"
    model: ClassVar[str | PathLike[str]]
    hidden_sensors: ClassVar[tuple[str, ...]] = ()
    own_readings: ClassVar[tuple[Reading, ...]] = ()

    factors: tuple[tuple[str, ArrayLike], ...] = field(default=(), kw_only=True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if isinstance(model := vars(cls).get("model"), str | PathLike):
            source = getattr(sys.modules.get(cls.__module__), "__file__", None)
            cls.model = (Path(source or "").parent / Path(model).expanduser()).absolute()
        if cls.lost is not MujocoWorld.lost:
            cls.lost = _or_faulted(cls.lost)  # type: ignore[method-assign]

    @functools.cached_property
    def _file(self) -> "ModelFile":
        if not isinstance(getattr(self, "model", None), str | PathLike):
            raise SpikeloopError(f'{type(self).__name__} needs a model file, as in model = "robot.xml".')
        return load_model(Path(self.model))

    @property
    def readings(self) -> tuple[Reading, ...]:  # type: ignore[override]
        """The sensors that are not hidden, in the file's order, and then `own_readings`."""
        sensors = {each.name: each for each in self._file.readings}
        for member, kind in (("hidden_sensors", str), ("own_readings", Reading)):
            given = getattr(self, member)
            if not (isinstance(given, tuple | list) and all(isinstance(each, kind) for each in given)):
                raise SpikeloopError(
                    f"{type(self).__name__}.{member} must be a tuple of {kind.__name__} objects. A tuple of "
                    "one ends in a comma."
                )
        require_known(self.hidden_sensors, sensors, "sensor")
        if not (sensors or self.own_readings):
            raise SpikeloopError(self._file.no_sensors())
        return *(
            each for name, each in sensors.items() if name not in self.hidden_sensors
        ), *self.own_readings

    @property
    def actions(self) -> tuple[Action, ...]:  # type: ignore[override]
        """The actuators, in the file's order, each over its ctrlrange."""
        return self._file.actions

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        return {name: (LEAST_MASS * name.startswith("mass"), math.inf) for name in self._file.factors.names}

    @property
    def start_qpos(self) -> Array:
        """The positions of the file's first keyframe, or qpos0 if it has none."""
        return _array(self._file.start.qpos)

    def reset(self, key: Array) -> MujocoState:
        """Start near `start_qpos`, moving slowly.

        Args:
            key: A JAX random key.
        """
        file, draws = self._file, jax.random.uniform(key, (1 + self._file.compiled.nv,))
        qpos = _array(file.start_poses)[(draws[0] * len(file.start_poses)).astype(int)]
        return self.state_at(qpos, _array(file.start.qvel) + _array(file.start_speeds) * (2 * draws[1:] - 1))

    def state_at(self, qpos: ArrayLike | None = None, qvel: ArrayLike | None = None) -> MujocoState:
        """A starting state, with what the sensors read in it.

        Args:
            qpos: The positions. By default, `start_qpos`.
            qvel: The velocities. By default, those of the first keyframe, or zeros.
        """
        start = self._file.start
        state = MujocoState(
            self.start_qpos if qpos is None else jnp.asarray(qpos, float),
            _array(start.qvel) if qvel is None else jnp.asarray(qvel, float),
            _array(start.act),
            sensors={},
            own={},
            exact=jnp.asarray(self._file.simulator.start.view(np.uint32)),
            faulted=jnp.asarray(False),
        )
        return call_simulator(self._file, state, _array(start.ctrl), 0, dict(self.factors), {})

    def observe(self, state: MujocoState) -> dict[str, Array]:
        """The sensors that are not hidden, and those of `own_readings` that are in `state.own`.

        Args:
            state: One state of the world.
        """
        sensors = {name: each for name, each in state.sensors.items() if name not in self.hidden_sensors}
        return sensors | {
            each.name: state.own[each.name] for each in self.own_readings if each.name in state.own
        }

    def step(self, state: MujocoState, action: Array, disturbance: PyTree) -> MujocoState:
        """By default, `simulate` with no pushes.

        Args:
            state: The state now.
            action: A vector in the order of `actions`.
            disturbance: What `disturb` drew for this step.
        """
        return self.simulate(state, action)

    def simulate(
        self, state: MujocoState, ctrl: ArrayLike, pushes: Mapping[str, ArrayLike] | None = None
    ) -> MujocoState:
        """The state after MuJoCo has run for `dt`. The world's own values stay as they are.

        Args:
            state: The state now.
            ctrl: What the actuators are given throughout.
            pushes: By the name of a body, a force on its centre of mass, along the world's axes. Three
                further values are a torque.
        """
        substeps = self._file.substeps(self.dt)
        return call_simulator(self._file, state, ctrl, substeps, dict(self.factors), pushes or {})

    def lost(self, state: MujocoState) -> Array:
        """Whether the machine is past saving. A state that has faulted is lost, whatever a subclass says.

        Args:
            state: One state of the world.
        """
        return state.faulted

    def joint(self, state: MujocoState, name: str) -> Joint:
        """One joint's `qpos` and `qvel`.

        Args:
            state: One state of the world.
            name: The joint's. One that has none goes by the name of its body.
        """
        require_known([name], self._file.joints, "joint")
        place = self._file.joints[name]
        return Joint(single(state.qpos[..., place.qpos]), single(state.qvel[..., place.qvel]))

    def faulted(self, state: MujocoState) -> Array:
        return state.faulted

    def faults(self) -> Faults:
        return self._file.simulator.faults

    def definition(self) -> dict[str, object]:
        return {"model": self._file.digest}

    def lasting(self, state: MujocoState) -> MujocoState:
        return state._replace(sensors=jax.tree.map(jnp.zeros_like, state.sensors))

    def hints(self, state: MujocoState) -> Array:
        angles = state.qpos[self._file.endless_angles]
        return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)])

    def parameters(self) -> dict[str, PyTree]:
        own = {name: each for name, each in super().parameters().items() if name != "factors"}
        for name in own.keys() & set(self._file.factors.names):
            raise SpikeloopError(
                f"{type(self).__name__} has a field {name!r}, but that is the factor on the model's {name}. "
                "Give the field another name."
            )
        return own | dict.fromkeys(self._file.factors.names, 1.0) | dict(self.factors)

    def under(self, conditions: Mapping[str, ArrayLike]) -> Self:
        require_parameters(self, conditions)
        factors = {name: each for name, each in conditions.items() if name in self._file.factors.names}
        own = {name: each for name, each in conditions.items() if name not in factors}
        world = replace(self, **own, factors=tuple(sorted((dict(self.factors) | factors).items())))
        # The file is read once, so that an edit cannot change a run that is under way.
        if world.model == self.model:
            vars(world)["_file"] = self._file
        return world


def _or_faulted(lost: Callable[..., Array]) -> Callable[..., Array]:
    @functools.wraps(lost)
    def either(self: MujocoWorld, state: MujocoState) -> Array:
        return lost(self, state) | state.faulted

    return either


def _array(values: np.ndarray) -> Array:
    """From a copy, since JAX remembers the precision in which it first saw a NumPy array."""
    return jnp.asarray(values.copy(), float)
