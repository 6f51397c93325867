"""Other tools' graphs give those tools' spikes, or are refused. `test_torch.py` runs the tools themselves."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import nir
import numpy as np
import pytest

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.controller import Recording
from spikeloop.core.rollout import at_rest, network_step

FAULTS = Path(__file__).parents[1] / "faults"
NORSE = {"tool": "norse", "dt": 0.001}
EULER = {"discretisation": "euler", "dt": 0.001}


def spikes_of(graph, inputs, folder, **stated):
    """As the saved controller gives them."""
    spikeloop.import_nir(graph, out=folder / "saved", **stated)
    return Recording.of(spikeloop.load(folder / "saved").network, inputs).spikes


@pytest.mark.parametrize("stated", [NORSE, EULER])
def test_norses_subtraction_gives_its_spikes(stated, tmp_path):
    theirs = np.load(FAULTS / "norse_subtract.npz")
    ours = spikes_of(FAULTS / "norse_subtract.nir", theirs["x"], tmp_path, reset="subtract", **stated)
    np.testing.assert_array_equal(ours, theirs["z"])


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_snntorch_clamps_beta_and_resets_a_step_late(reset, tmp_path):
    affine, inputs = (
        nir.read(FAULTS / "snn_over1.nir").nodes["0"],
        np.load(FAULTS / "norse_subtract.npz")["x"],
    )
    beta, membrane, theirs = np.linspace(0.8, 1.02, 8).clip(0, 1), np.zeros(8), []
    for current in inputs @ affine.weight.T + affine.bias:
        membrane = beta * membrane + current - (membrane > 1) * (beta * membrane if reset == "zero" else 1)
        theirs.append(membrane > 1)
    ours = spikes_of(FAULTS / "snn_over1.nir", inputs, tmp_path, tool="snnTorch", reset=reset)
    assert ours.any()
    np.testing.assert_array_equal(ours, theirs)


def test_each_layer_may_have_its_own_reset(tmp_path):
    def lif():
        return nir.LIF(tau=np.full(1, 0.002), r=np.full(1, 2.0), v_leak=np.zeros(1), v_threshold=np.ones(1))

    nir.write(path := tmp_path / "graph.nir", nir.NIRGraph.from_list(lif(), lif()))
    for resets in ("subtract, zero", ["subtract", 0]):
        layers = spikeloop.import_nir(path, reset=resets, **EULER).network.hidden
        assert [layer.neurons.reset for layer in layers] == ["subtract", "zero"]


@pytest.mark.parametrize(
    ("file", "stated", "cause"),
    [
        ("norse_subtract", {}, "--tool norse --dt SECONDS --reset zero.subtract, --tool snntorch --reset"),
        ("norse_subtract", EULER, "^--reset must be given"),
        ("norse_subtract", NORSE, "^--reset must be given.*For Norse"),
        ("norse_subtract", NORSE | {"reset": "zero", "dt": 1}, "overshoots.*times that of to_nir"),
        ("norse_subtract", NORSE | {"discretisation": "exact"}, "Norse takes Euler steps"),
        ("norse_subtract", {"tool": "spyx"}, "'1' is not as Spyx writes it"),
        ("norse_subtract", {"tool": "snntorch", "reset": "zero"}, "'1' is not as snnTorch writes it"),
        ("norse_v_leak", EULER | {"reset": "zero"}, "does not say where membranes start"),
        ("snn_over1", {"tool": "snntorch"}, "^--reset must be given.*subtract by default"),
        ("snn_over1", {"tool": "snntorch", "reset": 0.2}, "snnTorch has no such reset"),
        ("snn_over1", EULER | {"dt": 1e-4, "reset": "subtract"}, "Give --tool snntorch"),
        ("snn_over1", EULER | {"dt": 1e-4, "reset": "zero"}, "give --tool"),
        ("snn_over1", NORSE | {"reset": "zero"}, "'1' is not as Norse writes it"),
        ("spyx_style", EULER | {"dt": 1, "reset": "zero"}, "Give --tool spyx"),
        ("spyx_style", EULER | {"reset": "subtract"}, "Give --tool spyx"),
        ("spyx_style", {"tool": "spyx", "reset": "zero"}, "Spyx has no such reset"),
    ],
)
def test_a_missing_or_wrong_statement_is_named(file, stated, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(FAULTS / f"{file}.nir", **stated)


def test_norses_membranes_start_at_v_leak(tmp_path):
    theirs = np.load(FAULTS / "norse_v_leak.npz")
    ours = spikes_of(FAULTS / "norse_v_leak.nir", theirs["x"], tmp_path, reset="zero", **NORSE)
    np.testing.assert_array_equal(ours, theirs["z"])


def test_spyx_fires_and_subtracts_a_step_after_the_crossing(tmp_path):
    weight = nir.read(FAULTS / "spyx_style.nir").nodes["linear"].weight[0]
    inputs, membrane, theirs = np.random.default_rng(0).random((200, 1)), np.zeros(1), []
    for current in inputs * weight:
        theirs.append(membrane > 1)
        membrane = 0.9 * membrane + current - theirs[-1]
    ours = spikes_of(FAULTS / "spyx_style.nir", inputs, tmp_path, tool="spyx")
    assert ours.any()
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("file", "stated"),
    [
        ("norse_v_leak", NORSE | {"reset": "zero"}),
        ("snn_over1", {"tool": "snntorch", "reset": "subtract"}),
        ("spyx_style", {"tool": "spyx"}),
    ],
)
def test_another_tools_neurons_run_alike_in_jax_and_are_not_exported(file, stated, tmp_path):
    controller = spikeloop.import_nir(FAULTS / f"{file}.nir", **stated)
    network, recording = controller.network, controller.recording
    start, readings = at_rest(network, None).neurons, recording.readings
    _, activity = jax.lax.scan(partial(network_step, network), start, readings)
    np.testing.assert_array_equal(activity.outputs[0], recording.spikes)
    for target in ("c", "nir"):
        with pytest.raises(SpikeloopError, match="scored and reported on, but not exported"):
            spikeloop.export(controller, target, tmp_path / target)


@pytest.mark.parametrize(("reset", "delay"), [("zero", True), ("subtract", True), ("subtract", False)])
def test_snntorchs_recurrent_synapses_are_saved_and_run_alike_in_jax(reset, delay, tmp_path):
    random, ones = np.random.default_rng(0), np.ones(6)
    nodes = {
        "input": nir.Input(np.array([3])),
        "w": nir.Linear(random.normal(0.3, 0.5, (6, 3))),
        "n": nir.CubaLIF(2e-4 * ones, 5e-4 * ones, 5 * ones, 0 * ones, ones, w_in=2 * ones),
        "output": nir.Output(np.array([6])),
    }
    edges = [*pairwise(nodes), ("n", "back"), ("back", "n")]
    nodes["back"] = nir.Linear(random.normal(0, 0.5, (6, 6)))
    nir.write(path := tmp_path / "graph.nir", nir.NIRGraph(nodes, edges))
    ours = spikeloop.import_nir(path, tool="snntorch", reset=reset, reset_delay=delay, out=tmp_path / "saved")
    network, recording = spikeloop.load(tmp_path / "saved").network, ours.recording
    start = at_rest(network, None).neurons
    _, activity = jax.lax.scan(partial(network_step, network), start, recording.readings)
    assert 0.1 < recording.spikes.mean() < 0.9
    np.testing.assert_array_equal(activity.outputs[0], recording.spikes)


def test_the_command_takes_what_its_refusal_asks_for(command):
    rest, ones = np.full(2, -0.065), np.ones(2)
    neurons = nir.LIF(tau=ones / 200, r=ones, v_leak=rest, v_threshold=rest + 0.015)
    nir.write("theirs.nir", nir.NIRGraph.from_list(nir.Linear(np.ones((2, 7))), neurons))
    status, _, err = command(line := "import theirs.nir --world drone --out mine")
    assert status == 2 and "--tool norse --dt SECONDS --reset" in err and not Path("mine").exists()
    assert command(f"{line} --tool norse --dt 0.001 --reset=-0.065")[0] == 0
    assert spikeloop.load("mine").network.hidden[0].threshold == pytest.approx(0.015)
