"""Delay, lag, noise and spread, seen from outside: through Gymnasium's interface, trials and training."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Log, Slider, constant_controller, episodes_of, proportional_controller

import spikeloop
from spikeloop import Action, Reading, SpikeloopError, Trial


@dataclass(frozen=True)
class Echo(Slider):
    """Reads back the action that reached it, and its parameters. At rest the action is 1."""

    gain: float = 3.0

    readings = (Reading("heard", typical=4.0), Reading("parameters", count=2))
    actions = (Action("said", "", -9.0, 11.0),)

    def reset(self, key):
        return jnp.asarray(-1.0)

    def observe(self, state):
        return {"heard": state, "parameters": jnp.array([self.reach, self.gain])}

    def step(self, state, action, disturbance):
        return action[0]


def readings_for(actions, **imperfections):
    env = spikeloop.as_gymnasium(Echo(), **imperfections)
    env.reset(seed=0)
    return np.array([env.step([action])[0] for action in actions])


@pytest.mark.parametrize(
    ("imperfections", "heard"),
    [
        ({}, [2, 4, 6, 8, 10]),
        ({"action_delay": 0.15}, [1, 1, 1, 2, 4]),
        ({"action_delay": 0.0625}, [1, 1.75, 3.5, 5.5, 7.5]),
        ({"reading_delay": 0.1}, [-1, -1, 2, 4, 6]),
        ({"action_lag": 0.05 / math.log(2)}, [1.5, 2.75, 4.375, 6.1875, 8.09375]),
        (
            {"action_delay": 0.05, "action_lag": 0.05 / math.log(2), "reading_delay": 0.05},
            [-1, 1, 1.5, 2.75, 4.375],
        ),
    ],
)
def test_delay_and_lag_match_a_trace_worked_out_on_paper(imperfections, heard):
    assert readings_for([2, 4, 6, 8, 10], **imperfections)[:, 0] == pytest.approx(heard)


def test_noise_has_the_given_size_and_is_new_for_each_value_and_step():
    noise = readings_for(np.zeros(1500), noise={"heard": 0.3}, relative_noise=0.1) - [0, 1, 3]
    assert noise.std(axis=0) == pytest.approx([math.hypot(0.3, 0.1 * 4), 0.1, 0.1], rel=0.06)
    correlations = np.corrcoef(np.hstack([noise[1:], noise[:-1]]).T)
    assert np.abs(correlations - np.eye(6)).max() < 0.1


def test_a_spread_is_uniform_over_episodes_and_fixed_within_one():
    env = spikeloop.as_gymnasium(Echo(), spread={"gain": 0.2, "reach": 0.5})
    first, later = np.array([(env.reset(seed=n)[0][1:], env.step([0])[0][1:]) for n in range(400)]).swapaxes(
        0, 1
    )
    np.testing.assert_allclose(first, later)
    quartiles = np.quantile(first, [0, 0.25, 0.75, 1], axis=0).T
    np.testing.assert_allclose(quartiles, [[0.5, 0.75, 1.25, 1.5], [2.4, 2.7, 3.3, 3.6]], atol=0.07)
    assert abs(np.corrcoef(first.T)[0, 1]) < 0.15


@pytest.mark.parametrize("start", [None, lambda key: jnp.asarray(0.25)], ids=["reset", "own start"])
def test_a_trial_meets_the_same_starts_and_sees_the_true_state_and_the_applied_action(start):
    def measure(state, action):
        return {"position": state, "speed": action[0]}

    trial = Trial("slide", 20, 0.25, measure, None, start=start, finished=lambda position: position > 9)
    controller = constant_controller(Slider(), [np.log(3)])
    perfect = episodes_of(controller, Slider(), trial)
    late = episodes_of(controller, Slider(), trial, action_delay=0.1, relative_noise=1)
    np.testing.assert_array_equal(late.at_start["position"], perfect.at_start["position"])
    assert late.measured["speed"][0] == pytest.approx([0, 0, 0.5, 0.5, 0.5])
    np.testing.assert_allclose(
        late.measured["position"][:, 2:], perfect.measured["position"][:, :3], atol=1e-6
    )


@pytest.mark.slow
def test_training_with_a_delay_pays_and_eval_keeps_the_delay_unless_told():
    late = spikeloop.train(Slider(), action_delay=0.5, updates=200, watcher=Log())
    assert late.controller.origin.recipe["window"] == 20 + 2 * 10

    def cost(controller, **options):
        return spikeloop.evaluate(controller, world=Slider(), **options)["cost"]["cost_per_step"]

    assert (
        cost(late.controller) == late.scores["cost"]["cost_per_step"] != cost(late.controller, perfect=True)
    )
    unprepared = spikeloop.train(Slider(), updates=200, watcher=Log())
    assert cost(unprepared.controller, action_delay=0.5) > 2 * cost(late.controller)


class Settling(Slider):
    def trials(self):
        def score(episodes):
            swing = np.abs(episodes.measured["position"][:, -50:]).max(axis=1)
            return spikeloop.Score({}, (swing < 0.05).mean(), swing.mean())

        return (Trial("settle", 16, 20.0, lambda state, action: {"position": state}, score),)


@pytest.mark.slow
def test_a_sweep_stops_where_control_theory_says_that_the_loop_breaks():
    # An integrator under a gain of 4 per second turns unstable at a delay of π/8 = 0.39 s.
    points = spikeloop.stress(proportional_controller(Settling(), 4.0), "action_delay", world=Settling())
    assert [point.value for point in points] == [0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4]
    assert [point.holds for point in points] == [True] * 6 + [False]


@pytest.mark.slow
def test_a_sweep_goes_down_if_its_first_flaw_already_breaks(monkeypatch):
    # Under a gain of 4 the slider stops a quarter of the dead band from its goal, and 0.05 is allowed.
    monkeypatch.setattr("spikeloop.evaluation.robustness.RANGE_SHARES", (0, 0.4))
    points = spikeloop.stress(proportional_controller(Settling(), 4.0), "dead_band.speed", world=Settling())
    assert [(each.value, each.holds) for each in points] == [
        (0, True),
        (0.08, True),
        (0.24, False),
        (0.8, False),
    ]


def test_with_only_a_cost_a_sweep_of_a_parameter_breaks_where_that_doubles():
    idle = constant_controller(Slider(), [0])
    points = spikeloop.stress(idle, "reach", [1.5, 1.3], world=Slider(), episodes=8)
    assert [(point.value, point.holds) for point in points] == [(1.5, False), (1.3, True)]


@pytest.mark.parametrize(
    ("imperfections", "cause"),
    [
        ({"action_delay": 40}, "in seconds, and 40 s is past the limit"),
        ({"action_lag": -1}, "action_lag"),
        ({"delay": 1}, "imperfection 'delay'. Choose from: action_delay"),
        ({"noise": {"height": 1}}, "reading 'height'"),
        ({"spread": {"weight": 0.1}}, "parameter 'weight'"),
        ({"spread": {"mass": 20}}, "spread.mass: Input should be less than 1"),
        ({"spread": {"gust_rate": 0.1}}, "would do nothing"),
    ],
)
def test_a_bad_imperfection_is_named(imperfections, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.evaluate("drone", **imperfections)
