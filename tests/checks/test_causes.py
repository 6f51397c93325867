"""What JAX or float32 cannot do for an ordinary world is named as the cause, by `check` and by `train`."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from carts import cart, small_recipe
from toys import Log

import spikeloop
from spikeloop import Action, SpikeloopError


def halved(value):
    return jax.lax.while_loop(lambda each: jnp.abs(each) > 10, lambda each: each / 2, value)


def looked_up(value):
    return jax.pure_callback(np.tanh, jax.ShapeDtypeStruct((), jnp.float32), value, vmap_method="expand_dims")


def with_range(low, high, **members):
    return {"actions": (Action("force", "N", low, high),), **members}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def observe(state):
    return {"x": halved(state["x"]), "v": state["v"]}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"force": lambda state, push: halved(push)}, r"Variant.step .*while_loop\(.*jax.lax.scan"),
        slow({"observe": observe}, r"Variant.observe .*while_loop\("),
        slow({"cost": lambda state, action: {"offset": halved(state["x"]) ** 2}}, r"while_loop\("),
        slow({"force": lambda state, push: looked_up(push)}, r"Variant.step .*pure_callback\(.*custom_vjp"),
    ],
    ids=["loop in step", "loop in observe", "loop in cost", "callback"],
)
def test_what_has_no_gradient_is_named_with_its_line(members, cause):
    for command in (spikeloop.check, spikeloop.train):
        with pytest.raises(SpikeloopError, match=cause) as refusal:
            command(cart(recipes=small_recipe, **members))
        assert re.search(r"cannot be differentiated at test_causes.py:\d+", str(refusal.value))


FAR_OUT = {
    "extras": lambda key: {"x": 1e7 + jax.random.normal(key)},
    "observe": lambda state: {"x": state["x"] - 1e7, "v": state["v"]},
    "force": lambda state, push: 0.02 * push - state["v"],
    "goal": lambda state: 1e7,
}
UNIX_TIME = {"extras": lambda key: {"time": 1.7e9}, "goal": lambda state: jnp.sin(state["time"])}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (with_range(-1e30, 1e30), r"range of 'force', -1e\+30 to 1e\+30"),
        (with_range(-1e6, 1e6, lost=lambda state: jnp.abs(state["x"]) > 3), r"range of 'force', -1e\+06"),
        slow(with_range(0, 1e9), r"range of 'force', 0 to 1e\+09"),
        slow(FAR_OUT, r"Float32 lacks the precision .*state\['x'\]"),
        slow(UNIX_TIME, r"Float32 lacks the precision .*state\['time'\]"),
    ],
    ids=["no limit", "wide and soon lost", "one-sided", "far out", "clock"],
)
def test_numbers_that_float32_cannot_train_with_are_refused(members, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(cart(recipes=small_recipe, **members), watcher=Log())


@pytest.mark.slow
def test_a_reading_that_drowns_in_its_offset_is_named():
    world = cart(
        observe=lambda state: {"x": state["x"] + 1e9, "v": state["v"]}, force=lambda state, push: 0 * push
    )
    assert any("precision for the reading 'x'" in each.message for each in spikeloop.check(world).findings)


@pytest.mark.slow
def test_wide_ranges_loops_and_callbacks_that_do_no_harm_are_left_alone():
    rocket = with_range(
        -1e7,
        1e7,
        extras=lambda key: {"thrust": 0.0, "mass": 2e6},
        carried=lambda state, push: {"thrust": (state["thrust"] + push) / 2},
        force=lambda state, push: state["thrust"] / state["mass"] + looked_up(halved(state["time"])),
    )
    log = Log()
    assert spikeloop.train(cart(recipes=small_recipe, **rocket), watcher=log).failure is None
    assert not log.messages
