"""A world as a function of one vector, which holds its state's real numbers, the action and the unknowns."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import rows_of
from spikeloop._util.streams import Stream, is_key, numbered_key, stream_key
from spikeloop._util.types import PyTree
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.world import World, with_values
from spikeloop.fitting.kalman import Values

BATCH, HORIZON = 64, 25
"""The episodes and the steps of one rollout."""
DRAWS = 2001
"""Of the disturbance, to find its median."""
NUDGE = 1e-6
"""The step of a finite difference, as a share of the input's size."""
SECANT, WIDEST_SECANT = 3**0.5, 0.03
"""Half its width: in standard deviations, as suits a normal distribution, and at most in sizes."""
KEY_WORDS = int(Stream.SURVEY), 0


class Given(NamedTuple):
    """What is known of one step."""

    number: PyTree
    others: Values
    """The action, and then the unknown parameters of the world."""
    until_read: Values
    """Their change if the step ends where its readings were taken."""
    moments: Values
    """When in the step each reading was taken."""
    sizes: Values
    """Of all inputs."""


class Rolled(NamedTuple):
    """Each array is `[episode, step, ...]`, from before the step."""

    values: np.ndarray
    readings: np.ndarray
    lost: np.ndarray


class Model:
    """Use it with float64 switched on."""

    def __init__(self, world: World, names: Sequence[str]) -> None:
        self.world, self._names = world, names
        self.starts, draws = jax.device_get(jit_once(self._draw)())
        self.differentiable = not isinstance(world, SimulatedWorld)
        self._calm = [_usual(each) for each in draws]
        self._roll_out = jit_once(jax.vmap(self._roll, (0, 0, None, None)))
        self._observe = jit_once(jax.vmap(self._readings, (0, None)))

    def observe(self, states: PyTree, values: np.ndarray) -> np.ndarray:
        """The readings of a batch of states. `values` are those of the unknowns."""
        return np.asarray(self._observe(states, values))

    def roll_out(
        self, states: PyTree, actions: np.ndarray, values: np.ndarray, disturbed: bool
    ) -> tuple[PyTree, Rolled]:
        """The last states of `BATCH` episodes, and their course."""
        return jax.device_get(self._roll_out((states, np.arange(BATCH)), actions, values, disturbed))

    def _draw(self) -> tuple[PyTree, list[Array | None]]:
        keys = jax.random.split(stream_key(Stream.SURVEY, 0), DRAWS)
        draws = jax.tree.leaves(jax.vmap(self.world.disturb)(keys))
        starts = jax.vmap(lambda key: _in_float64(self.world.reset(key)))(keys[:BATCH])
        return starts, [None if is_key(each) else each for each in draws]

    def _disturbance(self, first: Array | int, second: Array, disturbed: Array | bool) -> PyTree:
        """A log does not hold the disturbances, so the usual one stands in for them. A key has none."""
        key = numbered_key(jnp.array(KEY_WORDS, jnp.uint32), first, second)
        draws, structure = jax.tree.flatten(self.world.disturb(key))
        pairs = zip(draws, self._calm, strict=True)
        return jax.tree.unflatten(
            structure, [draw if calm is None else jnp.where(disturbed, draw, calm) for draw, calm in pairs]
        )

    def _world_at(self, values: Array) -> World:
        return with_values(self.world, dict(zip(self._names, values, strict=True)))

    def _readings(self, state: PyTree, values: Array) -> Array:
        return self.world.flatten(self._world_at(values).observe(state))

    def _roll(self, start: tuple[PyTree, Array], actions: Array, values: Array, disturbed: Array) -> PyTree:
        world = self._world_at(values)

        def step(state: PyTree, given: tuple[Array, Array]) -> tuple[PyTree, Rolled]:
            after = world.step(state, given[0], self._disturbance(start[1], given[1], disturbed))
            row = _real_values(state), self._readings(state, values), jnp.asarray(world.lost(state))
            return _in_float64(after), Rolled._make(row)

        return jax.lax.scan(step, start[0], (actions, jnp.arange(actions.shape[0])))

    def _outputs(self, state: PyTree, given: Given, inputs: Array) -> tuple[Array, PyTree]:
        """The next state's values and the readings at their moments, and that state."""
        ends = np.cumsum([_real_values(state).size, len(self.world.actions)])
        own, action, values = jnp.split(inputs, ends)
        world, state = self._world_at(values), with_real_values(state, own)
        after = _in_float64(world.step(state, action, self._disturbance(0, given.number, False)))
        first, last = (self._readings(each, values) for each in (state, after))
        outputs = jnp.concatenate([_real_values(after), last + (given.moments - 1) * (last - first)])
        if isinstance(world, SimulatedWorld):
            outputs = jnp.where(world.faulted(after), jnp.nan, outputs)
        return outputs, after

    def linearised(self, state: PyTree, given: Given, doubt: Array) -> tuple[Array, PyTree, Array]:
        """One step's outputs, its next state, and the outputs' slopes in the inputs.

        A slope in the state is a secant across its standard deviation `doubt`. A tangent would miss a jump,
        such as that of dry friction, and take a machine that sticks for one that moves freely.
        """
        own, nudges = _real_values(state), NUDGE * jnp.asarray(given.sizes)
        inputs, outputs_at = jnp.concatenate([own, given.others]), partial(self._outputs, state, given)
        if not self.differentiable:
            # Each step of another simulator is costly, and MuJoCo's contacts have no jumps.
            outputs, afters = jax.vmap(outputs_at)(inputs[None] + jnp.pad(jnp.diag(nudges), ((1, 0), (0, 0))))
            return outputs[0], rows_of(afters, 0), (outputs[1:] - outputs[:1]).T / nudges[None]

        def secants(widths: Array) -> Array:
            moves = jnp.eye(widths.size, inputs.size) * widths[:, None]
            ends = jax.vmap(outputs_at)(inputs[None] + jnp.concatenate([moves, -moves]))[0]
            return (ends[: widths.size] - ends[widths.size :]).T / (2 * widths[None])

        widths = jnp.clip(SECANT * doubt, nudges[: own.size], WIDEST_SECANT * given.sizes[: own.size])
        try:
            outputs, back, after = jax.vjp(
                lambda others: outputs_at(jnp.concatenate([own, others])), given.others, has_aux=True
            )
            return outputs, after, jnp.hstack([secants(widths), jax.vmap(back)(jnp.eye(outputs.size))[0]])
        except ValueError:
            # JAX has no gradient through a callback, or through a loop of unknown length.
            return *outputs_at(inputs), secants(nudges.at[: own.size].set(widths))


def _usual(draws: np.ndarray | None) -> np.ndarray | None:
    """The median, or 0 where the draws cannot tell the median from that."""
    if draws is None:
        return None
    low, middle, high = np.sort(draws, axis=0)[[round(share * DRAWS) for share in (0.45, 0.5, 0.55)]]
    return np.where((low <= 0) & (high >= 0), np.zeros_like(middle), middle)


def _is_real(leaf: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _in_float64(state: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float64) if _is_real(leaf) else leaf, state)


def _real_values(state: PyTree) -> Array:
    return ravel_pytree(list(filter(_is_real, jax.tree.leaves(state))))[0]


def with_real_values(state: PyTree, values: Array) -> PyTree:
    parts = iter(ravel_pytree(list(filter(_is_real, jax.tree.leaves(state))))[1](values))
    return jax.tree.map(lambda leaf: next(parts) if _is_real(leaf) else leaf, state)
