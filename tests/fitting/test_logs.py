"""A log as people save it is read as a clean one, or refused with the cause."""

import numpy as np
import pytest
from rigs import HEADER, Rig, balanced, saved, text_of

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.fitting.log import read_log
from spikeloop.worlds import Quadrotor

ROWS = balanced()
CLEAN = text_of(ROWS)


def read(folder, text, world=Rig(), columns=None, rate=None):  # noqa: B008 (it is frozen)
    (folder / "log.csv").write_text(text, encoding="utf-8")
    (stretch,) = read_log(folder / "log.csv", world, columns or {}, rate).stretches
    return np.column_stack(stretch)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeffRig 2, second run\n\n" + CLEAN.replace("\n", "\r\n\r\n").replace(",", "\t"),
        text_of(ROWS, "Time (s),ANGLE [rad],Spin (rad/s),torque_Nm"),
        text_of(ROWS[:, [3, 2, 2, 1, 0]], "torque,spin_wanted,spin,angle,t"),
        text_of(ROWS * [1000, 1, 1, 1], "time_ms,angle,spin,torque"),
        text_of(ROWS[:, 1:], "angle,spin,torque"),
        text_of(ROWS * [1000, 1, 1, 1], "Time (msec),angle (radians),spin (rad/sec),torque"),
        CLEAN + "\n8.0,,,1.0\n8.02,nan,inf,1.0",
    ],
    ids=[
        "semicolons",
        "a title and empty rows",
        "units",
        "another order",
        "milliseconds",
        "no time",
        "spellings",
        "no last readings",
    ],
)
def test_forms_of_one_log(text, tmp_path):
    np.testing.assert_allclose(read(tmp_path, text), ROWS, atol=1e-7)


def test_what_was_assumed_or_ignored_is_noted(tmp_path):
    log = saved(tmp_path, ROWS, "tick,angle,gyro,torque")
    assert read_log(log, Rig(), {}, None).notes == [
        "log.csv has no values of spin. These columns were not used: tick, gyro.",
        "log.csv has no column of times, so a row was taken as 0.02 s.",
    ]


def test_headings_of_ones_own_and_a_rate(tmp_path):
    text = text_of(ROWS[:, 1:], "stab.pitch,spin,motor")
    found = read(tmp_path, text, columns={"angle": "stab.pitch", "torque": "Motor"}, rate=100)
    np.testing.assert_allclose(found, ROWS * [0.5, 1, 1, 1], atol=1e-7)


@pytest.mark.parametrize(
    "names", ["rates[0],rates[1],rates[2]", "rates_1,rates_2,rates_3", "rates.x,ratesY,rates z"]
)
def test_the_values_of_a_reading(names, tmp_path):
    header = ",".join([names, *(each.name for each in Quadrotor.actions)])
    found = read(tmp_path, text_of(np.tile(np.arange(7.0), (30, 1)), header), Quadrotor())
    assert np.isnan(found[:, 1:10]).all() and (found[:, 10:] == np.arange(7)).all()


@pytest.mark.parametrize(
    ("rows", "header", "cause"),
    [
        (ROWS, "time,angle (deg),spin,torque", "has angle in deg, and the world takes it in rad"),
        (ROWS, "time,angle [°],spin,torque", "has angle in deg"),
        (ROWS, "time,angleDeg,spin,torque", "has angle in deg"),
        (ROWS, "time,angle,spin (deg/sec),torque", "has spin in deg sec"),
        (ROWS * [1, np.nan, np.nan, 1], HEADER, "no values of any reading"),
        (np.column_stack([ROWS[:, 0].round(1), ROWS[:, 1:]]), HEADER, "ticks every 0.1 s, is too coarse"),
        (ROWS, "time,angle,spin,motor", "header that names torque"),
        (ROWS, "time,pitch,gyro,torque", "no values of any reading: angle, spin"),
        (ROWS * [1000, 1, 1, 1], HEADER, "call their column time_ms"),
        (ROWS * [1, 1, 1, 1000], HEADER, "line 2, has .* for torque, whose range is -10 to 10"),
        (ROWS * [1, 1, 1, np.nan], HEADER, "no value for the action torque"),
        (ROWS[::-1], HEADER, "time never rises"),
        (ROWS[:10], HEADER, "too short"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(rows, header, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.fit(Rig(), saved(tmp_path, rows, header), "length", out=tmp_path / "fit.json")
    assert [each.name for each in tmp_path.iterdir()] == ["log.csv"]


@pytest.mark.parametrize(
    ("world", "parameters", "keywords", "cause"),
    [
        (Rig(), [], {}, "Name the parameters to fit. Choose from: length"),
        (Rig(), "lenght", {}, "Unknown rig parameter 'lenght'.*action_delay"),
        (Rig(), "length", {"known": {"length": 1}}, "both known and to be fitted"),
        (Rig(), {"action_delay": -1}, {}, "action_delay must be from 0"),
        (Rig(), "length", {"rate": 0}, "rows per second"),
        (Rig(), "length", {"out": "fit.csv"}, "ends in .json"),
        ("racer", "action_delay", {}, "at most 150 values"),
    ],
)
def test_bad_arguments_are_refused(world, parameters, keywords, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.fit(world, saved(tmp_path, ROWS), parameters, **keywords)
