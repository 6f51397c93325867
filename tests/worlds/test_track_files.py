"""Track files as people save them."""

import re

import numpy as np
import pytest
from toys import oval, save_track

from spikeloop import SpikeloopError
from spikeloop.worlds.racer.circuits import MOST_POINTS, read_circuits

ROWS = (oval(40) + np.array([0, 0, 0, 0.25])).round(4)
HEADER = "x_m,y_m,w_tr_right_m,w_tr_left_m"
LINES = [",".join(map(str, row)) for row in ROWS]


def text(header=f"# {HEADER}", lines=LINES):
    return "\n".join([header, *lines]) + "\n"


def european(separator):
    return text().replace(",", separator).replace(".", ",")


def read(tmp_path, content, scale=None):
    (tmp_path / "track.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_circuits(tmp_path / "track.csv", scale)[0]


SAME = {
    "clean": text(),
    "semicolons": text().replace(",", ";"),
    "tabs": text().replace(",", "\t"),
    "spaces": text().replace(",", "  "),
    "decimal commas": european(";"),
    "decimal commas and tabs": european("\t"),
    "quoted decimal commas": text(
        HEADER, [",".join(f'"{x}"'.replace(".", ",") for x in row) for row in ROWS]
    ),
    "a comment left as it was": text(lines=european(";").splitlines()[1:]),
    "Windows": "\ufeff" + text().replace("\n", "\r\n"),
    "capitals and units": text("X (m),Y [m],Width Right,WIDTH_LEFT"),
    "column order": text(
        "w_tr_left_m,y_m,note,x_m,w_tr_right_m", [f"{d},{b},ok,{a},{c}" for a, b, c, d in ROWS]
    ),
    "titles": "Oval, 2026\n# made by hand\n\n" + text(HEADER),
    "Latin-1 title": "N\xfcrburg\n".encode("latin-1") + text().encode(),
    "empty rows": text().replace("\n", "\n\n,,,\n"),
    "trailing separators": text().replace("\n", ",\n"),
    "repeated points": text(lines=[line for line in LINES for _ in range(2)]),
    "first point again": text(lines=[*LINES, LINES[0]]),
    "prose under the header": text(f"# {HEADER}\n# x and y in metres\n# x y\n# x, y"),
    "prose for a header": text("Monza x y table"),
    "numbers for a title": "2024 10\n" + text(HEADER),
    "no header": "\n".join(LINES),
    "a title and no header": text("My oval"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_track_however_it_is_saved(name, tmp_path):
    circuit = read(tmp_path, SAME[name])
    np.testing.assert_array_equal(circuit.points, ROWS[:, :2] - ROWS[0, :2])
    np.testing.assert_array_equal(circuit.half_widths, ROWS[:, 2:])


def test_a_race_line_is_read_by_its_names_and_gets_the_default_width(tmp_path):
    lines = [f"{n};{x};{y};1.5;0.1;8;0" for n, (x, y, *_) in enumerate(ROWS)]
    with pytest.warns(UserWarning, match=r"0\.8 m each side"):
        circuit = read(tmp_path, text("# 26815e17\n# s_m; x_m; y_m; psi_rad; kappa; vx_mps; ax", lines), 2)
    np.testing.assert_array_equal(circuit.points, 2 * (ROWS[:, :2] - ROWS[0, :2]))
    assert (circuit.half_widths == 0.8).all()
    with pytest.raises(SpikeloopError, match="7 columns and no header"):
        read(tmp_path, "\n".join(lines))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(lines=LINES[:25]), r"not closed: its last point, on line 26, is [\d.]+ m from its first"),
        (text(lines=LINES[:3] * 1 + LINES[2:3]), "too few points: 3 different ones, the last on line 5"),
        (text(lines=[*LINES[:9], "1.0,abc,1,1", *LINES[9:]]), "line 11, has 'abc' for y"),
        (text(lines=["nan,0,1,1", *LINES]), "line 2, has 'nan' for x"),
        (text(lines=[*LINES[:9], "1.0,2", *LINES[9:]]), "line 11, has 2 cells"),
        (text().replace(".", ","), "line 2, has 8 cells"),
        (text(lines=[*LINES[:-1], LINES[-1].replace("1.1,", "-1.1,")]), "line 41, makes the road -1.1 m"),
        (european(";").replace("1,35", "1.350", 1), "points and commas are mixed"),
        (text(lines=[*LINES[:9], "#DIV/0!,1,1,1", *LINES[9:]]), "line 11, has '#DIV/0!' for x"),
        (text("s,x,y,psi", [*LINES[:9], "1,2,3", *LINES[9:]]), "line 11, has 3 cells, not 4"),
        (text("east north yaw v\n# lap 1", [each.replace(",", " ") for each in LINES]), "line 1, is neither"),
        (text("20.0"), "line 1, is neither"),
        (text("lat,lon,a,b"), "line 1, is neither numbers nor a header"),
        (text("x_mm,y_mm,a,b"), "line 1, is neither numbers nor a header"),
        (text("x,y,right,b"), "right only"),
        (text("x,y,x,b"), "two columns for x"),
        ("\n".join(f"{x},{y}".replace(".", ",") for x, y, *_ in ROWS), "decimal commas"),
        (text().encode("utf-16"), "not UTF-8"),
        ("", "no table"),
        (text(lines=LINES[:1] * (MOST_POINTS + 1)), "past the limit of 50,000 points"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 80 else "",
)
def test_a_bad_file_gets_its_cause_and_line(content, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        read(tmp_path, content)


@pytest.mark.filterwarnings("ignore:.*no widths")
@pytest.mark.parametrize("columns", [2, 4])
def test_a_full_scale_circuit_is_refused_with_a_scale_that_works(columns, tmp_path):
    path = save_track(tmp_path / "big.csv", 10 * oval(straight=200, radius=20)[:, :columns])
    with pytest.raises(SpikeloopError, match="full-scale") as refusal:
        read_circuits(path)
    (circuit,) = read_circuits(path, float(re.search(r"--scale (\S+),", str(refusal.value))[1]))
    assert circuit.length == pytest.approx(400 + 40 * np.pi, rel=0.01)
    assert circuit.half_widths[0, 0] == pytest.approx(1.1 if columns == 4 else 0.8)


def test_a_folder_gives_its_tables_in_order(tmp_path):
    with pytest.raises(SpikeloopError, match="holds no"):
        read_circuits(tmp_path)
    for name in ("b.CSV", "a.csv", ".hidden.csv", "LICENSE"):
        save_track(tmp_path / name, ROWS)
    assert [each.name for each in read_circuits(tmp_path)] == ["a.csv", "b.CSV"]
