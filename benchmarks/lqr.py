"""A linear-quadratic regulator for the drone, with the readings and the thrust limits of the networks."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax import Array

from spikeloop import Episodes, Score, Trial
from spikeloop.core.trial import chatter_of_actions
from spikeloop.evaluation.lqr import solve_riccati
from spikeloop.evaluation.programs import starts_of
from spikeloop.worlds.drone import HOVER_THRUST, MAX_THRUST, Drone, DroneState

DRONE = Drone()
TRIALS = DRONE.trials()[:2]
TUNING_CASES = 256


def gains_for(weights: np.ndarray) -> np.ndarray:
    """`[thrust, error]`. The weights are of x, y, their speeds, the angle and the spin; a thrust's is 1."""
    return solve_riccati(*_about_hover(), np.diag([*weights, 1, 1]))[0]


def score(gains: np.ndarray, trial: Trial, starts: DroneState) -> Score:
    with jax.enable_x64(True):
        at_start, (measured, thrusts) = jax.device_get(
            _fly(trial.measure, trial.steps(DRONE.dt), gains, starts)
        )
    shape = measured["distance"].shape
    chatter = np.array([chatter_of_actions(each, DRONE.actions) for each in thrusts])
    return trial.result(
        Episodes(DRONE.dt, measured, at_start, np.zeros(shape), np.ones(shape, bool), chatter)
    )


def tuned_weights(seed: int) -> np.ndarray:
    """Those of lowest penalty, which also chooses the networks, on other cases than are reported."""
    starts = [jax.tree.map(lambda leaf: leaf[:TUNING_CASES], starts_of(DRONE, each, 1)) for each in TRIALS]

    def penalty(exponents: np.ndarray) -> float:
        gains = gains_for(10**exponents)
        return sum(score(gains, *each).penalty for each in zip(TRIALS, starts, strict=True))

    search = scipy.optimize.differential_evolution(
        penalty, [(-2, 6)] * 6, rng=seed, popsize=6, maxiter=30, polish=False
    )
    return 10**search.x


def _error(state: DroneState) -> Array:
    seen = DRONE.observe(state)
    angle = jnp.arctan2(seen["sin_angle"], seen["cos_angle"])
    return jnp.array(
        [-seen["way_x"], -seen["way_y"], seen["velocity_x"], seen["velocity_y"], angle, seen["spin"]]
    )


@cache
def _about_hover() -> tuple[np.ndarray, np.ndarray]:
    def step(error: Array, thrust: Array) -> Array:
        state = DroneState(error[:2], error[2:4], error[4], error[5], jnp.zeros(2), jnp.ones(2))
        return _error(DRONE.step(state, thrust))

    with jax.enable_x64(True):
        return jax.device_get(jax.jit(jax.jacobian(step, (0, 1)))(jnp.zeros(6), jnp.full(2, HOVER_THRUST)))


@partial(jax.jit, static_argnums=(0, 1))
def _fly(measure: Any, steps: int, gains: Array, starts: DroneState) -> Any:
    def step(state: DroneState, _: None) -> tuple[DroneState, Any]:
        thrust = jnp.clip(HOVER_THRUST - gains @ _error(state), 0, MAX_THRUST)
        state = DRONE.step(state, thrust)
        return state, (measure(state, thrust), thrust)

    def flight(start: DroneState) -> Any:
        return measure(start, jnp.full(2, HOVER_THRUST)), jax.lax.scan(step, start, length=steps)[1]

    return jax.vmap(flight)(starts)
