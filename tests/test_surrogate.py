import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikeloop import SpikeloopError, spike
from spikeloop.surrogate import ATan, FastSigmoid, Gaussian, Rectangle, Sigmoid, Triangle

KINDS = [ATan, FastSigmoid, Gaussian, Rectangle, Sigmoid, Triangle]


def slope(surrogate, x):
    return jax.grad(lambda x: spike(x, surrogate).sum())(jnp.asarray(x))


def test_fires_from_zero_upwards():
    assert spike(jnp.array([-1, -1e-30, 0, 1e-30, 3])).tolist() == [0, 0, 1, 1, 1]
    assert spike(2).dtype == jnp.float32


@given(st.floats(-10, 10), st.floats(0.1, 30))
def test_atan_has_the_stated_derivative(x, alpha):
    assert slope(ATan(alpha), x) == pytest.approx(alpha / 2 / (1 + (np.pi * alpha * x / 2) ** 2), rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [1, 25, 100])
def test_gradients_are_finite_far_from_threshold(kind, alpha):
    gradient = slope(kind(alpha), np.float32([0, 5, -5, 100, -100, 1e6, -1e6]))
    assert gradient.dtype == jnp.float32
    assert np.isfinite(gradient).all() and (gradient >= 0).all() and gradient[0] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_each_derivative_adds_up_to_one_spike(kind, float64):
    x = np.linspace(-100, 100, 400_001)
    assert np.trapezoid(slope(kind(3.0), x), x) == pytest.approx(1, abs=0.005)


def test_any_function_can_be_a_surrogate_in_both_modes_of_differentiation():
    def fire(x):
        return spike(x, lambda x: 3 + x)

    assert jax.jit(jax.vmap(jax.grad(fire)))(jnp.array([-1.0, 2.0])).tolist() == [2, 5]
    assert jax.jvp(fire, (1.0,), (2.0,)) == (1, 8)


@pytest.mark.parametrize("alpha", [0, -1, np.nan, np.inf])
def test_a_senseless_steepness_is_refused(alpha):
    with pytest.raises(SpikeloopError, match="alpha"):
        ATan(alpha)
