"""The JAX programs of a trial: begin a block of episodes, and advance it some steps."""

import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.streams import GENERATOR, Stream, stream_key
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.rollout import Activity, Loop, act, at_rest, control_step
from spikeloop.core.trial import Trial, action_change
from spikeloop.core.world import World

BLOCK_STEPS = 50

Measure = Callable[[PyTree, Array], Mapping[str, Array]]


class Case(NamedTuple):
    """One episode under way."""

    loop: Loop
    key_data: Array
    ended: Array
    action: Array
    """The last one."""


class Trace(NamedTuple):
    measured: dict[str, PyTree]
    spikes: PyTree
    running: PyTree
    action_change: PyTree


class Seen(NamedTuple):
    """What the guard's ranges are measured from, for each step."""

    readings: PyTree
    running: PyTree
    lost: PyTree
    """By the end of the step."""

    @classmethod
    def of(cls, world: World, running: Array, activity: Activity, after: Loop) -> Self:
        return cls(activity.readings.astype(jnp.float32), running, jnp.asarray(world.lost(after.state)))


def identity_of(trial: Trial, stream: Stream, seed: int) -> np.ndarray:
    """What a trial's cases are drawn from."""
    return np.array([stream, seed, zlib.crc32(trial.name.encode())], np.uint32)


def variants_of(world: World, trial: Trial) -> dict[str, np.ndarray]:
    """For each parameter that a variant sets, its value in every variant."""
    worlds = [world.under({**trial.conditions, **each}) for each in trial.variants.values()]
    names = {name for each in trial.variants.values() for name in each}
    return {name: np.array([each.parameters()[name] for each in worlds], float) for name in names}


def _case_keys(identity: PyTree, number: Array) -> Array:
    """For the start, and for the disturbances."""
    trial_key = jax.random.fold_in(stream_key(identity[0], identity[1]), identity[2])
    return jax.random.split(jax.random.fold_in(trial_key, number))


def starts_of(world: World, trial: Trial, seed: int) -> PyTree:
    """The trial's starting states, for another simulator to run."""
    reset, identity = (
        trial.start or world.under(trial.conditions).reset,
        identity_of(trial, Stream.TRIAL, seed),
    )
    with jax.enable_x64(trial.float64):
        draw = jit_once(jax.vmap(lambda number: reset(_case_keys(identity, number)[0])))
        return jax.device_get(draw(np.arange(trial.episodes, dtype=np.uint32)))


def begin(
    world: World,
    start: Callable[[Array], PyTree] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    variants: Mapping[str, Array],
    identity: Array,
    numbers: Array,
) -> tuple[Case, dict[str, Array]]:
    """The cases of these numbers, and what is measured of them. `variants` has each parameter's values."""
    resting_action = act(network, jnp.zeros_like(network.readout.bias))

    def one(number: Array) -> tuple[Case, dict[str, Array]]:
        start_key, key = _case_keys(identity, number)
        varied = {name: values[number % len(values)] for name, values in variants.items()}
        reset = start or world.under({**conditions, **varied}).reset
        loop = at_rest(network, reset(start_key))
        case = Case(loop, jax.random.key_data(key), jnp.asarray(False), resting_action)
        return case, dict(measure(case.loop.state, resting_action))

    return jax.vmap(one)(numbers)


def advance(
    world: World,
    finished: Callable[[PyTree], Array] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    first_step: Array,
    cases: Case,
) -> tuple[Case, Trace, Seen]:
    """The cases `BLOCK_STEPS` later. One that ends is stepped on, but marked as not running."""
    world = world.under(conditions)

    def step(case: Case, disturbance: PyTree) -> tuple[Case, tuple[Trace, Seen]]:
        after, activity = step_case(world, finished, network, case, disturbance)
        trace = trace_of(world, measure, case, after, activity.spike_count(network))
        return after, (trace, Seen.of(world, trace.running, activity, after.loop))

    after, (trace, seen) = run_block(world, step, first_step, cases)
    return after, trace, seen


def run_block(
    world: World, step: Callable[[Case, PyTree], tuple[Case, PyTree]], first_step: Array, cases: Case
) -> tuple[Case, PyTree]:
    def one(case: Case) -> tuple[Case, PyTree]:
        return jax.lax.scan(step, case, disturbances_of(world, case, first_step), BLOCK_STEPS)

    return jax.vmap(one)(cases)


def step_case(
    world: World,
    finished: Callable[[PyTree], Array] | None,
    network: Network,
    case: Case,
    disturbance: PyTree,
) -> tuple[Case, Activity]:
    loop, activity = control_step(world, network, case.loop, disturbance)
    return _moved(world, finished, case, loop, activity.action), activity


def step_case_with(
    world: World, finished: Callable[[PyTree], Array] | None, case: Case, action: Array, disturbance: PyTree
) -> Case:
    """As `step_case`, for an action that comes from elsewhere than the network."""
    loop = case.loop._replace(state=world.step(case.loop.state, action, disturbance))
    return _moved(world, finished, case, loop, action)


def _moved(
    world: World, finished: Callable[[PyTree], Array] | None, case: Case, loop: Loop, action: Array
) -> Case:
    over = world.lost(loop.state) | (finished(loop.state) if finished else False)
    return case._replace(loop=loop, ended=case.ended | over, action=action)


def trace_of(world: World, measure: Measure, before: Case, after: Case, spikes: Array) -> Trace:
    """What a trial keeps of one step."""
    change = action_change(before.action, after.action, world.actions)
    return Trace(dict(measure(after.loop.state, after.action)), spikes, ~before.ended, change)


def disturbances_of(world: World, case: Case, first_step: Array) -> PyTree:
    """For the block that begins at `first_step`."""
    key = jax.random.fold_in(jax.random.wrap_key_data(case.key_data, impl=GENERATOR), first_step)
    return jax.vmap(world.disturb)(jax.random.split(key, BLOCK_STEPS))
