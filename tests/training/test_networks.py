"""A run trains the network that it was asked for: by flags, as an `nn.Sequential`, or with own neurons."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Log, Slider

import spikeloop
from spikeloop import Reading, SpikeloopError
from spikeloop.nn import ALIF, LI, LIF, CubaLIF, Delta, Flatten, Neuron, Population
from spikeloop.surrogate import Triangle

BRIEF = {"updates": 4, "validations": 1}
pytestmark = pytest.mark.filterwarnings("ignore:This run did not learn")


@dataclass(frozen=True)
class Seen(Slider):
    """The slider, with a blurred picture of itself between two plain readings."""

    readings = (
        Reading("square", typical=0.5),
        Reading("picture", typical=0.25, shape=(4, 6)),
        Reading("cube", typical=2.0),
        Reading("shadows", typical=3.0, shape=(4, 6, 2)),
    )

    def observe(self, state):
        picture = jnp.exp(-4 * (jnp.linspace(-1, 1, 24) - state) ** 2).reshape(4, 6)
        shadows = jnp.stack([4 - picture, 3 * picture[::-1]], axis=-1)
        return {"square": state**2, "picture": picture, "cube": state**3, "shadows": shadows}


class Tiring(Neuron):
    tau: float = 3.0
    rise: float = 0.1
    learned = ("rise",)

    def rest(self, zeros):
        return {"membrane": zeros, "fatigue": zeros}

    def step(self, state, current):
        charged = jnp.exp(-1 / jnp.asarray(self.tau)) * state["membrane"] + current
        spikes = self.spike(charged - 1 - state["fatigue"])
        return {"membrane": charged - spikes, "fatigue": 0.5 * state["fatigue"] + self.rise * spikes}, spikes


class Stop(Log):
    def examining(self):
        raise KeyboardInterrupt


def ending_in(*hidden):
    return nn.Sequential([*hidden, nn.Dense(1), LI(4.0)])


def spikes_in_flax(layers, layer, inputs):
    """Of one layer of a controller, as Flax runs the `layers` that it was made from."""
    model = nn.Sequential(layers)
    params = model.init(jax.random.key(0), inputs).get("params", {})
    if weights := params.get("layers_0"):
        weights["kernel"] = layer.weight.reshape(weights["kernel"].shape)
        weights |= {"bias": layer.bias[: layer.weight.shape[1]]} if "bias" in weights else {}
    for name in (own := params.get("layers_1", {})):
        values = {key.removeprefix("own."): each for key, each in layer.neurons.parameters().items()}
        values["recurrent"] = layer.recurrent
        own[name] = np.log(values[name[4:]].astype(float)) if name.startswith("log_") else values[name]
    return np.asarray(model.apply({"params": params, "state": {}}, inputs, mutable=["state"])[0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The reading")
def test_a_chain_of_every_kind_is_the_one_that_flax_runs():
    blocks = [
        [Population(5)],
        [nn.Dense(12), CubaLIF(3.0, np.linspace(0.5, 4, 12), recurrent=True, surrogate=Triangle(1.0))],
        [nn.Dense(10, use_bias=False), ALIF(4.0, threshold=0.5, reset="zero", learn_tau=True)],
        [nn.Dense(8), Tiring(recurrent=True, learn_tau=True)],
    ]
    network = ending_in(*map(nn.Sequential, blocks))
    controller = spikeloop.train(Slider(), network=network, updates=10).controller
    hidden, recording = controller.network.hidden, controller.recording
    assert not hidden[2].bias.any() and hidden[1].recurrent.any() and hidden[1].tau.tolist() == [3] * 12
    assert np.ptp(hidden[2].tau) > 0 and np.ptp(hidden[3].neurons.values["rise"]) > 0

    signal = (recording.readings / controller.network.typical_sizes)[:, None]
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        for block, layer, spikes in zip(
            blocks, hidden, controller.network.by_layer(recording.spikes), strict=True
        ):
            signal = spikes_in_flax(block, layer, signal)
            assert 0 < spikes.mean() < 1 and np.array_equal(signal[:, 0], spikes)


@pytest.mark.slow
def test_convolutions_are_those_of_flax_and_survive_a_file_and_a_further_run(tmp_path):
    blocks = [
        [nn.Conv(4, (2, 3), strides=(1, 2)), LIF(3.0)],
        [nn.Conv(3, (3, 2), padding=[(1, 0), (0, 2)]), LIF(2.0, reset="zero")],
    ]
    network = ending_in(*blocks[0], *blocks[1], Flatten(), nn.Dense(8), LIF(3.0))
    centres = {"cube": 0.5, "shadows": 2.0}
    spikeloop.train(Seen(), network=network, centres=centres, out=tmp_path, updates=20)
    controller = spikeloop.load(tmp_path)
    first, second, dense = controller.network.hidden
    assert dense.weight.shape == (3 * 4 * 3 + 2, 8)

    _, picture, _, shadows = controller.network.by_reading(controller.recording.readings)
    image = np.concatenate(
        [picture.reshape(-1, 1, 4, 6, 1) / 0.25, (shadows.reshape(-1, 1, 4, 6, 2) - 2) / 3], -1
    )
    # The file's biases take the centres in, so they are not Flax's.
    centred = controller.network.shifted(
        np.repeat([0, 0, 0.25, 2 / 3], [1, 24, 1, 48]), [each.weight for each in controller.network.layers]
    )
    recorded = controller.network.by_layer(controller.recording.spikes)
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        for block, layer, spikes in zip(blocks, (centred.hidden[0], second), recorded, strict=False):
            image = spikes_in_flax(block, layer, image)
            assert 0 < spikes.mean() < 1 and np.array_equal(image.reshape(spikes.shape), spikes)

    further = spikeloop.train(Seen(), start_from=controller, learning_rate=1e-12, **BRIEF).controller
    assert further.origin.recipe["centres"].items() >= centres.items()
    np.testing.assert_allclose(further.network.hidden[0].bias, first.bias, atol=1e-6)
    np.testing.assert_allclose(further.recording.actions, controller.recording.actions, atol=1e-5)


def test_the_flags_and_a_sequential_of_the_same_layers_train_the_same_controller():
    flags = {"neuron": "alif", "reset": "subtract", "recurrent": True, "encoding": "delta"}
    network = ending_in(Delta(), nn.Dense(16), ALIF(3.0, recurrent=True))
    by_flags, given = (spikeloop.train(Slider(), **each) for each in (flags, {"network": network}))
    assert by_flags.failure is None
    for ours, theirs in zip(by_flags.controller.network.layers, given.controller.network.layers, strict=True):
        assert (
            np.array_equal(ours.weight, theirs.weight) and ours.neurons.options() == theirs.neurons.options()
        )


def test_own_neurons_resume_open_with_their_code_and_are_refused_without(tmp_path, command):
    def network(**fields):
        return ending_in(nn.Dense(16), Tiring(**fields))

    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Slider(), network=network(), out="run", watcher=Stop())
    for other in ({"network": network(tau=5.0)}, {}):
        with pytest.raises(SpikeloopError, match="unfinished run whose network"):
            spikeloop.train(Slider(), out="run", **other)
    run = spikeloop.train(Slider(), network=network(), out="run", watcher=(log := Log()))
    assert log.resumed_after and run.failure is None

    controller = spikeloop.load("run", network=network())
    assert spikeloop.evaluate(controller, world=Slider())["cost"].as_json() == run.scores["cost"].as_json()
    status, _, message = command("eval run")
    assert status == 2 and "your own Tiring neurons" in message and "network=" in message
    with pytest.raises(SpikeloopError, match="departs from its recorded episode"):
        spikeloop.load("run", network=network(tau=1.0))
    for target in ("c", "c-fixed", "nir"):
        with pytest.raises(SpikeloopError, match="your own Tiring neurons"):
            spikeloop.export(controller, target, tmp_path / target)


def test_initialisers_are_honoured():
    dense = nn.Dense(4, kernel_init=nn.initializers.constant(0.7), bias_init=nn.initializers.ones)
    run = spikeloop.train(Slider(), network=ending_in(dense, nn.relu), learning_rate=1e-12, **BRIEF)
    layer = run.controller.network.hidden[0]
    np.testing.assert_allclose([*layer.weight[0], *layer.bias], [0.7] * 4 + [1] * 4, rtol=1e-6)
    pilot = run.controller.start()
    pilot.step([1.0]), pilot.step([-1.0])
    np.testing.assert_allclose(pilot.membranes[0], 0.3, rtol=1e-5)


def test_the_runs_surrogate_and_learned_time_constants_reach_own_neurons():
    class Plain(Neuron):
        tau: float = 3.0

        def step(self, state, current):
            charged = jnp.exp(-1 / self.tau) * state["membrane"] + current
            spikes = self.spike(charged - 1)
            return {"membrane": charged - spikes}, spikes

    own, ours = (
        spikeloop.train(
            Slider(), network=ending_in(nn.Dense(8), each), surrogate="triangle", learn_tau=True, **BRIEF
        ).controller.network.hidden[0]
        for each in (Plain(), LIF(3.0))
    )
    assert np.ptp(ours.tau) > 0
    np.testing.assert_allclose(own.neurons.values["tau"], ours.tau, rtol=1e-4)
    np.testing.assert_allclose(own.weight, ours.weight, rtol=1e-4)


@pytest.mark.parametrize("neurons", [(Tiring(tau=(2.0, 9.0)), LI(3.0)), (LIF(3.0), LI([2.0, 18.0]))])
def test_unlike_neurons_are_not_mirrored(neurons):
    network = nn.Sequential([nn.Dense(2), neurons[0], nn.Dense(2), neurons[1]])
    with pytest.raises(SpikeloopError, match="cannot have constants"):
        spikeloop.train("drone", network=network, symmetry="mirror")


class Noisy(Neuron):
    def step(self, state, current):
        return {"membrane": current + np.random.default_rng().normal()}, self.spike(current)


class Hard(Neuron):
    def step(self, state, current):
        return state, (current > 1).astype(current.dtype)


class Complex(Neuron):
    def step(self, state, current):
        return {"membrane": jax.lax.complex(current, current)}, self.spike(current)


class Parametrised(Neuron):
    def step(self, state, current):
        return state, self.spike(current - self.param("threshold", nn.initializers.ones, ()))


class Stepping(LIF):
    step = Tiring.step


class Direct(Neuron):
    def step(self, state, current):
        return state, spikeloop.spike(current)


class Forgetful(Tiring):
    def step(self, state, current):
        return {"membrane": current}, current


class Graded(Neuron):
    def step(self, state, current):
        return state, jax.nn.sigmoid(current)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"network": nn.Dense(1)}, "must be a flax.linen.Sequential, not Dense"),
        (
            {"network": ending_in(nn.Dense(4), nn.LayerNorm(), LIF(3.0))},
            "Part 2 .* LayerNorm, is no layer of",
        ),
        (
            {"network": ending_in(nn.Dense(4), LIF(3.0), nn.Dropout(0.1))},
            "Part 3 .* Dropout, cannot be there",
        ),
        ({"network": nn.Sequential([nn.Dense(4), LIF(3.0), nn.Dense(1)])}, "Part 3 .* has no neurons after"),
        ({"network": nn.Sequential([nn.Dense(1), LIF(3.0)])}, r"must end with nn.Dense\(1\) and an LI"),
        ({"network": ending_in()}, "needs a hidden layer"),
        ({"network": ending_in(nn.Dense(4), LIF([1.0, 2.0]))}, r"tau has the shape \(2,\)"),
        ({"network": ending_in(nn.Dense(4), LIF(3.0), Delta())}, "encoder must be the first"),
        ({"network": ending_in(nn.Conv(2, 3, kernel_dilation=2), LIF(3.0))}, "sets kernel_dilation"),
        ({"network": ending_in(nn.Dense(4), Forgetful())}, "Forgetful.step must return .* fatigue, membrane"),
        ({"network": ending_in(nn.Dense(4), Graded())}, "spiking = False"),
        ({"network": ending_in(nn.Dense(4), LIF(3.0)), "hidden": [8]}, "The network sets hidden"),
        ({"network": ending_in(nn.Dense(4), LIF(3.0)), "recipe": "memory"}, "the recipe memory cannot"),
        ({"network": ending_in(nn.Dense(4), Direct()), "surrogate": "sigmoid"}, "network sets surrogate"),
        ({"network": ending_in(*[nn.Dense(4), LIF(3.0)] * 2)}, "Part 3 .* comes twice"),
        ({"network": ending_in(nn.Dense(5000), LIF(3.0))}, "8 layers of 4,096"),
        ({"network": ending_in(nn.Dense(4), Noisy())}, "Noisy gives other results each time"),
        ({"network": ending_in(nn.Dense(4), Hard())}, "No gradient passes .* Hard.step"),
        ({"network": ending_in(nn.Dense(4), Complex())}, "Complex has complex values"),
        ({"network": ending_in(nn.Dense(4), Parametrised())}, "Parametrised calls self.param"),
        ({"network": ending_in(nn.Dense(4), Stepping(3.0))}, "subclass spikeloop.nn.Neuron"),
        ({"network": ending_in(nn.Dense(4), LIF(3.0, surrogate="atan"))}, "surrogate is a function"),
        ({"network": ending_in(nn.Dense(4.0), LIF(3.0))}, "not a whole number"),
        ({"conv": [4]}, "needs a reading that has a shape"),
        ({"conv": [4], "encoding": "delta"}, "cannot have an encoding"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(keywords, message):
    with pytest.raises(SpikeloopError, match=message):
        spikeloop.train(Slider(), **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["population", "delta"])
def test_an_encoded_recurrent_drone_is_its_own_mirror_image(encoding):
    controller = spikeloop.train("drone", encoding=encoding, recurrent=True, updates=30).controller
    one, other = controller.start(), controller.start()
    actions = np.array([one.step(each) for each in controller.recording.readings])
    mirrored = [other.step(each * (-1, 1, -1, 1, -1, 1, -1)) for each in controller.recording.readings]
    assert np.abs(np.diff(actions)).max() > 0.1
    np.testing.assert_allclose(mirrored, actions[:, ::-1], atol=1e-4)
