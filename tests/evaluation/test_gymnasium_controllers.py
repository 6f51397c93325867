"""The rest of the product, on a controller of a Gymnasium environment."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from environments import Choosing, Fragile, Grid, Point, plain_return
from layer_kinds import untrained
from toys import li_layer, lif_layer

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.controller import Network, Recording
from spikeloop.training.job import identify
from spikeloop.training.packaging import origin_in
from spikeloop.worlds import find_world
from spikeloop.worlds.world_sources import remember


def as_trained(source, noted=True):
    """An untrained controller, with the origin and the note that training would leave."""
    world = find_world(source)
    identity, file = identify(source, world, world)
    controller = replace(untrained(world), origin=origin_in(world, identity))
    if file and noted:
        remember(controller, file, None)
    return controller


@pytest.fixture(scope="module")
def point():
    return find_world(Point)


@pytest.fixture(scope="module")
def homing(point):
    """One neuron fires on the right of 0, and the point is then pushed left."""
    one, forgetful = np.ones(1), np.full(1, 1e-3)
    hidden = lif_layer(np.array([[1.0], [0.0]]), one, forgetful, one, "zero")
    network = Network(point.readings, (hidden,), li_layer(-4 * one[None], 2 * one, forgetful), point.actions)
    readings = np.random.default_rng(0).normal(size=(50, 2))
    return replace(untrained(point), network=network, recording=Recording.of(network, readings))


@pytest.fixture
def registry(monkeypatch):
    """Registers an environment for one test."""
    return lambda name, kind: monkeypatch.setitem(
        gymnasium.registry, name, gymnasium.envs.registration.EnvSpec(name, kind)
    )


def test_a_shared_controller_finds_its_id_unless_it_trained_in_a_changed_one():
    assert spikeloop.evaluate(as_trained("CartPole-v1", noted=False), episodes=2)["return"]["mean_return"] > 5
    changed = as_trained(gymnasium.make("CartPole-v1", sutton_barto_reward=True))
    with pytest.raises(SpikeloopError, match="CartPole-v1 that differs in its environment"):
        spikeloop.evaluate(changed)


def test_the_name_in_a_shared_controller_imports_nothing():
    controller = as_trained(Point)
    with pytest.raises(SpikeloopError, match="whose file is not known here"):
        spikeloop.evaluate(replace(controller, origin=replace(controller.origin, world="this:CartPole-v1")))


def test_a_file_is_found_again_and_an_edit_is_noticed(tmp_path):
    (file := tmp_path / "task.py").write_text(
        "import environments\nenv = environments.Point()\nenv.pay = 2\n"
    )
    controller = as_trained(file)
    file.write_text(file.read_text().replace("2", "3"))
    with pytest.warns(UserWarning, match="has changed since .* in its environment"):
        assert spikeloop.evaluate(controller, episodes=2)["return"]["mean_return"] > 0


@pytest.mark.parametrize("kind", [Choosing, Grid])
def test_transfer_takes_the_spaces_that_training_does(kind, registry):
    registry("Own-v0", kind)
    controller = as_trained("environments:Own-v0")
    score = spikeloop.transfer(controller, "Own-v0", episodes=40)["Own-v0"]
    returns = [plain_return(kind(), controller, seed)[0] for seed in range(40)]
    assert score["mean_return"] == pytest.approx(np.mean(returns))
    assert spikeloop.evaluate(controller)["return"]["chatter"] == pytest.approx(score["chatter"], rel=0.5)


@pytest.mark.slow
def test_an_imperfection_is_raised_until_the_return_falls(homing, point):
    held, broken = spikeloop.stress(homing, "action_delay", [0, 0.8], world=point)
    assert held.holds and not broken.holds and not broken.scores["return"]["faulted"]


def test_fixed_point_is_scored_in_the_environment(homing, point, tmp_path):
    scores = spikeloop.export(homing, "c-fixed", tmp_path, world=point).scores
    before, after = (scores[f"return, {form}"]["mean_return"] for form in ("float", "fixed"))
    assert after == pytest.approx(before, rel=0.02)


def test_what_has_no_meaning_is_refused_by_name(homing, point, command):
    with pytest.raises(SpikeloopError, match="'mass'"):
        spikeloop.evaluate(homing, world=point, spread={"mass": 0.1})
    with pytest.raises(SpikeloopError, match="Gymnasium environment already"):
        spikeloop.as_gymnasium("Pendulum-v1")
    spikeloop.save(as_trained("CartPole-v1"), "pole.safetensors")
    status, out, err = command("eval pole.safetensors --lqr --episodes 2 --json")
    assert status == 0 and "Gymnasium gives no gradient" in err and "lqr" not in json.loads(out)


@pytest.mark.slow
def test_check_names_faults_and_a_reward_that_gives_nothing_to_follow():
    assert spikeloop.check(Point).findings == []
    (finding,) = spikeloop.check(lambda: Fragile("raise")).findings
    assert "of 64 episodes" in finding.message and "the spring broke" in finding.message
    flat = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: -1)
    (finding,) = spikeloop.check(flat).findings
    assert "same reward in every step" in finding.message and not finding.fatal


@pytest.mark.slow
def test_the_report_and_the_page_show_returns(homing, point, tmp_path):
    numbers = spikeloop.report(homing, tmp_path / "report.html", world=point)
    assert (
        numbers["trials"]["return"]["figures"] == spikeloop.evaluate(homing, world=point)["return"].as_json()
    )
    text = (tmp_path / "report.html").read_text()
    assert "with a return of" in text and "succeeded" not in text and "penalty" not in text
    assert "return, case 5" in spikeloop.play(homing, tmp_path / "page.html", world=point).read_text()
