"""Holds a world to its interface. It only traces the functions, so nothing is compiled or run."""

import inspect
import math
import numbers
from collections.abc import Callable, Collection, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import KEY_SHAPE, is_key
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import place_of, user_errors
from spikeloop.controller.signals import Action, Reading
from spikeloop.core.trial import Trial
from spikeloop.core.world import World

LARGEST_ACTION = 1e15
"""The square of a larger one, with a few factors, is past float32."""


def check_declarations(world: World) -> None:
    owner, dt = type(world).__name__, getattr(world, "dt", None)
    named = isinstance(getattr(world, "name", None), str)
    if not (named and isinstance(dt, numbers.Real) and 0 < float(dt) < math.inf):
        raise SpikeloopError(f"{owner} needs a name and a positive dt.")
    for member, kind in (("readings", Reading), ("actions", Action)):
        signals = getattr(world, member, None)
        if not (isinstance(signals, tuple) and signals and all(isinstance(each, kind) for each in signals)):
            name = kind.__name__
            raise SpikeloopError(f"{owner}.{member} must be a tuple of {name} objects, as in ({name}(...),).")
        if len({each.name for each in signals}) < len(signals):
            raise SpikeloopError(f"Two of {owner}.{member} have the same name.")
    for action in world.actions:
        if max(-action.low, action.high) > LARGEST_ACTION:
            raise SpikeloopError(f"In {owner}.actions, {too_wide(action)}")


def too_wide(action: Action) -> str:
    return (
        f"the range of {action.name!r}, {action.low:.3g} to {action.high:.3g}, is too wide to train with. "
        "The network spreads its output over all of a range, so give the limits of the real actuator."
    )


def check_contract(world: World, varying: Collection[str] = ()) -> list[str]:
    """The names of the cost terms, or an error that names the function at fault.

    The parameters in `varying` are traced, as they are when a recipe ramps or spreads them.
    """
    check_declarations(world)
    with user_errors(f"{type(world).__name__}.trials"):
        trials = world.trials()
    if not (isinstance(trials, tuple | list) and all(isinstance(trial, Trial) for trial in trials)):
        raise SpikeloopError(f"{type(world).__name__}.trials must return a tuple, as in (Trial(...),).")
    caller = _AbstractCaller(world, [*varying, *(name for trial in trials for name in trial.conditions)])
    action = jax.ShapeDtypeStruct((len(world.actions),), jnp.result_type(float))

    state, disturbance = caller.call("reset", KEY_SHAPE), caller.call("disturb", KEY_SHAPE)
    if not jax.tree.leaves(state):
        raise caller.fault("reset", "must return the starting state.")
    _check_readings(caller, caller.call("observe", state))
    try:
        _check_same_state(caller, state, caller.call("step", state, action, disturbance))
    except SpikeloopError as error:
        if disturbance is None and "NoneType" in str(error):
            raise SpikeloopError(f"{error}. The disturbance is None unless disturb returns one.") from error
        raise
    terms = caller.call("cost", state, action)
    _check_scalars(caller, "cost", terms)
    _check_scalars(caller, "gauges", caller.call("gauges", state))
    _check_verdict(f"{type(world).__name__}.lost", caller.call("lost", state))
    for trial in trials:
        _check_trial(trial, state, action)
    return list(terms)


class _AbstractCaller:
    def __init__(self, world: World, varying: Collection[str]) -> None:
        self.world = world
        world.under(dict.fromkeys(varying, 0.0))
        self._varying = {name: jnp.asarray(world.parameters()[name], float) for name in varying}

    def call(self, function: str, *arguments: PyTree) -> PyTree:
        """The shapes and types that the world's function gives."""
        try:
            inspect.signature(getattr(self.world, function)).bind(*arguments)
        except TypeError:
            expected = ", ".join(inspect.signature(getattr(World, function)).parameters)
            raise self.fault(function, f"must take ({expected}).") from None

        def run(conditions: dict[str, PyTree], *arguments: PyTree) -> PyTree:
            result = getattr(self.world.under(conditions), function)(*arguments)
            return (
                dict(result)
                if function in ("observe", "cost", "gauges") and isinstance(result, Mapping)
                else result
            )

        return _trace(f"{type(self.world).__name__}.{function}", run, self._varying, *arguments)

    def fault(self, function: str, text: str) -> SpikeloopError:
        return SpikeloopError(f"{type(self.world).__name__}.{function} {text}")


def _trace(culprit: str, function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    def afresh() -> PyTree:
        with user_errors(culprit):
            return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)

    program, shapes = afresh()
    refuse_frozen_draws(culprit, program, afresh()[0])
    refuse_stray_indices(culprit, program)
    return shapes


def _named_arrays(caller: _AbstractCaller, function: str, result: PyTree) -> dict[str, jax.ShapeDtypeStruct]:
    if not (isinstance(result, dict) and result):
        raise caller.fault(function, "must return a dictionary of values by name.")
    for name, value in result.items():
        if not isinstance(value, jax.ShapeDtypeStruct):
            raise caller.fault(function, f"gives {name!r} as a {type(value).__name__}. Use jnp.array.")
        if jnp.issubdtype(value.dtype, jnp.complexfloating):
            raise caller.fault(
                function, f"gives {name!r} as a complex number. Use its real or absolute value."
            )
    return result


def _check_readings(caller: _AbstractCaller, observed: PyTree) -> None:
    declared = {reading.name: reading.count for reading in caller.world.readings}
    found = {name: value.size for name, value in _named_arrays(caller, "observe", observed).items()}
    if found != declared:
        raise caller.fault(
            "observe", f"gives the sizes {found}, but `readings` declares {declared}. Make the two agree."
        )


def _check_scalars(caller: _AbstractCaller, function: str, terms: PyTree) -> None:
    for name, term in _named_arrays(caller, function, terms).items():
        if term.shape:
            raise caller.fault(function, f"term {name!r} has the shape {term.shape}. Sum it to one number.")


def _check_same_state(caller: _AbstractCaller, before: PyTree, after: PyTree) -> None:
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        raise caller.fault(
            "step",
            f"returns {_layout(after)}, but reset returns {_layout(before)}. Return the same kind of state.",
        )
    for (path, old), new in zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True):
        name = f"state{jax.tree_util.keystr(path)}"
        if old.shape != new.shape:
            raise caller.fault(
                "step",
                f"turns {name} from the shape {old.shape} into {new.shape}. Keep the shape that reset gives. "
                "The action is a vector even if it has one value: use action[0].",
            )
        if old.dtype != new.dtype:
            raise caller.fault(
                "step",
                f"turns {name} from {old.dtype} into {new.dtype}. Give it one type in reset and step: "
                "write 0.0, not 0, for a real number.",
            )


def _layout(state: PyTree) -> str:
    return repr(jax.tree.map(lambda _: "array", state)).replace("'array'", "array")


def _check_verdict(culprit: str, verdict: PyTree) -> None:
    if not (isinstance(verdict, jax.ShapeDtypeStruct) and verdict.shape == () and verdict.dtype == bool):
        raise SpikeloopError(f"{culprit} must return one boolean, as in jnp.any(jnp.abs(x) > limit).")


def _check_trial(trial: Trial, state: PyTree, action: jax.ShapeDtypeStruct) -> None:
    owner = f"The {trial.name} trial's"
    if trial.start:
        state = _trace(f"{owner} start", trial.start, KEY_SHAPE)
    measured = _trace(f"{owner} measure", lambda *given: dict(trial.measure(*given)), state, action)
    if any(getattr(value, "shape", None) != () for value in measured.values()):
        raise SpikeloopError(f"{owner} measure must return single numbers by name.")
    if trial.finished:
        _check_verdict(f"{owner} finished", _trace(f"{owner} finished", trial.finished, state))


def refuse_frozen_draws(culprit: str, first: ClosedJaxpr, second: ClosedJaxpr) -> None:
    if _constants(first) != _constants(second):
        raise SpikeloopError(
            f"{culprit} gives other numbers each time that it is traced, as with np.random or random. JAX "
            "would keep one draw for every step and episode. Draw with jax.random, from the key of reset or "
            "disturb: step gets what disturb returns."
        )


def _constants(program: ClosedJaxpr) -> list[bytes]:
    used = [each for equation in program.jaxpr.eqns for each in equation.invars]
    literals = [each.val for each in (*used, *program.jaxpr.outvars) if isinstance(each, Literal)]
    return [np.asarray(value).tobytes() for value in (*program.consts, *literals) if not is_key(value)]


def refuse_stray_indices(culprit: str, program: ClosedJaxpr) -> None:
    # JAX wraps such an index with a select_n, in case it is negative, and then takes a dynamic_slice.
    fixed = {}
    for equation in program.jaxpr.eqns:
        if equation.primitive.name == "select_n" and isinstance(index := equation.invars[1], Literal):
            fixed[equation.outvars[0]] = index.val
        elif equation.primitive.name == "dynamic_slice":
            array, *starts = equation.invars
            for start, size in zip(starts, getattr(array.aval, "shape", ()), strict=False):
                if not isinstance(start, Literal) and start in fixed and not -size <= fixed[start] < size:
                    trace = equation.source_info.traceback
                    raise SpikeloopError(
                        f"{culprit} fails{place_of(trace and trace.as_python_traceback())}: the index "
                        f"{int(fixed[start])} is outside an array of size {size}. Indices count from 0."
                    )
