"""Finds values and gradients that are not finite, in the states that a survey reached, and their source."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal, jaxpr_as_fun

from spikeloop._util.compiling import jit_once
from spikeloop._util.streams import with_keys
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

    def verdicts(*given: Any) -> dict[str, Array]:
        return {name: _finite(function(*given)) for name, function in functions.items()}

    given = survey.states, survey.actions, survey.disturbances
    sound = jax.device_get(jit_once(jax.vmap(jax.vmap(verdicts)))(*given))
    tame = _tame(survey)
    # Unless the recipe holds a lost world still, training meets up to a window of states past it.
    overrun = recipe.window if recipe.when_lost == "run" else 0
    met = np.arange(STEPS) < survey.running.sum(axis=1, keepdims=True) + overrun
    # A bad value spoils every gradient behind it, and a bad step the cost that follows it.
    for function in ("observe", "step", "cost"):
        counted = met & tame & (sound["step value"] if function == "cost" else True)
        for kind in ("value", "gradient"):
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
    """A large number that stands for "no limit" throws the state far out at once, unless the action rests."""
    widest = max(world.actions, key=lambda action: action.high - action.low)
    escaped = (survey.running & ~_tame(survey))[:, :SUDDEN].any(axis=1)
    if widest.high - widest.low >= WIDE_RANGE and escaped.mean() > 0.25 and not escaped[RESTING].any():
        return Finding(f"The actions throw the state a millionfold out: {too_wide(widest)}")
    return None


def _functions(world: World, recipe: Recipe) -> dict[str, Callable[..., Any]]:
    """Each takes a state, an action and a disturbance."""

    def observe(state: Any, action: Array, disturbance: Any) -> Any:
        return dict(world.observe(state))

    def attached(*given: Any) -> Any:
        return {name: value for name, value in observe(*given).items() if name not in recipe.detach}

    def cost(after: Any, action: Array, disturbance: Any) -> Array:
        return total_cost(world.cost(after, action), recipe.weights)

    def after_a_step(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda state, *rest: function(world.step(state, *rest), *rest)

    return {
        "observe value": observe,
        "observe gradient": _gradient(attached),
        "step value": world.step,
        "step gradient": _gradient(world.step),
        "cost value": after_a_step(cost),
        "cost gradient": after_a_step(_gradient(cost)),
    }


def _gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """By the state and the action, of the sum of all that `function` returns."""

    def total(*given: Any) -> Array:
        return sum((leaf.sum() for leaf in _real(function(*given))), jnp.zeros(()))

    return lambda *given: _real(jax.grad(total, (0, 1), allow_int=True)(*given))


def _real(tree: Any) -> list[Any]:
    """The floating-point leaves."""
    leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    return [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]


def _finite(tree: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in _real(tree)], bool).all()


def _tame(survey: Survey) -> np.ndarray:
    """Whether a state, and every one before it, is finite and not absurdly large."""
    tame = np.ones_like(survey.running)
    for leaf in _real(survey.states):
        sizes = np.abs(leaf).reshape(*tame.shape, -1).max(axis=2, initial=0)
        tame &= sizes <= RUNAWAY * max(1, float(sizes[:, 0].max()))
    return np.logical_and.accumulate(tame, axis=1)


def _source(function: Callable[..., Any], *arguments: Any) -> str:
    """The user's line at which finite numbers first turn into the non-finite ones that `function` returns."""
    program = jax.make_jaxpr(lambda *given: function(*with_keys(given)))(*arguments)
    equations = program.jaxpr.eqns
    made = [variable for equation in equations for variable in equation.outvars]
    exposed = program.replace(jaxpr=program.jaxpr.replace(outvars=made))
    values = dict(zip(made, jit_once(jaxpr_as_fun(exposed))(*jax.tree.leaves(arguments)), strict=True))
    origins: dict[Any, Any] = {}

    def origin_among(variables: list[Any]) -> Any:
        return next((origins[v] for v in variables if not isinstance(v, Literal) and v in origins), None)

    for equation in equations:
        for variable in equation.outvars:
            if not all(np.isfinite(leaf).all() for leaf in _real(values[variable])):
                origins[variable] = origin_among(equation.invars) or equation.source_info.traceback
    origin = origin_among(program.jaxpr.outvars)
    return place_of(origin.as_python_traceback()) if origin else ""


def _describe(state: Any) -> str:
    def brief(leaf: np.ndarray) -> str:
        return np.array2string(np.ravel(leaf), threshold=6, edgeitems=2, formatter={"all": "{:.3g}".format})

    leaves = jax.tree.leaves_with_path(state)
    shown = [f"state{jax.tree_util.keystr(path)} = {brief(leaf)}" for path, leaf in leaves[:6]]
    return ", ".join(shown) + ", ..." * (len(leaves) > len(shown))
