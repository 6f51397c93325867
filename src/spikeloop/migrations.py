"""Opens what earlier releases stored. This is the only place that knows their formats.

Before format 4 a checkpoint had no identity of its world, and before version 2 a sweep had none. Each is
checked as its own release did, and is then written again with one.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.streams import Stream, numbered_key
from spikeloop.controller.signals import action_map
from spikeloop.core.recipe import AUTOMATIC, Recipe
from spikeloop.core.rollout import squash
from spikeloop.core.world import World

SIGNATURE_EPISODES, SIGNATURE_STEPS = 4, 8


def checkpoint_contents(contents: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """As format 4 has them, but for the identity. `settings` are those of the run that would resume."""
    plain = Recipe().model_dump(mode="json")
    # A field that is newer than the checkpoint has its default there.
    stored = plain | contents["settings"]
    if "recipe" not in contents:
        contents = contents | {"recipe": {name: stored[name] for name in plain}}
        # Format 1 gave a world with no recipe the plain defaults.
        if settings["measure"]:
            automatic = AUTOMATIC.model_dump(mode="json")
            unset = [
                name for name in plain if (stored[name], settings[name]) == (plain[name], automatic[name])
            ]
            stored |= {name: settings[name] for name in (*unset, "measure")}
    if _before_format_3(contents) and stored["world"] == "racer" and "cornered" in settings["conditions"]:
        stored["conditions"] = {"cornered": 0.0} | stored["conditions"]
        stored["weights"] = {"lane": 0.0} | stored["weights"]
    return contents | {"settings": stored}


def checkpoint_leaves(
    contents: Mapping[str, Any], leaves: list[np.ndarray], learned: int, fresh_loops: list[Any], layers: int
) -> list[np.ndarray]:
    """Formats 1 and 2 had other draws and another racer's state. The weights stay, and worlds restart."""
    return [*leaves[:learned], *fresh_loops, *leaves[-layers:]] if _before_format_3(contents) else leaves


def checkpoint_change(
    contents: Mapping[str, Any], world: World, first_gradient: Callable[[], tuple[list[np.ndarray], float]]
) -> str | None:
    """What has changed in the world of a checkpoint with no identity."""
    if changed := _changed_parameter(contents["settings"], world):
        return changed
    if _before_format_3(contents):
        return None
    gradient, loss = first_gradient()
    norm = float(np.linalg.norm(np.concatenate(gradient, axis=None).astype(float)))
    return None if np.allclose(contents["fingerprint"], [loss, norm], 1e-3, equal_nan=True) else "behaviour"


def sweep_change(plan: Mapping[str, Any], world: World) -> str | None:
    """What has changed in the world of a sweep with no identity."""
    if plan["world"]["world"] != world.name:
        return "name"
    then, now = plan["signature"], _signature(world)
    alike = len(then) == len(now) and np.allclose(then, now, rtol=2e-3, atol=0)
    return _changed_parameter(plan["world"], world) or (None if alike else "behaviour")


def _before_format_3(contents: Mapping[str, Any]) -> bool:
    return "since" not in contents and "world" not in contents


def _changed_parameter(stored: Mapping[str, Any], world: World) -> str | None:
    now = {f"parameter {name}": str(value) for name, value in world.parameters().items()}
    return next((name for name, value in now.items() if stored.get(name, value) != value), None)


def _signature(world: World) -> list[float]:
    """The size of each reading and cost term in some short episodes, under fixed actions."""
    shape = SIGNATURE_EPISODES, SIGNATURE_STEPS, len(world.actions)
    outputs = np.random.default_rng(Stream.SURVEY).normal(size=shape)
    words: Any = np.random.SeedSequence(Stream.SURVEY).generate_state(2)

    def episode(number: Array, actions: Array) -> Any:
        def step(state: Any, given: tuple[Array, Array]) -> tuple[Any, Any]:
            state = world.step(state, given[1], world.disturb(numbered_key(words, given[0], number)))
            return state, (dict(world.observe(state)), dict(world.cost(state, given[1])))

        start = world.reset(numbered_key(words, SIGNATURE_STEPS, number))
        given = jnp.arange(SIGNATURE_STEPS), squash(action_map(world.actions), actions)
        return jax.lax.scan(step, start, given)[1]

    seen = jax.tree.leaves(jit_once(jax.vmap(episode))(np.arange(SIGNATURE_EPISODES), outputs))
    return [float(np.abs(np.nan_to_num(np.asarray(each, float), posinf=0, neginf=0)).mean()) for each in seen]
