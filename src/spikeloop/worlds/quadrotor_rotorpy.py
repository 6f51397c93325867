"""Flies the quadrotor's trials in RotorPy's Crazyflie, with nothing but the controller's pilot."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, islice

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor
from scipy.spatial.transform import Rotation

from spikeloop._util.state_values import rows_of
from spikeloop.controller import Controller
from spikeloop.core.trial import Episodes, Trial, chatter_of_actions
from spikeloop.worlds.quadrotor import SIGHT, Quadrotor, QuadrotorState

NAME, WORLD = "RotorPy", Quadrotor()
ACTION_LIMITS = quad_params["rotor_speed_min"], quad_params["rotor_speed_max"]

State = dict[str, np.ndarray]
"""RotorPy's."""
STATE_NAMES = "x", "v", "q", "w", "rotor_speeds"
"""Its names for the fields of a `QuadrotorState`."""


def as_rotorpy(state: QuadrotorState) -> State:
    return {name: np.array(value, float) for name, value in zip(STATE_NAMES, state, strict=True)} | {
        "wind": np.zeros(3)
    }


def readings_of(state: State, target: ArrayLike = 0.0, target_velocity: ArrayLike = 0.0) -> np.ndarray:
    """What the controller reads. Given the velocity of a moving target, it reads its own relative to that."""
    way, axes = target - state["x"], Rotation.from_quat(state["q"]).as_matrix()
    way = way / max(1.0, float(np.linalg.norm(way)) / SIGHT)
    return np.concatenate([way @ axes, (state["v"] - target_velocity) @ axes, axes[2], state["w"]])


def flight(state: State, steer: Callable[[float, State], np.ndarray]) -> Iterator[State]:
    """The state after each step. `steer` gives the rotor speed commands for a time and a state."""
    vehicle = Multirotor(quad_params, state, control_abstraction="cmd_motor_speeds", aero=True)
    for step in count():
        state = vehicle.step(state, {"cmd_motor_speeds": steer(step * Quadrotor.dt, state)}, Quadrotor.dt)
        yield state


def run_trial(controller: Controller, trial: Trial, starts: QuadrotorState) -> Episodes:
    """One flight from each of the `starts`."""
    shape, pilot = (trial.episodes, trial.steps(controller.dt)), controller.start()
    distances, spikes, chatter = np.zeros(shape), np.zeros(shape), np.zeros(trial.episodes)
    commands: list[np.ndarray] = []

    def steer(time: float, state: State) -> np.ndarray:
        commands.append(pilot.step(readings_of(state)))
        return commands[-1]

    for episode in range(trial.episodes):
        pilot.reset()
        commands.clear()
        start = as_rotorpy(jax.tree.map(lambda leaf, row=episode: leaf[row], starts))
        for step, state in enumerate(islice(flight(start, steer), shape[1])):
            distances[episode, step] = np.linalg.norm(state["x"])
            spikes[episode, step] = sum(layer.sum() for layer in pilot.spikes)
        chatter[episode] = chatter_of_actions(np.array(commands), WORLD.actions)
    at_start = {"distance": np.linalg.norm(starts.position, axis=1)}
    return Episodes(controller.dt, {"distance": distances}, at_start, spikes, np.ones(shape, bool), chatter)


class InRotorPy(Quadrotor):
    """The quadrotor with RotorPy's physics. As a world, it takes the same imperfections as ours does."""

    def step(self, state: QuadrotorState, action: Array, disturbance: None = None) -> QuadrotorState:
        flat, unflatten = ravel_pytree(state)
        parameters = {name: each for name, each in self.parameters().items() if name != "motor_gains"}
        given = parameters, state, self.steady_speeds(action)
        # A callback may run on a thread that has float64 turned off.
        given = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), given)
        shape = jax.ShapeDtypeStruct(flat.shape, jnp.float32)
        after = jax.pure_callback(_step_rows, shape, *given, vmap_method="broadcast_all")
        return unflatten(after.astype(flat.dtype))


def vehicle_of(world: Quadrotor, *, ground: bool = False) -> Multirotor:
    """RotorPy's Crazyflie with the parameters of `world`. Its drag is scaled as ours is."""
    parameters = quad_params | {
        "mass": world.mass,
        "Ixx": world.tilt_inertia,
        "Iyy": world.tilt_inertia,
        "Izz": world.yaw_inertia,
        "rotor_pos": {name: world.arm / WORLD.arm * each for name, each in quad_params["rotor_pos"].items()},
        "k_eta": world.thrust_coefficient,
        "k_m": world.torque_coefficient,
        "tau_m": world.rotor_lag,
        **{name: world.drag / WORLD.drag * quad_params[name] for name in ("k_d", "k_z")},
    }
    # The solver still limits its error, and is spared the search for a first step.
    return Multirotor(parameters, enable_ground=ground, integrator_kwargs={"first_step": world.dt})


SIMULATED_WORLD = InRotorPy()
_kept_vehicle = lru_cache(maxsize=1024)(vehicle_of)


def _step_rows(parameters: dict[str, Array], states: QuadrotorState, actions: Array) -> np.ndarray:
    given = jax.tree.map(np.asarray, (parameters, states, actions))
    after = []
    for row in np.ndindex(actions.shape[:-1]):
        values, state, action = rows_of(given, row)
        vehicle = _kept_vehicle(Quadrotor(**jax.tree.map(float, values)))
        stepped = vehicle.step(as_rotorpy(state), {"cmd_motor_speeds": action.astype(float)}, Quadrotor.dt)
        after.append(np.concatenate([stepped[name] for name in STATE_NAMES]))
    return np.array(after, np.float32).reshape(*actions.shape[:-1], -1)
