"""Finds values and gradients that are not finite, in the states that a survey reached, and their source."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal, Var, jaxpr_as_fun

from spikeloop._util.compiling import jit, jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.streams import with_keys
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import place_of
from spikeloop.checks.contract import too_wide
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import RESTING, STEPS, Survey
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World, total_cost

RUNAWAY = 1e6
"""A state this many times larger than any start is no longer a sample of the machine at work."""
SUDDEN = 64
"""Steps within which a runaway spoils the gradient and the measured sizes."""
WIDE_RANGE = 1e5
THROWS = (16, 1e4), (SUDDEN, RUNAWAY)
"""A state is thrown if within so many steps it grows to so many times its start."""

ADVICE = {
    "value": "Keep the argument of a root, logarithm or divisor away from 0 and below, with jnp.maximum.",
    "gradient": "A norm, root or angle has no gradient at 0: write jnp.sqrt(jnp.sum(v**2) + 1e-12). Inside "
    "jnp.where, both branches need a finite one.",
}


def non_finite(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """For each function, the earliest reached state in which it fails."""
    owner = type(world).__name__
    if not all(np.isfinite(leaf[:, 0]).all() for leaf in _real(survey.states)):
        keys = jax.random.split(jax.random.key(0), 256)
        place = _source(jax.vmap(world.reset), keys)
        yield Finding(f"{owner}.reset gives a value that is not finite{place}. {ADVICE['value']}")
        return

    if wide := range_too_wide(world, survey):
        yield wide
        return
    functions = _functions(world, recipe)

    def verdicts(*given: PyTree) -> dict[str, Array]:
        return {name: _finite(function(*given)) for name, function in functions.items()}

    given = survey.states, survey.actions, survey.disturbances
    sound = jax.device_get(jit(jax.vmap(jax.vmap(verdicts)), survey.effort)(*given))
    tame = _tame(survey)
    # Unless the recipe holds a lost world still, training meets up to a window of states past it.
    overrun = recipe.window if recipe.when_lost == "run" else 0
    met = np.arange(STEPS) < survey.running.sum(axis=1, keepdims=True) + overrun
    # A bad value spoils every gradient behind it, and a bad step the cost that follows it.
    for function in ("observe", "step", "cost"):
        counted = met & tame & (sound["step value"] if function == "cost" else True)
        for kind in ("value", "gradient") if recipe.gradient == "exact" else ("value",):
            if (failing := counted & ~sound[f"{function} {kind}"]).any():
                step, episode = np.argwhere(failing.T)[0]
                case = jax.tree.map(lambda leaf, at=(episode, step): leaf[at], given)
                place, share = _source(functions[f"{function} {kind}"], *case), failing.any(axis=1).mean()
                yield Finding(
                    f"{owner}.{function} has a {kind} that is not finite{place}, in {share:.0%} of episodes. "
                    f"The first is in step {step + 1}, from {_describe(case[0])}. {ADVICE[kind]}"
                )
                break
    if sound["step value"][survey.running & tame].all():
        yield from runaway(world, survey)


def runaway(world: World, survey: Survey) -> Iterator[Finding]:
    """An unstable machine may drift far when nothing holds it. Only a broken one gets there at once."""
    escaped = survey.running & ~_tame(survey)
    if escaped.any():
        steps = int(escaped.any(axis=0).argmax())
        yield Finding(
            f"The state grows a millionfold in {escaped.any(axis=1).mean():.0%} of episodes, first after "
            f"{steps} steps. Give {type(world).__name__} a smaller dt if the machine should be stable, or "
            "else a `lost` that ends such episodes.",
            fatal=steps <= SUDDEN,
        )


def range_too_wide(world: World, survey: Survey) -> Finding | None:
    """A large number that stands for "no limit" throws the state far out, which a small action does not."""
    widest = max(world.actions, key=lambda action: action.high - action.low)
    if widest.high - widest.low < WIDE_RANGE:
        return None
    starts = StateValues(survey.starts).matrix
    # A value that always starts alike has no size to compare with: it may be a thrust, in the action's unit.
    sized = np.ptp(starts, axis=0) > 0
    sized |= not sized.any()
    size = np.abs(starts[:, sized]).max(initial=1)

    def thrown(states: PyTree) -> np.ndarray:
        values = np.abs(StateValues(states, batch_axes=2).matrix[..., sized])
        within = ((values[:, :steps] <= times * size).all(axis=(1, 2)) for steps, times in THROWS)
        return ~np.logical_and(*within)

    if thrown(survey.states).mean() <= 0.25:
        return None
    # The smallest action is the resting one, or else an end of the range.
    calm = (not thrown(survey.run_from(survey.starts, push).states)[RESTING].any() for push in (0, -100, 100))
    return Finding(f"The actions throw the state far out at once: {too_wide(widest)}") if any(calm) else None


def _functions(world: World, recipe: Recipe) -> dict[str, Callable[..., PyTree]]:
    """Each takes a state, an action and a disturbance."""

    def observe(state: PyTree, action: Array, disturbance: PyTree) -> PyTree:
        return dict(world.observe(state))

    def attached(*given: PyTree) -> PyTree:
        return {name: value for name, value in observe(*given).items() if name not in recipe.detach}

    def cost(after: PyTree, action: Array, disturbance: PyTree) -> Array:
        return total_cost(world.cost(after, action), recipe.weights)

    def after_a_step(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
        return lambda state, *rest: function(world.step(state, *rest), *rest)

    values = {"observe value": observe, "step value": world.step, "cost value": after_a_step(cost)}
    gradients = {
        "observe gradient": _gradient(attached),
        "step gradient": _gradient(world.step),
        "cost gradient": after_a_step(_gradient(cost)),
    }
    return values | gradients if recipe.gradient == "exact" else values


def _gradient(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """By the state and the action, of the sum of all that `function` returns."""

    def total(*given: PyTree) -> Array:
        return sum((leaf.sum() for leaf in _real(function(*given))), jnp.zeros(()))

    return lambda *given: _real(jax.grad(total, (0, 1), allow_int=True)(*given))


def _real(tree: PyTree) -> list[PyTree]:
    """The floating-point leaves."""
    leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    return [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]


def _finite(tree: PyTree) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in _real(tree)], bool).all()


def _tame(survey: Survey) -> np.ndarray:
    """Whether a state, and every one before it, is finite and not absurdly large."""
    tame = np.ones_like(survey.running)
    for leaf in _real(survey.states):
        sizes = np.abs(leaf).reshape(*tame.shape, -1).max(axis=2, initial=0)
        tame &= sizes <= RUNAWAY * max(1, float(sizes[:, 0].max()))
    return np.logical_and.accumulate(tame, axis=1)


def _source(function: Callable[..., PyTree], *arguments: PyTree) -> str:
    """The user's line at which finite numbers first turn into the non-finite ones that `function` returns."""
    program = jax.make_jaxpr(lambda *given: function(*with_keys(given)))(*arguments)
    equations = program.jaxpr.eqns
    made = [variable for equation in equations for variable in equation.outvars]
    exposed = program.replace(jaxpr=program.jaxpr.replace(outvars=made))
    values = dict(zip(made, jit_once(jaxpr_as_fun(exposed))(*jax.tree.leaves(arguments)), strict=True))
    origins: dict[Var, Any] = {}

    def origin_among(variables: Sequence[Var | Literal]) -> Any:
        return next((origins[v] for v in variables if not isinstance(v, Literal) and v in origins), None)

    for equation in equations:
        for variable in equation.outvars:
            if not all(np.isfinite(leaf).all() for leaf in _real(values[variable])):
                origins[variable] = origin_among(equation.invars) or equation.source_info.traceback
    origin = origin_among(program.jaxpr.outvars)
    return place_of(origin.as_python_traceback()) if origin else ""


def _describe(state: PyTree) -> str:
    def brief(leaf: np.ndarray) -> str:
        return np.array2string(np.ravel(leaf), threshold=6, edgeitems=2, formatter={"all": "{:.3g}".format})

    leaves = jax.tree.leaves_with_path(state)
    shown = [f"state{jax.tree_util.keystr(path)} = {brief(leaf)}" for path, leaf in leaves[:6]]
    return ", ".join(shown) + ", ..." * (len(leaves) > len(shown))
