"""The C of any controller, compiled under sanitizers and held to Python."""

import re
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import nir
import numpy as np
import pytest
from firmware import cortex
from firmware.host import STRICT, Compiled, build
from toys import PAPER_INPUT, PAPER_SPIKES, li_layer, one_neuron, random_controller, with_memory

import spikeloop
from spikeloop import Action, Reading
from spikeloop.controller import Layer, Network, Recording
from spikeloop.controller.neurons.cuba import CubaLIF

pytestmark = pytest.mark.filterwarnings("ignore:This form was NOT scored")
both_forms = pytest.mark.parametrize("form", ["c", "c-fixed"])
CONTROLLERS = {
    "plain": {},
    "deep": {"sizes": (2, 7, 13, 5, 3), "resets": ("subtract", "zero", "zero")},
    "kelvin": {"sizes": (3, 20, 1), "resets": ("zero",), "scale": 5.0, "centre": 330.0},
    "microns": {"scale": 1e-6},
    "wide": {"sizes": (9000, 6, 1), "resets": ("zero",)},
}


def with_network(controller, readings=None, **changes):
    network = replace(controller.network, **changes)
    readings = controller.recording.readings if readings is None else readings
    return replace(controller, network=network, recording=Recording.of(network, readings))


def as_if_trained(seed):
    """Two layers of 64, whose time constants and first weights spread over more than three decades."""
    random = np.random.default_rng(seed)
    controller = with_memory(random_controller(seed, (5, 64, 64, 2)), seed)
    first, second = (
        replace(layer, neurons=CubaLIF(taus[0], layer.threshold, "zero", taus[1]))
        for layer in controller.network.hidden
        for taus in [10 ** random.uniform(-1, 2.5, (2, 64))]
    )
    gains = 10 ** random.uniform(-1, 1, (7, 1)) * 10 ** random.uniform(-1, 1, 64)
    return with_network(controller, hidden=(replace(first, weight=first.weight * gains), second))


def with_only(part, seed):
    plain = random_controller(seed)
    whole, (first, second) = with_memory(plain, seed).network, plain.network.hidden
    changes = {
        "synapses": {"hidden": (first, whole.hidden[1])},
        "feedback": {"hidden": (replace(first, weight=whole.hidden[0].weight), second), "feedback": True},
        "banks": {"readout": whole.readout},
    }
    return with_network(plain, **changes[part])


WITH_MEMORY = {
    "as if trained": as_if_trained,
    "kelvin with memory": lambda seed: with_memory(random_controller(seed, **CONTROLLERS["kelvin"])),
    "microns with memory": lambda seed: with_memory(random_controller(seed, **CONTROLLERS["microns"])),
} | {f"only {part}": partial(with_only, part) for part in ("synapses", "feedback", "banks")}


def example(kind, seed):
    return WITH_MEMORY[kind](seed) if kind in WITH_MEMORY else random_controller(seed, **CONTROLLERS[kind])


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


@pytest.mark.parametrize("kind", ["plain", "deep", "kelvin", "microns", *WITH_MEMORY])
def test_float_gives_the_pilots_spikes_and_actions(kind, tmp_path):
    controller = example(kind, 0)
    records = replay(compiled(controller, "c", tmp_path), controller.recording.readings)
    assert 0.05 < records["spikes"].mean() < 0.6 and selftest(tmp_path) == 0
    np.testing.assert_array_equal(records["spikes"], controller.recording.spikes)
    np.testing.assert_allclose(records["actions"], controller.recording.actions, atol=1e-5)


@pytest.mark.parametrize("kind", [*CONTROLLERS, *WITH_MEMORY])
def test_fixed_matches_its_model_bit_for_bit_and_stays_near_float(kind, tmp_path):
    controller = example(kind, 1)
    recording, pilot = controller.recording, spikeloop.fixed_point(controller).start()
    rows = np.vstack([recording.readings, recording.readings * np.geomspace(1e-3, 1e30, 50)[:, None]])
    records = replay(compiled(controller, "c-fixed", tmp_path), rows)
    for row, record in zip(rows, records, strict=True):
        np.testing.assert_array_equal(record["actions"], pilot.step(row))
        np.testing.assert_array_equal(record["membranes"], np.hstack(pilot.membranes))
    assert (records["spikes"][:50] == recording.spikes).mean() > (0.99 if kind in WITH_MEMORY else 0.9)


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


def test_with_memory_the_core_saturates_too(tmp_path):
    controller = with_memory(random_controller(2))
    first, second = controller.network.hidden
    slow = replace(first.neurons, tau=np.full(9, 1e9), synapse_tau=np.full(9, 1e4))
    controller = with_network(controller, hidden=(replace(first, neurons=slow), second))
    pilot, rows = spikeloop.fixed_point(controller).start(), np.where(first.weight[:5, 0] > 0, -32768, 32767)
    records = replay(compiled(controller, "c-fixed", tmp_path, core=True), [rows] * 2500)
    for record in records:
        np.testing.assert_array_equal(record["actions"], pilot.step_core(rows))
    np.testing.assert_array_equal(records["membranes"][-1], np.hstack(pilot.membranes))
    assert records["membranes"][-2:, 0].tolist() == [-(2**52)] * 2 and not records["spikes"][:, 0].any()


def one_slow_neuron(weights, bias, readout):
    """It reads an error and a speed, both of typical size 1."""
    neurons = CubaLIF(np.array([300.0]), np.ones(1), "zero", np.array([300.0]))
    hidden = Layer(np.array(weights, float)[:, None], np.array([bias]), neurons)
    network = Network((Reading("error"), Reading("speed")), (hidden,), readout, (Action("push", "", -1, 1),))
    return replace(one_neuron(), network=network, recording=Recording.of(network, np.zeros((1, 2))))


@both_forms
@pytest.mark.parametrize(("weights", "reading"), [([100, 0.1], [1e-3, 0]), ([100, 0.1], [0, 0.1])])
def test_a_slow_neuron_counts_a_tiny_reading_and_a_tiny_weight(form, weights, reading, tmp_path):
    controller = one_slow_neuron(weights, 0.0, li_layer(np.ones((1, 1)), np.zeros(1), np.ones(1)))
    # First it sinks to some ten thousand thresholds below 0, from which it must return on time.
    rows = np.array([[-5, 0]] * 100 + [reading] * 7000)
    expected = np.flatnonzero(Recording.of(controller.network, rows).spikes)
    fired = np.flatnonzero(replay(compiled(controller, form, tmp_path), rows)["spikes"])
    assert len(expected) > 10 and fired[0] == pytest.approx(expected[0], abs=5)
    assert np.diff(fired)[-1] == pytest.approx(np.diff(expected)[-1], rel=0.02)


@both_forms
def test_a_slow_bank_winds_up_against_the_fast_one_and_leaks_away_as_in_the_pilot(form, tmp_path):
    readout = li_layer(np.array([[-2.0, 0.03]]), np.array([0.0, 1e-5]), np.array([5.0, 1000.0]))
    controller = one_slow_neuron([0, 0], 0.0, readout)
    switch = Layer(
        np.array([[2.0], [0]]), np.zeros(1), CubaLIF(*np.array([[0.1], [1]]), "zero", np.array([0.1]))
    )
    rows = np.array([[1.0, 0]] * 2000 + [[0, 0]] * 8000)
    controller = with_network(controller, rows[:9], hidden=(switch,))
    expected = Recording.of(controller.network, rows).actions
    assert expected[20] < -0.99 and expected[2000] > 0.99 and 0 < expected[-1] < 0.02
    np.testing.assert_allclose(
        replay(compiled(controller, form, tmp_path), rows)["actions"], expected, atol=4e-4
    )


def test_a_bank_of_zeros_and_an_action_with_no_gain_are_rounded():
    controller = with_memory(random_controller(0))
    readout, (one, two) = controller.network.readout, controller.network.actions
    readout = replace(readout, weight=readout.weight * [1, 1, 0, 0])
    controller = with_network(
        controller, readout=readout, actions=(replace(one, gain=9), replace(two, gain=0))
    )
    pilot, recording = spikeloop.fixed_point(controller).start(), controller.recording
    np.testing.assert_allclose([pilot.step(row) for row in recording.readings], recording.actions, atol=2e-3)


@pytest.mark.slow
@both_forms
def test_with_memory_the_selftest_passes_on_a_cortex_m4f(form, program, tmp_path):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    controller = as_if_trained(0)
    spikeloop.export(controller, form, tmp_path)
    for contraction in ("off", "fast"):
        assert cortex.run(tmp_path, tmp_path / "selftest.c", f"-ffp-contract={contraction}").returncode == 0
    steps, worst = cortex.instructions(
        controller.network, tmp_path, np.insert(controller.recording.readings, 0, np.nan, axis=0)
    )
    assert steps.max() < worst
    source = tmp_path / "controller.c"
    source.write_text(
        source.read_text().replace("= deflection(state, action)", "= 0 * deflection(state, action)")
    )
    assert cortex.run(tmp_path, tmp_path / "selftest.c").returncode in (1, 2)


@both_forms
@pytest.mark.parametrize("kind", ["plain", "as if trained"])
def test_a_bad_reading_changes_nothing_and_a_huge_one_spoils_nothing(form, kind, tmp_path):
    controller = example(kind, 3)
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


def test_the_selftest_goes_on_from_rest_when_a_slow_synapse_holds_a_membrane_at_its_threshold(tmp_path):
    controller = one_slow_neuron([1, 0], 0.0, li_layer(np.ones((1, 1)), np.zeros(1), np.ones(1)))
    pilot, rows = controller.start(), np.array([[1.0, 0]] * 9 + [[0.0, 0]] * 9)
    for row in rows[:10]:
        pilot.step(row)
    layer = with_threshold(controller.network.hidden[0], pilot.membranes[0][0] + 1e-9)
    spikeloop.export(with_network(controller, np.vstack([rows, rows[:5]]), hidden=(layer,)), "c", tmp_path)
    assert "#define STEPS 21\n" in (tmp_path / "selftest.c").read_text() and selftest(tmp_path) == 0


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


@pytest.mark.parametrize("kind", ["plain", "microns with memory"])
def test_two_link_into_one_c_plus_plus_program_with_no_mutable_data_or_library(
    kind, program, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, form, needs in (("left", "c", {"expf"}), ("Right_2", "c-fixed", set())):
        spikeloop.export(example(kind, 5), form, name, name=name)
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
