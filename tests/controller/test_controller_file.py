import hashlib
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import PAPER_INPUT, PAPER_READOUT, one_neuron, random_controller, with_memory, with_ranges

import spikeloop
from spikeloop import SpikeloopError


@pytest.fixture
def path(tmp_path):
    spikeloop.save(one_neuron(), tmp_path / "controller.safetensors")
    return tmp_path / "controller.safetensors"


def rewrite(path, change):
    """Change a file and seal it again, by the manual's description of the checksum."""
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["spikeloop"])
    tensors = safetensors.numpy.load_file(path)
    del header["sha256"]
    change(header, tensors)
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    text = json.dumps([header, layout], sort_keys=True, separators=(",", ":"))
    data = b"".join(tensors[name].tobytes() for name in sorted(tensors))
    header["sha256"] = hashlib.sha256(text.encode() + data).hexdigest()
    safetensors.numpy.save_file(tensors, path, {"spikeloop": json.dumps(header)})


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_of_each_version_still_opens(version):
    controller = spikeloop.load(Path(__file__).parents[1] / "stored" / f"version-{version}.safetensors")
    pilot = controller.start()
    assert [pilot.step([x])[0] for x in PAPER_INPUT] == pytest.approx(np.tanh(PAPER_READOUT["subtract"]))
    assert (controller.dt, controller.origin.world) == (0.01, "paper")
    controller.self_test()


def test_a_stored_file_of_version_3_still_opens():
    """Its neuron starts at 1, and subtracts its threshold a step late."""
    pilot = spikeloop.load(Path(__file__).parents[1] / "stored" / "version-3.safetensors").start()
    assert [(pilot.step([x]), pilot.membranes[0][0])[1] for x in PAPER_INPUT[:3]] == pytest.approx(
        [0, 1.25, 0.375]
    )


def test_a_stored_file_with_memory_still_opens():
    """Its neuron's input is 2·x − the last action. Its current, its membrane and the fast bank keep a half.

    A spike adds 1 to the fast bank and 0.25 to the slow one, and the action is the tanh of their sum.
    """
    controller = spikeloop.load(Path(__file__).parents[1] / "stored" / "version-3-memory.safetensors")
    pilot = controller.start()
    assert [pilot.step([x])[0] for x in (0.5, 1, 0)] == pytest.approx(np.tanh([0, 1.25, 0.75]))
    assert pilot.states[0]["synapse"] == pytest.approx((1.25 - np.tanh(1.25)) / 2)
    controller.self_test()


def test_a_stored_file_with_a_guard_still_opens():
    """It is the neuron on paper, with limits of -1 and 1.25 and a safe value of -0.5."""
    controller = spikeloop.load(Path(__file__).parents[1] / "stored" / "version-4.safetensors")
    pilot = controller.start()
    assert [pilot.step([x])[0] for x in (-1e6, 1.25, 1e6)] == pytest.approx(np.tanh([0, 0, 1]))
    assert pilot.alarm_steps == 2 and controller.safe_actions.tolist() == [-0.5]
    controller.self_test()


def with_safe_value(controller):
    first, *rest = controller.network.actions
    return replace(controller, network=replace(controller.network, actions=(replace(first, safe=0), *rest)))


@pytest.mark.parametrize(
    ("change", "version"), [(replace, 2), (with_memory, 3), (with_ranges, 4), (with_safe_value, 4)]
)
def test_a_file_has_the_lowest_version_that_holds_it(change, version, path):
    spikeloop.save(change(random_controller(0)), path, overwrite=True)
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["spikeloop"])
    assert header["version"] == version
    assert ("safe" in header["contents"]["actions"][0]) == (change is with_safe_value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _, tensors: tensors.pop("ranges.steady"), "ranges.steady is missing"),
        (lambda _, tensors: tensors["ranges.limits"].__imul__(-1), "not a range within ranges.limits"),
        (lambda header, _: header["contents"]["actions"][0].update(safe=3), "safe value 3, which is outside"),
    ],
)
def test_a_sealed_file_with_an_unsound_guard_is_refused(change, cause, path):
    spikeloop.save(with_ranges(random_controller(0)), path, overwrite=True)
    rewrite(path, change)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.load(path)


@pytest.mark.parametrize("name", ["drone", "racer"])
def test_saving_what_was_loaded_gives_the_same_bytes(name, tmp_path):
    spikeloop.save(spikeloop.load(name), tmp_path / "copy")
    shipped = Path(spikeloop.__file__).parent / "shipped" / f"{name}.safetensors"
    assert (tmp_path / "copy").read_bytes() == shipped.read_bytes()
    spikeloop.load(tmp_path / "copy").self_test()


def with_readout(controller, **changes):
    network = controller.network
    return replace(controller, network=replace(network, readout=replace(network.readout, **changes)))


def test_a_transposed_view_is_saved_unscrambled(tmp_path):
    drone = spikeloop.load("drone")
    weight = drone.network.readout.weight
    spikeloop.save(with_readout(drone, weight=weight.T.copy().T), tmp_path / "copy")
    np.testing.assert_array_equal(spikeloop.load(tmp_path / "copy").network.readout.weight, weight)


def test_the_self_test_notices_a_changed_network():
    with pytest.raises(SpikeloopError, match="step 1"):
        with_readout(one_neuron(), weight=np.full((1, 1), 1.001)).self_test()


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(9, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(SpikeloopError, match="truncated"):
            spikeloop.load(path)


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_flipped_bit_is_refused(tmp_path_factory, place, bit):
    path = tmp_path_factory.getbasetemp() / "flipped"
    spikeloop.save(one_neuron(), path, overwrite=True)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    path.write_bytes(content)
    with pytest.raises(SpikeloopError):
        spikeloop.load(path)


def test_an_edited_constant_is_refused_as_altered(path):
    path.write_bytes(path.read_bytes().replace(b"0.01", b"0.02"))
    with pytest.raises(SpikeloopError, match=r"altered.*checksum"):
        spikeloop.load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"x,y\n1,2\n3,4\n", "not a spikeloop controller"),
        (pickle.dumps({"weights": [1.0] * 9}), "not a spikeloop controller"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "another program"),
    ],
    ids=["empty", "text", "pickle", "safetensors"],
)
def test_foreign_files_are_refused(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, _: header.update(version=5), r"newer spikeloop.*version 5"),
        (lambda header, _: header.update(format="checkpoint"), "a spikeloop checkpoint"),
        (lambda header, _: header["contents"].update(dt=0), "dt"),
        (lambda header, _: header["contents"].update(feedback=True), "hidden.0.weight has the shape"),
        (lambda _, tensors: tensors.pop("readout.bias"), "readout.bias is missing"),
        (lambda _, tensors: tensors.update({"readout.tau": np.ones(2)}), "readout.tau has the shape"),
        (lambda _, tensors: tensors.update({"readout.bias": np.full(1, np.nan)}), "not finite"),
    ],
)
def test_a_sealed_file_that_cannot_be_run_is_refused(path, change, cause):
    rewrite(path, change)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.load(path)


def test_saving_replaces_nothing_unasked_and_a_failure_leaves_no_trace(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(SpikeloopError, match="already exists"):
        spikeloop.save(one_neuron("subtract"), path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        spikeloop.save(one_neuron("subtract"), path, overwrite=True)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_named_like_a_shipped_controller_is_never_mistaken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spikeloop.save(one_neuron(), "drone/controller.safetensors")
    with pytest.raises(SpikeloopError, match=r"\./drone"):
        spikeloop.load("drone")
    assert spikeloop.load("./drone").origin.world == "paper"
