"""Every kind of layer in C, alone and mixed, held to JAX and to the pilot."""

import math
import re
import subprocess
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from firmware import cortex
from firmware.host import STRICT, Compiled, build

import spikeloop
from spikeloop import Action, Controller, Reading, SpikeloopError
from spikeloop.controller import Network, Origin, Recording
from spikeloop.controller.neurons import encoders
from spikeloop.controller.neurons.alif import ALIF
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF
from spikeloop.controller.neurons.own import Own
from spikeloop.controller.neurons.rectifier import Rectifier
from spikeloop.core.rollout import at_rest, network_step
from spikeloop.training.layer_plans import Stacker

pytestmark = pytest.mark.filterwarnings("ignore:This form was NOT scored")

STEPS = 60
ACTIONS = (Action("push", "N", -1, 2, offset=0.3), Action("turn", "", 0, 1, gain=-0.5))
PLAIN = (Reading("way", "m", 0.01, 3), Reading("kelvin", "K", 5.0))
IMAGES = (
    Reading("speed", typical=3.0),
    Reading("colour", typical=0.5, shape=(5, 7, 2)),
    Reading("kelvin", typical=5.0, shape=(5, 7)),
    Reading("rates", count=2),
    Reading("height", typical=20.0),
)
CAMERA = (Reading("events", shape=(32, 64, 2)),)
GEOMETRY = {
    "same": ((3, 3), (2, 2), "SAME"),
    "uneven": ((2, 3), (1, 2), ((1, 0), (2, 1))),
    "sparse": ((1, 2), (2, 3), "VALID"),
}
# A layer is its model, and any of: a reset by subtraction, recurrence, and a convolution's geometry.
NETWORKS = {
    "adaptive": (PLAIN, "alif", "alif subtract", "li"),
    "recurrent": (PLAIN, "lif recurrent", "alif recurrent", "lif subtract recurrent", "li"),
    "with memory": (PLAIN, "cuba subtract recurrent", "alif recurrent", "cuba", "li banks feedback"),
    "population": (PLAIN, "population", "lif", "li banks feedback"),
    "delta": (PLAIN, "delta", "cuba recurrent", "li feedback"),
    "without spikes": (PLAIN, "relu recurrent", "li recurrent", "relu", "li recurrent banks feedback"),
    "partly spiking": (PLAIN, "relu", "lif", "li", "alif", "li"),
    "convolutions": (IMAGES, "cuba uneven", "alif same", "lif recurrent", "li banks feedback"),
    "convolutions alone": (IMAGES, "relu same", "lif sparse recurrent", "li feedback"),
}
IN_FIXED_POINT = ["adaptive", "recurrent", "with memory"]


@pytest.fixture(autouse=True)
def gcc(program):
    program("gcc")


def random_neurons(random, words, shape):
    tau, threshold = random.uniform(0.5, 6, shape), random.uniform(0.5, 1.5, shape[-1])
    reset = "subtract" if "subtract" in words else "zero"
    return {
        "lif": LIF(tau, threshold, reset),
        "cuba": CubaLIF(tau, threshold, reset, random.uniform(0.2, 6, shape)),
        "alif": ALIF(tau, threshold, reset, random.uniform(0.1, 0.6, shape), random.uniform(2, 30, shape)),
        "li": LI(tau / 3),
        "relu": Rectifier(tau / 3),
    }[words[0]]


def random_layer(random, stacker, words, size):
    if words[0] == "population":
        return stacker.encoder(encoders.population_code(), encoders.Tuned())
    if words[0] == "delta":
        return stacker.encoder(encoders.delta_code(), encoders.Delta(encoders.LEVEL_TAU))
    neurons, geometry = partial(random_neurons, random, words), [GEOMETRY[x] for x in words if x in GEOMETRY]
    layer = (
        stacker.convolution(size // 3, *geometry[0], neurons) if geometry else stacker.dense(size, neurons)
    )
    spread = 1.5 if layer.neurons.spiking else 0.7
    weight = random.normal(0, spread / math.sqrt(len(layer.weight)), layer.weight.shape)
    recurrent = random.normal(0, spread / 2 / math.sqrt(layer.size), (layer.size,) * 2)
    return replace(
        layer,
        weight=weight,
        bias=np.resize(random.normal(0.3, 0.1, weight.shape[1]), layer.size),
        recurrent=recurrent if "recurrent" in words else None,
    )


def random_controller(readings, *layers, seed=0, size=11, busy=0.7):
    """Its readings in kelvin are far from 0."""
    random, (*hidden, readout) = np.random.default_rng(seed), (each.split() for each in layers)
    stacker = Stacker(SimpleNamespace(readings=readings, actions=ACTIONS), feedback := "feedback" in readout)
    hidden = tuple(random_layer(random, stacker, words, size) for words in hidden)
    readout = random_layer(random, stacker, readout, 4 if "banks" in readout else 2)
    network = Network(readings, hidden, readout, ACTIONS, feedback)
    centres = np.concatenate([np.full(each.count, 300.0 * (each.name == "kelvin")) for each in readings])
    network = network.shifted(-np.append(centres, [0, 0] * feedback), network.weights_for_si)
    rows = random.normal(size=(STEPS, len(centres))) * (random.random((STEPS, len(centres))) < busy)
    rows = (centres + network.typical_sizes * rows).astype(np.float32).astype(float)
    return Controller(network, 0.01, Recording.of(network, rows), Origin("nowhere"))


def replay(controller, form, folder, rows):
    spikeloop.export(controller, form, folder)
    with Compiled(controller.network, folder, form == "c-fixed").running(1) as step:
        return np.concatenate([step(row) for row in rows])


def selftest(folder):
    return subprocess.run(build(folder, folder / "selftest.c", "-O0", "-fno-sanitize=all")).returncode


@pytest.mark.parametrize("kind", NETWORKS)
def test_float_gives_the_spikes_membranes_and_actions_of_jax_and_the_pilot(kind, tmp_path, float64):
    controller = random_controller(*NETWORKS[kind])
    network, recording = controller.network, controller.recording
    all_records = replay(controller, "c", tmp_path, [*recording.readings, *recording.readings * 1e35])
    records = all_records[:STEPS]

    def step(neurons, readings):
        neurons, activity = network_step(network, neurons, readings)
        return neurons, (activity, [state["membrane"] for state in neurons])

    _, (activity, membranes) = jax.lax.scan(step, at_rest(network, None).neurons, recording.readings)
    for layer, spikes, outputs in zip(
        network.hidden, network.by_layer(records["spikes"]), map(np.asarray, activity.outputs), strict=True
    ):
        assert 0.05 < (outputs > 0).mean() < 0.95
        np.testing.assert_array_equal(spikes, outputs * layer.neurons.spiking)
    np.testing.assert_allclose(records["membranes"], np.hstack(membranes), atol=1e-4)
    np.testing.assert_array_equal(records["spikes"], recording.spikes)
    for actions in (activity.action, recording.actions):
        np.testing.assert_allclose(records["actions"], actions, atol=1e-5)
    assert recording.actions.std(axis=0).min() > 0.01 and selftest(tmp_path) == 0
    assert np.isfinite(all_records["membranes"]).all() and np.isfinite(all_records["actions"]).all()


@pytest.mark.parametrize("kind", IN_FIXED_POINT)
def test_fixed_matches_its_model_bit_for_bit_and_stays_near_float(kind, tmp_path):
    controller = random_controller(*NETWORKS[kind])
    recording, pilot = controller.recording, spikeloop.fixed_point(controller).start()
    rows = np.vstack([recording.readings, recording.readings * np.geomspace(1e-3, 1e30, STEPS)[:, None]])
    records = replay(controller, "c-fixed", tmp_path, rows)
    for row, record in zip(rows, records, strict=True):
        np.testing.assert_array_equal(record["actions"], pilot.step(row))
        np.testing.assert_array_equal(record["membranes"], np.hstack(pilot.membranes))
    for same in controller.network.by_layer(records["spikes"][:10] == recording.spikes[:10]):
        assert same.mean() > 0.97


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        ("adaptive", "adaptation_1"),
        ("population", "gain_1"),
        ("delta", "gain_1"),
        ("without spikes", "weights_2_2"),
        ("convolutions", "weights_1_2"),
    ],
)
def test_the_selftest_fails_on_one_changed_number(kind, table, tmp_path):
    spikeloop.export(random_controller(*NETWORKS[kind]), "c", tmp_path)
    source = tmp_path / "controller.c"
    source.write_text(
        re.sub(rf"({table}\[\d*\] = \{{\s+(/\*.*\*/\s+)?)", r"\g<1>0.5f * ", source.read_text())
    )
    assert selftest(tmp_path) in (1, 2)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        # The second reading puts the neuron on its threshold.
        ("population", [0.5, math.sqrt(-2 * math.log(1 - math.exp(-0.125))), 3]),
        ("delta", [1.5, 1 + math.exp(-1 / 3), 0]),
        ("alif", [1.5, 1.1, 0]),
    ],
)
def test_a_step_that_float32_could_tip_is_left_out_of_the_selftest(model, rows, tmp_path):
    network = random_controller((Reading("current"),), "lif", "li", size=1).network
    neurons = {
        "population": encoders.Tuned(),
        "delta": encoders.Delta(np.full(1, 3.0)),
        "alif": ALIF.untrained(np.ones(1)),
    }
    hidden = replace(network.hidden[0], weight=np.ones((1, 1)), bias=np.zeros(1), neurons=neurons[model])
    network = replace(network, hidden=(hidden,))
    recording = Recording.of(network, np.array(rows, float)[:, None])
    spikeloop.export(Controller(network, 0.01, recording, Origin("nowhere")), "c", tmp_path)
    assert "#define STEPS 2\n" in (tmp_path / "selftest.c").read_text()


def test_an_encoder_stores_no_matrix(tmp_path):
    spikeloop.export(random_controller((Reading("ranges", count=200),), "population", "li"), "c", tmp_path)
    # The readout has 4,800 weights, and the encoder's matrix would have 480,000.
    assert len(re.findall(r"\df,", (tmp_path / "controller.c").read_text())) < 4900


def test_a_convolution_of_4096_neurons_needs_little_stack(tmp_path):
    kelvin = Reading("kelvin", typical=5.0)
    controller = random_controller((*CAMERA, kelvin), "lif same", "li", size=24, busy=0.05)
    assert "4096 convolutional LIF" in spikeloop.export(controller, "c", tmp_path).files[0].read_text()
    for part in ("controller.c", "selftest.c"):
        subprocess.run(["gcc", *STRICT, "-Wstack-usage=512", "-c", part], cwd=tmp_path, check=True)
    assert selftest(tmp_path) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "form"), [*((kind, "c") for kind in NETWORKS), *((kind, "c-fixed") for kind in IN_FIXED_POINT)]
)
def test_the_selftest_passes_on_a_cortex_m4f(kind, form, program, tmp_path):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    controller = random_controller(*NETWORKS[kind], seed=1)
    spikeloop.export(controller, form, tmp_path)
    for contraction in ("off", "fast"):
        assert cortex.run(tmp_path, tmp_path / "selftest.c", f"-ffp-contract={contraction}").returncode == 0
    steps, worst = cortex.instructions(controller.network, tmp_path, controller.recording.readings)
    assert steps.mean() < worst


@pytest.mark.slow
def test_a_convolution_works_only_for_its_events(program, tmp_path):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    controller = random_controller(CAMERA, "lif same", "li", size=24, busy=0.02)
    spikeloop.export(controller, "c", tmp_path)
    steps, worst = cortex.instructions(controller.network, tmp_path, controller.recording.readings)
    assert steps.max() < worst / 4


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ((PLAIN, "population", "lif", "li"), "Layer 1 .* has population encoder neurons"),
        ((PLAIN, "delta", "lif", "li"), "Layer 1 .* has delta encoder neurons"),
        ((IMAGES, "lif same", "li"), "Layer 1 .* has a convolution"),
        ((PLAIN, "lif", "relu", "li"), "Layer 2 .* has the rectifiers"),
        ((PLAIN, "lif", "li", "li"), "Layer 2 .* has leaky integrator neurons"),
        ((PLAIN, "lif", "li recurrent"), "Layer 2 .* has leaky integrator neurons"),
    ],
)
def test_fixed_point_refuses_the_rest_by_name(layers, cause, tmp_path):
    controller = random_controller(*layers)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.fixed_point(controller)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.export(controller, "c-fixed", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["c", "c-fixed"])
def test_a_users_own_neurons_are_refused_by_name(form, tmp_path):
    controller = random_controller(PLAIN, "lif", "li")
    own = replace(controller.network.hidden[0], neurons=Own({}, SimpleNamespace(name="Izhikevich")))
    with pytest.raises(SpikeloopError, match="your own Izhikevich neurons"):
        spikeloop.export(
            replace(controller, network=replace(controller.network, hidden=(own,))), form, tmp_path
        )


def test_an_encoder_whose_neurons_mix_their_inputs_is_refused(tmp_path):
    controller = random_controller(PLAIN, "delta", "li")
    mixing = replace(encoder := controller.network.hidden[0], weight=encoder.weight + 1)
    with pytest.raises(SpikeloopError, match="each input drives neurons of its own"):
        spikeloop.export(
            replace(controller, network=replace(controller.network, hidden=(mixing,))), "c", tmp_path
        )
