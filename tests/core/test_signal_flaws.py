"""Dead band, quantisation, bias, drift, outliers and drops: their mathematics, statistics and gradients."""

import math
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Log, Slider, constant_controller, proportional_controller

import spikeloop
from spikeloop import Action, Reading, SpikeloopError
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import Imperfections


@dataclass(frozen=True)
class Wire(Slider):
    """Reads back the actions that reached it, and the number of the step, twice."""

    readings = (Reading("heard", typical=4.0, count=2), Reading("clock", typical=0.5, count=2))
    actions = (Action("valve", "", -4.0, 6.0), Action("burner", "", 3.0, 8.0))

    def reset(self, key):
        return jnp.zeros(2), jnp.zeros(2)

    def observe(self, state):
        return {"heard": state[0], "clock": state[1]}

    def step(self, state, action, disturbance):
        return action, state[1] + 1

    def cost(self, state, action):
        return {"effort": action @ action}


def episode(actions, key, **flaws):
    """The readings at the start and after each action."""
    world = with_imperfections(Wire(), Imperfections(**flaws), Wire.readings)

    def step(state, given):
        state = world.step(state, given[0], world.disturb(given[1]))
        return state, world.flatten(world.observe(state))

    keys = jax.random.split(key, 1 + len(actions))
    start = world.reset(keys[0])
    later = jax.lax.scan(step, start, (jnp.asarray(actions, float), keys[1:]))[1]
    return jnp.vstack([world.flatten(world.observe(start)), later])


def heard(actions, **flaws):
    return np.asarray(jax.jit(lambda key: episode(actions, key, **flaws))(jax.random.key(0)))[1:, :2]


def errors(steps, **flaws):
    """By episode, step and value."""
    keys = jax.random.split(jax.random.key(0), 2000)
    readings = jax.jit(jax.vmap(lambda key: episode(np.zeros((steps, 2)), key, **flaws)))(keys)
    return np.asarray(readings) - np.outer(np.arange(steps + 1), [0, 0, 1, 1])


def are_independent(columns):
    return np.abs(np.corrcoef(columns.T) - np.eye(columns.shape[1])).max() < 0.1


COMMANDS = np.array([[-4, -1.3, -0.4, 0.9, 2.2, 6], [3, 3.4, 3.9, 4.6, 6, 8]]).T


@pytest.mark.parametrize(
    ("flaws", "valve", "burner"),
    [
        ({"dead_band": {"valve": 1}}, [-3, -0.3, 0, 0, 1.2, 5], COMMANDS[:, 1]),
        (
            {"relative_dead_band": 0.1, "dead_band": {"valve": 0.5}},
            [-3, -0.3, 0, 0, 1.2, 5],
            [3, 3, 3.4, 4.1, 5.5, 7.5],
        ),
        ({"relative_action_quantisation": 0.25}, [-4, -2.5, 0, 0, 2.5, 5], [3, 3, 4.25, 4.25, 5.5, 8]),
        (
            {"action_quantisation": {"valve": 2}, "dead_band": {"valve": 0.5}},
            [-3.5, -1.5, 0, 0, 1.5, 5.5],
            COMMANDS[:, 1],
        ),
        ({"relative_reading_quantisation": 0.5}, [-4, -2, 0, 0, 2, 6], [4, 4, 4, 4, 6, 8]),
        (
            {"dead_band": {"valve": 2}, "action_delay": 0.05, "action_lag": 0.05 / math.log(2)},
            [0, -1, -0.5, -0.25, -0.125, 0.0375],
            [5.5, 4.25, 3.825, 3.8625, 4.23125, 5.115625],
        ),
    ],
)
def test_dead_band_and_quantisation_match_a_trace_worked_out_on_paper(flaws, valve, burner):
    np.testing.assert_allclose(heard(COMMANDS, **flaws).T, [valve, burner], atol=1e-6)


def test_the_gradient_passes_straight_through_levels_and_the_dead_band():
    flaws = {"relative_dead_band": 0.2, "relative_action_quantisation": 0.1, "relative_bias": 0.1}
    flaws |= {"relative_reading_quantisation": 0.3, "relative_drift": 0.1, "outlier_chance": 0.5}
    slopes = jax.jit(jax.jacobian(lambda actions: episode(actions, jax.random.key(0), **flaws)[1:, :2]))
    np.testing.assert_array_equal(slopes(COMMANDS).reshape(12, 12), np.eye(12))


def test_the_gradient_of_a_held_reading_goes_to_the_action_that_it_came_from():
    def valve(commands):
        return episode(jnp.column_stack([commands, commands]), jax.random.key(0), drop_chance=0.5)[1:, 0]

    commands = np.arange(1.0, 21)
    readings, slopes = jax.device_get(jax.jit(lambda x: (valve(x), jax.jacobian(valve)(x)))(commands))
    assert 0 < (readings != commands).sum() < 20
    np.testing.assert_array_equal(slopes, readings[:, None] == commands)


def test_a_bias_is_normal_over_episodes_and_fixed_within_one():
    bias = errors(3, bias={"heard": 0.3}, relative_bias=0.1)
    assert np.ptp(bias, axis=1).max() < 1e-6
    sizes = np.array([0.5, 0.5, 0.05, 0.05])
    assert bias[:, 0].std(axis=0) == pytest.approx(sizes, rel=0.06)
    assert (np.abs(bias[:, 0]) < sizes).mean() == pytest.approx(0.683, abs=0.02)
    assert are_independent(bias[:, 0])


def test_drift_is_a_random_walk_from_the_bias_with_the_given_size_after_a_second():
    walk = errors(80, drift={"heard": 0.2, "clock": 0.1}, bias={"clock": 0.1})
    seconds = np.array([0, 1, 4])
    assert walk[:, 20 * seconds, 0].std(axis=0) == pytest.approx(0.2 * np.sqrt(seconds), rel=0.06)
    assert walk[:, 20 * seconds, 2].std(axis=0) == pytest.approx(0.1 * np.sqrt(1 + seconds), rel=0.06)
    assert are_independent(np.diff(walk[:, :4], axis=1).reshape(-1, 12))


@pytest.mark.parametrize(("given", "size"), [({}, 3), ({"outlier_size": 10}, 10)])
def test_outliers_strike_single_values_by_chance_and_are_uniform(given, size):
    outliers = errors(19, outliers={"clock": 0.2}, outlier_chance=0.05, **given).reshape(-1, 4)
    struck = outliers != 0
    assert struck.mean(axis=0) == pytest.approx([0.05, 0.05, 0.2, 0.2], rel=0.08)
    assert are_independent(struck)
    shares = (outliers / [4, 4, 0.5, 0.5])[struck] / size
    assert np.quantile(shares, [0, 0.25, 0.5, 0.75, 1]) == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.03)


def test_a_dropped_reading_holds_all_of_its_last_values_with_their_noise():
    readings = errors(20, drops={"clock": 0.3}, drop_chance=0.1, relative_noise=0.01)
    readings += np.outer(np.arange(21), [0, 0, 1, 1])
    held = np.abs(np.diff(readings, axis=1)) < 1e-12
    np.testing.assert_array_equal(held[..., 0::2], held[..., 1::2])
    assert held.mean(axis=(0, 1)) == pytest.approx([0.1, 0.1, 0.3, 0.3], rel=0.05)
    assert are_independent(held[:, :3, 0::2].reshape(-1, 6))
    ages = np.arange(21) - readings[..., 2].round()
    assert ages[:, -10:].mean() == pytest.approx(0.3 / 0.7, rel=0.06)


def test_a_reading_is_rounded_after_its_errors_are_added():
    rounded = errors(0, reading_quantisation={"heard": 1}, noise={"heard": 0.3}, bias={"heard": 0.4})[..., :2]
    np.testing.assert_array_equal(rounded, rounded.round())
    assert (rounded == 0).mean() == pytest.approx(0.683, abs=0.025)


def test_one_flaw_leaves_the_draws_of_the_others_as_they_were():
    flaws = {"noise": {"heard": 0.3}, "drift": {"heard": 0.3}}
    more = {"bias": {"clock": 1}, "outliers": {"clock": 0.1}, "drops": {"clock": 0.5}}
    np.testing.assert_allclose(heard(COMMANDS, **flaws), heard(COMMANDS, **flaws, **more), atol=1e-6)


@dataclass(frozen=True)
class Settling(Slider):
    def trials(self):
        def score(episodes):
            error = np.abs(episodes.measured["position"][:, -1])
            return spikeloop.Score({}, (error < 0.07).mean(), error.mean())

        return (spikeloop.Trial("settle", 16, 5.0, lambda state, action: {"position": state}, score),)


@pytest.mark.slow
def test_a_sweep_of_the_dead_band_finds_the_steady_error_of_a_proportional_controller():
    # Under a gain of 4 the slider stops a quarter of the dead band from its goal.
    points = spikeloop.stress(proportional_controller(Settling(), 4.0), "dead_band.speed", world=Settling())
    assert [(point.value, point.holds) for point in points[-2:]] == [(0.2, True), (0.4, False)]
    assert points[-2].scores["settle"].penalty == pytest.approx(0.05, rel=0.15)


@pytest.mark.slow
def test_a_network_at_rest_in_a_dead_band_learns_and_eval_keeps_the_flaws():
    flaws = {"dead_band": {"speed": 0.3}, "relative_action_quantisation": 0.1, "drop_chance": 0.2}
    flaws |= {"reading_quantisation": {"position": 0.05}, "relative_bias": 0.01, "relative_drift": 0.005}
    run = spikeloop.train(Slider(), **flaws, outlier_chance=0.01, updates=200, watcher=Log())

    def cost(controller, **options):
        return spikeloop.evaluate(controller, world=Slider(), **options)["cost"]["cost_per_step"]

    assert cost(run.controller) == run.scores["cost"]["cost_per_step"] != cost(run.controller, perfect=True)
    assert cost(run.controller) < 0.1 * cost(constant_controller(Slider(), [0]))


def test_outliers_in_an_environment_go_by_the_measured_size():
    @dataclass(frozen=True)
    class Tiny(Slider):
        def observe(self, state):
            return {"position": state / 1000}

    env = spikeloop.as_gymnasium(Tiny(), outlier_chance=0.5)
    env.reset(seed=0)
    assert 5e-4 < np.ptp([env.step([0])[0] for _ in range(100)]) < 0.02


@pytest.mark.parametrize(
    ("flaws", "cause"),
    [
        ({"bias": {"height": 1}}, "drone reading 'height'"),
        ({"dead_band": {"spin": 1}}, "drone action 'spin'"),
        ({"drops": {"spin": 10}}, "drops.spin: Input should be less than 1"),
        ({"relative_dead_band": 1}, "dead_band of left_thrust .* too much for its range"),
        ({"action_quantisation": {"right_thrust": 256}}, "action_quantisation of right_thrust comes to 256"),
    ],
)
def test_a_bad_flaw_is_named(flaws, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.evaluate("drone", **flaws)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("outlier_size", "no outliers"),
        ("bias.height", "drone reading 'height'. Choose from: way_x"),
        ("dead_band", r"Choose from: .* relative_dead_band, dead_band\.ACTION"),
    ],
)
def test_a_bad_sweep_is_named(name, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.stress("drone", name)


def test_an_exported_header_names_the_flaws_of_training(tmp_path):
    drone = spikeloop.load("drone")
    recipe = spikeloop.Recipe(drops={"spin": 0.1}).model_dump(mode="json")
    spikeloop.export(replace(drone, origin=replace(drone.origin, recipe=recipe)), "c", tmp_path)
    assert "with drops.spin 0.1. This" in " ".join(
        next(tmp_path.glob("*.h")).read_text().replace("*", "").split()
    )
