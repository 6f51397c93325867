"""An update with the exact gradient, through the very window that the worlds run."""

from functools import partial

import numpy as np
import optax
from jax import Array
from jax.stages import Compiled

from spikeloop._util.compiling import jit
from spikeloop._util.types import PyTree
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop
from spikeloop.core.world import World
from spikeloop.training.devices import REPLICATED, SHARDED, DeviceMesh
from spikeloop.training.estimates import Estimates
from spikeloop.training.gradient import Window, backpropagate
from spikeloop.training.guide import Guide
from spikeloop.training.parameters import Parameters
from spikeloop.training.schedule import Hyperparameters, Schedule
from spikeloop.training.step import TrainState, TrainStep, all_finite


class ExactStep(TrainStep):
    def __init__(
        self, world: World, recipe: Recipe, mesh: DeviceMesh, guide: Guide | None, concurrent_runs: int
    ) -> None:
        self._guide = guide
        super().__init__(world, recipe, mesh, concurrent_runs)

    def update(
        self, schedule: Schedule, state: TrainState, index: int
    ) -> tuple[TrainState, dict[str, PyTree]]:
        inputs = self._mesh.inputs(schedule.at(index))
        gradient, loops, estimates, metrics = self._run_window(schedule.recipe.window, state, inputs)
        parameters, optimiser, health = self._programs["descend"](
            state.parameters, state.optimiser, gradient, metrics["loss"], inputs[1]
        )
        return TrainState(parameters, optimiser, loops, estimates), metrics | health

    def window(self, schedule: Schedule, state: TrainState, index: int) -> Window:
        """The first half of `update`, which leaves the parameters as they are."""
        return self._run_window(schedule.recipe.window, state, self._mesh.inputs(schedule.at(index)))

    def _run_window(self, steps: int, state: TrainState, inputs: tuple[Array, Array]) -> Window:
        loops = self._programs["restart"](state.loops, *inputs)
        return self._programs[steps](loops, *inputs, state.parameters, state.estimates)

    def _estimates_for(self, state: PyTree) -> Estimates:
        return Estimates.first(self._world, self._recipe, state, self._guide)

    def _compile_window(self, steps: int) -> Compiled:
        parameters, _, loops, estimates = self._shapes
        results = Window._make((REPLICATED, SHARDED, REPLICATED, REPLICATED))
        program = self._mesh.on_each(partial(self._gradient, steps), (SHARDED, *[REPLICATED] * 4), results)
        return jit(program).lower(loops, *self._input_shapes, parameters, estimates).compile()

    def _compile_descent(self) -> Compiled:
        parameters, optimiser, *_ = self._shapes
        loss, hyperparameters = self._mesh.shapes(np.float32(0), REPLICATED), self._input_shapes[1]
        return jit(self._descend).lower(parameters, optimiser, parameters, loss, hyperparameters).compile()

    def _gradient(
        self,
        steps: int,
        loops: Loop,
        draws: Array,
        hyperparameters: Array,
        parameters: Parameters,
        estimates: Estimates,
    ) -> Window:
        recipe = self._recipe.changed(window=steps)
        given = Hyperparameters.from_vector(recipe, hyperparameters)
        world = self._ramped_world(given)

        disturbances = self._disturbances(world, steps, draws)
        window = backpropagate(
            world, recipe, parameters, loops, estimates, disturbances, given.loss_weights, self._mesh
        )
        # A window that is not finite must not spoil the estimates for good, nor one of them the others.
        pairs = zip(window.estimates, estimates, strict=True)
        kept = (optax.tree.where(all_finite(new), new, old) for new, old in pairs)
        return window._replace(estimates=Estimates._make(kept))
