"""Each format of event file is read rightly, or the cause is named."""

import shutil
import struct
from pathlib import Path

import faery
import numpy as np
import pytest

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.interop.events.reading import open_events

FAULTS = Path(__file__).parents[1] / "faults"
SIZE = 320, 240
CLOCKS = {"dat": 2**32, "evt2": 2**34, "evt21": 2**34, "evt3": 2**24}


def read(path, sensor=None, stream=None):
    return np.concatenate(list(open_events(path, sensor, stream).packets())).tolist()


def at(times):
    return [(time, 7 * n % 320, n % 240, n % 3 == 0) for n, time in enumerate(times)]


def evt2_words(t, x, y, on):
    return [8 << 28 | t >> 6 & 0xFFFFFFF, on << 28 | t % 64 << 22 | x << 11 | y]


def written(folder, kind, events):
    """Word by word, as faery writes no time that runs backwards."""
    if kind == "aedat4":
        marked = np.array(
            [(0x7777777700 + n, *each[1:]) for n, each in enumerate(events)], faery.EVENTS_DTYPE
        )
        path = folder / "e.aedat4"
        faery.file_encoder.events_to_file([marked.copy()], path, SIZE, zero_t0=False, compression=None)
        data = path.read_bytes()
        for mark, (time, *_) in zip(marked["t"], events, strict=True):
            data = data.replace(struct.pack("<q", mark), struct.pack("<q", time))
        path.write_bytes(data)
        return path
    header, word, words = {
        "dat": ("% Version 2\n\x0c\x08", "<u4", lambda t, x, y, on: [t % 2**32, on << 28 | y << 14 | x]),
        "evt2": ("% evt 2.0\n", "<u4", evt2_words),
        "evt21": ("% evt 2.1\n", "<u8", lambda *event: [each << 32 | 1 for each in evt2_words(*event)]),
        "evt3": (
            "% evt 3.0\n",
            "<u2",
            lambda t, x, y, on: [0x8000 | t >> 12 & 4095, 0x6000 | t & 4095, y, 0x2000 | on << 11 | x],
        ),
    }[kind]
    path = folder / ("e.dat" if kind == "dat" else "e.raw")
    body = np.array([words(*each) for each in events], word).tobytes()
    path.write_bytes(f"% geometry 320x240\n{header}".encode() + body)
    return path


@pytest.mark.parametrize("kind", CLOCKS)
def test_a_clock_that_wraps_carries_on(kind, tmp_path):
    events = at(range(CLOCKS[kind] - 3_000_000, CLOCKS[kind] + 500_000, 97))
    assert read(written(tmp_path, kind, events)) == events


@pytest.mark.parametrize("kind", [*CLOCKS, "aedat4"])
@pytest.mark.parametrize("time", [0, 8_990_000])
def test_time_that_runs_backwards_is_refused(kind, time, tmp_path):
    with pytest.raises(SpikeloopError, match=rf"jumps back from 9\.000100 to {time / 1e6:.6f} s at event 3"):
        read(written(tmp_path, kind, at([9_000_000, 9_000_100, time, time + 100])))


@pytest.mark.parametrize("kind", [*CLOCKS, "aedat4"])
def test_events_that_a_camera_delivers_late_are_put_in_order(kind, tmp_path):
    count = 50 if kind == "aedat4" else 40_000
    events = at((1000 + 5 * np.arange(count) - np.random.default_rng(0).integers(900, size=count)).tolist())
    assert read(written(tmp_path, kind, events)) == sorted(events, key=lambda event: event[0])


def test_vectors_of_evt3_are_spread_over_their_pixels(tmp_path):
    # The repeated high part keeps the low one, and the trigger is no event.
    start = [0x8001, 0x6005, 0x0009, 0x3800 | 100, 0x4801]
    rest = [0x5F81, 0x8001, 0xA001, 0x4002, 0x8002, 0x2003]
    # The second file ends a chunk of the reader's between two vectors.
    for filler in (0, 2**15 - len(start)):
        body = np.array([0xE000] * filler + start + rest, "<u2").tobytes()
        (tmp_path / "e.raw").write_bytes(b"% format EVT3;height=240;width=320\n% end\n" + body)
        on = [(4101, x, 9, True) for x in (100, 111, 112, 119, 121)]
        assert read(tmp_path / "e.raw") == [*on, (8192, 3, 9, False)]


@pytest.mark.parametrize("order", ["little", "legacy"])
def test_vectors_of_evt21_are_spread_in_either_order_of_halves(order, tmp_path):
    halves = np.column_stack([[0, 0x80000005], evt2_words(1000, 32, 4, True)]).astype("<u4")
    body = (halves[:, ::-1] if order == "legacy" else halves).tobytes()
    (tmp_path / "e.raw").write_bytes(f"% format EVT21;endianness={order}\n% end\n".encode() + body)
    assert read(tmp_path / "e.raw", SIZE) == [(1000, x, 4, True) for x in (32, 34, 63)]


@pytest.mark.parametrize("version", ["evt2", "evt3", "dat1", "dat2"])
def test_faery_reads_the_same(version, tmp_path):
    path = tmp_path / ("e.raw" if "evt" in version else "e.dat")
    events = np.array(
        [(5000 + n // 9 * 70, n % 320, n // 320, n % 40 < 30) for n in range(70_000)], faery.EVENTS_DTYPE
    )
    faery.file_encoder.events_to_file([events], path, SIZE, version=version, zero_t0=True)
    assert read(path) == faery.events_stream_from_file(path).to_array().tolist()


@pytest.mark.parametrize("name", ["evt21.raw", "evt21_plain.raw", "type0.dat"])
def test_whole_files_of_rarer_kinds_are_read(name):
    expected = [
        (1000 * n, n % 100, n % 90, n % 2 == 1) if name == "type0.dat" else (1000 * n, 64, n, True)
        for n in range(200)
    ]
    assert read(FAULTS / name) == expected


def test_a_stereo_file_needs_a_choice_of_camera(command, tmp_path):
    shutil.copy(FAULTS / "stereo.aedat4", tmp_path)
    for choice in ("", "--stream middle"):
        status, _, errors = command(f"replay racer stereo.aedat4 --speed 3 {choice}")
        assert status == 2 and "0 (DVXplorer_left), 1 (DVXplorer_right)" in errors
    assert "300 events" in command("replay racer stereo.aedat4 --speed 3 --stream DVXplorer_right")[2]
    assert len(read(FAULTS / "stereo.aedat4", stream="0")) == 100


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("backwards.dat", None, r"jumps back from 5\.099005 to 0\.100005 s at event 101"),
        ("thousands.csv", None, r"line 2, has '1\.000' for t, which may hold a thousands separator"),
        ("e.csv", b"t;x;y;p\n999;0;0;1\n1,000;0;0;1\n", "line 3, .* thousands separator"),
        ("e.csv", b"time_ms;x;y;p\n0;0;0;1\n1,000;0;0;1\n2,500;0;0;1\n", "line 3, .* thousands separator"),
        ("e.csv", b"t_ns,x,y,p\n1.000.000,0,0,1\n", "line 2, .* thousands separator"),
        ("e.csv", b"t,x,y,p\n1700000000000000000,0,0,1\n", "named time_ns"),
        ("e.aedat", b"#!AER-DAT2.0\r\n# This is a raw AE data file\r\n" + bytes(16), r"is AEDAT 2\.0"),
        ("e.aedat4", b"t,x,y,p\n", "is not AEDAT4"),
        ("e.raw", b"% format HISTO3D;height=320;width=320\n% end\n", "in the format HISTO3D"),
        ("e.dat", b"% Version 2\n\x0e\x08" + bytes(8), "holds triggers"),
        ("e.dat", b"% Version 2\n\x0c\x08" + struct.pack("<II", 5, 999), "event 1 is at x = 999"),
        ("e.es", b"Event Stream\x02\x00\x00\x04" + bytes(20), "version 2 and type 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_gets_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content or (FAULTS / name).read_bytes())
    sensor = None if name == "backwards.dat" else SIZE
    with pytest.raises(SpikeloopError, match=cause) as refusal:
        spikeloop.replay("racer", tmp_path / name, tmp_path / "out.csv", speed=3, sensor=sensor)
    assert "truncated" not in str(refusal.value) and list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_damaged_header_never_makes_the_decoder_panic(tmp_path, capfd):
    whole, refused = (FAULTS / "stereo.aedat4").read_bytes(), 0
    for place in [*range(80), *range(80, 1600, 40)]:
        (tmp_path / "e.aedat4").write_bytes(whole[:place] + b"\xc8" + whole[place + 1 :])
        try:
            assert len(read(tmp_path / "e.aedat4", stream="0")) == 100
        except SpikeloopError:
            refused += 1
    assert refused > 50 and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("timestamp_ns", ("2000000", "1500000000")),
        ("t [ns]", ("2000000", "1.5e9")),
        ("timestampNs", ("2000000", "1500000000")),
        ("Time (µs)", ("2000", "1500000")),
        ("timestamps", ("2000", "1500000")),
        ("ts", ("2000.000", "1500000.000")),
        ("Time (ms)", ("2.000", "1500")),
        ("time in seconds", ("0.002", "1.500")),
        ("t_sec", ("0.002", "1.5")),
    ],
)
def test_the_unit_in_a_heading_is_honoured(heading, cells, tmp_path):
    (tmp_path / "e.csv").write_text(f"{heading},x (px),y,p\n{cells[0]},1,2,1\n{cells[1]},3,4,0\n", "utf-8")
    assert read(tmp_path / "e.csv", SIZE) == [(2000, 1, 2, True), (1_500_000, 3, 4, False)]


def test_three_decimals_are_read_where_a_later_row_shows_that_they_are_decimals(tmp_path):
    (tmp_path / "e.csv").write_text("t,x,y,p\n20.000,1,2,1\n1020.000,1,2,1\n")
    assert [event[0] for event in read(tmp_path / "e.csv", SIZE)] == [20, 1020]


def test_nanoseconds_since_1970_serve_for_events_and_speeds(tmp_path):
    start = 1_700_000_000_123_457_000
    (tmp_path / "e.csv").write_text(f"timestamp_ns,x,y,p\n{start + 30_001_000},1,2,1\n")
    (tmp_path / "e-drive.csv").write_text(f"timestamp_ns,speed\n{start},1\n{start + 40_000_000},3\n")
    assert read(tmp_path / "e.csv", SIZE)[0][0] == start // 1000 + 30_001
    done = spikeloop.replay("racer", tmp_path / "e.csv", tmp_path / "out.csv", sensor=SIZE)
    assert np.loadtxt(done.actions, delimiter=",", skiprows=1)[:, 1].tolist() == [1, 2, 3]
