"""The event camera on a scene that is not the racer's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spikeloop import EventCamera, SpikeloopError


def test_events_count_the_contrast_steps_in_an_image_of_any_shape():
    camera = EventCamera(lambda time: jnp.exp(time * jnp.array([[1.0, -1.0], [0.5, 0.0]])), contrast=0.2)
    pixels, on, off = camera.open(0.0), 0, 0
    for time in np.arange(1, 12) / 10:
        pixels = camera.expose(pixels, time)
        on, off = on + pixels.on, off + pixels.off
    assert (on.tolist(), off.tolist()) == ([[5, 0], [2, 0]], [[0, 5], [0, 0]])


def test_the_gradient_reaches_the_scene_and_stays_finite_in_the_dark():
    camera = EventCamera(lambda lamp: lamp * jnp.array([1.0, 0.0]))
    slopes = jax.jacrev(lambda lamp: camera.expose(camera.open(1.0), lamp))(1.1)
    assert slopes.on[0] > 0 > slopes.off[0]
    assert slopes.on[1] == slopes.off[1] == 0


def test_a_contrast_of_zero_is_refused():
    with pytest.raises(SpikeloopError, match="contrast"):
        EventCamera(jnp.exp, contrast=0)
