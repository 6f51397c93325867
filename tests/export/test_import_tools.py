"""Other tools' graphs give those tools' spikes, or are refused. `test_torch.py` runs the tools themselves."""

from pathlib import Path

import nir
import numpy as np
import pytest

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.controller import Recording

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


def test_snntorch_clamps_a_beta_above_one(tmp_path):
    affine, inputs = (
        nir.read(FAULTS / "snn_over1.nir").nodes["0"],
        np.load(FAULTS / "norse_subtract.npz")["x"],
    )
    beta, membrane, theirs = np.linspace(0.8, 1.02, 8).clip(0, 1), np.zeros(8), []
    for current in inputs @ affine.weight.T + affine.bias:
        membrane = beta * membrane * (membrane <= 1) + current
        theirs.append(membrane > 1)
    ours = spikes_of(FAULTS / "snn_over1.nir", inputs, tmp_path, tool="snnTorch", reset="zero")
    assert ours.any()
    np.testing.assert_array_equal(ours, theirs)


def test_each_layer_may_have_its_own_reset(tmp_path):
    def lif():
        return nir.LIF(tau=np.full(1, 0.002), r=np.full(1, 2.0), v_leak=np.zeros(1), v_threshold=np.ones(1))

    nir.write(path := tmp_path / "graph.nir", nir.NIRGraph.from_list(lif(), lif()))
    for resets in ("subtract, zero", ["subtract", 0]):
        layers = spikeloop.import_nir(path, reset=resets, **EULER).network.hidden
        assert [layer.reset for layer in layers] == ["subtract", "zero"]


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


@pytest.mark.parametrize(
    ("file", "stated", "cause"),
    [
        ("norse_v_leak", NORSE | {"reset": "zero"}, "'1' cannot be imported.*starts at 0.5"),
        ("snn_over1", {"tool": "snntorch", "reset": "subtract"}, "'1' cannot be imported.*a step late"),
        ("spyx_style", {"tool": "spyx"}, "'lif' cannot be imported.*fires in the step after"),
    ],
)
def test_what_our_neurons_cannot_do_is_refused_by_node(file, stated, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(FAULTS / f"{file}.nir", **stated)


def test_the_command_takes_what_its_refusal_asks_for(command):
    rest, ones = np.full(2, -0.065), np.ones(2)
    neurons = nir.LIF(tau=ones / 200, r=ones, v_leak=rest, v_threshold=rest + 0.015)
    nir.write("theirs.nir", nir.NIRGraph.from_list(nir.Linear(np.ones((2, 7))), neurons))
    status, _, err = command(line := "import theirs.nir --world drone --out mine")
    assert status == 2 and "--tool norse --dt SECONDS --reset" in err and not Path("mine").exists()
    assert command(f"{line} --tool norse --dt 0.001 --reset=-0.065")[0] == 0
    assert spikeloop.load("mine").network.hidden[0].threshold == pytest.approx(0.015)
