"""The Crazyflie's app, compiled against stand-ins for the firmware and flown in RotorPy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from firmware.crazyflie import (
    ABSOLUTE,
    COMPLEMENTARY,
    DISABLED,
    KALMAN,
    VELOCITY,
    Board,
    SetPoint,
    build,
    rotor_speeds,
)
from scipy.spatial.transform import Rotation

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.worlds import Quadrotor
from spikeloop.worlds.quadrotor import SIGHT
from spikeloop.worlds.quadrotor_rotorpy import readings_of, vehicle_of

pytestmark = pytest.mark.filterwarnings("ignore:This controller did not train with both")

DISARMED, NO_SET_POINT, NO_POSITION_ESTIMATE, FLYING, NOT_FINITE, LASTING_ALARM = range(6)
TARGET, STOP = SetPoint((0.4, -0.3, 0.8)), SetPoint(modes=[DISABLED] * 3)
MOTORS = "front_right", "rear_right", "rear_left", "front_left"
# The firmware's own figures for the craft, which are not those of training.
CRAFT = Quadrotor(mass=0.029, arm=0.046, torque_coefficient=0.007 * 2.3e-8)


def exported(controller, folder):
    spikeloop.export(controller, "crazyflie", folder)
    return folder


@pytest.fixture(scope="module")
def app(program, tmp_path_factory):
    program("gcc")
    return exported("quadrotor", tmp_path_factory.mktemp("app"))


@pytest.fixture(scope="module")
def library(app):
    return build(app)


@pytest.fixture
def board(library):
    return Board(library)


def edited(app, folder, file, replacements):
    source = shutil.copytree(app, folder / "edited") / file
    text = source.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    source.write_text(text)
    return Board(build(folder / "edited"))


def with_origin(**changes):
    controller = spikeloop.load("quadrotor")
    return replace(controller, origin=replace(controller.origin, **changes))


def on_the_ground():
    """Not facing along x, so that the body's frame differs from the world's."""
    state = {name: np.zeros(3) for name in ("x", "v", "w", "wind")}
    return state | {"q": Rotation.from_euler("z", 2.0).as_quat(), "rotor_speeds": np.zeros(4)}


def in_the_air(seed):
    random = np.random.default_rng(seed)
    state = {name: random.normal(size=3) for name in ("x", "v", "w")}
    return state | {"q": Rotation.from_rotvec(random.normal(size=3)).as_quat()}


def flight(board, set_point_at, seconds):
    """The states of a flight from the ground. The sensors have a little noise, as real ones do."""
    vehicle, states, random = vehicle_of(CRAFT, ground=True), [on_the_ground()], np.random.default_rng(0)
    for step in range(round(seconds / 0.01)):
        state = states[-1]
        noisy = {name: state[name] + random.normal(0, 1e-3, state[name].shape) for name in "xvqw"}
        noisy["q"] /= np.linalg.norm(noisy["q"])
        speeds = rotor_speeds(board.run(noisy, set_point_at(step * 0.01), ticks=10))
        states.append(vehicle.step(state, {"cmd_motor_speeds": speeds}, 0.01))
    return states


def miss_after_take_off(board):
    states = flight(board, lambda time: TARGET, 2.5)
    return max(np.linalg.norm(state["x"] - TARGET.position) for state in states[-30:])


def test_it_takes_off_from_rest_and_arrives_with_no_alarm(board):
    assert board.passes_self_test()
    assert miss_after_take_off(board) < 0.05
    assert (board.logged("status"), board.logged("alarms")) == (FLYING, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mistake",
    [
        {"FRONT_RIGHT,\n    NETWORK_ACTION_REAR_RIGHT,": "REAR_RIGHT,\n    NETWORK_ACTION_FRONT_RIGHT,"},
        {"RADIANS_PER_DEGREE * ": ""},
        {"RADIANS_PER_DEGREE * sensors->gyro.y": "-RADIANS_PER_DEGREE * sensors->gyro.y"},
    ],
    ids=["two motors swapped", "the gyro in degrees", "the gyro's pitch negated"],
)
def test_that_flight_fails_after_a_mistake_in_the_glue(mistake, app, tmp_path):
    assert miss_after_take_off(edited(app, tmp_path, "glue.c", mistake)) > 0.3


@pytest.mark.slow
def test_it_follows_a_smooth_take_off_and_landing_and_then_stops(board):
    def set_point_at(time):
        phase = np.pi * (time - 0.5) / 2
        moving = SetPoint((0, 0, 0.3 * (1 - np.cos(phase))), (0, 0, 0.15 * np.pi * np.sin(phase)))
        return moving if 0.5 <= time < 4.5 else STOP

    states = flight(board, set_point_at, 5.0)
    wanted = [set_point_at(step * 0.01).position for step in range(len(states))]
    assert np.abs([state["x"] for state in states] - np.array(wanted)).max() < 0.06
    assert not states[50]["rotor_speeds"].any() and states[-1]["rotor_speeds"].max() < 10
    assert (board.logged("status"), board.logged("failure")) == (NO_SET_POINT, 0)


def test_it_reads_and_acts_as_the_pilot_does_and_holds_each_action_for_ten_ticks(board):
    pilot, moving = spikeloop.load("quadrotor").start(), SetPoint((0.5, 0.1, -0.2), (0.3, -0.2, 0.1))
    names = [f"{name}_{axis}" for name in ("way", "velocity", "up", "rates") for axis in range(3)]
    for state in map(in_the_air, range(8)):
        shares = board.run(state, moving, ticks=10)
        readings = readings_of(state, np.array(moving.position), np.array(moving.velocity))
        speeds = pilot.step(readings)[[1, 2, 3, 0]]
        assert [board.logged(name) for name in names] == pytest.approx(readings, abs=1e-5)
        assert [board.logged(name) for name in MOTORS] == pytest.approx(speeds, abs=0.1)
        assert shares == pytest.approx(np.tile(np.minimum(1, 2.3e-8 * speeds**2 / 0.12), (10, 1)), abs=1e-4)


def test_it_shortens_the_way_to_a_far_target_as_the_world_does(board):
    board.run(on_the_ground(), SetPoint((30, 0, 40)), ticks=1)
    assert np.linalg.norm([board.logged(f"way_{axis}") for axis in range(3)]) == pytest.approx(SIGHT)


def test_the_rate_and_the_thrust_are_those_of_training(board, tmp_path):
    fitted = replace(with_origin(recipe={"conditions": {"thrust_coefficient": 1.15e-8}}), dt=0.004)
    other = Board(build(exported(fitted, tmp_path)))
    usual, shares = (each.run(on_the_ground(), SetPoint(), ticks=9) for each in (board, other))
    assert shares[0] == pytest.approx(usual[0] / 2)
    assert np.flatnonzero(np.diff(shares, axis=0).any(axis=1)).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("variables", "set_point", "status"),
    [
        ({"armed": False}, TARGET, DISARMED),
        ({"can_fly": False}, TARGET, DISARMED),
        ({"estimator": COMPLEMENTARY}, TARGET, NO_POSITION_ESTIMATE),
        ({}, STOP, NO_SET_POINT),
    ],
)
def test_the_motors_stop_within_a_tick_and_the_network_then_starts_afresh(
    variables, set_point, status, board
):
    first = board.run(in_the_air(0), TARGET, ticks=23)
    board.set(**variables)
    assert first.all() and not board.run(in_the_air(0), set_point, ticks=15).any()
    assert board.logged("status") == status
    board.set(armed=True, can_fly=True, estimator=KALMAN)
    assert (board.run(in_the_air(0), TARGET, ticks=23) == first).all()


def test_it_starts_afresh_when_the_firmware_switches_to_it(board):
    first = board.run(in_the_air(0), TARGET, ticks=23)
    board.select_controller()
    assert (board.run(in_the_air(0), TARGET, ticks=23) == first).all()


@pytest.mark.parametrize("across", [DISABLED, VELOCITY])
def test_a_height_alone_cannot_start_a_flight_and_in_one_it_holds_the_last_target(across, library):
    height = SetPoint((9, 9, 9), (1, 1, 1), (across, across, ABSOLUTE))
    board, told = Board(library), Board(library)
    assert not board.run(in_the_air(0), height, ticks=20).any()
    for each in (board, told):
        each.run(in_the_air(0), TARGET._replace(velocity=(1, 0, 0)), ticks=10)
    assert (board.run(in_the_air(1), height, ticks=20) == told.run(in_the_air(1), TARGET, ticks=20)).all()


@pytest.mark.parametrize(
    ("gyro", "failure", "reading"),
    [
        (lambda rates: rates * np.nan, NOT_FINITE, 0),
        (lambda rates: rates + np.array([0, 1e4, 0]), LASTING_ALARM, 10),
        (lambda rates: np.array([rates[0], rates[1], 0.5]), LASTING_ALARM, 11),
    ],
    ids=["NaN", "out of range", "stuck"],
)
@pytest.mark.parametrize("release", ["disarm", "stop"])
def test_a_failure_keeps_the_motors_off_until_it_is_released(gyro, failure, reading, release, board):
    for state in map(in_the_air, range(300)):
        if not board.run(state | {"w": gyro(state["w"])}, TARGET, ticks=10).any():
            break
    assert not board.run(in_the_air(0), TARGET, ticks=50).any()
    assert board.logged("status") == failure

    board.set(armed=release != "disarm")
    board.run(in_the_air(0), STOP if release == "stop" else TARGET, ticks=1)
    assert (board.logged("failure"), board.logged("alarm_reading")) == (failure, reading)
    board.set(armed=True)
    assert board.run(in_the_air(0), TARGET, ticks=1).all() and board.logged("failure") == 0


@pytest.mark.parametrize(
    "interruption",
    [
        Board.select_controller,
        lambda board: board.run(in_the_air(0), STOP._replace(roll_mode=ABSOLUTE), ticks=1),
        lambda board: board.run(in_the_air(0), SetPoint(modes=(VELOCITY, VELOCITY, DISABLED)), ticks=1),
    ],
    ids=["another controller and back", "a gamepad", "a gamepad that holds position"],
)
def test_nothing_else_releases_a_failure(interruption, board):
    board.run(in_the_air(0) | {"w": np.full(3, np.nan)}, TARGET, ticks=1)
    interruption(board)
    assert not board.run(in_the_air(0), TARGET, ticks=20).any()
    assert board.logged("status") == NOT_FINITE


def test_one_wild_reading_is_logged_and_does_not_stop_the_motors(board):
    board.run(in_the_air(0) | {"w": np.array([1e6, 0, 0])}, TARGET, ticks=10)
    assert board.run(in_the_air(1), TARGET, ticks=10).all()
    assert board.logged("alarms") and board.logged("alarm_reading") == 9


@pytest.mark.slow
def test_a_damaged_network_fails_the_test_at_power_on(app, tmp_path):
    assert not edited(
        app, tmp_path, "network/controller.c", {"+ bias_1[n]": "- bias_1[n]"}
    ).passes_self_test()


def with_first(part, **changes):
    controller = spikeloop.load("quadrotor")
    first, *rest = getattr(controller.network, part)
    network = replace(controller.network, **{part: (replace(first, **changes), *rest)})
    return replace(controller, network=network)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "drone", "readings 3 of way .* has 1 of way_x"),
        (lambda: with_first("readings", unit="cm"), r"has 3 of way \(cm\)"),
        (lambda: with_first("actions", unit="N"), r"has front_left \(N\)"),
        (lambda: with_first("actions", low=-1), "cannot reverse"),
        (lambda: replace(spikeloop.load("quadrotor"), dt=0.0025), "no whole number of ticks"),
        (lambda: replace(spikeloop.load("quadrotor"), dt=0.0002), "no whole number of ticks"),
        (lambda: with_origin(parameters={}), "needs the parameter thrust_coefficient"),
        (lambda: with_origin(parameters={"thrust_coefficient": "1; int x"}), "one positive number"),
    ],
)
def test_a_controller_that_does_not_fit_is_refused(make, message, tmp_path):
    with pytest.raises(SpikeloopError, match=message):
        exported(make(), tmp_path / "app")
    assert not list(tmp_path.iterdir())


def test_the_name_of_a_world_reaches_only_the_networks_header(app, tmp_path):
    exported(with_origin(world="$(shell false) */ #error"), tmp_path)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    changed = [file.as_posix() for file in files if (app / file).read_text() != (tmp_path / file).read_text()]
    assert changed == ["network/controller.h"]


def test_a_file_in_the_way_stops_the_whole_export(command, tmp_path):
    (tmp_path / "Makefile").write_text("mine")
    status, _, error = command("export quadrotor --to crazyflie --out .")
    assert status == 2 and "already exists" in error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_recipe_real_gets_no_warning(tmp_path, recwarn):
    real = with_origin(recipe=Quadrotor().recipes()["real"].model_dump())
    assert "--recipe real" not in (exported(real, tmp_path / "real") / "README.md").read_text()
    assert not recwarn


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"parameters": {"mass": 0.031}, "spread": {"drag": 0.01}, "relative_noise": 0.1},
        {"reading_delay": 0.01, "noise": {"up": 0}},
    ],
)
def test_a_controller_that_trained_without_delay_or_without_noise_gets_a_warning(recipe, tmp_path):
    with pytest.warns(UserWarning, match="not fit for a real craft.*--recipe real"):
        readme = (exported(with_origin(recipe=recipe), tmp_path) / "README.md").read_text()
    assert "--recipe real" in readme and "has not flown" in readme


def test_a_controller_whose_run_failed_gets_a_warning(tmp_path):
    failed = with_origin(recipe={"action_delay": 0.01, "relative_noise": 0.1}, failure="it never arrived")
    with pytest.warns(UserWarning, match="did not learn") as notes:
        exported(failed, tmp_path)
    assert len(notes) == 1 and "did not learn" in (tmp_path / "README.md").read_text()
    assert "it never arrived" in (tmp_path / "network" / "controller.h").read_text()


def test_a_controller_with_no_ranges_gets_a_warning_and_still_drives_the_motors(program, tmp_path):
    program("gcc")
    shipped = spikeloop.load("quadrotor")
    with pytest.warns(UserWarning) as notes:
        exported(replace(shipped, network=replace(shipped.network, ranges=None)), tmp_path)
    assert "no ranges" in str(notes[-1].message) and "no ranges" in (tmp_path / "README.md").read_text()
    assert Board(build(tmp_path)).run(in_the_air(0), TARGET, ticks=20).all()
