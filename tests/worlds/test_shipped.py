"""The controllers in the package meet the targets, and say truly how they were made."""

import pytest

import spikeloop
from spikeloop.worlds import BUILT_IN, find_world


def rescored(name):
    origin, scores = spikeloop.load(name).origin, spikeloop.evaluate(name)
    assert spikeloop.Recipe(**origin.recipe) == find_world(name).recipes()["default"]
    assert (origin.seed, origin.failure) == (0, None)
    for trial, score in scores.items():
        assert score.as_json() == pytest.approx(origin.scores[trial], rel=0.01, abs=1e-4)
    return scores


def test_the_drone():
    scores = rescored("drone")
    assert scores["standard"]["arrived"] == scores["thrown"]["arrived"] == 1
    assert scores["standard"]["median_time_s"] <= 0.90
    assert scores["standard"]["median_final_distance_m"] <= 0.013
    assert all(score.success == 1 for score in scores.values())
    assert (
        sum(layer.weight.size + layer.bias.size for layer in spikeloop.load("drone").network.layers) == 4802
    )


def test_the_racer():
    scores = rescored("racer")
    assert scores["standard"]["finished"] == 200
    assert scores["standard"]["median_pace"] <= 0.96
    assert scores["standard"]["off_road"] <= 0.0015
    assert scores["hard"]["finished"] >= 195
    assert spikeloop.load("racer").network.hidden_sizes == [96, 64]


def test_the_quadrotor():
    scores = rescored("quadrotor")
    for trial, seconds in (("standard", 0.70), ("tumbled", 1.10)):
        assert scores[trial]["arrived"] == 1
        assert scores[trial]["median_time_s"] <= seconds and scores[trial]["median_final_distance_m"] <= 0.015
    assert sum(spikeloop.load("quadrotor").network.hidden_sizes) <= 160


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_world_passes_the_checks_that_training_spares_it(name):
    assert spikeloop.check(name, hidden=(4,), batch=2).passed
