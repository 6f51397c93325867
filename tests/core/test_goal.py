"""A goal in a line: what settles, what the figures are, and what is refused."""

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider, constant_controller

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.core.identity import WorldIdentity


def halving(error=lambda state: state, tolerance=0.01, lost=lambda state: state > 2, **options):
    """From 1, its position halves in each of 20 steps, whatever the action."""
    members = {
        "reset": lambda self, key: jnp.ones(()),
        "step": lambda self, state, action, disturbance: state / 2,
        "lost": lambda self, state: lost(state),
        "trials": lambda self: (
            spikeloop.goal(self, error, tolerance, **{"seconds": 1.0, "episodes": 2} | options),
        ),
    }
    return type("Halving", (Slider,), members)()


def score_of(world):
    return spikeloop.evaluate(constant_controller(Slider(), [0]), world=world)["goal"]


def test_the_figures_are_those_worked_out_on_paper():
    score = score_of(halving(lambda state: -state))
    assert (score["settled"], score.success, score["median_time_s"]) == (1, 1, 0.35)
    assert score["median_final_error"] == pytest.approx(np.mean(0.5 ** np.arange(17, 21)) / 0.01)


@pytest.mark.parametrize(
    ("error", "tolerance"),
    [
        (lambda state: (state, 8 * state), (0.01, 0.02)),
        (lambda state: jnp.array([state, 4 * state]), 0.01),
        (lambda state: {"far": 8 * state, "near": state}, {"near": 0.01, "far": 0.02}),
    ],
    ids=["each", "all", "named"],
)
def test_the_largest_of_several_errors_counts(error, tolerance):
    assert score_of(halving(error, tolerance))["median_time_s"] == pytest.approx(9 * 0.05)


@pytest.mark.parametrize(
    "world",
    [
        halving(tolerance=0.5**17.5),
        halving(lost=lambda state: state < 0.5**19.5),
        halving(lambda state: (state, jnp.nan)),
    ],
    ids=["one step late", "lost in the last step", "NaN"],
)
def test_what_does_not_settle(world):
    score = score_of(world)
    assert (score["settled"], score["median_time_s"]) == (0, np.inf) and 1 < score.penalty < np.inf


def test_the_penalty_rewards_precision_within_the_tolerance():
    exact, near = (score_of(halving(lambda state, left=left: 0 * state + left)) for left in (0.001, 0.009))
    assert exact.success == near.success == 1 and exact.penalty < near.penalty


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": 0}, "tolerance must be positive"),
        ({"tolerance": (1, np.nan)}, "tolerance must be positive"),
        ({"tolerance": "small"}, "tolerance must be positive"),
        ({"tolerance": (1, 2)}, r"shape \(\), and its tolerance \(2,\)"),
        ({"tolerance": {"angle": 1}}, "tolerances for .'angle'"),
        ({"error": 0.5}, "takes the world and a function"),
        ({"error": lambda state: None}, "must return one number"),
        ({"seconds": -1}, "seconds must be"),
        ({"pass_mark": 95}, "from 0 to 1"),
    ],
)
def test_a_bad_goal_is_named(options, cause):
    with pytest.raises(SpikeloopError, match=cause):
        score_of(halving(**options))


def test_a_goal_is_part_of_the_worlds_identity():
    first = WorldIdentity.of(halving())
    assert WorldIdentity.of(halving()).change_since(first) is None
    for change in ({"tolerance": 0.02}, {"error": lambda state: state - 1}, {"seconds": 2.0}):
        assert WorldIdentity.of(halving(**change)).change_since(first) == "trials"
