"""The C of any controller, compiled under sanitizers and held to Python."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import nir
import numpy as np
import pytest
from firmware.host import STRICT, Compiled, build
from toys import PAPER_INPUT, PAPER_SPIKES, one_neuron, random_controller

import spikeloop
from spikeloop import Action, Reading

pytestmark = pytest.mark.filterwarnings("ignore:This form was NOT scored")
both_forms = pytest.mark.parametrize("form", ["c", "c-fixed"])
CONTROLLERS = {
    "plain": {},
    "deep": {"sizes": (2, 7, 13, 5, 3), "resets": ("subtract", "zero", "zero")},
    "kelvin": {"sizes": (3, 20, 1), "resets": ("zero",), "scale": 5.0, "centre": 330.0},
    "microns": {"scale": 1e-6},
    "wide": {"sizes": (9000, 6, 1), "resets": ("zero",)},
}


@pytest.fixture(autouse=True)
def gcc(program):
    program("gcc")


def compiled(controller, form, folder, core=False):
    spikeloop.export(controller, form, folder)
    return Compiled(controller.network, folder, form == "c-fixed", core)


def replay(c, rows):
    with c.running(1) as step:
        return np.concatenate([step(row) for row in rows])


def with_threshold(layer, threshold):
    return replace(layer, neurons=replace(layer.neurons, threshold=np.full(layer.size, threshold)))


def selftest(folder):
    return subprocess.run(build(folder, folder / "selftest.c")).returncode


@both_forms
@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_the_trace_on_paper(form, reset, tmp_path):
    # The third step lands on the threshold. Float32 holds that exactly, and 8-bit weights need not.
    inputs = np.add(PAPER_INPUT, 0.002 * (form == "c-fixed"))[:, None]
    assert (
        replay(compiled(one_neuron(reset), form, tmp_path), inputs)["spikes"].ravel().tolist()
        == PAPER_SPIKES[reset]
    )


@pytest.mark.parametrize("kind", ["plain", "deep", "kelvin", "microns"])
def test_float_gives_the_pilots_spikes_and_actions(kind, tmp_path):
    controller = random_controller(0, **CONTROLLERS[kind])
    records = replay(compiled(controller, "c", tmp_path), controller.recording.readings)
    assert 0.05 < records["spikes"].mean() < 0.6 and selftest(tmp_path) == 0
    np.testing.assert_array_equal(records["spikes"], controller.recording.spikes)
    np.testing.assert_allclose(records["actions"], controller.recording.actions, atol=1e-5)


@pytest.mark.parametrize("kind", CONTROLLERS)
def test_fixed_matches_its_model_bit_for_bit_and_stays_near_float(kind, tmp_path):
    controller = random_controller(1, **CONTROLLERS[kind])
    recording, pilot = controller.recording, spikeloop.fixed_point(controller).start()
    rows = np.vstack([recording.readings, recording.readings * np.geomspace(1e-3, 1e30, 50)[:, None]])
    records = replay(compiled(controller, "c-fixed", tmp_path), rows)
    for row, record in zip(rows, records, strict=True):
        np.testing.assert_array_equal(record["actions"], pilot.step(row))
        np.testing.assert_array_equal(record["membranes"], np.hstack(pilot.membranes))
    assert (records["spikes"][:50] == recording.spikes).mean() > 0.9


@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_the_core_saturates_under_the_worst_readings_and_never_wraps(kind, tmp_path):
    controller = random_controller(2, **CONTROLLERS[kind])
    first, *rest = controller.network.hidden
    patient = replace(first, neurons=replace(first.neurons, tau=np.full(first.size, 1e9)))
    controller = replace(controller, network=replace(controller.network, hidden=(patient, *rest)))
    pilot, against = spikeloop.fixed_point(controller).start(), first.weight[:, 0] > 0
    rows = [np.where(against, -32768, 32767)] * 100 + [np.where(against, 32767, -32768)] * 100
    records = replay(compiled(controller, "c-fixed", tmp_path, core=True), rows)
    for row, record in zip(rows, records, strict=True):
        np.testing.assert_array_equal(record["actions"], pilot.step_core(row))
        np.testing.assert_array_equal(record["membranes"], np.hstack(pilot.membranes))
    membrane, fired = records["membranes"][:, 0], records["spikes"][:, 0]
    assert membrane[98] == membrane[99] == -(2**29) and not fired[:100].any() and fired[-1]


@both_forms
def test_a_bad_reading_changes_nothing_and_a_huge_one_spoils_nothing(form, tmp_path):
    controller = random_controller(3)
    c, good = compiled(controller, form, tmp_path), controller.recording.readings[:4]
    bad = [
        np.where(np.arange(5) == place, value, 1) for place, value in ((0, np.nan), (4, np.inf), (2, -np.inf))
    ]
    clean, upset = replay(c, good), replay(c, [*good[:2], *bad, *good[2:], *[np.full(5, 3e38)] * 30])
    assert upset["status"].tolist() == [0, 0, 1, 1, 1] + [0] * 32
    for part in ("actions", "membranes", "spikes"):
        np.testing.assert_array_equal(upset[part][:7], clean[part][[0, 1, 1, 1, 1, 2, 3]])
        assert np.isfinite(upset[part]).all()


@both_forms
def test_the_selftest_fails_on_one_changed_number(form, tmp_path):
    spikeloop.export(random_controller(4), form, tmp_path)
    source = (tmp_path / "controller.c").read_text()
    assert selftest(tmp_path) == 0
    for pattern, changed, statuses in (
        (r"(rows of 9 \*/\s+)", r"\g<1>2 + ", (1, 2)),
        (r"(outputs\[CONTROLLER_ACTIONS\] = \{\s+\{)", r"\g<1>0.01f + ", (3,)),
        (r"!isfinite\(readings\[i\]\)", "readings[i] > 1e30f", (4,)),
    ):
        (tmp_path / "controller.c").write_text(re.sub(pattern, changed, source, count=1))
        assert (
            subprocess.run(build(tmp_path, tmp_path / "selftest.c", "-fno-sanitize=all")).returncode
            in statuses
        )


def test_a_step_that_float32_could_tip_is_left_out_of_the_selftest(tmp_path):
    controller = one_neuron()
    rows = np.array([[0.3], [0.85], [0.1]])
    layer = with_threshold(controller.network.hidden[0], np.float32(0.3) / 2 + 0.85 + 3e-8)
    network = replace(controller.network, hidden=(layer,))
    spikeloop.export(
        replace(controller, network=network, recording=controller.recording.of(network, rows)), "c", tmp_path
    )
    assert "#define STEPS 2\n" in (tmp_path / "selftest.c").read_text() and selftest(tmp_path) == 0


def test_an_imported_network_with_quantised_weights_fires_alike_in_c(tmp_path):
    random, nodes = np.random.default_rng(0), []
    for shape in ((16, 3), (16, 16)):
        nodes += [
            nir.Linear(random.integers(-2, 4, shape) / 4),
            nir.LIF(*np.outer([2, 2, 0, 1], np.ones(16))),
        ]
    nir.write(tmp_path / "graph.nir", nir.NIRGraph.from_list(*nodes))
    controller = spikeloop.import_nir(tmp_path / "graph.nir", discretisation="euler", dt=1, reset="zero")
    recording = controller.recording.of(controller.network, random.integers(0, 3, (20, 3)).astype(float))
    records = replay(compiled(replace(controller, recording=recording), "c", tmp_path), recording.readings)
    assert (records["membranes"][:, :32] == 1).any() and selftest(tmp_path) == 0
    np.testing.assert_array_equal(records["spikes"], recording.spikes)


def test_a_controller_whose_spikes_hang_on_rounding_is_refused(tmp_path):
    controller = one_neuron()
    layer = with_threshold(replace(controller.network.hidden[0], bias=np.full(1, 0.1)), 0.1 - 1e-9)
    network = replace(controller.network, hidden=(layer,))
    with pytest.raises(spikeloop.SpikeloopError, match="in 0 of the 4 recorded steps"):
        spikeloop.export(
            replace(
                controller, network=network, recording=controller.recording.of(network, np.zeros((4, 1)))
            ),
            "c",
            tmp_path,
        )


def test_two_link_into_one_c_plus_plus_program_with_no_mutable_data_or_library(
    program, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, form, needs in (("left", "c", {"expf"}), ("Right_2", "c-fixed", set())):
        spikeloop.export(random_controller(5), form, name, name=name)
        for part in ("controller", "selftest"):
            flags = [*STRICT, "-fno-stack-protector", f"-D{name.upper()}_NO_MAIN"]
            subprocess.run(["gcc", *flags, "-c", f"{name}/{part}.c", "-o", f"{name}-{part}.o"], check=True)
        symbols = re.findall(
            r" (\w) (\S+)", subprocess.check_output(["nm", f"{name}-controller.o"], text=True)
        )
        # A compiler may turn any loop into memset.
        assert {symbol for kind, symbol in symbols if kind not in "TtRr"} - {"memset"} == needs
    Path("main.cpp").write_text("""
        #include "left/controller.h"
        #include "Right_2/controller.h"
        extern "C" int left_selftest(), Right_2_selftest();
        int main() {
            left_state a; Right_2_state b; left_reset(&a); Right_2_reset(&b);
            return left_selftest() + Right_2_selftest() + (LEFT_READING_REST != 1);
        }""")
    subprocess.run(
        [program("g++"), "-Wall", "-Werror", "main.cpp", *map(str, Path().glob("*.o"))], check=True
    )
    subprocess.run("./a.out", check=True)


@both_forms
def test_users_words_stay_in_comments(form, tmp_path):
    words = '*/ #error "out" /* ??/\n\\\n*\\\n/ $name \u202e \0 °C ' + "*" * 95 + "/ \\"
    controller = random_controller(6)
    network = replace(
        controller.network,
        readings=(Reading(words, words, meaning=words), Reading("温度", count=4)),
        actions=(Action("a b", words, 0, 1), Action("A-B", "", 0, 1)),
    )
    origin = replace(controller.origin, world=words, failure=words)
    spikeloop.export(replace(controller, network=network, origin=origin), form, tmp_path)
    assert selftest(tmp_path) == 0 and "°C" in (tmp_path / "controller.h").read_text(encoding="utf-8")


def test_the_header_gives_the_rate_and_each_values_place_unit_frame_and_range(command):
    assert command("export quadrotor --to c --out c")[0] == 0
    header = re.sub(r"\s+(\* )?", " ", Path("c/controller.h").read_text(encoding="utf-8"))
    assert "100 times a second" in header
    assert re.search(
        r"rates, 3 values, in rad/s\. [^/]*x forward[^/]*\*/ CONTROLLER_READING_RATES = 9", header
    )
    assert re.search(
        r"rear_left, in rad/s\. [^/]*From 0 to 2500\. \*/ CONTROLLER_ACTION_REAR_LEFT = 3", header
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--to c --out mine", "selftest.c already exists"),
        ("--to c --out mine/selftest.c --overwrite", "names a file"),
        ("--to c --out new --name 2fast", "cannot begin a name in C"),
        ("--to c-fixed --out new --world racer", "differ in their readings"),
        ("--to nir --out new --name drone", "--to c or c-fixed"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(command, flags, cause):
    Path("mine").mkdir()
    Path("mine/selftest.c").write_text("mine")
    status, _, err = command(f"export drone {flags}")
    assert status == 2 and cause in err
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["mine"]
