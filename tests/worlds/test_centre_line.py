"""Lines that no road could be are refused, and odd roads are not."""

from pathlib import Path

import numpy as np
import pytest
from toys import figure_of_eight, oval, save_track

from spikeloop import SpikeloopError
from spikeloop.worlds.racer.circuits import MOST_POINTS, read_circuits

pytestmark = pytest.mark.filterwarnings("ignore:.*no widths")

FAULTS = Path(__file__).parents[1] / "faults"
OVAL = oval(straight=40, radius=10)[:, :2]
INNER, OUTER = (oval(60, straight=40, radius=radius)[:, :2] for radius in (8.5, 11.5))


def arc(x, y, radius, start, stop, points=20):
    angle = np.radians(np.linspace(start, stop, points))
    return np.column_stack([x + radius * np.cos(angle), y + radius * np.sin(angle)])


def resampled(rows, points):
    loop = np.vstack([rows, rows[:1]])
    ends = np.append(0, np.hypot(*np.diff(loop[:, :2], axis=0).T).cumsum())
    along = np.linspace(0, ends[-1], points, endpoint=False)
    return np.column_stack([np.interp(along, ends, column) for column in loop.T])


def noisy(rows, spread):
    return rows + np.random.default_rng(0).normal(0, spread, rows.shape) * (np.arange(rows.shape[1]) < 2)


def moved(index, by):
    return OVAL + np.outer(np.arange(len(OVAL)) == index, by)


def with_spur(length, apart):
    out = OVAL[20] - np.outer(np.arange(0.5, length, 0.5), [0, 1])
    return np.vstack([OVAL[:21], out, out[::-1] + np.array([apart, 0]), OVAL[21:]])


ROADS = {
    "rectangle": np.array([[0, 0], [30, 0], [30, 4], [0, 4]]),
    "rectangle with many points": resampled(np.array([[0, 0], [30, 0], [30, 10], [0, 10]]), 160),
    "sharp triangle": resampled(np.array([[0, 0], [30, 0], [0, 9]]), 200),
    "bow tie": np.array([[0, 0], [20, 10], [20, 0], [0, 10]]),
    "straights of two points": np.vstack([arc(60, 0, 5, -90, 90), arc(0, 0, 5, 90, 270)]),
    "coarse bends": np.vstack([arc(60, 0, 5, -90, 90, 3), arc(0, 0, 5, 90, 270, 3)]),
    "hairpins": np.vstack([arc(40, 0, 1, -90, 90), arc(0, 0, 1, 90, 270)]),
    "a hairpin and a square end": np.vstack([[[0, -2]], arc(30, 0, 2, -90, 90), [[0, 2]]]),
    "one rounded corner": np.vstack([[[0, 0], [30, 0]], arc(25, 10, 5, 0, 90), [[0, 15]]]),
    "pear": np.vstack([arc(40, 0, 0.6, -90, 90), arc(0, 0, 8, 80, 280)]),
    "half moon, closed by its first point": np.vstack([arc(0, 0, 15, 0, 180, 60), [[15, 0]]]),
    "figure of eight": figure_of_eight(),
    "small figure of eight": figure_of_eight() * [0.2, 0.2, 1, 1],
    "shallow crossing": figure_of_eight() * [2, 0.4, 1, 1],
    "small circle": arc(0, 0, 1.5, 0, 360),
    "noise larger than the spacing": noisy(resampled(OVAL, 5000), 0.04),
}
NO_ROADS = {
    "shuffled": (np.random.default_rng(0).permutation(OVAL), r"zigzags from line \d+ \("),
    "sorted": (OVAL[OVAL[:, 0].argsort()], "zigzags"),
    "left cones, then right": (np.vstack([INNER, OUTER, INNER[:1]]), "goes round twice"),
    "left cones, then right ones backwards": (np.vstack([INNER, OUTER[::-1]]), "not closed"),
    "two laps": (np.vstack([OVAL, noisy(OVAL, 0.05)]), r"line 2 \(-20, -10\) is also that at line 202"),
    "a lap and a bit": (np.vstack([OVAL, OVAL[:30]]), "runs on past its start: its last point, on line 231"),
    "open, with a gap elsewhere": (np.vstack([OVAL[:10], OVAL[50:150]]), "not closed.* line 111"),
    "a stray point": (moved(20, [0, 5]), r"stray point on line 22 \(-5.7\d+, -5\)"),
    "a stray first point": (moved(0, [300, 300]), r"stray point on line 2 \(280, 290\)"),
    "a spur": (with_spur(3, 0), "turns back on itself at line 2[5-8]"),
    "a spur with a turning loop": (with_spur(8, 0.5), "runs along itself"),
    "two rows swapped": (OVAL[np.r_[:70, 71, 70, 72:200]], "turns back on itself at line 72"),
    "blocks swapped": (
        arc(0, 0, 20, 0, 358, 200)[np.r_[:60, 110:160, 60:110, 160:200]],
        "jumps .* after line 61",
    ),
}


@pytest.mark.parametrize("name", ROADS)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_hand_made_road_opens(name, direction, tmp_path):
    rows = ROADS[name][::direction]
    (circuit,) = read_circuits(save_track(tmp_path / "road.csv", rows))
    np.testing.assert_allclose(np.ptp(circuit.points, axis=0), np.ptp(rows[:, :2], axis=0), atol=1e-3)


@pytest.mark.parametrize("name", NO_ROADS)
def test_a_line_that_is_no_road_is_refused_with_the_place(name, tmp_path):
    rows, cause = NO_ROADS[name]
    with pytest.raises(SpikeloopError, match=cause):
        read_circuits(save_track(tmp_path / "line.csv", rows))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("open_u.csv", "not closed: its last point, on line 62, is 32 m"),
        ("out_and_back.csv", "turns back on itself at line 2 (0, 0)"),
        ("cones_paired.csv", "zigzags from line 2 (18.5, 0)"),
    ],
)
def test_such_a_line_is_not_raced(name, cause, command):
    status, output, errors = command(f"eval racer --track {FAULTS / name}")
    assert status == 2 and cause in errors and not output


@pytest.mark.slow
def test_the_most_points_are_judged_too(tmp_path):
    rows = resampled(figure_of_eight(), MOST_POINTS)
    assert len(read_circuits(save_track(tmp_path / "fine.csv", rows))[0].points) == MOST_POINTS
    with pytest.raises(SpikeloopError, match="zigzags"):
        read_circuits(save_track(tmp_path / "fine.csv", np.random.default_rng(0).permutation(rows)))


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "scale"), [("circuits", 1), ("circuits-full-scale", 0.2)])
def test_real_circuits_open_however_they_are_sampled(folder, scale, shared_data, tmp_path):
    for circuit in read_circuits(shared_data(folder), scale):
        rows = np.column_stack([circuit.points, circuit.half_widths])
        finer = noisy(resampled(rows, 4 * len(rows)), 0.02)
        for each in (rows[::-1], rows * [1, -1, 1, 1], rows[::3], rows[::10], noisy(rows, 0.05), finer):
            (again,) = read_circuits(save_track(tmp_path / "again.csv", each), 1)
            assert again.length == pytest.approx(circuit.length, rel=0.25)
