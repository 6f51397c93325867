"""An update with a learned gradient: the worlds run a real window while earlier ones are replayed."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.stages import Compiled

from spikeloop._util.compiling import in_background, jit
from spikeloop._util.streams import ACTION_NOISE_KEY, numbered_key
from spikeloop._util.types import PyTree
from spikeloop.core.imperfect_world import own_state, own_world, release, with_own_world
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop
from spikeloop.core.simulated_world import is_live
from spikeloop.core.world import World
from spikeloop.training.devices import DeviceMesh, require_memory
from spikeloop.training.learned.experience import Experience, RealWindow, action_noise, run_window
from spikeloop.training.learned.modelled_world import ModelledWorld, Slopeless, modelled_in
from spikeloop.training.learned.objective import LearnedEstimates
from spikeloop.training.learned.regression import REFRESH_EVERY
from spikeloop.training.learned.replay import Replayer
from spikeloop.training.parameters import Parameters, as_network
from spikeloop.training.schedule import Draws, Hyperparameters, Schedule
from spikeloop.training.step import TrainState, TrainStep, all_finite

REPLAYED_STEPS, FEWEST_WINDOWS = 512, 8
"""For each step of the optimiser."""
LEAST_RATE_SHARE = 0.1
"""The model and the critic must keep up to the end."""


class Knowledge(NamedTuple):
    """The `estimates` of this kind of update."""

    learned: LearnedEstimates
    experience: Experience


class LearnedStep(TrainStep):
    refresh_every = REFRESH_EVERY

    def __init__(self, world: World, recipe: Recipe, slopeless: Slopeless, concurrent_runs: int = 1) -> None:
        self._live = is_live(own_world(world))
        modelled = with_own_world(world, ModelledWorld(own_world(world), slopeless))
        super().__init__(modelled, recipe, DeviceMesh(), concurrent_runs)
        given = self._shapes.loops, *self._input_shapes, self._shapes.parameters
        self._window_shapes = jax.eval_shape(jit(partial(self._real_window, recipe.window)), *given)[1]
        # A run holds its first experience beside the present one, and a third while it writes a checkpoint.
        require_memory(3 * Experience.bytes_for(self._window_shapes), concurrent_runs)

    def first_state(self, parameters: Parameters) -> TrainState:
        state = super().first_state(parameters)
        return state._replace(estimates=Knowledge(state.estimates, Experience.empty(self._window_shapes)))

    def place(self, state: TrainState) -> TrainState:
        learned, experience = state.estimates
        placed = super().place(state._replace(estimates=learned))
        return placed._replace(estimates=Knowledge(placed.estimates, jax.tree.map(np.array, experience)))

    def update(
        self, schedule: Schedule, state: TrainState, index: int
    ) -> tuple[TrainState, dict[str, PyTree]]:
        inputs: PyTree = schedule.at(index)
        learned, experience = state.estimates
        drawn = experience.drawn(np.random.default_rng(inputs[0]), index, self._drawn_shape)
        # The replays need no Python, so they run on another core while this thread steps the worlds.
        given = state.parameters, state.optimiser, learned, drawn, inputs[1]
        learning = in_background(lambda: jax.block_until_ready(self._programs["descend"](*given)))
        if self._live:
            numbers: PyTree = np.arange(self._recipe.batch, dtype=np.uint32)
            self._release(state.loops, self._are_old(Draws.from_vector(inputs[0]), numbers))
        loops = self._programs["restart"](state.loops, *inputs)
        loops, window, real = self._programs[schedule.recipe.window](loops, *inputs, state.parameters)
        parameters, optimiser, learned, metrics = learning.result()
        added = experience.adding(window, index)
        stuck = added.steps == experience.steps
        metrics |= real | {"steps": added.steps, "skipped": stuck or metrics["skipped"]}
        return TrainState(parameters, optimiser, loops, Knowledge(learned, added)), metrics

    def finish(self, state: TrainState) -> None:
        self._release(state.loops, slice(None))

    def _release(self, loops: Loop, rows: PyTree) -> None:
        states = jax.tree.map(lambda leaf: np.asarray(leaf)[rows], own_state(loops.state).inner)
        release(modelled_in(self._world).world, states)

    @property
    def _drawn_shape(self) -> tuple[int, int]:
        return self._recipe.replays, max(FEWEST_WINDOWS, REPLAYED_STEPS // self._recipe.window)

    def _estimates_for(self, state: PyTree) -> LearnedEstimates:
        return LearnedEstimates.first(self._world, state)

    def _compile_window(self, steps: int) -> Compiled:
        given = self._shapes.loops, *self._input_shapes, self._shapes.parameters
        return jit(partial(self._real_window, steps)).lower(*given).compile()

    def _compile_descent(self) -> Compiled:
        parameters, optimiser, _, learned = self._shapes
        drawn = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((*self._drawn_shape, *leaf.shape[1:]), leaf.dtype),
            self._window_shapes,
        )
        return jit(self._learn).lower(parameters, optimiser, learned, drawn, self._input_shapes[1]).compile()

    def _are_old(self, draws: Draws, numbers: Array) -> Array:
        """The restarts are spread out, since the batch is small. It takes NumPy's arrays too.

        Half of an environment's episodes run to its own end. The short ones keep its starts in view: a
        runner that mostly lay on its back would learn to run like that.
        """
        old = super()._are_old(draws, numbers * draws.windows // self._recipe.batch)
        return old & (numbers % 2 == 1) if self._live else old

    def _starts_at_once(self, count: int) -> int:
        """Each start takes up an instance of a live environment, so none is drawn to spare."""
        return 1 if self._live else super()._starts_at_once(count)

    def _real_window(
        self, steps: int, loops: Loop, draws: Array, hyperparameters: Array, parameters: Parameters
    ) -> tuple[Loop, RealWindow, dict[str, PyTree]]:
        recipe, given = self._recipe, Hyperparameters.from_vector(self._recipe, hyperparameters)
        world = self._ramped_world(given)
        key = numbered_key(Draws.from_vector(draws).step_key, jnp.uint32(ACTION_NOISE_KEY), 0)
        noise = action_noise(key, steps, recipe.batch, len(world.actions)) * given.action_noise
        network = as_network(world, recipe, parameters)
        return run_window(world, network, loops, self._disturbances(world, steps, draws), noise)

    def _learn(
        self,
        parameters: Parameters,
        optimiser: optax.OptState,
        learned: LearnedEstimates,
        drawn: RealWindow,
        hyperparameters: Array,
    ) -> tuple[Parameters, optax.OptState, LearnedEstimates, dict[str, PyTree]]:
        given = Hyperparameters.from_vector(self._recipe, hyperparameters)
        share = jnp.maximum(given.rate_share, LEAST_RATE_SHARE)
        replayer = Replayer(self._ramped_world(given), self._recipe, given.loss_weights, share)

        def replay(carry: PyTree, windows: RealWindow) -> tuple[PyTree, dict[str, PyTree]]:
            parameters, optimiser, learned = carry
            gradient, learned, metrics = replayer.gradient(parameters, learned, windows)
            parameters, optimiser, health = self._descend(
                parameters, optimiser, gradient, metrics["loss"], hyperparameters
            )
            return (replayer.standardising(parameters, learned), optimiser, learned), metrics | health

        before = parameters, optimiser, learned
        after, metrics = jax.lax.scan(replay, before, drawn)
        # Windows with no valid step, or with a NaN, must not spoil the estimates for good.
        sound = drawn.steps.valid.any(axis=(1, 2)).all() & all_finite((after[2].model, after[2].critic))
        last = jax.tree.map(lambda each: each[-1], metrics)
        last["skipped"] = drawn.steps.valid.any() & ~(sound & ~metrics["skipped"].all())
        return *optax.tree.where(sound, after, before), last
