"""Real windows: how they are run, with noise on the actions, and how the latest are kept and drawn."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.imperfect_world import applied_action, own_state
from spikeloop.core.rollout import Loop, control_step, read
from spikeloop.core.simulated_world import Ending
from spikeloop.core.world import World
from spikeloop.training.learned.modelled_world import ModelledState, float_leaves, modelled_in
from spikeloop.training.perceptron import masked_mean
from spikeloop.training.runaway import ended
from spikeloop.training.step import all_finite

KEPT_UPDATES = 256
USUAL_AGE = 30
"""In updates. A window is drawn less often the older it is, since the network has moved on."""
SLOWEST_NOISE, QUIETEST_NOISE = 0.9, 0.15
"""The highest correlation from step to step, and the least size."""


class Steps(NamedTuple):
    """What a replay needs of each step."""

    states: ModelledState
    """After it."""
    actions: Array
    """As the world got them."""
    disturbances: PyTree
    noise: Array
    valid: Array
    """Whether its episode was still running, and the step was sound."""
    lost: Array
    terminated: Array


class RealWindow(NamedTuple):
    start: Loop
    steps: Steps
    quietness: Array
    """Of its noise, on which the value of a state depends too."""


def quietness_of(worlds: int) -> np.ndarray:
    """For each world of the batch, from 0 to 1."""
    return np.linspace(0, 1, worlds, dtype=np.float32)


def action_noise(key: Array, steps: int, worlds: int, actions: int) -> Array:
    """As `[step, world, action]`. The first world's has a size of 1 and is slow, the last's small and white.

    Slow noise pumps a swing or drives far. On a delicate machine those episodes soon end, so that most of
    its steps come from the quiet worlds.
    """
    quietness = quietness_of(worlds)[:, None]
    kept, draws = SLOWEST_NOISE * (1 - quietness), jax.random.normal(key, (steps + 1, worlds, actions))

    def step(last: Array, draw: Array) -> tuple[Array, Array]:
        noise = kept * last + np.sqrt(1 - kept**2) * draw
        return noise, QUIETEST_NOISE**quietness * noise

    return jax.lax.scan(step, draws[0], draws[1:])[1]


def run_window(
    world: World, network: Network, loops: Loop, disturbances: PyTree, noise: Array
) -> tuple[Loop, RealWindow, dict[str, PyTree]]:
    """The loops afterwards, a row for each world, and the metrics. The inputs are `[step, world]`."""

    def step(carry: tuple[Loop, Array], given: tuple[PyTree, Array]) -> tuple[PyTree, PyTree]:
        (loop, running), (disturbance, noise) = carry, given
        after, activity = control_step(world, network, loop, disturbance, noise=noise)
        ending, terms = _ending(world, after.state), dict(world.cost(after.state, activity.action))
        # A placeholder in the state may have been NaN or infinite all along.
        spoiled = _non_finite_values(after.state) > _non_finite_values(loop.state)
        sound = all_finite((read(world, after.state), terms)) & ~spoiled
        valid = running & ~ending.faulted & sound
        action = applied_action(after.state, activity.action)
        row = Steps(own_state(after.state), action, disturbance, noise, valid, ending.lost, ending.terminated)
        metrics = {"cost": terms, "gauges": dict(world.gauges(after.state))}
        return (after, valid & ~ending.over), (row, metrics)

    def one(loop: Loop, disturbances: PyTree, noise: Array) -> PyTree:
        return jax.lax.scan(step, (loop, ~_ending(world, loop.state).over), (disturbances, noise))

    (after, running), (steps, metrics) = jax.vmap(one, (0, 1, 1))(loops, disturbances, noise)
    means = jax.tree.map(lambda each: masked_mean(jnp.asarray(each, float), steps.valid), metrics)
    return ended(after, ~running), RealWindow(loops, steps, jnp.asarray(quietness_of(len(running)))), means


def _ending(world: World, state: PyTree) -> Ending:
    """Whether it is lost depends on the imperfections, which may vary the world's parameters."""
    own = Ending.of(modelled_in(world).world, own_state(state).inner)
    return own._replace(lost=jnp.asarray(world.lost(state)))


def _non_finite_values(state: PyTree) -> Array:
    return sum(((~jnp.isfinite(leaf)).sum() for leaf in float_leaves(state)), jnp.zeros((), int))


class Experience(NamedTuple):
    """The windows of the latest updates, as NumPy arrays of `[slot, world, ...]` that change in place.

    The slot that an update fills is never drawn from in that update. So a checkpoint that is written while
    the next update runs still resumes to the same result.
    """

    windows: RealWindow
    steps: np.ndarray
    """How many the world has taken."""

    @classmethod
    def empty(cls, shapes: RealWindow) -> Self:
        windows = jax.tree.map(lambda leaf: np.zeros((KEPT_UPDATES, *leaf.shape), leaf.dtype), shapes)
        return cls(windows, np.zeros((), np.int64))

    @staticmethod
    def bytes_for(shapes: RealWindow) -> int:
        return KEPT_UPDATES * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))

    def adding(self, window: RealWindow, update: int) -> Self:
        for kept, new in zip(jax.tree.leaves(self.windows), jax.tree.leaves(window), strict=True):
            kept[update % KEPT_UPDATES] = new
        return self._replace(steps=self.steps + self.windows.steps.valid[update % KEPT_UPDATES].sum())

    def drawn(self, random: np.random.Generator, update: int, shape: tuple[int, ...]) -> RealWindow:
        """Rows from before this update. Those of the first are invalid, since there are none."""
        ages = random.exponential(USUAL_AGE, shape).astype(int) % np.clip(update, 1, KEPT_UPDATES - 1)
        slots = (update - 1 - ages) % KEPT_UPDATES
        worlds = random.integers(self.windows.steps.valid.shape[1], size=shape)
        return jax.tree.map(lambda leaf: leaf[slots, worlds], self.windows)
