"""NIR graphs, ours and other tools', as controllers."""

import json
from collections import defaultdict
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import h5py
import jax
import nir
import numpy as np
import pytest
from toys import (
    PAPER_INPUT,
    PAPER_READOUT,
    Log,
    Slider,
    lif_layer,
    proportional_controller,
    random_controller,
    with_memory,
    with_recurrence,
)

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.controller import Recording

FORMATS = ["nir", "nir-norse", "nir-snntorch"]
PAPER = Path(__file__).parents[3] / "shared" / "data" / "nir"
needs_the_paper = pytest.mark.skipif(
    not PAPER.is_dir(), reason="needs the NIR paper's files in ../shared/data"
)
EULER = {"discretisation": "euler", "dt": 0.001, "reset": "zero"}
NORSE, SNNTORCH = {"tool": "norse", "dt": 0.001, "reset": "zero"}, {"tool": "snntorch", "reset": "zero"}
BACK = {"back to n": nir.Linear(np.ones((1, 1)))}


def lif(size, **changes):
    fields = {"tau": 0.005, "r": 4.0, "v_leak": 0.0, "v_threshold": 1.0, "v_reset": 0.0} | changes
    return nir.LIF(**{name: np.full(size, value) for name, value in fields.items()})


def cuba(size, **changes):
    fields = {"tau_syn": 0.003, "tau_mem": 0.005, "r": 4.0, "v_leak": 0.0, "v_threshold": 1.0, "w_in": 1.5}
    return nir.CubaLIF(**{name: np.full(size, value) for name, value in (fields | changes).items()})


def li(size):
    return nir.LI(np.full(size, 0.004), np.full(size, 2.0), np.full(size, -0.1))


def graph_of(inputs, nodes, extra_edges=(), outputs=1):
    """A chain. A node that is named `back to n` makes a cycle with the node `n`."""
    nodes = {"in": nir.Input(np.array([inputs])), **nodes, "out": nir.Output(np.array([outputs]))}
    cycles = {name: name.removeprefix("back to ") for name in nodes if name.startswith("back to ")}
    edges = [*pairwise(name for name in nodes if name not in cycles), *extra_edges]
    edges += [*cycles.items(), *(edge[::-1] for edge in cycles.items())]
    return nir.NIRGraph(nodes, edges[::-1], type_check=False)


def written(path, *graph):
    nir.write(path, graph_of(*graph))
    return path


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("world", ["drone", "quadrotor"])
def test_our_own_files_come_back_number_for_number(world, target, tmp_path):
    spikeloop.export(world, target, tmp_path / "graph.nir")
    ours, again = spikeloop.load(world), spikeloop.import_nir(tmp_path / "graph.nir", world)
    assert again.origin.built_in and again.network.readings == ours.network.readings
    np.testing.assert_equal(*([asdict(layer) for layer in each.network.layers] for each in (again, ours)))


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("target", FORMATS)
def test_a_controller_with_memory_comes_back_number_for_number(target, recurrent, tmp_path):
    ours = with_memory(spikeloop.load("drone"))
    ours = with_recurrence(ours) if recurrent else ours
    layers = [
        replace(layer, neurons=replace(layer.neurons, tau=np.geomspace(0.1, 500, layer.size)))
        for layer in ours.network.hidden
    ]
    trained = jax.tree.map(np.float32, replace(ours.network, hidden=tuple(layers)))
    spikeloop.export(replace(ours, network=trained), target, tmp_path / "graph.nir")
    again = spikeloop.import_nir(tmp_path / "graph.nir", "drone").network
    assert again.feedback and again.readings == trained.readings
    np.testing.assert_equal(*([asdict(layer) for layer in each.layers] for each in (again, trained)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda graph: graph.metadata.clear(), "does not say how it is stepped"),
        (lambda graph: graph.metadata.pop("feedback_names"), "9 inputs.*7 readings"),
        (lambda graph: graph.metadata.update(feedback_names=["one"]), "feedback_names for each action"),
        (lambda graph: graph.nodes["cuba_1"].v_leak.fill(0.1), "'cuba_1' has a v_leak"),
        (lambda graph: graph.nodes["cuba_1"].tau_syn.fill(-1), "'cuba_1' has a tau_syn that is not positive"),
    ],
)
def test_memory_is_imported_only_as_we_write_it(change, cause, tmp_path):
    spikeloop.export(with_memory(spikeloop.load("drone")), "nir", path := tmp_path / "graph.nir")
    change(graph := nir.read(path))
    nir.write(path, graph)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(path, "drone")


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("target", FORMATS)
def test_neurons_that_all_differ_come_back_with_the_same_spikes(target, memory, recurrent, tmp_path):
    controller = random_controller(0, resets=("zero", "zero"), scale=3.0)
    controller = with_memory(controller) if memory else controller
    controller = with_recurrence(controller) if recurrent else controller
    spikeloop.export(controller, target, tmp_path / "graph.nir")
    again = Recording.of(spikeloop.import_nir(tmp_path / "graph.nir").network, controller.recording.readings)
    assert again.spikes.any() and again.first_difference(controller.recording) is None


def test_a_file_from_the_first_release_comes_back():
    pilot = spikeloop.import_nir(Path(__file__).parents[1] / "stored" / "release-0.1.nir").start()
    assert [pilot.step([x])[0] for x in PAPER_INPUT] == pytest.approx(np.tanh(PAPER_READOUT["zero"]))


def test_an_export_that_does_not_read_back_is_not_written(tmp_path, monkeypatch):
    write = nir.write

    def lossy(file, graph):
        graph.nodes["lif_0"].tau *= 2
        write(file, graph)

    monkeypatch.setattr(nir, "write", lossy)
    with pytest.raises(SpikeloopError, match="Read back, the graph departs"):
        spikeloop.export("drone", "nir", tmp_path / "graph.nir")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize("method", ["euler", "exact"])
@pytest.mark.parametrize("ending", ["LIF", "Affine", "LI", "back to LI", "CubaLIF", "back to CubaLIF"])
def test_a_foreign_chain_follows_nirs_equations(method, reset, ending, tmp_path):
    random = np.random.default_rng(0)
    nodes = {
        "bare": lif(3, v_leak=0.3, v_threshold=[0.0, 0.5, 1.0]),
        "a": nir.Affine(random.normal(size=(4, 3)), random.normal(size=4)),
        "b": nir.Linear(random.normal(size=(6, 4))),
        "back to LIF": nir.Affine(random.normal(size=(6, 6)), random.normal(size=6)),
        "LIF": lif(6, tau=random.uniform(0.001, 0.01, 6)),
        "Affine": nir.Affine(random.normal(size=(2, 6)), random.normal(size=2)),
        "LI": li(2),
        "back to LI": nir.Linear(random.normal(0, 0.2, (2, 2))),
        "c": nir.Affine(random.normal(size=(5, 2)), random.normal(size=5)),
        "CubaLIF": cuba(5, tau_syn=random.uniform(0.001, 0.01, 5)),
        "back to CubaLIF": nir.Linear(random.normal(size=(5, 5))),
    }
    nodes = dict(list(nodes.items())[: list(nodes).index(ending) + 1])
    stated = {"discretisation": method, "dt": 0.001, "reset": reset, "initial_membrane": "zero"}
    controller = spikeloop.import_nir(written(tmp_path / "g.nir", 3, nodes), **stated, synapse_first=True)
    pilot, held, fired = controller.start(), defaultdict(float), defaultdict(int)

    def approach(key, goal, tau):
        held[key] += (0.001 / tau if method == "euler" else 1 - np.exp(-0.001 / tau)) * (goal - held[key])
        return held[key].copy()

    def weighted(node, signal):
        return node.weight @ signal + getattr(node, "bias", 0)

    for signal in random.normal(size=(100, 3)):
        pilot.step(signal)
        for name, node in nodes.items():
            if isinstance(node, nir.Affine | nir.Linear):
                signal = signal if name.startswith("back to") else weighted(node, signal)
                continue
            if cycle := nodes.get(f"back to {name}"):
                signal = signal + weighted(cycle, held[name, "output"] + 0 * signal)
            if isinstance(node, nir.CubaLIF):
                signal = approach((name, "synapse"), node.w_in * signal, node.tau_syn)
            tau = node.tau_mem if isinstance(node, nir.CubaLIF) else node.tau
            signal = approach(name, node.v_leak + node.r * signal, tau)
            if not isinstance(node, nir.LI):
                signal = signal > node.v_threshold
                held[name] -= signal * (held[name] if reset == "zero" else node.v_threshold)
                fired[name] += signal.sum()
            held[name, "output"] = signal
        np.testing.assert_allclose(pilot.membranes[-1], signal, atol=1e-9)
    assert all(30 < count < 500 for count in fired.values())


def test_a_nested_graph_runs_as_its_nodes_would_in_its_place(tmp_path):
    random = np.random.default_rng(0)
    first = {"w": nir.Linear(random.normal(1, 1, (4, 2)))}
    rest = {"n": lif(4), "back to n": nir.Affine(random.normal(size=(4, 4)), random.normal(size=4))}
    nested = first | {"outer": graph_of(4, {"inner": graph_of(4, rest, outputs=4)}, outputs=4)}
    flat, again = (
        spikeloop.import_nir(written(tmp_path / "g.nir", 2, nodes), **EULER).recording
        for nodes in (first | rest, nested)
    )
    assert flat.spikes.any() and flat.first_difference(again) is None


@needs_the_paper
def test_the_papers_neuron_fires_on_its_steps():
    current, voltage, _ = np.loadtxt(PAPER / "lif_norse.csv", delimiter=",").T
    pilot = spikeloop.import_nir(PAPER / "lif_norse.nir", tool="norse", dt=1e-4, reset="zero").start()
    steps = [(pilot.step([each]), pilot.membranes[0][0], pilot.spikes[0][0])[1:] for each in current]
    membranes, spikes = np.transpose(steps)
    assert np.flatnonzero(spikes).tolist() == [460, 510, 710, 760]
    np.testing.assert_allclose(membranes, voltage, atol=1e-6)


@needs_the_paper
@pytest.mark.parametrize(
    ("file", "stated", "cause"),
    [
        ("cnn_sinabs", {}, r"'0' \(Conv2d"),
        ("braille_noDelay_bias_zero", {}, "Name the tool"),
        ("braille_noDelay_bias_zero", SNNTORCH, "(?s)'lif1.lif'.*false, as the NIR paper's Braille"),
        ("braille_noDelay_bias_zero", EULER | {"dt": 1e-4, "synapse_first": True}, "Give --tool snntorch"),
    ],
)
def test_the_papers_other_graphs_are_not_guessed_at(file, stated, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(PAPER / f"{file}.nir", **stated)


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "cause"),
    [
        ({"n": lif(1)}, [], {}, "--discretisation euler or exact"),
        ({"n": lif(1)}, [], {"discretisation": "euler"}, "^--dt and --reset must be given"),
        ({"n": lif(1)}, [], EULER | {"reset": None}, "^--reset must be given"),
        ({"n": lif(1)}, [], EULER | {"reset": "none"}, "with the reset 'none'"),
        ({"n": lif(1)}, [], EULER | {"reset": np.inf}, "with the reset 'inf'"),
        ({"n": lif(1)}, [], EULER | {"reset": "zero,zero"}, "each of the 1 spiking nodes, not 2"),
        ({"n": lif(1, v_leak=0.1)}, [], EULER, "'n' has a v_leak.*--initial-membrane zero or v_leak"),
        ({"n": lif(1), "m": li(1)}, [], EULER, "'m' has a v_leak"),
        ({"n": lif(1)}, [], EULER | {"initial_membrane": "rest"}, "Unknown initial membrane"),
        ({"n": lif(1)}, [], {"tool": "lava"}, "Unknown tool 'lava'.*Or give --discretisation"),
        ({"n": lif(1)}, [], {"tool": "Rockpool"}, "Rockpool may fire several spikes"),
        ({"n": lif(1)}, [], {"tool": "sinabs"}, "sinabs may fire several spikes"),
        ({"LIF": lif(1, tau=2.0, r=0.5)}, [], {"tool": "spyx"}, "Spyx 0.1.*transposed"),
        (
            {"n": lif(1, r=50.0, v_threshold=-1.0)},
            [],
            {"tool": "snntorch", "reset": "zero"},
            "'n' has a negative",
        ),
        ({"n": lif(1)}, [], EULER | {"discretisation": "rk4"}, "Unknown discretisation"),
        ({"n": lif(1)}, [], EULER | {"dt": 0.01}, "'n' has a tau of 0.005 s.*overshoots"),
        ({"n": lif(1)}, [], EULER | {"world": "drone"}, "1 inputs.*7 readings"),
        ({"n": lif(1)}, [("n", "n")], EULER, "loops at the node 'n'"),
        ({"n": lif(1, v_reset=0.2)}, [], EULER, "'n' has a v_reset.*Give --reset=0.2"),
        ({"n": lif(1, r=np.nan)}, [], EULER, "'n' has a r that is not a finite"),
        ({"n": cuba(1)}, [], EULER, "'n' has a synapse.*--synapse-first"),
        ({"n": cuba(1, v_leak=0.1)}, [], EULER | {"synapse_first": True}, "'n' has a v_leak other than"),
        ({"n": cuba(1, r=1.0)}, [], NORSE, "'n' is not as Norse writes it, with w_in = 1"),
        ({"n": cuba(1, r=1.0)}, [], NORSE | {"reset": "subtract"}, "'n' is a LIFCell"),
        ({"n": cuba(1)}, [], {"tool": "spyx"}, "'n' has a synapse or a cycle.*Spyx"),
        ({"n": cuba(1)}, [], SNNTORCH, "(?s)'n' gives other spikes.*Give --reset-delay"),
        ({"n": lif(1), **BACK}, [], SNNTORCH, "(?s)'n' gives other spikes.*Give --reset-delay"),
        ({"n": lif(1)}, [], SNNTORCH | {"reset_delay": "late"}, "Unknown reset delay"),
        ({"n": lif(1)}, [], EULER | {"reset_delay": False}, "goes with --tool snntorch"),
        (
            {"n": cuba(1, r=50.0, tau_syn=np.inf, w_in=np.inf)},
            [],
            SNNTORCH | {"reset_delay": True},
            "'n' has a synapse that does not leak",
        ),
        ({"n": lif(1), "back to n": nir.Linear(np.ones((2, 1)))}, [], EULER, "gives 2 values back to 1"),
        ({"n": lif(1), "back to n": nir.Affine(np.ones((1, 1)), np.ones(1))}, [], NORSE, "first step"),
        ({"n": lif(1), "m": lif(1), **BACK}, [("back to n", "m")], EULER, "branches or loops"),
        ({"n": lif(1), "m": lif(1)}, [("m", "n")], EULER, "branches or loops"),
        ({"part": graph_of(1, {"late": nir.Delay(np.ones(1))})}, [], EULER, r"'part.late' \(Delay\)"),
        (
            {"w": nir.Linear(np.ones((1, 2))), "n": lif(1)},
            [],
            EULER,
            r"'w' has weights of the shape \(1, 2\)",
        ),
        ({"late": nir.Delay(np.ones(1)), "n": lif(1)}, [], EULER, r"'late' \(Delay\)"),
        ({"n": li(1)}, [], EULER | {"initial_membrane": "zero"}, "no LIF"),
    ],
)
def test_nothing_is_guessed_or_substituted(nodes, edges, options, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(written(tmp_path / "g.nir", 1, nodes, edges), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("drone.nir --world quadrotor --out new", "is for 'drone'"),
        ("drone.nir --world drone --out new --discretisation euler", "states its own"),
        ("drone.nir --world drone --out new --reset subtract", "states its own"),
        ("drone.nir --world drone --out new --reset-delay true", "states its own"),
        ("drone.nir --world drone --out new --tool norse", "states its own"),
        ("drone.nir --world drone --out drone.nir --overwrite", "names a graph"),
        ("cut.nir --world drone --out new", "cannot be read as a NIR graph"),
        ("huge.nir --world drone --out new", "more than the limit"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(command, line, cause):
    spikeloop.export("drone", "nir", "drone.nir")
    Path("cut.nir").write_bytes(Path("drone.nir").read_bytes()[:5000])
    with h5py.File("huge.nir", "w") as file:
        file.create_dataset("node/weight", (10**6, 10**6), float, chunks=True)
    status, _, err = command(f"import {line}")
    assert status == 2 and cause in err and not Path("new").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dt": "10ms"}, "altered. dt"),
        ({"discretisation": "rk4"}, "altered: its discretisation"),
        ({"action_low": np.zeros(3)}, "actions differ in length"),
        ({"action_units": ["kN", "kN"]}, "differs from this world in its action_units"),
    ],
)
def test_our_metadata_must_be_whole_and_fit_the_world(changes, cause, tmp_path):
    spikeloop.export("drone", "nir", path := tmp_path / "graph.nir")
    graph = nir.read(path)
    graph.metadata |= changes
    nir.write(path, graph)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.import_nir(path, "drone")


def test_a_graph_never_replaces_a_controller(command):
    spikeloop.save(spikeloop.load("drone"), "mine")
    assert command("export mine --to nir --out mine --overwrite")[0] == 2
    spikeloop.load("mine")


def test_an_imported_controller_is_scored_played_and_exported(command):
    for line in (
        "export drone --to nir-norse --out graph.nir",
        "import graph.nir --world drone --out mine",
        "play mine --out page.html",
        "export mine --to c --out c",
    ):
        assert command(line)[0] == 0
    scores = json.loads(command("eval mine --trial upside-down --json")[1])["trials"]
    assert scores["upside-down"] == spikeloop.load("drone").origin.scores["upside-down"]


@pytest.mark.slow
def test_training_starts_from_the_very_same_network_and_improves_it(tmp_path):
    controller = proportional_controller(Slider(), 0.3)
    (ladder,), units = controller.network.hidden, np.linspace(0.5, 2, 200)
    uneven = lif_layer(ladder.weight * units, ladder.bias * units, np.linspace(1e-3, 0.2, 200), units, "zero")
    network = replace(controller.network, hidden=(uneven,))
    start = replace(controller, network=network)
    before = spikeloop.evaluate(start, world=Slider())["cost"]["spikes_per_step"]
    options = {
        "start_from": start,
        "watcher": Log(),
        "scales": {"position": 0.4},
        "centres": {"position": 0.1},
    }
    kept = spikeloop.train(Slider(), updates=1, learning_rate=1e-12, **options)
    assert kept.scores["cost"]["spikes_per_step"] == pytest.approx(before, rel=1e-4)
    np.testing.assert_array_equal(kept.controller.network.hidden[0].tau, network.hidden[0].tau)
    better = spikeloop.train(Slider(), learning_rate=0.002, out=tmp_path, **options)
    assert better.scores["cost"].penalty < 0.75 * kept.scores["cost"].penalty

    task = {"action_delay": 0.1, "action_lag": 0.1, "weights": {"effort": 3, "offset": 2}}
    late = replace(start, origin=replace(start.origin, recipe=task))
    again = spikeloop.train(
        Slider(), start_from=late, updates=1, action_lag=0, weights={"offset": 5}, watcher=Log()
    )
    recipe = again.controller.origin.recipe
    assert [recipe[name] for name in task] == [0.1, 0, {"effort": 3, "offset": 5}]

    with pytest.raises(SpikeloopError, match="which it starts from"):
        spikeloop.train(Slider(), start_from=tmp_path, out=tmp_path, overwrite=True)
    with pytest.raises(SpikeloopError, match="sets hidden"):
        spikeloop.train(Slider(), start_from=start, hidden=(8,))
