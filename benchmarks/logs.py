"""Logs of simulated machines, as an engineer takes them: in closed loop, with noise and a test signal."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import World
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import value_names
from spikeloop.core.world import with_values
from spikeloop.worlds import find_world

HERE = Path(__file__).parent
NOISE = 0.01
"""As a share of each reading's root mean square."""


class Experiment(NamedTuple):
    source: str
    parameters: tuple[str, ...]
    steps: int
    control: Callable[[Array, Array], tuple[Array, Array]]
    """From its memory and the noisy readings, to its next memory and the actions."""
    excitation: float
    """The size of the test signal, in the actions' unit."""
    hold: int
    """The steps for which that keeps each value."""
    start: Callable[[PyTree], PyTree] = lambda state: state


def balance(memory: Array, readings: Array) -> tuple[Array, Array]:
    position, velocity, sine, _, spin = readings
    return memory, jnp.array([2 * position + 4 * velocity + 45 * sine + 11 * spin])


def levitate(memory: Array, readings: Array) -> tuple[Array, Array]:
    """A PID controller. Its memory has the last error, the sum of errors, and the steps so far."""
    error, wanted = readings
    rate = jnp.where(memory[2] > 0, error - memory[0], 0)
    current = 143 * wanted + 350 * error + 2500 * rate + 4 * memory[1]
    return jnp.array([error, memory[1] + error, memory[2] + 1]), current[None]


def steady(level: tuple[float, ...], memory: Array, readings: Array) -> tuple[Array, Array]:
    return memory, jnp.array(level)


def hold_speed(memory: Array, readings: Array) -> tuple[Array, Array]:
    return memory, 0.05 * readings[:1]


def stay_near(memory: Array, readings: Array) -> tuple[Array, Array]:
    """Its memory is a slow mean of the position, from which it has the speed."""
    speed = (readings[0] - memory[0]) / 1.0
    return memory.at[0].add(0.1 * speed), -(0.03 * readings + 0.1 * speed)


def stand(memory: Array, readings: Array) -> tuple[Array, Array]:
    """Its memory has the lean, from the gyroscope, and the wheels' angle."""
    pitch_rate, yaw_rate, wheels = readings[1], readings[2], readings[6:8].mean()
    memory = memory + jnp.array([0.01 * pitch_rate, wheels, 0])
    forward = 4 * memory[0] + 0.3 * pitch_rate + 0.03 * memory[1] + 3 * wheels
    return memory, forward + jnp.array([0.02, -0.02]) * yaw_rate


def upright(state: Array) -> Array:
    return (state - jnp.array([0, 0, jnp.pi, 0])) / 3


def near_set_point(state: Array) -> Array:
    return state.at[0].set(state[3] + (state[0] - state[3]) / 10)


PLANTS = f"{HERE / 'plants' / 'adjustable.py'}"
EXPERIMENTS = {
    "SwingUp": Experiment(f"{PLANTS}:SwingUp", ("cart_mass", "half_length"), 1500, balance, 4, 10, upright),
    "Maglev": Experiment(f"{PLANTS}:Maglev", ("mass", "response"), 1500, levitate, 0.1, 5, near_set_point),
    "Tanks": Experiment(f"{PLANTS}:Tanks", ("pumps", "valves"), 1500, partial(steady, (3, 3)), 2, 30),
    "Motor": Experiment(f"{PLANTS}:Motor", ("constant", "inertia"), 1500, hold_speed, 10, 15),
    "TwoMasses": Experiment(f"{PLANTS}:TwoMasses", ("pushed_mass",), 1500, stay_near, 0.6, 20),
    "Balancer": Experiment(
        f"{HERE.parent / 'examples' / 'balancer.py'}", ("mass.chassis", "gain"), 1000, stand, 0.2, 10
    ),
}


class Log(NamedTuple):
    times: np.ndarray
    readings: np.ndarray
    actions: np.ndarray

    def write(self, path: Path, world: World) -> Path:
        header = ["time", *value_names(world.readings), *(each.name for each in world.actions)]
        np.savetxt(path, np.column_stack(self), "%.7g", ",", header=",".join(header), comments="")
        return path


def take_log(
    experiment: Experiment, truth: Mapping[str, float], seed: int, delay: float = 0, noise: float = NOISE
) -> Log:
    """The machine has the parameters `truth`, and its actions arrive `delay` steps late."""
    world, random = find_world(experiment.source), np.random.default_rng(seed)
    levels = random.uniform(-1, 1, (experiment.steps, len(world.actions)))
    signal = experiment.excitation * levels[np.arange(experiment.steps) // experiment.hold]
    errors = random.normal(size=(experiment.steps, len(value_names(world.readings))))
    run = partial(_simulator(experiment), dict(truth), jax.random.key(seed), signal, delay)
    sizes = np.sqrt(np.mean(np.square(run(0 * errors)[0]), axis=0))
    readings, actions = run(noise * sizes * errors)
    return Log(world.dt * np.arange(experiment.steps), np.array(readings), np.array(actions))


@cache
def _simulator(experiment: Experiment) -> Callable[..., tuple[Array, Array]]:
    plain = find_world(experiment.source)
    low, high = np.array([(each.low, each.high) for each in plain.actions], np.float32).T

    def run(truth: dict[str, Array], key: Array, signal: Array, delay: Array, errors: Array) -> PyTree:
        world = with_values(plain, truth)
        shares = jnp.maximum(0, 1 - jnp.abs(jnp.arange(16.0) - delay))

        def step(carry: PyTree, given: PyTree) -> PyTree:
            (state, memory, sent), (added, error, key) = carry, given
            readings = world.flatten(world.observe(state)) + error
            memory, action = experiment.control(memory, readings)
            action = jnp.clip(action + added, low, high)
            sent = jnp.concatenate([action[None], sent[:-1]])
            return (world.step(state, shares @ sent, world.disturb(key)), memory, sent), (readings, action)

        first = experiment.start(world.reset(key)), jnp.zeros(3), jnp.tile((low + high) / 2, (16, 1))
        return jax.lax.scan(step, first, (signal, errors, jax.random.split(key, experiment.steps)))[1]

    return jax.jit(run)
