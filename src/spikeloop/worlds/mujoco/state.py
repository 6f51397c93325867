"""The state of a MuJoCo world in JAX, and the one callback that takes a batch of them to MuJoCo and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.types import PyTree

if TYPE_CHECKING:
    from spikeloop.worlds.mujoco.model import ModelFile


class MujocoState(NamedTuple):
    """The state of a `MujocoWorld`. A step starts from the values that `_replace` has put in it.

    Attributes:
        qpos: MuJoCo's positions.
        qvel: Its velocities.
        act: Its actuators' activations.
        sensors: The value of every sensor at this instant, by name.
        own: What the world has added, by name.
        exact: The bits of MuJoCo's whole state in float64, with the time and the solver's warm start.
        faulted: Whether MuJoCo has failed to take a step. The state then stays as it was.
    """

    qpos: Array
    qvel: Array
    act: Array
    sensors: dict[str, Array]
    own: dict[str, PyTree]
    exact: Array
    faulted: Array

    def with_own(self, **values: PyTree) -> "MujocoState":
        """This state with some of the world's own values added or changed.

        Args:
            **values: Arrays by name.
        """
        return self._replace(own=self.own | values)


class Request(NamedTuple):
    """What all the states of a call share."""

    substeps: int
    """With 0, only the sensors are computed."""
    factors: tuple[str, ...]
    pushed: tuple[int, ...]
    """The bodies that have a force on them."""


def call_simulator(
    file: "ModelFile",
    state: MujocoState,
    ctrl: ArrayLike,
    substeps: int,
    factors: Mapping[str, ArrayLike],
    pushes: Mapping[str, ArrayLike],
) -> MujocoState:
    """The state `substeps` of MuJoCo's later.

    It travels as one array of 32-bit words. Each further array would take time, and the thread on which JAX
    calls back may not have float64 switched on.
    """
    model = file.compiled
    require_known(pushes, file.bodies, "body")
    inputs = [
        _vector("qpos", state.qpos, model.nq),
        _vector("qvel", state.qvel, model.nv),
        _vector("act", state.act, model.na),
        _vector("ctrl", ctrl, model.nu),
        *(_vector(f"The factor {name}", each, 1) for name, each in factors.items()),
        *(_wrench(name, each) for name, each in pushes.items()),
    ]
    reals = jnp.concatenate(inputs)
    sizes = [model.nq, model.nv, model.na, *(each.count for each in file.readings)]
    words_each, head = reals.dtype.itemsize // 4, state.exact.size + 1
    request = Request(substeps, tuple(factors), tuple(file.bodies[name] for name in pushes))
    bits = jax.lax.bitcast_convert_type(reals, jnp.uint32).ravel()
    words = jax.pure_callback(
        _Call(file, request, reals.dtype),
        jax.ShapeDtypeStruct((head + words_each * sum(sizes),), jnp.uint32),
        jnp.concatenate([state.exact, jnp.asarray(state.faulted, jnp.uint32)[None], bits]),
        vmap_method="expand_dims",
    )
    outputs = jax.lax.bitcast_convert_type(single(words[head:].reshape(-1, words_each)), reals.dtype)
    qpos, qvel, act, *values = jnp.split(outputs, np.cumsum(sizes)[:-1])
    sensors = {each.name: single(value) for each, value in zip(file.readings, values, strict=True)}
    faulted = words[head - 1] != 0
    if state.sensors:
        sensors = jax.tree.map(partial(jnp.where, faulted), state.sensors, sensors)
    return MujocoState(qpos, qvel, act, sensors, state.own, words[: head - 1], faulted)


@dataclass(frozen=True)
class _Call:
    """Equal calls share a compiled program, so a world that is stepped without `jit` compiles only once."""

    file: "ModelFile"
    request: Request
    precision: np.dtype

    def __call__(self, given: Array) -> np.ndarray:
        simulator, words = self.file.simulator, np.asarray(given).reshape(-1, given.shape[-1])
        end = 2 * simulator.start.size
        rows, inputs = words[:, :end].copy().view(np.float64), words[:, end + 1 :].copy().view(self.precision)
        rows, outputs, faulted = simulator.run(self.request, rows, inputs, words[:, end] != 0)
        parts = rows.view(np.uint32), faulted[:, None], outputs.view(np.uint32)
        return np.concatenate(parts, axis=1).reshape(*given.shape[:-1], -1)


def single(values: Array) -> Array:
    """Without the last axis, if that holds one value."""
    return values[..., 0] if values.shape[-1] == 1 else values


def _vector(what: str, values: ArrayLike, size: int) -> Array:
    if (vector := jnp.asarray(values, float).ravel()).size != size:
        raise SpikeloopError(f"{what} has {vector.size} values, and the model takes {size}.")
    return vector


def _wrench(body: str, push: ArrayLike) -> Array:
    if (vector := jnp.asarray(push, float)).shape not in ((3,), (6,)):
        raise SpikeloopError(f"The push on {body} needs 3 values, or 6 with a torque.")
    return jnp.pad(vector, (0, 6 - vector.size))
