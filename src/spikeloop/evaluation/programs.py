"""The JAX programs of a trial: begin a block of episodes, and advance it some steps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop.controller.network import Network
from spikeloop.rollout import Loop, act, at_rest, control_step
from spikeloop.streams import GENERATOR, stream_key
from spikeloop.world import World

BLOCK_STEPS = 50

Measure = Callable[[Any, Array], Mapping[str, Array]]


class Case(NamedTuple):
    """One episode under way."""

    loop: Loop
    key_data: Array
    working: Any
    """For each LIF layer, 0 for a silenced neuron, else 1."""
    ended: Array


class Trace(NamedTuple):
    measured: dict[str, Any]
    spikes: Any
    running: Any


def begin(
    world: World,
    start: Callable[[Array], Any] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    identity: Array,
    numbers: Array,
) -> tuple[Case, dict[str, Array]]:
    """The cases of these numbers, and what is measured of them. `identity` is the stream, seed and trial."""
    reset = start or world.under(conditions).reset
    trial_key = jax.random.fold_in(stream_key(identity[0], identity[1]), identity[2])
    resting_action = act(network, jnp.zeros_like(network.readout.bias))

    def one(number: Array) -> tuple[Case, dict[str, Array]]:
        start_key, key = jax.random.split(jax.random.fold_in(trial_key, number))
        case = Case(at_rest(network, reset(start_key)), jax.random.key_data(key), (), jnp.asarray(False))
        return case, dict(measure(case.loop.state, resting_action))

    return jax.vmap(one)(numbers)


def advance(
    world: World,
    finished: Callable[[Any], Array] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    first_step: Array,
    cases: Case,
) -> tuple[Case, Trace]:
    """The cases `BLOCK_STEPS` later. One that ends is stepped on, but marked as not running."""
    world = world.under(conditions)

    def step(case: Case, disturbance: Any) -> tuple[Case, Trace]:
        loop, activity = control_step(world, network, case.loop, disturbance, working=case.working)
        ended = case.ended | world.lost(loop.state) | (finished(loop.state) if finished else False)
        spikes = sum(layer.sum() for layer in activity.spikes)
        trace = Trace(dict(measure(loop.state, activity.action)), spikes, ~case.ended)
        return case._replace(loop=loop, ended=ended), trace

    def one(case: Case) -> tuple[Case, Trace]:
        key = jax.random.fold_in(jax.random.wrap_key_data(case.key_data, impl=GENERATOR), first_step)
        return jax.lax.scan(
            step, case, jax.vmap(world.disturb)(jax.random.split(key, BLOCK_STEPS)), BLOCK_STEPS
        )

    return jax.vmap(one)(cases)
