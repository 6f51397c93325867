"""Finds the line of a world that JAX cannot take a gradient through. It only traces."""

import re
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import TracebackType

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import KEY_SHAPE
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import is_library, place_of
from spikeloop.core.world import World

FUNCTIONS = "reset", "disturb", "observe", "step", "cost"
WAYS_OUT = {
    "while_loop": "JAX has no gradient through a loop whose length varies, such as a while_loop or MJX's "
    "contacts. Loop a fixed count with jax.lax.scan, and write a contact as a spring and a damper.",
    "callback": "JAX has no gradient through a callback. Write it in jax.numpy, or give it a jax.custom_vjp "
    'and vmap_method="sequential".',
}
"""By a word of JAX's own message."""
OR_LEARN = "Or leave the world as it is, and train with --gradient learned."


@contextmanager
def explaining_gradients(world: World, detached: Collection[str]) -> Iterator[None]:
    """If JAX fails within, look for the cause in the world. A healthy world is then traced no more often."""
    try:
        yield
    except (SpikeloopError, OSError):
        raise
    except Exception:
        _require_differentiable(world, detached)
        raise


def _require_differentiable(world: World, detached: Collection[str]) -> None:
    """Only what an action leads to needs a gradient, so a loop or a callback on anything else may stay."""

    def total(weight: Array, key: Array) -> Array:
        def step(state: PyTree, _: None) -> tuple[PyTree, Array]:
            seen = [jnp.sum(each) for name, each in world.observe(state).items() if name not in detached]
            action = jnp.full(len(world.actions), weight * sum(seen, jnp.zeros(())))
            after = world.step(state, action, world.disturb(key))
            return after, sum(world.cost(after, action).values(), jnp.zeros(()))

        return jax.lax.scan(step, world.reset(key), length=2)[1].sum()

    keys = jax.ShapeDtypeStruct((2,), KEY_SHAPE.dtype)
    try:
        jax.eval_shape(jax.vmap(jax.grad(total), (None, 0)), 0.0, keys)
    except Exception as error:
        words = str(error).strip().partition("\n")[0]
        way_out = next(
            (text for word, text in WAYS_OUT.items() if re.search(word, words, re.I)),
            f"Write it another way, or give it a jax.custom_jvp. JAX says: {words}",
        )
        raise SpikeloopError(f"{_culprit(world, error)}. {way_out} {OR_LEARN}") from error


def _culprit(world: World, error: BaseException) -> str:
    """The world's function that led to the error, if the traceback shows it, and the line."""
    trace = next(filter(place_of, _traces(error)), None)
    names = [each.name for each in traceback.extract_tb(trace) if not is_library(each.filename)]
    function = next((f".{name}" for name in names if name in FUNCTIONS), "")
    return f"{type(world).__name__}{function} cannot be differentiated{place_of(trace)}"


def _traces(error: BaseException | None) -> Iterator[TracebackType | None]:
    """JAX chains the place where an operation was traced to the error that it later gives."""
    while error:
        yield error.__traceback__
        error = error.__cause__
