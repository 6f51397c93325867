"""The trainer's fast gradient and its optimiser, held to plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from carts import cart

from spikeloop.core.rollout import at_rest, control_step, read
from spikeloop.training.adjoint import limited
from spikeloop.training.critic import features_of
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.estimates import NEAR_GOAL, Estimates
from spikeloop.training.gradient import backpropagate
from spikeloop.training.loss import CHATTER_WEIGHT, CONCAVE_SPREAD, LEAST_COST, SPAN, CostRange, LossWeights
from spikeloop.training.parameters import as_network, initial_parameters
from spikeloop.training.schedule import Hyperparameters
from spikeloop.training.soap import scale_by_soap
from spikeloop.worlds import Drone, Racer


def published_drone_cost(state):
    return (
        jnp.linalg.norm(state.position - state.target)
        + 0.05 * (1 - jnp.cos(state.angle))
        + 0.002 * state.spin**2
    )


def published_racer_cost(state):
    d, along = state.place.distance, state.speed * jnp.cos(state.heading - state.place.direction)
    return d**2 / 0.8**2 + 4 * jnp.maximum(d - 0.8, 0) ** 2 - 0.5 * along / 6


def window_gradient(world, recipe, parameters, loops, disturbances):
    given = parameters, loops, Estimates(), disturbances, LossWeights.of(recipe)
    return backpropagate(world, recipe, *given, DeviceMesh())


def setting(world, name="published", **changes):
    recipe = world.recipes()[name].changed(hidden=(12, 8), batch=3, window=12, **changes)
    world = world.under(recipe.conditions)

    def draw():
        weights = jax.tree.map(
            lambda each: 3 * jnp.asarray(each, float), initial_parameters(world, recipe, 0)
        )
        network, keys = as_network(world, recipe, weights), jax.random.split(jax.random.key(1), (12, 3))
        loops = jax.vmap(lambda key: at_rest(network, world.reset(key)))(keys[0])
        return weights, loops, jax.vmap(jax.vmap(world.disturb))(keys)

    return world, recipe, jax.jit(draw)()


@pytest.mark.parametrize(
    ("world", "cost"),
    [(Drone(), published_drone_cost), (Racer(), published_racer_cost)],
    ids=["drone", "racer"],
)
def test_the_gradient_is_that_of_the_published_loss(world, cost, float64):
    world, recipe, arguments = setting(world)

    def plain_loss(weights, loops, disturbances):
        def step(loop, disturbance):
            loop, activity = control_step(world, as_network(world, recipe, weights), loop, disturbance)
            return loop, (cost(loop.state), jnp.concatenate(activity.outputs))

        costs, spikes = jax.lax.scan(jax.vmap(step), loops, disturbances, 12)[1]
        rates = spikes.mean(axis=(0, 1))
        return costs.mean() + 10 * jnp.mean(
            jnp.maximum(rates - 0.3, 0) ** 2 + jnp.maximum(0.02 - rates, 0) ** 2
        )

    loss, expected = jax.jit(jax.value_and_grad(plain_loss))(*arguments)
    gradient, *_, metrics = jax.jit(lambda *given: window_gradient(world, recipe, *given))(*arguments)
    assert metrics["loss"] == pytest.approx(float(loss), rel=1e-12)
    for ours, theirs in zip(jax.tree.leaves(gradient), jax.tree.leaves(expected), strict=True):
        assert np.abs(theirs).max() > 1e-6
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("world", [Drone(), Racer()], ids=["drone", "racer"])
def test_the_published_learning_rate_is_that_of_optax(world, float64):
    recipe = world.recipes()["published"]
    peak, updates = recipe.learning_rate, np.arange(recipe.updates)
    theirs = optax.warmup_cosine_decay_schedule(0, peak, 100, recipe.updates, peak / 20)(1.0 * updates)
    ours = [Hyperparameters.at(recipe, update).learning_rate for update in updates]
    # Our first update already moves, so the warm-up is up to one update ahead.
    np.testing.assert_allclose(ours[:100], theirs[:100], atol=peak / 100, rtol=0)
    np.testing.assert_allclose(ours[100:], theirs[100:], rtol=1e-9)


def test_the_gradient_is_that_of_a_concave_cost_with_smoothness_and_a_discounted_value(float64):
    world = cart(cost=lambda state, action: {"offset": 3 + 40 * state["x"] ** 2})
    changes = {"cost_power": 0.4, "smoothness": 2, "horizon": 7, "rate_weight": 0, "symmetry": "none"}
    world, recipe, (weights, loops, _) = setting(world, "default", **changes)
    random, held = np.random.default_rng(0), jax.lax.stop_gradient
    # An untrained readout and an untrained critic are zero, and would hide most of the gradient.
    weights[-1]["affine"] = jnp.array(random.normal(size=weights[-1]["affine"].shape))
    estimates = Estimates.first(world, recipe, world.reset(jax.random.key(0)))
    layers = [*estimates.critic.layers[:-1], random.normal(size=estimates.critic.layers[-1].shape)]
    critic = estimates.critic._replace(layers=layers)

    def plain_loss(weights):
        def step(loop, _):
            faded = jax.tree.map(lambda each: held(each) + (1 - 1 / 7) * (each - held(each)), loop)
            loop, activity = control_step(world, as_network(world, recipe, weights), faded, None)
            return loop, (world.cost(loop.state, None)["offset"], activity.action[0] / 5)

        last, (costs, actions) = jax.lax.scan(jax.vmap(step), loops, None, 12)
        excess = costs - held(costs.min())
        usual = held(jnp.mean(excess**0.25) ** 4)
        spans = (excess.reshape(-1, SPAN, 3).mean(axis=1) / jnp.maximum(1, usual) + LEAST_COST) ** 0.4
        chatter = jnp.mean(jnp.diff(actions, axis=0, prepend=0.0) ** 2)
        loss = spans.mean() + 2 * CHATTER_WEIGHT * CONCAVE_SPREAD * chatter
        trust = held(jnp.minimum(1, spans[len(spans) // 2 :].mean(axis=0) / NEAR_GOAL) ** 4)
        values = critic.value(jax.vmap(lambda state: features_of(state, read(world, state)))(last.state))
        return loss + 7 / 12 * jnp.mean(trust * values), loss

    def window(weights):
        given = (
            Estimates(CostRange(np.inf, np.nan), critic, jnp.zeros(())),
            None,
            LossWeights.of(recipe),
            DeviceMesh(),
        )
        found = backpropagate(world, recipe, weights, loops, *given)
        return found.gradient, found.metrics["loss"]

    expected, loss = jax.jit(jax.grad(plain_loss, has_aux=True))(weights)
    gradient, found = jax.jit(window)(weights)
    assert found == pytest.approx(float(loss), rel=1e-12)
    for ours, theirs in zip(jax.tree.leaves(gradient), jax.tree.leaves(expected), strict=True):
        assert np.abs(theirs).max() > 1e-6
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-12)


def test_a_placeholder_is_a_feature_of_0_with_no_slope():
    state, readings = jnp.array([jnp.inf, jnp.nan, -3e38, 2.0]), jnp.ones(1)
    np.testing.assert_array_equal(features_of(state, readings), [1, 0, 0, 0, 2])
    slope = jax.grad(lambda state: jnp.sum(features_of(state, readings) ** 2))(state)
    np.testing.assert_array_equal(slope, [0, 0, 0, 4])


def test_a_world_that_runs_away_is_held_and_ended_and_the_others_carry_on():
    world, recipe, (weights, loops, _) = setting(cart(force=lambda state, push: 900 * state["x"]), "default")
    loops = loops._replace(state=loops.state | {"x": jnp.array([0, 1e-9, 1e3]), "v": jnp.zeros(3)})
    given = Estimates(CostRange(0.0, 1.0)), None, LossWeights.of(recipe), DeviceMesh()
    after = jax.jit(lambda loops: backpropagate(world, recipe, weights, loops, *given).loops)(loops)
    np.testing.assert_array_equal(np.isnan(after.neurons[-1]["membrane"]).any(axis=1), [False, False, True])
    np.testing.assert_allclose(after.state["time"], np.array([12, 12, 3]) * world.dt, rtol=1e-5)


def test_only_a_world_whose_gradient_is_unusually_large_is_clipped_and_it_keeps_its_direction():
    _, recipe, (_, loops, _) = setting(cart(), "default", world_clip=2, horizon=0)
    slopes = jnp.array([0.5, -5.0, 50.0])

    def loss(loops, probes):
        loops = jax.vmap(lambda loop, probe: limited(recipe, 1, loop, jnp.array(3.0), probe))(loops, probes)
        return slopes @ (loops.neurons[-1]["membrane"][:, 0] + 7 * loops.state["x"])

    gradient, sizes = jax.jit(jax.grad(loss, (0, 1)))(loops, jnp.zeros(3))
    np.testing.assert_allclose(gradient.state["x"], 7 * np.array([0.5, -5, 6]), rtol=1e-6)
    np.testing.assert_allclose(sizes, [0.5, 5, 6], rtol=1e-6)


@pytest.mark.slow
def test_detaching_a_reading_changes_the_gradient_and_not_the_loss():
    world, recipe, arguments = setting(Drone())
    (whole, *_, before), (cut, *_, after) = (
        jax.jit(lambda *given, each=each: window_gradient(world, each, *given))(*arguments)
        for each in (recipe, recipe.changed(detach=["spin"]))
    )
    assert before["loss"] == pytest.approx(float(after["loss"]))
    assert not np.allclose(whole[0]["affine"], cut[0]["affine"], rtol=0.01)


def descend(scale, loss, shape, steps):
    def step(carry, rate):
        weights, state = carry
        direction, state = scale.update([jax.grad(loss)(weights)], state)
        return (weights - rate * direction[0], state), None

    start = jnp.zeros(shape)
    return jax.lax.scan(step, (start, scale.init([start])), jnp.linspace(0.1, 0, steps))[0][0]


def test_soap_solves_a_rotated_narrow_valley_that_adam_cannot(standard_promotion):
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(12, 12)))[0]
    stretch, goal = np.geomspace(1, 1e-3, 12)[:, None] * rotation, random.normal(size=(12, 5))
    soap, adam = (
        np.linalg.norm(descend(scale, lambda w: jnp.sum((stretch @ (w - goal)) ** 2), goal.shape, 400) - goal)
        for scale in (scale_by_soap(0.9, 0.99), optax.scale_by_adam(0.9, 0.99))
    )
    assert soap < adam / 3


def test_soap_is_adam_on_a_matrix_too_wide_to_rotate(standard_promotion):
    goal = np.random.default_rng(0).normal(size=(300, 260))
    soap, adam = (
        descend(scale, lambda w: jnp.sum((w - goal) ** 2), goal.shape, 12)
        for scale in (scale_by_soap(0.9, 0.99), optax.scale_by_adam(0.9, 0.99))
    )
    np.testing.assert_allclose(soap, adam, atol=1e-4)


def test_soap_takes_any_pytree(standard_promotion):
    random = np.random.default_rng(0)
    gradients = {
        "kernel": jnp.array(random.normal(size=(3, 3, 4))),
        "more": (jnp.array([1.0, -2]), jnp.array(3.0)),
    }

    def direction(scale, tree):
        return jax.jit(lambda tree: scale.update(tree, scale.init(tree))[0])(tree)

    found = direction(scale_by_soap(0.9, 0.99), gradients)
    as_matrix = direction(scale_by_soap(0.9, 0.99), gradients["kernel"].reshape(9, 4))
    np.testing.assert_allclose(found["kernel"], as_matrix.reshape(3, 3, 4), atol=1e-5)
    adam = direction(optax.scale_by_adam(0.9, 0.99), gradients["more"])
    for ours, theirs in zip(found["more"], adam, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, strict=True)
