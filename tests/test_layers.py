import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import HALVING_TAU, PAPER_INPUT, PAPER_READOUT, PAPER_SPIKES

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.nn import ALIF, LI, LIF, CubaLIF, Delta, Population


def run(model, inputs, params=None, state=None):
    outputs, updated = model.apply({"params": params or {}, "state": state or {}}, inputs, mutable=["state"])
    return outputs, updated["state"]


def small_model(reset="subtract"):
    return linen.Sequential([linen.Dense(6), LIF(np.linspace(2, 7, 6), reset=reset), linen.Dense(2), LI(4.0)])


def noise(*shape):
    return 2 * np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_the_paper_trace(reset, float64):
    spikes, _ = run(LIF(HALVING_TAU, reset=reset), jnp.array(PAPER_INPUT)[:, None])
    assert spikes[:, 0].tolist() == PAPER_SPIKES[reset]
    np.testing.assert_allclose(run(LI(HALVING_TAU), spikes)[0][:, 0], PAPER_READOUT[reset], atol=1e-15)


def test_a_synapse_smooths_the_input_and_carries_on_from_its_state(float64):
    # Behind a synapse that halves, these inputs give the currents of the paper trace.
    inputs = 2 * jnp.array(PAPER_INPUT)[:, None] - jnp.array([0, *PAPER_INPUT[:-1]])[:, None]
    layer = CubaLIF(HALVING_TAU, HALVING_TAU, threshold=0.99, reset="zero")
    first, state = run(layer, inputs[:2])
    rest, state = run(layer, inputs[2:], state=state)
    assert np.vstack([first, rest])[:, 0].tolist() == PAPER_SPIKES["zero"]
    assert state["synapse"][0] == pytest.approx(PAPER_INPUT[-1])


def test_subtraction_is_the_default_and_takes_off_the_threshold():
    _, state = run(LIF(3.0, threshold=2.0), jnp.full((1, 1), 2.5))
    assert state["membrane"].tolist() == [0.5]


@settings(max_examples=4)
@given(st.sets(st.integers(1, 7)), st.sampled_from(["zero", "subtract"]))
def test_running_in_pieces_equals_running_whole(cuts, reset):
    model, inputs = small_model(reset), noise(8, 3, 4)
    params = model.init(jax.random.key(0), inputs)["params"]
    for where in (sorted(cuts), range(1, 8)):
        state, pieces = None, []
        for piece in np.split(inputs, where):
            outputs, state = run(model, piece, params, state)
            pieces.append(outputs)
        np.testing.assert_allclose(np.concatenate(pieces), run(model, inputs, params)[0], atol=1e-5)


def test_init_leaves_the_network_at_rest():
    model, inputs = small_model(), noise(8, 3, 4)
    variables = model.init(jax.random.key(0), inputs)
    outputs, _ = model.apply(variables, inputs, mutable=["state"])
    np.testing.assert_array_equal(outputs, run(model, inputs, variables["params"])[0])


def test_the_state_from_init_can_be_the_carry_of_a_scan():
    model, inputs = small_model(), noise(8, 3, 4)
    variables = model.init(jax.random.key(0), inputs[:1])

    def step(state, readings):
        return run(model, readings[None], variables["params"], state)[::-1]

    outputs = jax.lax.scan(step, variables["state"], inputs)[1]
    np.testing.assert_allclose(outputs[:, 0], run(model, inputs, variables["params"])[0], atol=1e-5)


def test_each_neuron_can_have_its_own_tau():
    inputs, taus = noise(30, 2, 3), [1.0, 4.0, 20.0]
    together, _ = run(LIF(taus), inputs)
    apart = [run(LIF(tau), inputs[..., index])[0] for index, tau in enumerate(taus)]
    np.testing.assert_array_equal(together, np.stack(apart, axis=-1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_input_sets_the_precision(dtype, float64):
    for layer in (LIF(np.full(3, 2.0)), LI(2.0)):
        outputs, state = run(layer, noise(4, 2, 3).astype(dtype))
        assert outputs.dtype == state["membrane"].dtype == dtype


def test_jit_vmap_and_grad_compose():
    model, inputs = small_model(), noise(5, 8, 3, 4)
    params = model.init(jax.random.key(0), inputs[0])["params"]
    gradient = jax.grad(lambda params, x: (run(model, x, params)[0] ** 2).sum())
    batched = jax.jit(jax.vmap(gradient, in_axes=(None, 0)))(params, inputs)
    for alone, among in zip(
        jax.tree.leaves(gradient(params, inputs[2])), jax.tree.leaves(batched), strict=True
    ):
        assert np.abs(alone).max() > 0
        np.testing.assert_allclose(among[2], alone, rtol=1e-3, atol=1e-4)


def test_the_gradient_passes_through_the_reset(float64):
    def second_spike(first_input):
        return run(LIF(HALVING_TAU, reset="zero"), jnp.array([[first_input], [0.75]]))[0][1, 0]

    # The first step is 0.5 under threshold and the second exactly on it, where ATan(2) has slope 1.
    through_reset = 1 - 0.5 / (1 + (np.pi * 0.5) ** 2)
    assert jax.grad(second_spike)(0.5) == pytest.approx(0.5 * through_reset)


def test_tau_can_be_learned(float64):
    def second_output(tau):
        return run(LI(tau), jnp.array([[1.0], [0.0]]))[0][1, 0]

    assert jax.jit(jax.grad(second_output))(2.0) == pytest.approx(np.exp(-1 / 2) / 4)


def test_a_flax_model_with_a_controllers_weights_is_that_controller(float64, standard_promotion):
    controller = spikeloop.load("drone")
    network, recording = controller.network, controller.recording
    first, second = (LIF(layer.tau, reset="zero") for layer in network.hidden)
    model = linen.Sequential([linen.Dense(64), first, linen.Dense(64), second, linen.Dense(2), LI(5)])
    params = {f"layers_{2 * i}": {"kernel": x.weight, "bias": x.bias} for i, x in enumerate(network.layers)}
    readout, _ = run(model, (recording.readings / network.typical_sizes)[:, None], params)
    thrust = 12 * jax.nn.sigmoid(readout[:, 0] + np.log(4.905 / (12 - 4.905)))
    np.testing.assert_allclose(thrust, recording.actions, atol=1e-9)


@pytest.mark.parametrize(
    ("layer", "shape", "cause"),
    [
        (LIF(0.0), (2, 3), "tau must be positive"),
        (LI([1.0, 2.0]), (2, 1, 3), "one for each neuron"),
        (LIF(2.0, reset="hard"), (2, 3), "subtract, zero"),
        (LIF(2.0), (3,), r"\[time, batch"),
    ],
)
def test_mistakes_are_named(layer, shape, cause):
    with pytest.raises(SpikeloopError, match=cause):
        run(layer, jnp.zeros(shape))


def test_membranes_cannot_be_dropped_or_broadcast_unnoticed():
    with pytest.raises(SpikeloopError, match="mutable"):
        LI(2.0).apply({}, jnp.zeros((2, 3)))
    _, state = run(LI(2.0), jnp.zeros((2, 1)))
    with pytest.raises(SpikeloopError, match="shape"):
        run(LI(2.0), jnp.zeros((2, 3)), state=state)


def test_an_adaptive_neuron_on_paper(float64):
    # Each spike adds 1 to the threshold, which halves: it is 1, 2, 1.5, 2.25, 1.625 and 1.3125 in turn.
    layer = ALIF(HALVING_TAU, HALVING_TAU, adaptation=1.0, reset="zero")
    spikes, state = run(layer, jnp.array([1.1, 1.1, 1.1, 1.1, 1.0, 0.6])[:, None])
    assert spikes[:, 0].tolist() == [1, 0, 1, 0, 0, 1]
    assert state["rise"][0] == pytest.approx(1.15625)


def test_a_recurrent_layer_passes_a_spike_round_a_ring():
    ring = {"recurrent": np.roll(np.eye(3, dtype=np.float32), 1, axis=1)}
    inputs = jnp.zeros((7, 1, 3)).at[0, 0, 0].set(1)
    first, state = run(LIF(1.0, recurrent=True), inputs[:2], ring)
    rest, _ = run(LIF(1.0, recurrent=True), inputs[2:], ring, state)
    assert np.array_equal(np.concatenate([first, rest])[:, 0], np.eye(3)[np.arange(7) % 3])


def test_a_learned_time_constant_is_found_again():
    inputs, layer = noise(30, 4, 2), LI(3.0, learn_tau=True)
    wanted, params = run(LI([2.0, 6.0]), inputs)[0], layer.init(jax.random.key(0), inputs)["params"]
    slope = jax.jit(jax.grad(lambda params: jnp.mean((run(layer, inputs, params)[0] - wanted) ** 2)))
    for _ in range(200):
        params = jax.tree.map(lambda value, change: value - 0.2 * change, params, slope(params))
    np.testing.assert_allclose(np.exp(params["log_tau"]), [2, 6], rtol=1e-3)


@given(st.floats(-1.5, 1.5))
def test_a_population_fires_around_its_value(value):
    rates = np.asarray(run(Population(size=9, span=4), jnp.full((400, 1, 1), value))[0][:, 0].mean(axis=0))
    np.testing.assert_allclose(rates, np.exp(-0.5 * (value - np.arange(-4, 5)) ** 2), atol=1 / 399)


def test_plain_delta_modulation_sums_to_its_signal():
    signal = np.sin(np.linspace(0, 9, 300, dtype=np.float32))
    on, off = np.asarray(run(Delta(0.1, tau=np.inf), signal[:, None, None])[0][:, 0]).T
    assert np.abs(0.1 * np.cumsum(on - off) - signal).max() <= 0.1
    assert on.sum() + off.sum() < 60


def test_leaky_delta_modulation_keeps_sending_a_steady_value():
    spikes = run(Delta(0.05, tau=10.0), jnp.broadcast_to(jnp.array([0.2, -0.4]), (500, 1, 2)))[0]
    on, _, _, off = rates = np.asarray(spikes[100:, 0].mean(axis=0))
    assert 0.25 < on < off < 0.8 and not rates[1:3].any()
