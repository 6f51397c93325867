"""The real Norse and snnTorch, by the lines in the manual and as writers of graphs. CI installs them."""

import os
import re
from dataclasses import replace
from importlib import import_module
from itertools import pairwise, product
from pathlib import Path

import nir
import numpy as np
import pytest
from firmware.cortex import readings_in_flight
from scipy.special import expit
from toys import random_controller, with_memory, with_recurrence

import spikeloop
from spikeloop.controller import Recording
from spikeloop.evaluation.external import score_outside
from spikeloop.worlds import Drone

pytestmark = pytest.mark.slow
MANUAL = (Path(__file__).parents[2] / "docs" / "nir.md").read_text(encoding="utf-8")
BRAILLE = Path(__file__).parents[3] / "shared" / "data" / "nir" / "braille_noDelay_bias_zero.nir"


def installed(name):
    return (import_module if os.environ.get("SPIKELOOP_ALL_TESTS") else pytest.importorskip)(name)


@pytest.fixture(params=["norse", "snntorch"])
def opened(request, tmp_path, monkeypatch):
    """Runs the manual's lines on a controller, and gives its `step` with the spikes added."""
    tool = request.param
    installed(tool)
    monkeypatch.chdir(tmp_path)
    (code,) = (
        each for each in re.findall(r"^```py\n(.*?)^```", MANUAL, re.S | re.M) if f"nir-{tool}" in each
    )

    def open_controller(controller):
        spikeloop.export(controller, f"nir-{tool}", "drone.nir")
        exec(code, names := {})
        torch, kinds = names["torch"], ("LIFBoxCell", "Leaky", "Synaptic")
        torch.set_num_threads(1)
        spikes = recorded(each for each in names["network"].modules() if type(each).__name__ in kinds)

        def step(readings):
            spikes.clear()
            with torch.no_grad():
                output = names["step"](torch.tensor(readings, dtype=torch.float32)).numpy()
            low, high, gain, offset = controller.network.action_map
            return low + (high - low) * expit(gain * output + offset), np.hstack(spikes)

        return step

    return open_controller


def assert_as_ours(step, ours):
    actions, spikes = map(np.vstack, zip(*(step(row[None]) for row in ours.readings), strict=True))
    assert spikes.any()
    np.testing.assert_array_equal(spikes, ours.spikes)
    np.testing.assert_allclose(actions, ours.actions, atol=1e-4)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("world", ["drone", "racer"])
def test_they_give_our_spikes_and_actions(world, memory, recurrent, opened):
    controller = spikeloop.load(world)
    readings = readings_in_flight(controller)[1:301]
    controller = with_memory(controller) if memory else controller
    controller = with_recurrence(controller) if recurrent else controller
    assert_as_ours(opened(controller), Recording.of(controller.network, readings))


@pytest.mark.parametrize("recurrent", [False, True])
def test_they_run_a_memory_of_any_length_for_a_batch(recurrent, opened):
    controller = with_memory(random_controller(0, (5, 32, 32, 2), resets=("zero", "zero"), scale=3.0))
    controller = with_recurrence(controller) if recurrent else controller
    taus = np.geomspace(0.1, 500, 32)
    hidden = tuple(
        replace(layer, neurons=replace(layer.neurons, tau=taus, synapse_tau=np.roll(taus, 11)))
        for layer in controller.network.hidden
    )
    network = replace(controller.network, hidden=hidden)
    step = opened(replace(controller, network=network))

    def last_of_two(row):
        return [each[1:] for each in step(np.vstack([-row, row]))]

    assert_as_ours(last_of_two, Recording.of(network, np.tile(controller.recording.readings, (6, 1))))


def with_mild_memory(controller):
    """So little that the drone, which trained with none, still flies."""
    network = with_memory(controller).network
    first, second = (
        replace(layer, neurons=replace(layer.neurons, synapse_tau=np.full(layer.size, 0.3)))
        for layer in network.hidden
    )
    first.weight[-2:] *= 0.2
    network.readout.weight[:, 2:] *= 0.005
    return replace(controller, network=replace(network, hidden=(first, second)))


@pytest.mark.parametrize("memory", [False, True])
def test_they_fly_the_drone(memory, opened):
    drone = with_mild_memory(spikeloop.load("drone")) if memory else spikeloop.load("drone")
    step = opened(drone)

    def steer(readings):
        actions, spikes = step(readings)
        return actions, spikes.sum(axis=1)

    score = score_outside(Drone(), replace(Drone().trials()[0], episodes=128), drone.network, steer)
    ours = spikeloop.evaluate(drone, "standard", episodes=128)["standard"]
    assert score["arrived"] == 1 and score["median_time_s"] == pytest.approx(ours["median_time_s"], rel=0.03)


def generated(torch, seed, neurons):
    """One to three layers of `neurons(size)`, each after a Linear, and inputs for them."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    sizes, modules = [3, *torch.randint(4, 12, (1 + seed % 3,)).tolist()], []
    for inputs, size in pairwise(sizes):
        linear = torch.nn.Linear(inputs, size, bias=seed != 1)
        torch.nn.init.normal_(linear.weight, 0.4, 1.5)
        modules += [linear, neurons(size)]
    return modules, torch.rand(200, 3) * 2 - 0.3


def recorded(cells):
    """A list to which each cell adds its spikes in each step."""
    fired = []

    def keep(cell, given, output):
        fired.append((output[0] if isinstance(output, tuple) else output).detach().numpy())

    for cell in cells:
        cell.register_forward_hook(keep)
    return fired


def assert_same_spikes(graph, folder, inputs, spikes, **stated):
    nir.write(folder / "graph.nir", graph)
    controller = spikeloop.import_nir(folder / "graph.nir", **stated)
    assert 0.02 < np.mean(spikes) < 0.9
    np.testing.assert_array_equal(Recording.of(controller.network, inputs.numpy()).spikes, spikes)
    return controller


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("reset", "v_leak"),
    [("zero", 0.0), ("subtract", 0.0), (-0.3, -0.3), ("zero", 0.2), ("subtract", -0.2), (0.1, 0.0)],
)
def test_what_norse_writes_gives_its_spikes_and_readout(reset, v_leak, seed, tmp_path):
    torch, norse, rules = map(installed, ("torch", "norse.torch", "norse.torch.functional.reset"))
    dt, export_dt = [(0.001, 1), (0.002, 0.001)][seed % 2]

    def neurons(size):
        parameters = norse.LIFBoxParameters(
            tau_mem_inv=50 + 400 * torch.rand(size),
            v_leak=torch.full((size,), v_leak),
            v_th=0.3 + torch.rand(size),
            v_reset=torch.tensor(0.0 if isinstance(reset, str) else reset),
            reset_method=rules.reset_subtract if reset == "subtract" else rules.reset_value,
        )
        return norse.LIFBoxCell(parameters, dt=dt)

    modules, inputs = generated(torch, seed, neurons)
    readout = norse.LIBoxCell(
        norse.LIBoxParameters(50 + 400 * torch.rand(2), torch.full((2,), v_leak)), dt=dt
    )
    network = norse.SequentialState(*modules, torch.nn.Linear(modules[-2].out_features, 2), readout)
    graph, fired, state = norse.to_nir(network, inputs[:1], dt=export_dt), recorded(modules[1::2]), None
    for row in inputs:
        output, state = network(row, state)
    spikes, stated = np.hstack(fired).reshape(len(inputs), -1), {"dt": dt * export_dt, "reset": reset}
    pilot = assert_same_spikes(graph, tmp_path, inputs, spikes, tool="norse", **stated).start()
    for row in inputs:
        pilot.step(row.numpy())
    np.testing.assert_allclose(pilot.membranes[-1], output.detach(), atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rest", [0.0, -0.3])
def test_norses_current_based_cells_give_their_spikes(rest, seed, tmp_path):
    torch, norse = map(installed, ("torch", "norse.torch"))

    def neurons(size):
        rates, rests = 50 + 400 * torch.rand(2, size), torch.full((size,), rest)
        return norse.LIFCell(norse.LIFParameters(*rates, rests, 0.3 + torch.rand(size), torch.tensor(rest)))

    modules, inputs = generated(torch, seed, neurons)
    network, state = norse.SequentialState(*modules), None
    graph, fired = norse.to_nir(network, inputs[:1], dt=1), recorded(modules[1::2])
    for row in inputs:
        _, state = network(row, state)
    spikes = np.hstack(fired).reshape(len(inputs), -1)
    assert_same_spikes(graph, tmp_path, inputs, spikes, tool="norse", dt=0.001, reset=rest)


@pytest.mark.filterwarnings("ignore:divide by zero")  # That is how it writes a beta of 1.
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("kind", "reset", "delay", "leaky"),
    [
        *product(["Leaky", "Synaptic", "RLeaky"], ["zero", "subtract"], [True, False], [True]),
        # An RSynaptic always delays its reset, as the test of the Braille graph shows.
        *product(["RSynaptic"], ["zero", "subtract"], [True], [True]),
        *product(["Leaky", "RSynaptic"], ["subtract"], [True], [False]),
    ],
)
def test_what_snntorch_writes_gives_its_spikes(kind, reset, delay, leaky, seed, tmp_path):
    torch, snntorch, export = map(installed, ("torch", "snntorch", "snntorch.export_nir"))

    def neurons(size):
        beta = (
            torch.cat([torch.tensor([1.0, 1.1, -0.1]), torch.rand(size - 3)]) if leaky else torch.ones(size)
        )
        options = {"beta": beta, "threshold": 2 + 4 * torch.rand(size), "init_hidden": True}
        if "Synaptic" in kind:
            options["alpha"] = 0.8 * torch.rand(size) - 0.1
        if kind.startswith("R"):
            one_to_one = {"all_to_all": False, "V": torch.randn(size)}
            options |= one_to_one if seed == 2 else {"linear_features": size}
        return getattr(snntorch, kind)(**options, reset_mechanism=reset, reset_delay=delay)

    modules, inputs = generated(torch, seed, neurons)
    network = torch.nn.Sequential(*modules)
    graph, fired = export.export_to_nir(network, inputs[0]), recorded(modules[1::2])
    for cell in modules[1::2]:
        cell.reset_mem()
    for row in inputs:
        network(row)
    spikes = np.hstack(fired).reshape(len(inputs), -1)
    # A graph of Leaky neurons needs no flag for the default.
    stated = {} if kind == "Leaky" and delay else {"reset_delay": delay}
    assert_same_spikes(graph, tmp_path, inputs, spikes, tool="snntorch", reset=reset, **stated)


FINGERTIP = """
import jax.numpy as jnp
from spikeloop import Action, Reading, World

class Fingertip(World):
    name, dt = "fingertip", 0.005
    readings = (Reading("taxels", count=12),)
    actions = tuple(Action(letter, "", 0.0, 1.0) for letter in "_aeiouy")

    def reset(self, key):
        return jnp.zeros(12)

    def observe(self, state):
        return {"taxels": state}

    def step(self, state, action, disturbance):
        return state + self.dt * action.sum()

    def cost(self, state, action):
        return {"pressure": state @ state}
"""


@pytest.mark.skipif(not BRAILLE.exists(), reason="needs the NIR paper's files in ../shared/data")
@pytest.mark.parametrize("delay", ["false", "true,false"])
def test_the_papers_braille_graph_gives_snntorchs_spikes(delay, command):
    torch, snntorch = map(installed, ("torch", "snntorch"))
    nodes, options = nir.read(BRAILLE).nodes, {"reset_mechanism": "zero", "reset_delay": False}

    def affine(name):
        weight, bias = torch.tensor(nodes[name].weight), torch.tensor(nodes[name].bias)
        return lambda signal: torch.nn.functional.linear(signal, weight, bias)

    # The constants are those of the paper's parameters_noDelay_bias_ref_zero.json. Its RSynaptic reset at
    # once, as only a Synaptic still does in snnTorch 1.0.
    synaptic, readout = snntorch.Synaptic(0.55, 0.9, **options), snntorch.Synaptic(0.5, 0.55, **options)
    recurrent = snntorch.RSynaptic(0.55, 0.9, linear_features=38, **options)
    recurrent.recurrent.forward = affine("lif1.w_rec")
    Path("fingertip.py").write_text(FINGERTIP)
    Path("braille.nir").symlink_to(BRAILLE)
    flags = f"--tool snntorch --reset zero --reset-delay {delay}"
    assert command(f"import braille.nir --world fingertip.py --out braille {flags}")[0] == 0
    pilot, state, outputs = spikeloop.load("braille").start(), [torch.zeros(38)] * 3, 0
    random = np.random.default_rng(0)
    for row in random.random((2000, 12)) < np.repeat(random.uniform(0, 0.2, (40, 12)), 50, axis=0):
        current = affine("fc1")(torch.tensor(row).float())
        if delay == "false":
            state = synaptic(current + affine("lif1.w_rec")(state[0]))
        else:
            state = recurrent(current, *state)
        output = readout(affine("fc2")(state[0]))[0]
        pilot.step(row)
        np.testing.assert_array_equal(np.hstack(pilot.spikes), torch.cat([state[0], output]))
        np.testing.assert_array_equal(pilot.membranes[-1], output)
        outputs += output
    assert (outputs > 20).all()
