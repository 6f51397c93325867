"""The ranges that a run gives its controller's guard."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider

import spikeloop
from spikeloop import Reading
from spikeloop.evaluation.programs import BLOCK_STEPS, Seen
from spikeloop.evaluation.ranges import ReadingLog

STEPS = np.arange(300)


def waves(episodes=8):
    """As `[episode, step]`, from −1 to 1 and never at rest."""
    return np.sin(0.3 * STEPS + np.arange(episodes)[:, None])


def ranges_of(*values, lost_at=(), readings=None, growing=()):
    """Each value is `[episode, step]`, and has a typical size of 1. `lost_at` has an episode and a step."""
    stacked = np.stack(np.broadcast_arrays(*values), axis=-1).astype(np.float32)
    lost = np.zeros(stacked.shape[:2], bool)
    for episode, step in lost_at:
        lost[episode, step:] = True
    log = ReadingLog(readings or [Reading(str(place)) for place in range(len(values))])
    log.begin(*lost.shape)
    for first in range(0, len(STEPS), BLOCK_STEPS):
        block = (each[:, first : first + BLOCK_STEPS] for each in (stacked, lost.cumsum(axis=1) <= 1, lost))
        log.add(first, np.arange(len(lost)), Seen(*block))
    return log.ranges(np.ones(len(values)), growing)


def test_the_margin_is_the_ranges_width_or_half_a_typical_size_and_far_more_for_a_value_that_grows():
    ranges = ranges_of(2 * waves(), 0.1 * waves(), 7.0, STEPS / 299, growing=["3"])
    np.testing.assert_allclose(ranges.trained.T, [[-2, 2], [-0.1, 0.1], [7, 7], [0, 1]], atol=1e-3)
    np.testing.assert_allclose(ranges.limits.T, [[-6, 6], [-0.6, 0.6], [6.5, 7.5], [-100, 101]], atol=1e-3)


def test_episodes_that_fall_blow_up_or_run_away_do_not_widen_the_range():
    values = waves(12)
    values[0, 170:] = 8
    values[1] *= np.where(STEPS < 200, 1.2**STEPS, np.nan)
    values[2] = 1.02**STEPS
    np.testing.assert_allclose(ranges_of(values, lost_at=[(0, 210)]).trained.T, [[-1, 1]], atol=1e-3)


def test_a_run_that_loses_every_episode_has_the_range_of_its_finite_steps():
    values = np.where(STEPS < 20, STEPS, np.inf)[None]
    assert ranges_of(values).trained.T.tolist() == [[0, 19]] and ranges_of(values * np.nan) is None


def test_only_a_value_that_never_rested_can_be_stuck():
    moving = waves()
    kinds = {
        "moving": (moving, 25),
        "saturating": (np.where(STEPS < 120, 2, moving), 25),
        "dropped": (moving[:, STEPS // 10 * 10], 100),
        "set point": (moving[:, :1], 0),
        "settling": (np.where(STEPS < 250, moving, 0), 0),
        "settling in float32": (moving * 0.9**STEPS, 0),
        "coarse": (np.rint(3 * np.sin(0.01 * STEPS)), 0),
        "flag": (moving > 0, 0),
        "constant": (3.0, 0),
    }
    found = ranges_of(*(values for values, _ in kinds.values())).thresholds().stuck_steps
    assert dict(zip(kinds, found, strict=True)) == {name: steps for name, (_, steps) in kinds.items()}


def test_only_a_value_that_keeps_away_from_zero_has_a_steady_range():
    gravity, error = np.where(STEPS < 60, 10 * waves(), 10), np.where(STEPS < 60, 10 * waves(), 0)
    ranges = ranges_of(gravity, -gravity, error)
    np.testing.assert_allclose(ranges.steady.T, [[9.5, 30], [-30, -9.5], [-30, 30]], atol=0.02)


@pytest.mark.parametrize("shape", [{"shape": (2,)}, {"count": 2}])
def test_a_pixel_that_never_fired_may_do_so(shape):
    ranges = ranges_of(waves() > 0.9, 0, readings=[Reading("on", **shape)])
    assert ranges.limits.T.tolist() == [[-1, 2]] * 2 and not ranges.movement.any()


@dataclass(frozen=True)
class Slippery(Slider):
    """One start in ten is past saving, and its position leaps."""

    def reset(self, key):
        start, doomed = jax.random.split(key)
        return jnp.where(jax.random.uniform(doomed) < 0.1, 1e3, super().reset(start))

    def lost(self, state):
        return jnp.abs(state) > 100


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This run did not learn")
def test_a_run_keeps_the_range_that_it_trained_on_and_its_scores_are_those_with_the_guard():
    run = spikeloop.train(
        Slippery(), conditions={"reach": 5.0}, neuron="relu", updates=4, validations=1, episode=100
    )
    network = run.controller.network
    # The trial starts within 1 of the goal, and training within 5.
    assert 2 < np.abs(network.ranges.trained).max() < 30
    guarded, unguarded = (
        spikeloop.evaluate(replace(run.controller, network=each), world=Slippery())["cost"]
        for each in (network, replace(network, ranges=None))
    )
    assert run.scores["cost"] == guarded != unguarded
