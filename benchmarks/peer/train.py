"""python -m peer.train WORLD UPDATES: the first updates of a published recipe, with their times as JSON."""

import json
import statistics
import sys
import time
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import sparx

from peer.worlds import Drone, Racer


def time_updates(world: Drone | Racer, updates: int) -> list[float]:
    (first, second, outputs), taus = world.layers, world.taus
    # In three parts, since the loss needs each layer's spikes.
    parts = [
        nn.Sequential([nn.Dense(first), sparx.nn.LIF(tau=taus[0], reset="zero")]),
        nn.Sequential([nn.Dense(second), sparx.nn.LIF(tau=taus[1], reset="zero")]),
        nn.Sequential([nn.Dense(outputs), sparx.nn.LI(tau=taus[2])]),
    ]
    inputs = [jnp.zeros((1, world.batch, size)) for size in (world.readings, first, second)]
    weights = [part.init(jax.random.key(n), inputs[n])["params"] for n, part in enumerate(parts)]
    at_rest = [
        part.apply({"params": weights[n], "state": {}}, inputs[n], mutable=["state"])[1]
        for n, part in enumerate(parts)
    ]

    def loss(weights: Any, key: jax.Array) -> jax.Array:
        def step(carry: Any, disturbance: Any) -> tuple[Any, Any]:
            (state, membranes), after = carry, []
            signals = [jax.vmap(world.observe)(state)[None]]
            for part, weight, membrane in zip(parts, weights, membranes, strict=True):
                signal, membrane = part.apply({"params": weight, **membrane}, signals[-1], mutable=["state"])
                signals.append(signal)
                after.append(membrane)
            state, cost = jax.vmap(world.step)(state, signals[-1][0], disturbance)
            return (state, after), (cost.mean(), jnp.concatenate(signals[1:3], axis=-1).mean(axis=(0, 1)))

        keys = jax.random.split(key, (world.steps + 1, world.batch))
        start, disturbances = jax.vmap(world.reset)(keys[0]), jax.vmap(jax.vmap(world.disturb))(keys[1:])
        costs, spikes = jax.lax.scan(step, (start, at_rest), disturbances, world.steps)[1]
        rates = spikes.mean(axis=0)
        return costs.mean() + 10 * jnp.mean(nn.relu(rates - 0.3) ** 2 + nn.relu(0.02 - rates) ** 2)

    rate = optax.warmup_cosine_decay_schedule(0, world.learning_rate, world.updates // 20, world.updates)
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adam(rate))

    @jax.jit
    def update(weights: Any, state: Any, index: int) -> tuple[Any, Any]:
        changes, state = optimiser.update(jax.grad(loss)(weights, jax.random.key(index)), state)
        return optax.apply_updates(weights, changes), state

    state, seconds = optimiser.init(weights), []
    for index in range(updates + 1):
        began = time.perf_counter()
        weights, state = jax.block_until_ready(update(weights, state, index))
        seconds.append(time.perf_counter() - began)
    return seconds


if __name__ == "__main__":
    pixel = partial(sparx.spike, surrogate=sparx.surrogate.ATan(alpha=8.0))
    chosen = Drone() if sys.argv[1] == "drone" else Racer(pixel)
    compiling, *running = time_updates(chosen, int(sys.argv[2]))
    print(json.dumps({"first_update_s": compiling, "update_s": statistics.median(running)}))
