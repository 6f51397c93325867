"""Recording a drive, and replaying event files."""

import re
import shutil

import aedat
import faery
import numpy as np
import pytest
from toys import oval, save_track

import spikeloop
from spikeloop import SpikeloopError

FORMATS = {"aedat4": None, "raw": "evt2", "dat": None, "es": None, "csv": None}


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


def write(events, path, size=(24, 12)):
    faery.file_encoder.events_to_file(
        [events.copy()], path, size, version=FORMATS[path.suffix[1:]], zero_t0=False
    )
    return path


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """On an oval whose road is much wider on the left."""
    folder = tmp_path_factory.mktemp("drive")
    track = save_track(folder / "oval.csv", oval() + np.array([0, 0, -0.5, 1.4]))
    return spikeloop.record("racer", folder / "drive.aedat4", track=track)


@pytest.fixture(scope="module")
def events(drive):
    return faery.events_stream_from_file(drive.events_file).to_array()


def test_an_independent_reader_gets_the_events_that_the_network_read(drive):
    decoder = aedat.Decoder(drive.events_file)
    assert decoder.id_to_stream()[0] == {"type": "events", "width": 24, "height": 12}
    theirs, rows = np.concatenate([packet["events"] for packet in decoder]), table(drive.table)
    assert len(theirs) == drive.events > 5000 and (theirs["t"] % 20_000 == 10_000).all()
    readings = np.zeros((drive.steps, 2, 12, 24))
    readings[theirs["t"] // 20_000 + 1, 1 - theirs["on"], 11 - theirs["y"], 23 - theirs["x"]] = 1
    pilot = spikeloop.load("racer").start()
    actions = [pilot.step([*seen.ravel(), speed]) for seen, speed in zip(readings, rows[:, 1], strict=True)]
    np.testing.assert_allclose(actions, rows[:, 2:], atol=1e-9)


def test_the_picture_is_the_right_way_up(events):
    # The left edge is farther from the car than the right one, so it leaves the picture higher up.
    early = events[events["t"] < 1_000_000]
    left, right = early[early["x"] < 3], early[early["x"] > 20]
    assert np.median(left["y"]) + 2 < np.median(right["y"])


@pytest.mark.parametrize("suffix", FORMATS)
def test_replaying_a_drive_gives_its_actions(suffix, drive, events, tmp_path):
    shutil.copy(drive.table, tmp_path / "copy-drive.csv")
    done = spikeloop.replay("racer", write(events, tmp_path / f"copy.{suffix}"), tmp_path / "out.csv")
    np.testing.assert_allclose(table(done.actions), table(drive.table), atol=1e-9)
    assert done.events == len(events) and done.picture.read_bytes().startswith(b"\x89PNG")


def test_a_finer_sensor_on_another_clock_pools_to_the_same_actions(drive, events, tmp_path):
    finer, random = np.repeat(events, 4), np.random.default_rng(0)
    for axis in "xy":
        finer[axis] = 10 * finer[axis] + random.integers(0, 10, len(finer))
    finer["t"] += 1_700_000_000_123_000
    rows = [f"{1_700_000_000.123 + time:.3f};{speed}" for time, speed, *_ in table(drive.table)]
    (tmp_path / "fine-drive.csv").write_text("\n".join(["Time (s);Speed (m/s)", *rows]))
    done = spikeloop.replay("racer", write(finer, tmp_path / "fine.aedat4", (240, 120)), tmp_path / "out.csv")
    np.testing.assert_allclose(table(done.actions)[:, 1:], table(drive.table)[:, 1:], atol=1e-9)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_truncated_file_says_where_it_broke_and_leaves_nothing(suffix, events, tmp_path):
    path = write(events[:4000], tmp_path / f"cut.{suffix}")
    whole = path.read_bytes()
    path.write_bytes(
        whole[: whole.index(b",", 9000) if suffix == "csv" else -3 if suffix != "aedat4" else 9000]
    )
    with pytest.raises(SpikeloopError, match=r"line \d+|breaks .*(3,999 events|first event)"):
        spikeloop.replay("racer", path, tmp_path / "out.csv", speed=3)
    assert list(tmp_path.iterdir()) == [path]


def test_a_sensors_size_is_never_assumed(events, tmp_path):
    path, out = write(events[:500], tmp_path / "bare.raw"), tmp_path / "out.csv"
    with pytest.raises(SpikeloopError, match="states a sensor of 24x12"):
        spikeloop.replay("racer", path, out, speed=3, sensor="48x24")
    path.write_bytes(re.sub(rb"% (format|geometry).*\n", b"", path.read_bytes()))
    with pytest.raises(SpikeloopError, match="--sensor"):
        spikeloop.replay("racer", path, out, speed=3)
    assert spikeloop.replay("racer", path, out, speed=3, sensor=(24, 12)).events == 500


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("5,1,2,1\n", "needs a header"),
        ("t,x,y,p\n0.5,1,2,1\n", "line 2, has a time that is not whole"),
        ("t,x,y,p\n5,1,2,1\n6,24,2,1\n", "line 3, is no pixel"),
        ("t,x,y,p\n5,1,2,1\n4,1,2,1\n", "at event 2"),
        ("t,x,y,p\n", "no events"),
    ],
)
def test_a_bad_table_of_events_is_refused(content, cause, tmp_path):
    (tmp_path / "e.csv").write_text(content)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.replay("racer", tmp_path / "e.csv", tmp_path / "out.csv", speed=1, sensor="24x12")


def test_the_commands_ask_for_what_they_need_and_replace_nothing(command, drive, tmp_path):
    shutil.copy(drive.events_file, tmp_path / "a.aedat4")
    assert "--speed" in command("replay racer a.aedat4")[2]
    assert "racer's readings" in command("replay drone a.aedat4 --speed 3")[2]
    assert "already exists" in command("record racer --out a.aedat4")[2]
    (tmp_path / "a-drive.csv").write_text("time_s,speed\n500,1\n501,1\n")
    assert "No event falls" in command("replay racer a.aedat4")[2]
    assert "part of the recording" in command("replay racer a.aedat4 --out a-drive.csv --overwrite")[2]
    assert [command("replay racer a.aedat4 --speed 3")[0] for _ in range(2)] == [0, 2]
    assert (table(tmp_path / "a-actions.csv")[:, 1] == 3).all()


@pytest.mark.parametrize(
    ("name", "sensor", "count"), [("dvs.es", None, 473_225), ("evt2.raw", "640x480", 521_252)]
)
def test_real_recordings_replay(name, sensor, count, shared_data, tmp_path):
    done = spikeloop.replay(
        "racer", shared_data("events") / name, tmp_path / "out.csv", speed=3, sensor=sensor
    )
    assert done.events == count and np.ptp(table(done.actions)[:, 2]) > 0


def test_a_recording_names_and_leaves_out_the_flaws_that_follow_the_camera(drive, tmp_path):
    track = drive.table.with_name("oval.csv")
    with pytest.warns(UserWarning, match="cannot hold drop_chance or relative_bias"):
        flawed = spikeloop.record(
            "racer", tmp_path / "drive.aedat4", track=track, drop_chance=0.5, relative_bias=0.1
        )
    assert flawed.table.read_text() == drive.table.read_text()
