"""A world's goal, stated as an error and a tolerance, and the trial that follows from it."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop.core.trial import EPISODE_STEPS, PASS_MARK, Episodes, Figure, Score, Trial, last_fifth
from spikeloop.core.world import World

FINAL_ERROR = "median_final_error"
FARTHEST = 1e6
"""In tolerances: what the penalty counts for a step that is lost, or whose error is not finite."""


def goal(
    world: World,
    error: Callable[[PyTree], PyTree],
    tolerance: ArrayLike | Mapping[str, ArrayLike],
    *,
    seconds: float | None = None,
    episodes: int = 200,
    pass_mark: float = PASS_MARK,
    name: str = "goal",
) -> Trial:
    """Make a trial in which an episode settles if it is not lost, and is within tolerance for its last fifth.

    Args:
        world: The world whose `trials` returns it.
        error: Gives how far a state is from the goal (JAX): one number, several, or several by name.
        tolerance: The largest size that the error may have: one for all, or one for each in the same form.
        seconds: How long an episode lasts. By default it has 500 steps.
        episodes: How many episodes the trial runs.
        pass_mark: The share of them that must settle.
        name: What tables and `--trial` call the trial.
    """
    if not (isinstance(world, World) and callable(error)):
        raise SpikeloopError(
            "A goal takes the world and a function, as in goal(self, lambda state: ..., 0.01)."
        )
    seconds = EPISODE_STEPS * world.dt if seconds is None else seconds
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise SpikeloopError(f"A goal's seconds must be a positive number, not {seconds!r}.")
    if not (isinstance(episodes, Integral) and episodes > 0):
        raise SpikeloopError(f"A goal's episodes must be a positive whole number, not {episodes!r}.")
    if not (isinstance(pass_mark, Real) and 0 <= pass_mark <= 1):
        raise SpikeloopError(f"A goal's pass_mark is a share from 0 to 1, not {pass_mark!r}.")
    sizes = (
        {key: _checked(each) for key, each in tolerance.items()}
        if isinstance(tolerance, Mapping)
        else _checked(tolerance)
    )
    about = "An episode settles if it is not lost, and its error stays within tolerance for its last fifth."
    measure = partial(_measure, world, error, sizes)
    return Trial(name, episodes, seconds, measure, _score, pass_mark=pass_mark, about=about)


def _checked(tolerance: ArrayLike) -> PyTree:
    """As Python's numbers, which suit a trial of either precision."""
    sizes = np.asarray(tolerance)
    if not (sizes.dtype.kind in "fiu" and sizes.size and ((sizes > 0) & (sizes < math.inf)).all()):
        raise SpikeloopError(f"A goal's tolerance must be positive and finite, not {tolerance!r}.")
    return sizes.tolist()


def _measure(
    world: World, error: Callable[[PyTree], PyTree], tolerance: PyTree, state: PyTree, action: Array
) -> dict[str, Array]:
    errors = error(state)
    names = list(errors) if isinstance(errors, Mapping) else []
    if isinstance(tolerance, Mapping) and set(tolerance) != set(names):
        raise SpikeloopError(
            f"The goal has tolerances for {list(tolerance)}, but its errors are named {names}."
        )
    pairs = [
        (errors[name], tolerance[name] if isinstance(tolerance, Mapping) else tolerance) for name in names
    ]
    misses = jnp.array([_in_tolerances(*pair) for pair in pairs or [(errors, tolerance)]])
    return {"error": jnp.where(world.lost(state), jnp.inf, misses.max())}


def _in_tolerances(error: PyTree, tolerance: PyTree) -> Array:
    """The largest. NaN counts as infinite."""
    if error is None or isinstance(error, Mapping) or not jnp.asarray(error).size:
        raise SpikeloopError(f"The goal's error must return one number or several, not {error!r}.")
    error, tolerance = jnp.asarray(error, float), jnp.asarray(tolerance, float)
    if tolerance.size > 1 and tolerance.shape != error.shape:
        raise SpikeloopError(
            f"The goal's error has the shape {error.shape}, and its tolerance {tolerance.shape}. Give one "
            "tolerance for all, or one for each."
        )
    misses = jnp.abs(error).ravel() / tolerance.ravel()
    return jnp.where(jnp.isnan(misses), jnp.inf, misses).max()


def _score(episodes: Episodes) -> Score:
    errors = np.where(episodes.running, episodes.measured["error"], np.inf)
    tail = errors[:, last_fifth(errors.shape[1])]
    settled = tail.max(axis=1) <= 1
    times = np.where(settled, episodes.time_from_which(errors <= 1), np.inf)
    final = np.median(tail.mean(axis=1, dtype=float))
    figures = {
        "episodes": Figure("episodes", len(errors), "{:.0f}"),
        "settled": Figure.share("settled", settled),
        "median_time_s": Figure("median settling time", np.median(times), "{:.4g} s"),
        FINAL_ERROR: Figure("median final error, in tolerances", final, "{:.3g}", infinite="lost"),
        "spikes_per_step": Figure("spikes per step", episodes.per_step(episodes.spikes), "{:.1f}"),
    }
    # The logarithm rewards precision within the tolerance, and keeps a far start from outweighing it.
    distance = np.log1p(np.minimum(errors, FARTHEST)).mean(dtype=float)
    return Score(figures, success=settled.mean(), penalty=distance + 1 - settled.mean())
