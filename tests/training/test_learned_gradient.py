from dataclasses import dataclass

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from environments import Choosing, Fragile, Point, plain_return
from toys import Bare, Log, Slider

import spikeloop
from spikeloop import Reading, Recipe, SpikeloopError
from spikeloop.training.learned.experience import action_noise
from spikeloop.training.learned.modelled_world import ModelledWorld, Replayed, Slopeless, float_values
from spikeloop.training.learned.regression import Regression
from spikeloop.training.stopping import has_levelled_out

SMALL = {"hidden": (16,), "updates": 150, "replays": 2, "window": 8, "validations": 3}
LEARNED = SMALL | {"gradient": "learned", "learning_rate": 0.01}


class Looping(Bare):
    def step(self, state, action, disturbance):
        def substep(carry):
            return carry[0] + self.dt / 4 * action[0], carry[1] + self.dt / 4

        return jax.lax.while_loop(lambda carry: carry[1] < 0.99 * self.dt, substep, (state, 0.0))[0]

    def cost(self, state, action):
        return {"offset": state**2}


class Spoiling(Looping):
    """Far out, a value that no cost uses turns NaN."""

    readings = (Reading("position", "m"), Reading("room", "m"))

    def reset(self, key):
        return super().reset(key), jnp.ones(())

    def observe(self, state):
        return {"position": 100 + state[0], "room": state[1]}

    def step(self, state, action, disturbance):
        position = super().step(state[0], action, disturbance)
        return position, jnp.where(jnp.abs(position) > 1.02, jnp.nan, 1)

    def cost(self, state, action):
        return super().cost(state[0], action)


class Coarse(Bare):
    """No part of it has a slope."""

    def step(self, state, action, disturbance):
        return jax.pure_callback(np.add, state, state, self.dt * action[0], vmap_method="expand_dims")

    def observe(self, state):
        return {"position": jnp.round(20 * state) / 20}

    def cost(self, state, action):
        return {"offset": jnp.floor(10 * jnp.abs(state))}


class Stopper(Log):
    def updated(self, metrics):
        if metrics["update"] == 70:
            raise KeyboardInterrupt


def mean_return(env, controller):
    return np.mean([plain_return(env, controller, seed)[0] for seed in range(20)])


def test_check_says_how_to_train_a_world_that_has_no_gradient():
    with pytest.raises(SpikeloopError, match=r"cannot be differentiated.*--gradient learned"):
        spikeloop.check(Looping())
    assert spikeloop.check(Looping(), gradient="learned").passed


def test_a_world_with_a_while_loop_learns_though_it_has_a_centre_and_gives_nan():
    run = spikeloop.train(Spoiling(), centres={"position": 100}, watcher=(log := Log()), **LEARNED)
    assert not log.metrics[-1]["skipped_updates"]
    assert not run.failure and run.verdict.cost < 0.05 * run.verdict.idle_cost


@pytest.mark.slow
def test_a_run_resumes_to_the_same_bytes(tmp_path):
    spikeloop.train(Looping(), out=tmp_path / "whole", **LEARNED)
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Looping(), out=tmp_path / "broken", watcher=Stopper(), **LEARNED)
    spikeloop.train(Looping(), out=tmp_path / "broken", watcher=(log := Log()), **LEARNED)
    assert log.resumed_after >= 50
    for name in ("controller.safetensors", "metrics.jsonl"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "broken" / name).read_bytes()


@pytest.mark.slow
@pytest.mark.long_run
def test_a_callback_with_rounded_readings_a_stepped_cost_and_a_delay_learns():
    run = spikeloop.train(Coarse(), action_delay=0.1, gradient="learned", updates=800, validations=2)
    assert not run.failure and run.verdict.cost < 0.1 * run.verdict.idle_cost


def test_a_replay_has_the_real_values_and_the_slopes_of_the_fitted_model():
    @dataclass(frozen=True)
    class Spring(Slider):
        def reset(self, key):
            return jax.random.normal(key, (2,))

        def observe(self, state):
            return {"position": state[0]}

        def step(self, state, action, disturbance):
            return jnp.array([[1, 0.1], [-0.3, 0.9]]) @ state + jnp.array([0, 0.5]) * action

    world, keys = ModelledWorld(Spring(), Slopeless()), jax.random.split(jax.random.key(0), 256)

    @jax.jit
    def replay():
        states, actions = jax.vmap(world.reset)(keys), jax.random.normal(jax.random.key(1), (256, 1))
        after, valid = jax.vmap(world.step)(states, actions, None), jnp.ones(256, bool)
        inputs, changes = jax.vmap(world.model_inputs)(states, actions), after.inner - states.inner
        model = Regression.untrained(inputs.shape[1], 2, bounded=False).scaled_for_inputs(inputs, valid, 1.0)
        model = model.scaled_for_targets(changes, valid, 1.0)
        model = jax.lax.fori_loop(0, 200, lambda _, m: m.fitted(inputs, changes, valid, 1e-3, 1.0)[0], model)
        state, real = jax.tree.map(lambda leaf: leaf[0], (states, after))
        recorded = Replayed(real, changes[0] - model(inputs[0]))

        def step(state, action):
            return float_values(ModelledWorld(Spring(), Slopeless(), model).step(state, action, recorded))

        return step(state, actions[0]), real.inner, jax.jacrev(step, (0, 1))(state, actions[0])

    replayed, real, (by_state, by_action) = replay()
    np.testing.assert_allclose(replayed, real, atol=1e-6)
    np.testing.assert_allclose(by_state.inner, [[1, 0.1], [-0.3, 0.9]], atol=0.03)
    np.testing.assert_allclose(by_action, [[0], [0.5]], atol=0.03)


def test_the_noise_goes_from_large_and_slow_to_small_and_white():
    first, last = np.moveaxis(action_noise(jax.random.key(0), 16, 2, 4000), 1, 0)
    for noise, size, correlation in ((first, 1, 0.9), (last, 0.15, 0)):
        assert noise.std(axis=1) == pytest.approx(size, rel=0.05)
        assert (noise[1:] * noise[:-1]).mean() / size**2 == pytest.approx(correlation, abs=0.04)


@pytest.mark.parametrize(
    ("penalties", "level"),
    [
        ([50, 1, 1.2, 0.9, 1.1], True),
        ([50, 20, 15, 10, 5], False),
        ([50, 1, 30, 2, 25], False),
        ([100, 100, 100, 100, 100], False),
        ([1, 1, 1], False),
        ([50, 1, np.inf, 1, 1], False),
    ],
    ids=["settled", "improving", "swinging", "nothing gained", "too few", "faulted"],
)
def test_only_a_run_that_has_gained_and_settled_ends_early(penalties, level):
    assert has_levelled_out(penalties, untrained=100, patience=3) == level


def test_a_run_that_has_solved_its_task_may_end_while_it_swings():
    assert has_levelled_out([50, 1, 30, 2, 25], untrained=100, patience=3, solved=True)
    assert not has_levelled_out([50, 20, 15, 10, 5], untrained=100, patience=3, solved=True)


@pytest.mark.parametrize(
    ("world", "keywords", "cause"),
    [
        (Point, {"gradient": "exact"}, "Gymnasium gives no exact gradient"),
        (Point, {"recipe": Recipe()}, "Gymnasium gives no exact gradient"),
        (Point, {"symmetry": "mirror"}, "does not use a mirror"),
        (Point, {"horizon": 0}, "needs a horizon"),
        (Point, {"cost_power": 0.5}, "would pay for ending an episode"),
        (Point, {"batch": 60000, "window": 9000}, "GB of memory"),
        (Point, {"guide": 3}, "has no guide"),
        (Point, {"devices": 2}, "takes one device"),
        (Slider(), {"replays": 3}, "gradient is exact, so it has no use for replays"),
    ],
)
def test_a_setting_that_has_no_meaning_is_refused(world, keywords, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(world, **keywords)


@pytest.mark.slow
@pytest.mark.long_run
def test_an_environment_with_choices_learns_resumes_and_trains_further(tmp_path):
    settings = SMALL | {"updates": 400, "validations": 8, "learning_rate": 0.01, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Choosing, watcher=Stopper(), **settings)
    run = spikeloop.train(Choosing, watcher=(log := Log()), **settings)
    assert log.resumed_after >= 50 and not log.messages
    # Staying put loses 0.8 a step, and the best policy about 0.15.
    best = mean_return(Choosing(), run.controller)
    assert 0 < run.verdict.idle_return < best / 2 and best > 25
    further = spikeloop.train(Choosing, start_from=run.controller, updates=30, validations=1)
    assert mean_return(Choosing(), further.controller) > 0.9 * best


@pytest.mark.slow
@pytest.mark.parametrize("how", ["raise", "nan"])
def test_an_environment_that_faults_loses_no_run(how):
    run = spikeloop.train(Fragile(how), watcher=(log := Log()), **SMALL | {"learning_rate": 0.01})
    assert any("faulted, and the run goes on" in each for each in log.messages)
    assert log.metrics[-1]["update"] == 150 and not log.metrics[-1]["skipped_updates"]
    assert mean_return(Point(), run.controller) > 25


@pytest.mark.slow
def test_a_run_outlives_an_outage_and_its_values_of_mixed_size_suit_fixed_point(tmp_path):
    down = tmp_path / "down"

    def make():
        def observe(values):
            if down.exists():
                raise ConnectionError("the server is down")
            return values * [0.1, 1000] + [300, 0]

        return gymnasium.wrappers.TransformObservation(Point(), observe, Point.observation_space)

    class Outage(Log):
        def updated(self, metrics):
            if metrics["update"] == 60:
                down.touch()

    settings = SMALL | {"learning_rate": 0.01, "out": tmp_path / "run"}
    assert "the server is down" in spikeloop.train(make, watcher=Outage(), **settings).failure
    down.unlink()
    run = spikeloop.train(make, watcher=(log := Log()), **settings)
    assert log.resumed_after > 60 and not run.failure
    rounded = mean_return(make(), spikeloop.fixed_point(run.controller))
    assert rounded == pytest.approx(mean_return(make(), run.controller), rel=0.03) and rounded > 25


@pytest.mark.slow
@pytest.mark.long_run
def test_a_small_task_is_solved_with_no_recipe_and_ends_early():
    run = spikeloop.train("CartPole-v1", watcher=(log := Log()))
    assert mean_return(gymnasium.make("CartPole-v1"), run.controller) > run.verdict.reward_threshold
    assert log.metrics[-1]["update"] < run.controller.origin.recipe["updates"] / 2
