"""The gradient of the λ-return, through replays of real windows with the present network."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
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
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop, control_step, drive, read
from spikeloop.core.world import World
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.layer_plans import layer_plans
from spikeloop.training.learned.experience import RealWindow, Steps
from spikeloop.training.learned.modelled_world import Replayed, modelled_in, real_values, with_real_values
from spikeloop.training.learned.regression import Regression
from spikeloop.training.loss import CostRange, LossWeights, firing_penalty, scaled_cost
from spikeloop.training.parameters import Parameters, as_network, with_input_moments
from spikeloop.training.perceptron import Moments, masked_mean
from spikeloop.training.unroll import at_each, fired

MODEL_RATE, CRITIC_RATE = 0.003, 0.002
"""Their learning rates, which fall as the recipe's does."""
MODEL_KNEE, CRITIC_KNEE = 1.0, 30.0
"""Impacts must not spoil the model's slopes elsewhere, whereas a value is a mean, rare losses included."""
CRITIC_TRACE = 0.9
SLOWEST_SCALING, VALUE_SCALING, SIZE_FORGETTING = 0.0005, 0.01, 0.05
"""The least weights of one replay in the running moments, and in the usual size of a gradient."""
LOST_DEVIATIONS = 2.0
"""A lost world pays its last cost for ever, and at least so many standard deviations above the mean."""
SATURATED, SATURATION_WEIGHT = 1.5, 0.05
"""Beyond this drive an action is at 90% of its limit. Far beyond, neither noise nor slope would reach it."""


class LearnedEstimates(NamedTuple):
    model: Regression
    critic: Regression
    readings: Moments
    """In typical sizes."""
    costs: Moments
    cost_range: CostRange
    gradient_size: Array
    """The usual one of a world at a step, or 0 until it is known."""
    replays: Array

    @classmethod
    def first(cls, world: World, state: PyTree) -> Self:
        """Only the shapes of `state` matter."""
        values = len(real_values(own_state(state)))
        model = Regression.untrained(values + len(world.actions), values, bounded=False)
        critic = Regression.untrained(len(real_values(state)) + 1, 1, bounded=True)
        readings = Moments.unknown(len(read(world, state)))
        return cls(model, critic, readings, Moments.unknown(1), CostRange(), jnp.zeros(()), jnp.zeros(()))


class _Replay(NamedTuple):
    """Each array is `[step, world, ...]`."""

    features: Array
    """The critic's, after the step."""
    readings: Array
    costs: Array
    drives: Array
    outputs: list[Array]


@dataclass(frozen=True)
class Replayer:
    """`world` is a `ModelledWorld`, with any imperfections around it. Those keep their exact slopes."""

    world: World
    recipe: Recipe
    weights: LossWeights
    rate_share: ArrayLike
    """Of the peak learning rate."""

    def gradient(
        self, parameters: Parameters, estimates: LearnedEstimates, windows: RealWindow
    ) -> tuple[Parameters, LearnedEstimates, dict[str, PyTree]]:
        """Fit the model to the real steps, replay them, and fit the critic to the replay."""
        steps = jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), windows.steps)
        # What follows the end of an episode may be NaN, and no mask would stop that on the way back.
        steps = steps._replace(states=_held(own_state(windows.start.state), steps.states, steps.valid))
        rate = jnp.maximum(1 / (estimates.replays + 1), SLOWEST_SCALING)
        model, residuals, model_error = self._fit_model(estimates.model, windows.start, steps, rate)
        estimates = estimates._replace(model=model)

        def loss(parameters: Parameters, probes: Array) -> tuple[Array, PyTree]:
            network = as_network(self.world, self.recipe, self.standardising(parameters, estimates))
            replay = self._replay(network, estimates, windows, steps, residuals, probes)
            return self._loss(replay, steps, estimates, rate)

        (gradient, sizes), (replay, returns, estimates, metrics) = jax.grad(loss, (0, 1), has_aux=True)(
            parameters, jnp.zeros(steps.valid.shape)
        )
        starts = jax.vmap(self._features)(windows.start.state, windows.quietness)
        features = jnp.concatenate([starts[None], replay.features[:-1]])
        critic = estimates.critic.scaled_for_inputs(features, steps.valid, rate)
        critic = critic.scaled_for_targets(returns[..., None], steps.valid, jnp.maximum(rate, VALUE_SCALING))
        critic, critic_error = critic.fitted(
            features, returns[..., None], steps.valid, CRITIC_RATE * self.rate_share, CRITIC_KNEE
        )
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
        lasting = with_own_state(state, modelled_in(self.world).lasting(own_state(state)))
        return jnp.append(real_values(lasting), quietness)

    def _fit_model(
        self, model: Regression, start: Loop, steps: Steps, rate: Array
    ) -> tuple[Regression, Array, Array]:
        """The model after one more step of fitting, what it then lacks of each real step, and its error."""
        world, valid = modelled_in(self.world), steps.valid
        before = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[None], rest[:-1]]),
            own_state(start.state),
            steps.states,
        )
        inputs = at_each(world.model_inputs)(before, jnp.nan_to_num(steps.actions))
        changes = at_each(real_values)(steps.states) - at_each(world.carried)(before)
        model = model.scaled_for_inputs(inputs, valid, rate).scaled_for_targets(changes, valid, rate)
        model, error = model.fitted(inputs, changes, valid, MODEL_RATE * self.rate_share, MODEL_KNEE)
        return model, changes - model(inputs), error

    def _replay(
        self,
        network: Network,
        estimates: LearnedEstimates,
        windows: RealWindow,
        steps: Steps,
        residuals: Array,
        probes: Array,
    ) -> _Replay:
        recipe = self.recipe
        world = with_own_world(self.world, replace(modelled_in(self.world), model=estimates.model))
        surrogates = [plan.surrogate for plan in layer_plans(world, recipe) if plan.surrogate]
        fading, limit = _discount(recipe) * recipe.trace, recipe.world_clip * estimates.gradient_size
        limited = partial(
            _limited, estimates.critic.inputs.deviation[:-1], jnp.where(limit > 0, limit, jnp.inf)
        )

        def step(loop: Loop, given: tuple[Steps, Array, Array], quietness: Array) -> tuple[Loop, _Replay]:
            real, residual, probe = given
            values = limited(fading, real_values(loop.state), probe)
            loop = loop._replace(state=with_real_values(loop.state, values))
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
                world.cost(*_finite_slopes((after.state, activity.action))), recipe, self.weights
            )
            return after, _Replay(
                self._features(after.state, quietness),
                activity.readings / network.typical_sizes,
                cost,
                drive(network, after.neurons[-1]["membrane"]),
                fired(network, activity),
            )

        each_step = partial(jax.vmap(step), quietness=windows.quietness)
        return jax.lax.scan(each_step, windows.start, (steps, residuals, probes))[1]

    def _loss(
        self, replay: _Replay, steps: Steps, estimates: LearnedEstimates, rate: Array
    ) -> tuple[Array, PyTree]:
        """With the fading of `_limited`, its gradient gives each action that of its own step's λ-return."""
        recipe, weights, valid = self.recipe, self.weights, steps.valid
        known = valid & jnp.isfinite(replay.costs)
        costs = jnp.where(known, replay.costs, jax.lax.stop_gradient(masked_mean(replay.costs, known)))
        if recipe.concave:
            estimates = estimates._replace(cost_range=estimates.cost_range.widened(costs, DeviceMesh()))
            costs = estimates.cost_range.concave(costs, weights.cost_power)
        usual = estimates.costs.following(jax.lax.stop_gradient(costs), valid, rate)

        # The critic starts at the mean cost for ever, so that a flat cost gives no slope to chase.
        first = Moments(recipe.horizon * usual.mean, jnp.zeros(1))
        scale = optax.tree.where(estimates.replays == 0, first, estimates.critic.outputs)
        estimates = estimates._replace(critic=replace(estimates.critic, outputs=scale))
        worst = jnp.maximum(costs, (usual.mean + LOST_DEVIATIONS * usual.deviation)[0])
        values = jnp.where(steps.terminated, 0, estimates.critic(replay.features)[..., 0])
        values = jnp.where(steps.lost, recipe.horizon * jax.lax.stop_gradient(worst), values)
        goes_on = jnp.concatenate([valid[1:], jnp.zeros_like(valid[:1])]).astype(float)
        discount = _discount(recipe)
        returns = _lambda_returns(costs, values, CRITIC_TRACE * goes_on, discount)

        spread = jnp.hypot(estimates.critic.outputs.deviation, usual.deviation)[0]
        loss = masked_mean(costs + discount * (1 - recipe.trace * goes_on) * values, valid)
        loss /= jnp.where(spread > 0, spread, 1)
        deflections = jnp.tanh(replay.drives)
        chatter = masked_mean((jnp.diff(deflections, axis=0) ** 2).sum(axis=-1), valid[1:])
        saturation = masked_mean((jax.nn.relu(jnp.abs(replay.drives) - SATURATED) ** 2).sum(axis=-1), valid)
        rates = [
            masked_mean(each.reshape(valid.size, -1), valid.reshape(-1, 1), 0) for each in replay.outputs
        ]
        first = int(layer_plans(self.world, recipe)[0].layer.neurons.encodes)
        firing, rate_penalty = firing_penalty(rates[first:], weights, recipe.spiking)
        # The penalties are in the unit of what a usual change of the state costs.
        penalty = firing + weights.smoothness * chatter + SATURATION_WEIGHT * saturation
        loss += estimates.gradient_size * valid.sum(dtype=float) * penalty
        metrics = {
            "loss": masked_mean(costs, valid),
            "rate_penalty": rate_penalty,
            "firing_rates": [each.mean() for each in rates],
        }
        return loss, (replay, returns, estimates._replace(costs=usual), metrics)


def _discount(recipe: Recipe) -> float:
    return 1 - 1 / recipe.horizon


def _held(start: PyTree, states: PyTree, valid: Array) -> PyTree:
    """`states` with the last valid one in place of those after it."""
    last = jnp.minimum(jnp.arange(1, len(valid) + 1)[:, None], valid.sum(axis=0)[None])
    worlds = jnp.arange(valid.shape[1])[None]
    return jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest])[last, worlds], start, states)


def _lambda_returns(costs: Array, values_after: Array, traces: Array, discount: float) -> Array:
    def earlier(later: Array, step: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        cost, value, trace = step
        here = cost + discount * (value + trace * (later - value))
        return here, here

    return jax.lax.scan(earlier, values_after[-1], (costs, values_after, traces), reverse=True)[1]


@jax.custom_vjp
def _limited(deviations: Array, limit: Array, fading: float, values: Array, probe: Array) -> Array:
    """`values` as they are. Their gradient fades and is clipped, and its size becomes that of `probe`."""
    return values


def _limit_gradient(kept: tuple[Array, Array, float], gradient: Array) -> tuple[PyTree, ...]:
    deviations, limit, fading = kept
    gradient = fading * _finite(gradient)
    size = jnp.linalg.norm(gradient * deviations)
    return None, None, None, gradient * jnp.where(size > limit, limit / size, 1), jnp.minimum(size, limit)


_limited.defvjp(lambda *given: (given[3], given[:3]), _limit_gradient)


@jax.custom_vjp
def _finite_slopes(tree: PyTree) -> PyTree:
    return tree


def _finite(gradient: Array) -> Array:
    real = jnp.issubdtype(gradient.dtype, jnp.floating)
    return jnp.where(jnp.isfinite(gradient), gradient, 0) if real else gradient


_finite_slopes.defvjp(lambda tree: (tree, None), lambda _, gradient: (jax.tree.map(_finite, gradient),))
