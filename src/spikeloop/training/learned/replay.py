"""The gradient of the λ-return, through replays of real windows with the present network."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.imperfect_world import (
    own_state,
    with_own_disturbance,
    with_own_state,
    with_own_world,
)
from spikeloop.core.rollout import Loop, control_step, drive
from spikeloop.training.layer_plans import layer_plans
from spikeloop.training.learned.adjoint import limited, with_finite_slopes
from spikeloop.training.learned.experience import RealWindow, Steps
from spikeloop.training.learned.modelled_world import Replayed, float_values, modelled_in, with_float_values
from spikeloop.training.learned.objective import LearnedEstimates, Objective, Replay, Valuation
from spikeloop.training.learned.regression import Regression
from spikeloop.training.loss import scaled_cost
from spikeloop.training.parameters import Parameters, as_network, with_input_moments
from spikeloop.training.perceptron import masked_mean
from spikeloop.training.unroll import at_each, fired

MODEL_RATE, CRITIC_RATE = 0.003, 0.002
"""Their learning rates, which fall as the recipe's does."""
MODEL_KNEE, CRITIC_KNEE = 1.0, 30.0
"""Impacts must not spoil the model's slopes elsewhere, whereas a value is a mean, rare losses included."""
VALUE_SCALING, SIZE_FORGETTING = 0.01, 0.05
"""The weights of one replay in the moments of the values, and in the usual size of a gradient."""


@dataclass(frozen=True)
class Replayer(Objective):
    """`world` is a `ModelledWorld`, with any imperfections around it. Those keep their exact slopes."""

    rate_share: ArrayLike
    """Of the peak learning rate."""

    def gradient(
        self, parameters: Parameters, estimates: LearnedEstimates, windows: RealWindow
    ) -> tuple[Parameters, LearnedEstimates, dict[str, PyTree]]:
        """Fit the model to the real steps, replay them, and fit the critic to the replay."""
        steps = jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), windows.steps)
        # What follows the end of an episode may be NaN, and no mask would stop that on the way back.
        steps = steps._replace(states=_held(own_state(windows.start.state), steps.states, steps.valid))
        model, residuals, model_error = self._fit_model(estimates, windows.start, steps)
        estimates = estimates._replace(model=model)

        def loss(parameters: Parameters, probes: Array) -> tuple[Array, tuple[Replay, Valuation]]:
            network = as_network(self.world, self.recipe, self.standardising(parameters, estimates))
            replay = self._replay(network, estimates, windows, steps, residuals, probes)
            value, valuation = self.of(replay, steps, estimates)
            return value, (replay, valuation)

        (gradient, sizes), (replay, (returns, estimates, metrics)) = jax.grad(loss, (0, 1), has_aux=True)(
            parameters, jnp.zeros(steps.valid.shape)
        )
        critic, critic_error = self._fit_critic(estimates, windows, replay, returns, steps.valid)
        # A mean of roots is not ruled by the largest.
        size, usual = masked_mean(jnp.sqrt(sizes), steps.valid) ** 2, estimates.gradient_size
        estimates = estimates._replace(
            critic=critic,
            readings=estimates.readings.following(replay.readings, steps.valid, 1 / (estimates.replays + 1)),
            gradient_size=usual + SIZE_FORGETTING * (size - usual),
            replays=estimates.replays + 1,
        )
        return gradient, estimates, metrics | {"model_error": model_error, "critic_error": critic_error}

    def standardising(self, parameters: Parameters, estimates: LearnedEstimates) -> Parameters:
        mean, deviation = estimates.readings.mean, estimates.readings.deviation
        return with_input_moments(parameters, mean, jnp.where(deviation > 0, deviation, 1))

    def _features(self, state: PyTree, quietness: Array) -> Array:
        world, own = modelled_in(self.world), own_state(state)
        lasting = float_values(with_own_state(state, world.lasting(own)))
        return jnp.concatenate([lasting, world.hints(own), quietness[None]])

    def _fit_model(
        self, estimates: LearnedEstimates, start: Loop, steps: Steps
    ) -> tuple[Regression, Array, Array]:
        """The model after one more step of fitting, what it then lacks of each real step, and its error."""
        world, valid, rate = modelled_in(self.world), steps.valid, estimates.scaling_rate
        before = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[None], rest[:-1]]),
            own_state(start.state),
            steps.states,
        )
        inputs = at_each(world.model_inputs)(before, jnp.nan_to_num(steps.actions))
        changes = at_each(float_values)(steps.states) - at_each(world.carried)(before)
        model = estimates.model.scaled_for_inputs(inputs, valid, rate).scaled_for_targets(
            changes, valid, rate
        )
        model, error = model.fitted(inputs, changes, valid, MODEL_RATE * self.rate_share, MODEL_KNEE)
        return model, changes - model(inputs), error

    def _fit_critic(
        self, estimates: LearnedEstimates, windows: RealWindow, replay: Replay, returns: Array, valid: Array
    ) -> tuple[Regression, Array]:
        starts = jax.vmap(self._features)(windows.start.state, windows.quietness)
        features, targets = jnp.concatenate([starts[None], replay.features[:-1]]), returns[..., None]
        critic = estimates.critic.scaled_for_inputs(features, valid, estimates.scaling_rate)
        critic = critic.scaled_for_targets(targets, valid, jnp.maximum(estimates.scaling_rate, VALUE_SCALING))
        return critic.fitted(features, targets, valid, CRITIC_RATE * self.rate_share, CRITIC_KNEE)

    def _replay(
        self,
        network: Network,
        estimates: LearnedEstimates,
        windows: RealWindow,
        steps: Steps,
        residuals: Array,
        probes: Array,
    ) -> Replay:
        recipe = self.recipe
        world = with_own_world(self.world, replace(modelled_in(self.world), model=estimates.model))
        surrogates = [plan.surrogate for plan in layer_plans(world, recipe) if plan.surrogate]
        fading, limit = self.discount * recipe.trace, recipe.world_clip * estimates.gradient_size
        limit = jnp.where(limit > 0, limit, jnp.inf)

        def step(loop: Loop, given: tuple[Steps, Array, Array], quietness: Array) -> tuple[Loop, Replay]:
            real, residual, probe = given
            values = float_values(loop.state)
            values = limited(estimates.critic.inputs.deviation[: len(values)], limit, fading, values, probe)
            loop = loop._replace(state=with_float_values(loop.state, values))
            disturbance = with_own_disturbance(world, real.disturbances, Replayed(real.states, residual))
            after, activity = control_step(
                world,
                network,
                loop,
                disturbance,
                noise=real.noise,
                detach=recipe.detach,
                surrogates=surrogates,
            )
            # The cost may have no value, or no slope, in a state that only the model reaches.
            cost = scaled_cost(
                world.cost(*with_finite_slopes((after.state, activity.action))), recipe, self.weights
            )
            return after, Replay(
                self._features(after.state, quietness),
                activity.readings / network.typical_sizes,
                cost,
                drive(network, after.neurons[-1]["membrane"]),
                fired(network, activity),
            )

        each_step = partial(jax.vmap(step), quietness=windows.quietness)
        return jax.lax.scan(each_step, windows.start, (steps, residuals, probes))[1]


def _held(start: PyTree, states: PyTree, valid: Array) -> PyTree:
    """`states` with the last valid one in place of those after it."""
    last = jnp.minimum(jnp.arange(1, len(valid) + 1)[:, None], valid.sum(axis=0)[None])
    worlds = jnp.arange(valid.shape[1])[None]
    return jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest])[last, worlds], start, states)
