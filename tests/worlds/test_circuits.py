"""The racer on circuits from files."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import expit
from toys import figure_of_eight, oval, save_track

import spikeloop
from spikeloop import Episodes, SpikeloopError
from spikeloop.worlds.racer import Racer, brightness, random_track


def plain_brightness(circuit, x, y, heading, columns, rows):
    """The definition, with every pixel against every segment."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    ahead = 0.6 * (7 / 0.6) ** (row / (rows - 1))
    ground = x + 1j * y + ahead * (1 + 1j * (-0.9 + 1.8 * column / (columns - 1))) * np.exp(1j * heading)
    corners = circuit.points @ [1, 1j]
    edges = np.roll(corners, -1) - corners
    shares = ((ground[:, None] - corners) / edges).real.clip(0, 1)
    nearest = np.abs(ground[:, None] - corners - shares * edges).argmin(axis=1)
    share, lengths, onward = shares[np.arange(len(ground)), nearest], np.abs(edges), edges / np.abs(edges)
    offset, after = ground - corners[nearest] - share * edges[nearest], (nearest + 1) % len(corners)
    direction = onward[nearest] + (share == 0) * onward[nearest - 1] + (share == 1) * onward[after]
    side = ((offset / direction).imag > 0).astype(int)
    w = (1 - share) * circuit.half_widths[nearest, side] + share * circuit.half_widths[after, side]
    s, d = lengths.cumsum()[nearest] - (1 - share) * lengths[nearest], np.sqrt(np.abs(offset) ** 2 + 1e-6)
    period, verge = lengths.sum() / round(lengths.sum() / 1.5), expit((d - w) / 0.12)
    dash = expit((0.08 - d) / 0.03) * expit(6 * np.sin(2 * np.pi * s / period))
    return 0.12 + 0.7 * verge + 0.6 * dash * (1 - verge)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    save_track(folder / "crossing.csv", figure_of_eight())
    save_track(folder / "fine.csv", oval(3000, radius=1.5) + random.normal(0, 0.003, (3000, 4)))
    sharp = [[0, 0, 0.5, 1.5], [30, 0, 1.4, 0.6], [4, 6, 0.7, 1.2], [28, 14, 1, 2], [-3, 20, 2, 0.4]]
    save_track(folder / "sharp.csv", np.array(sharp))
    return Racer(resolution=(15, 9)).on(folder)


def test_the_search_gives_the_defined_brightness(awkward, float64):
    @jax.jit
    def seen(number, *pose):
        return brightness(awkward.road(awkward.circuits.draw(number, np.float64(0))[0]), *pose, (15, 9))

    random = np.random.default_rng(1)
    for number, circuit in enumerate(awkward.circuits.circuits):
        for _ in range(60):
            pose = *(random.choice(circuit.points) + 2 * random.normal(size=2)), random.uniform(0, 7)
            expected = plain_brightness(circuit, *pose, 15, 9)
            np.testing.assert_allclose(seen(np.int32(number), *pose), expected, atol=1e-6, rtol=0)


def test_the_car_keeps_its_own_stretch_through_a_crossing(awkward, float64):
    world = replace(awkward, circuit=0)
    corners = world.circuits.circuits[0].points

    def slide(state, corner):
        state = world.step(state._replace(x=corner[0], y=corner[1]), np.zeros(2))
        return state, state.covered

    # Beside the line, so that the other road's is the nearer one at the crossing.
    beside = np.roll(corners, -1, axis=0) + np.array([0.25, 0])
    last, covered = jax.jit(lambda: jax.lax.scan(slide, world.reset(jax.random.key(0)), beside))()
    assert np.diff(covered).min() > 0 and np.diff(covered).max() < 1
    assert float(last.covered) == pytest.approx(float(last.track.length), abs=0.3)


def test_each_circuit_has_the_time_that_its_length_allows(tmp_path):
    save_track(tmp_path / "long.csv", oval(straight=100))
    trial = Racer().on(tmp_path).trials()[0]
    assert trial.seconds == pytest.approx((200 + 8 * np.pi) / 2, rel=0.01)
    done = np.tile(np.arange(100) >= 49, (2, 1))
    measured = {"finished": done, "off_road": 0 * done, "events": 0 * done}
    at_start = {"length": np.array([80.0, 120.0]), "events": np.zeros(2)}
    drives = Episodes(1.0, measured, at_start, 0 * done, np.tile(np.arange(100) < 50, (2, 1)))
    assert [trial.score(drives.only([n]))["finished"] for n in (0, 1)] == [0, 1]


def test_eval_scores_a_folder_as_a_whole_and_by_file(command, tmp_path):
    save_track(tmp_path / "eight.csv", figure_of_eight())
    save_track(tmp_path / "plain.csv", oval()[:, :2])
    status, output, errors = command("eval racer --track . --json")
    trials = json.loads(output)["trials"]
    assert status == 0 and "plain.csv gives no widths" in errors
    assert {name: each["finished"] for name, each in trials.items()} == {
        "track": 2,
        "track: eight.csv": 1,
        "track: plain.csv": 1,
    }
    assert trials["track: plain.csv"]["median_lap_s"] == pytest.approx((40 + 8 * np.pi) / 6, rel=0.07)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval drone --track a.csv", "Only the racer"),
        ("eval racer --scale 0.1", "needs --track"),
        ("eval racer --track none.csv", "no track file"),
        ("train racer --resolution 48", "columns by rows"),
        ("train racer --resolution 640x480", "16,384 pixels"),
        ("train racer --conditions resolution=48", "--resolution 48x24"),
    ],
)
def test_mistakes_are_named(line, cause, command):
    status, _, errors = command(line)
    assert status == 2 and cause in errors


def test_training_tracks_have_straights_hairpins_and_many_widths():
    tracks = jax.jit(jax.vmap(lambda key: random_track(key, 0.9, 1.0)))(
        jax.random.split(jax.random.key(0), 500)
    )
    lengths = np.asarray(tracks.table[..., 4])
    assert np.isfinite(tracks.table).all() and lengths.min() > 1e-3
    assert np.median(lengths.max(axis=1)) > 12
    assert np.median(np.abs(tracks.curvature).max(axis=1)) > 1
    assert tracks.half_width.min() < 0.7 and tracks.half_width.max() > 1.2


@pytest.mark.slow
def test_a_racer_trains_on_a_track_with_another_camera(tmp_path):
    path = save_track(tmp_path / "oval.csv", oval())
    run = spikeloop.train("racer", track=path, resolution="16x8", updates=150, out=tmp_path / "run")
    assert run.scores["track"]["finished"] == 1 and run.scores["anywhere"]["finished"] == 16
    assert run.controller.network.readings[0].count == 128
    assert (
        spikeloop.evaluate(tmp_path / "run", track=path)["track"].as_json() == run.scores["track"].as_json()
    )
    with pytest.raises(SpikeloopError, match="readings"):
        spikeloop.evaluate(tmp_path / "run", world=Racer())


@pytest.mark.slow
def test_the_shipped_racer_laps_the_real_circuits(shared_data, tmp_path):
    for file in shared_data("circuits").glob("*_centerline.csv"):
        (tmp_path / file.name).symlink_to(file)
    score = spikeloop.evaluate("racer", track=tmp_path)["track"]
    assert score["finished"] == 11 and score["median_pace"] <= 0.99 and score["off_road"] <= 0.003
    suzuka = shared_data("circuits-full-scale") / "Suzuka.csv"
    assert spikeloop.evaluate("racer", track=suzuka, scale=0.2)["track"]["finished"] == 1
