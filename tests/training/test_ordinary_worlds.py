"""Worlds as people write them: they train, or the run says why not."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from carts import Cart, cart, small_recipe
from firmware.host import build
from toys import Log, Slider

import spikeloop
from spikeloop import Reading, SpikeloopError


def trained(members, **changes):
    log = Log()
    return spikeloop.train(cart(recipes=small_recipe, **members), watcher=log, **changes), log


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def past(push, edge):
    return push - jnp.clip(push, -edge, edge)


FILTERED_BAND = {
    "extras": lambda key: {"current": 0.0},
    "carried": lambda state, push: {"current": 0.7 * state["current"] + 0.3 * push},
    "force": lambda state, push: past(state["current"], 1),
    # The effort gives the readout a gradient, though none from the machine.
    "cost": lambda state, action: {"offset": state["x"] ** 2, "effort": 0.001 * (action[0] - 0.1) ** 2},
}
WIDE_BAND = {"force": lambda state, push: past(push, 4)}
ONE_SIDED_BAND = {"force": lambda state, push: jnp.maximum(push - 2, 0) - 1 - state["v"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "members", [WIDE_BAND, ONE_SIDED_BAND, FILTERED_BAND], ids=["wide", "one-sided", "behind a filter"]
)
def test_a_dead_band_trains(members):
    run, log = trained(members)
    assert not log.messages and run.scores["cost"]["cost_per_step"] < 0.1


@pytest.mark.slow
def test_a_run_whose_weights_cannot_move_stops_at_once():
    late = {"cost": lambda state, action: {"offset": jnp.where(state["time"] > 12.5, state["x"] ** 2, 0)}}
    with pytest.raises(SpikeloopError, match=r"weights cannot move.*--episode"):
        trained(late)
    with pytest.raises(SpikeloopError, match=r"weights cannot move.*--episode"):
        spikeloop.train(cart(**late), hidden=(16,), window=20, episode=200, updates=10)


@pytest.mark.slow
def test_a_late_goal_is_scaled_from_whole_episodes_and_a_declared_size_is_kept():
    def goal(state):
        return jnp.where(state["time"] > 15, 0.5, 0.0001 * jnp.sin(40 * state["time"]))

    members = {
        "readings": (Reading("x", typical=1), Reading("v", typical=1), Reading("goal", "mm")),
        "observe": lambda state: {"x": state["x"], "v": state["v"], "goal": 1000 * goal(state)},
        "goal": goal,
        "lost": lambda state: jnp.abs(state["x"]) > 3,
    }
    run, _ = trained(members, episode=500, measure=["scales"])
    assert run.controller.origin.recipe["scales"] == {"goal": 500}
    assert run.failure is None and run.scores["cost"]["cost_per_step"] < 0.04


@pytest.mark.slow
def test_a_reading_with_a_large_offset_exports_in_every_form(tmp_path, program):
    program("gcc")
    world = cart(recipes=small_recipe, observe=lambda state: {"x": 101325 + 20 * state["x"], "v": state["v"]})
    run = spikeloop.train(world)
    spikeloop.export(run.controller, "c", tmp_path / "float")
    rounded = spikeloop.export(run.controller, "c-fixed", tmp_path / "fixed", world=world)
    assert rounded.scores
    for folder in (tmp_path / "float", tmp_path / "fixed"):
        assert subprocess.run(build(folder, folder / "selftest.c")).returncode == 0
    spikeloop.export(run.controller, "nir", tmp_path / "cart.nir")
    back, readings = spikeloop.import_nir(tmp_path / "cart.nir").start(), run.controller.recording.readings
    np.testing.assert_allclose(
        [back.step(row) for row in readings], run.controller.recording.actions, atol=1e-3
    )


class Interrupting(Log):
    def updated(self, metrics):
        if metrics["update"] == 80:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_a_key_in_the_state_goes_through_every_command(tmp_path):
    world = cart(
        recipes=small_recipe,
        extras=lambda key: {"key": key},
        carried=lambda state, push: {"key": jax.random.split(state["key"])[0]},
        force=lambda state, push: push + 0.1 * jax.random.normal(state["key"]),
        lost=lambda state: jnp.abs(state["x"]) > 3,
    )
    settings, log = {"action_delay": Cart.dt, "validations": 2, "out": tmp_path / "run"}, Log()
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(world, watcher=Interrupting(), **settings)
    run = spikeloop.train(world, watcher=log, **settings)
    assert log.resumed_after >= 75 and run.failure is None
    assert spikeloop.evaluate(tmp_path / "run", world=world) == run.scores
    assert spikeloop.export(run.controller, "c-fixed", tmp_path / "c", world=world).scores
    spikeloop.report(run.controller, tmp_path / "report.html", world=world, episodes=4)
    spikeloop.play(run.controller, world=world, out=tmp_path / "page.html")
    assert all((tmp_path / name).stat().st_size > 10_000 for name in ("report.html", "page.html"))


def costing(term):
    return {"cost": lambda state, action: {"task": term(state)}}


WEARING_OUT = {
    "force": lambda state, push: push + jnp.where(state["time"] > 60, 6, 0),
    "lost": lambda state: (jnp.abs(state["x"]) > 3) | (state["time"] > 200),
}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        pytest.param(costing(lambda state: -(state["x"] ** 2)), "give a reward a minus sign", id="reward"),
        slow(costing(lambda state: jnp.exp(-(state["x"] ** 2))), "runs away", id="bounded reward"),
        slow(WEARING_OUT, "falls apart, and loses 100%", id="lost before its time limit"),
    ],
)
def test_a_controller_that_fails_after_its_trial_did_not_learn(members, cause):
    run, _ = trained(members)
    assert "ten times its cost trial" in run.failure and cause in run.failure


@pytest.mark.slow
def test_a_reading_that_grows_for_ever_is_named():
    _, log = trained({"readings": (*Cart.readings, Reading("time", "s"))})
    assert any("'time'" in message and "still growing" in message for message in log.messages)


RAMP = {
    "observe": lambda state: {"x": state["x"] - 0.5 * state["time"], "v": state["v"] - 0.5},
    "goal": lambda state: 0.5 * state["time"],
}
WHEEL = costing(lambda state: (state["v"] - 2) ** 2) | {
    "observe": lambda state: {"x": jnp.sin(state["x"]), "v": state["v"]}
}
TIME_LIMIT = {
    "extras": lambda key: {"time": jax.random.uniform(key, maxval=10)},
    "lost": lambda state: state["time"] > 40,
}


@pytest.mark.slow
@pytest.mark.parametrize("members", [RAMP, WHEEL, TIME_LIMIT], ids=["ramp", "wheel", "time limit"])
def test_a_state_may_grow_for_ever_and_an_episode_may_time_out(members):
    run, log = trained(members)
    assert run.failure is None and not log.messages


@pytest.mark.slow
def test_a_dead_band_is_left_though_the_readings_at_rest_wake_no_neuron():
    class Resting(Slider):
        readings = (Reading("position", typical=20.0),)

        def step(self, state, action, disturbance):
            return state + self.dt * (action[0] - jnp.clip(action[0], -0.1, 0.1))

    run = spikeloop.train(Resting(), weights={"effort": 0}, updates=150, watcher=Log())
    assert run.controller.network.readout.weight.any() and run.failure is None


@pytest.mark.slow
def test_a_typical_size_of_1_is_kept_with_a_warning_however_far_off():
    class Millimetres(Slider):
        readings = (Reading("position", "mm", typical=1),)

        def observe(self, state):
            return {"position": 1000 * state}

    log = Log()
    run = spikeloop.train(Millimetres(), measure=["scales"], updates=1, watcher=log)
    assert (
        run.controller.network.readings[0].typical == 1
        and "far from its typical size of 1." in log.messages[0]
    )
