"""The regulator is the textbook's where there is one, and is left out where it would mislead."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from toys import Slider, constant_controller

import spikeloop
from spikeloop.evaluation.lqr import NotLinearisable, solve_riccati
from spikeloop.evaluation.setup import Setup

IDLE = constant_controller(Slider(), [0])


class Loaded(Slider):
    """Its state is a position, a set point, a load and a clock."""

    def reset(self, key):
        return jax.random.uniform(key, (4,), minval=-0.5, maxval=0.5).at[3].set(0)

    def observe(self, state):
        return {"position": state[0]}

    def step(self, state, action, disturbance):
        return state + self.dt * jnp.array([action[0] - state[2], 0, 0, 1])

    def cost(self, state, action):
        return {"offset": (state[0] - state[1]) ** 2}

    def trials(self):
        return (spikeloop.goal(self, lambda state: state[0] - state[1], 1e-3, seconds=5, episodes=20),)


def loaded(**members):
    return type("Changed", (Loaded,), {name: staticmethod(each) for name, each in members.items()})()


def lqr_of(world, **flaws):
    (score,) = Setup.of(IDLE, world, flaws).lqr((), seed=0, episodes=None).values()
    return score


def test_the_gains_are_scipys():
    random = np.random.default_rng(0)
    a, b, root = (random.normal(size=(5, *shape)) for shape in ((4, 4), (4, 2), (6, 6)))
    costs = root @ root.swapaxes(1, 2)
    for gain, one_a, one_b, cost in zip(solve_riccati(a, b, costs)[0], a, b, costs, strict=True):
        value = scipy.linalg.solve_discrete_are(one_a, one_b, cost[:4, :4], cost[4:, 4:], s=cost[:4, 4:])
        expected = np.linalg.solve(
            cost[4:, 4:] + one_b.T @ value @ one_b, one_b.T @ value @ one_a + cost[4:, :4]
        )
        np.testing.assert_allclose(gain, expected, rtol=1e-6)


def test_in_a_linear_world_it_pays_the_least_cost_there_is():
    value = scipy.linalg.solve_discrete_are(*np.reshape([1, 0.05, 1, 1], (4, 1, 1)))[0, 0]
    world = type("Started", (Slider,), {"reset": lambda _, key: jnp.full((), 0.5)})()
    # The cost of the start itself is not counted.
    assert 500 * lqr_of(world)["cost_per_step"] == pytest.approx((value - 1) * 0.5**2, rel=1e-3)


@pytest.mark.parametrize("flaws", [{}, pytest.param({"action_delay": 0.3}, marks=pytest.mark.slow)])
def test_each_episode_has_its_own_set_point_and_load(flaws):
    score = lqr_of(Loaded(), **flaws)
    assert score["settled"] == 1 and score["median_final_error"] < 0.1


@pytest.mark.slow
def test_a_pendulum_is_held_at_its_nearest_upright_and_not_where_it_hangs():
    class Pendulum(Loaded):
        def reset(self, key):
            return jnp.array([jax.random.uniform(key, minval=2, maxval=4.2), 0])

        def step(self, state, action, disturbance):
            spin = state[1] + self.dt * (jnp.sin(state[0]) + 5 * action[0])
            return jnp.array([state[0] + self.dt * spin, spin])

        def cost(self, state, action):
            return {"angle": 1 - jnp.cos(state[0])}

        def trials(self):
            return (spikeloop.goal(self, lambda state: jnp.abs(state[0] - jnp.pi) - jnp.pi, 0.01),)

    assert lqr_of(Pendulum())["settled"] == 1


def moved_by(speed):
    return loaded(step=lambda state, action, _: state + 0.05 * jnp.array([speed(state, action[0]), 0, 0, 1]))


@pytest.mark.parametrize(
    ("world", "reason"),
    [
        (loaded(cost=lambda state, action: {"away": jnp.where(state[0] > 0.4, 0.0, 1.0)}), "no slope"),
        (loaded(reset=lambda key: jnp.zeros(100), step=lambda state, *_: state), "more than 48"),
        (moved_by(lambda state, push: push + 2), "stands still"),
        (moved_by(lambda state, push: push - jnp.clip(push, -0.2, 0.2)), "not smooth"),
        (moved_by(lambda state, push: push + jnp.where(state[3] > 2, 0.5, 0)), "changes during an episode"),
    ],
    ids=["flat", "huge", "no equilibrium", "dead band", "late load"],
)
def test_no_score_is_given_where_it_would_mislead(world, reason):
    with pytest.raises(NotLinearisable, match=reason):
        lqr_of(world)


@pytest.mark.slow
def test_eval_shows_it_beside_the_controller_or_says_why_not(command):
    command("new plant.py")
    plant = spikeloop.worlds.find_world("plant.py")
    idle = constant_controller(plant, [0])
    spikeloop.save(replace(idle, origin=replace(idle.origin, built_in=False)), "idle")
    _, table, _ = command("eval idle --world plant.py --lqr")
    assert "goal, LQR" in table and "sees the whole state" in table
    results = json.loads(command("eval idle --world plant.py --lqr --json")[1])
    assert (results["trials"]["goal"]["settled"], results["lqr"]["goal"]["settled"]) == (0, 1)
    status, table, note = command("eval racer --lqr --trial standard --episodes 1")
    assert status == 0 and "LQR" not in table and "no LQR" in note
