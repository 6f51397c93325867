"""A fit finds the values that made a log, and says when it cannot."""

import json
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import logs
import numpy as np
import pytest
from rigs import TRUTH, Rig, balanced, saved

import spikeloop
from spikeloop.core.world import scalar_parameters
from spikeloop.worlds import find_world

slow = pytest.mark.slow
RIG = Path(__file__).parents[1] / "rigs.py"


def assert_found(fit, truth, within=0.02):
    assert fit.problems == [] and fit.fits
    for name, value in truth.items():
        found = fit.parameters[name]
        assert found.value == pytest.approx(value, rel=within)
        assert abs(found.value - value) < 0.75 * np.ptp(found.interval) < 3 * within * value


def test_the_command_fits_an_unstable_machine_in_closed_loop_and_replaces_no_earlier_fit(command, tmp_path):
    saved(tmp_path, balanced())
    status, out, err = command(f"fit {RIG} log.csv --parameters length friction --json")
    assert status == 0 and "--fitted runs/rigs-fit-1.json" in err
    assert json.loads(out) == json.loads(Path("runs/rigs-fit-1.json").read_text())
    assert Path("runs/rigs-fit-1.png").read_bytes().startswith(b"\x89PNG")
    assert_found(fit := spikeloop.Fit.model_validate_json(out), TRUTH)
    angle = fit.held_out.readings["angle"]
    assert angle.noise == pytest.approx(0.001, rel=0.15) and angle.error < 0.002 < 0.02 < angle.error_before
    assert fit.held_out.seconds == pytest.approx(1.6)

    status, out, _ = command(
        f"fit {RIG} log.csv --parameters mass gear paint --known length=0.7 friction=0.9"
    )
    assert status == 0 and "cannot tell mass and gear apart" in out and "says nothing about paint" in out
    status, _, err = command(f"train {RIG} --fitted runs/rigs-fit-2.json")
    assert status == 2 and "did not determine mass, gear, paint" in err


def test_the_held_out_part_is_not_fitted(tmp_path):
    rows = balanced().copy()
    rows[322:, 3] *= -1
    fit = spikeloop.fit(Rig(), saved(tmp_path, rows), list(TRUTH))
    assert [each.value for each in fit.parameters.values()] == pytest.approx(list(TRUTH.values()), rel=0.02)
    assert not fit.fits and "far worse than the noise" in fit.problems[0]


def without(column):
    rows = balanced(steps=1500).copy()
    rows[:, column] = np.nan
    return rows


def spoiled():
    rows, random = balanced().copy(), np.random.default_rng(0)
    rows[random.choice(400, 8), 1] += 0.2
    rows[100, 2], rows[1::3, 2] = 1e6, np.nan
    rows[:, 0] += random.uniform(0, 0.004, 400)
    return rows[random.random(400) > 0.03]


def faster():
    """Three rows for each step."""
    rows = balanced()
    times = np.arange(3 * len(rows) - 2) * Rig.dt / 3
    readings = [np.interp(times, rows[:, 0], rows[:, column]) for column in (1, 2)]
    noise = np.random.default_rng(0).normal(size=(2, len(times))) * [[0.003], [0.012]]
    return np.column_stack([times, *(readings + noise), rows[:, 3].repeat(3)[: len(times)]])


LOGS = {
    "no spin": lambda: without(2),
    "no angle": lambda: without(1),
    "slower": lambda: balanced(steps=800, hold=2)[::2],
    "faster": faster,
    "outliers, gaps and late stamps": spoiled,
    "episodes": lambda: np.vstack([balanced(seed, 150) for seed in range(3)]),
    "an unmarked restart": lambda: np.vstack([balanced(1), balanced(2) + np.array([8, 0, 0, 0])]),
}


@slow
@pytest.mark.parametrize("kind", LOGS)
def test_logs_as_machines_give_them(kind, tmp_path):
    assert_found(spikeloop.fit(Rig(), saved(tmp_path, LOGS[kind]()), list(TRUTH)), TRUTH, within=0.04)


class HalfStep(Rig):
    dt = Rig.dt / 2


class Finer(Rig):
    def step(self, state, action, disturbance):
        half = HalfStep(**self.parameters())
        return half.step(half.step(state, action, None), action, None)


@slow
def test_a_controller_that_acts_in_the_middle_of_a_step(tmp_path):
    log = saved(tmp_path, balanced(steps=1800, hold=3, substeps=2)[::3])
    assert_found(spikeloop.fit(Finer(), log, list(TRUTH)), TRUTH)


@slow
def test_a_start_that_is_ten_times_off(tmp_path):
    assert_found(spikeloop.fit(Rig(), saved(tmp_path, balanced()), {"length": 7, "friction": 0.09}), TRUTH)


@slow
def test_a_delay_a_lag_and_a_dead_band_are_missed_when_left_out_and_found_when_asked_for(tmp_path):
    log = saved(tmp_path, balanced(delay=3, lag=0.03, band=0.3))
    assert "does not fit" in spikeloop.fit(Rig(), log, list(TRUTH)).problems[-1]
    fit = spikeloop.fit(Rig(), log, [*TRUTH, "action_delay", "action_lag", "dead_band"])
    assert_found(
        fit, TRUTH | {"action_delay": 0.06, "action_lag": 0.03, "dead_band.torque": 0.3}, within=0.07
    )


@dataclass(frozen=True)
class Gusty(Rig):
    def disturb(self, key):
        return jax.random.normal(key)

    def step(self, state, action, disturbance):
        return super().step(state, action, None) + self.dt * disturbance * jnp.array([self.dt, 1])


@slow
def test_intervals_cover_the_truth_when_gusts_and_noise_go_round_the_loop(tmp_path):
    fits = [spikeloop.fit(Gusty(), saved(tmp_path, balanced(n, gusts=1.0)), list(TRUTH)) for n in range(10)]
    assert all(each.fits for each in fits)
    errors = np.array(
        [
            [(it.value - TRUTH[name]) / np.ptp(it.interval) * 4 for name, it in each.parameters.items()]
            for each in fits
        ]
    )
    assert 0.5 < errors.std() < 1.4 and np.abs(errors.mean(axis=0)).max() < 0.8


@dataclass(frozen=True)
class Sticky(Rig):
    """Its `friction` is dry, and its loop of unknown length has no gradient."""

    def step(self, state, action, disturbance):
        pull = action[0] - self.friction * jnp.sign(state[1]) - state[0] / self.length
        spin = jax.lax.while_loop(lambda each: each > 1e3, lambda each: each / 2, state[1] + self.dt * pull)
        return jnp.stack([state[0] + self.dt * spin, spin])


@slow
def test_a_machine_that_sticks_in_a_world_with_no_gradient(tmp_path):
    random, angle, spin, rows = np.random.default_rng(0), 0.0, 0.0, []
    goals = random.uniform(-1, 1, 10)
    for step in range(1500):
        torque = np.clip(8 * (goals[step // 150] - angle) - 3 * spin, -10, 10)
        rows.append([step * Rig.dt, angle + 0.005 * random.normal(), np.nan, torque])
        spin += Rig.dt * (torque - TRUTH["friction"] * np.sign(spin) - angle / TRUTH["length"])
        angle += Rig.dt * spin
    assert_found(spikeloop.fit(Sticky(), saved(tmp_path, rows), list(TRUTH)), TRUTH, within=0.04)


@slow
@pytest.mark.parametrize("name", ["SwingUp", "Tanks", "Balancer"])
def test_plants_from_an_upright_start_with_vectors_and_in_mujoco(name, tmp_path, standard_promotion):
    experiment = logs.EXPERIMENTS[name]._replace(steps=400)
    world = find_world(experiment.source)
    names = [each for each in scalar_parameters(world) if each.partition("[")[0] in experiment.parameters]
    truth = {each: 1.2 * scalar_parameters(world)[each] for each in names}
    log = logs.take_log(experiment, truth, 200).write(tmp_path / "log.csv", world)
    assert_found(spikeloop.fit(world, log, experiment.parameters), truth)


@slow
def test_a_change_that_the_hidden_state_makes_up_for_is_not_taken_for_known(tmp_path, standard_promotion):
    experiment, truth = logs.EXPERIMENTS["TwoMasses"], {"pushed_mass": 1.2, "far_mass": 0.9}
    log = logs.take_log(experiment, truth, 200).write(tmp_path / "log.csv", find_world(experiment.source))
    fit = spikeloop.fit(experiment.source, log, list(truth))
    assert "cannot tell pushed_mass and far_mass apart" in fit.problems[0]
    assert sum(each.value for each in fit.parameters.values()) == pytest.approx(2.1, rel=0.01)
