"""Opens what earlier releases stored. This is the only place that knows their formats.

Before format 4 a checkpoint had no identity of its world, and before version 2 a sweep had none. Each is
checked as its own release did, and is then written again with one.
"""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.streams import Stream, numbered_key
from spikeloop._util.types import Json, PyTree
from spikeloop.controller.signals import action_map
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import FROM_START, Recipe
from spikeloop.core.rollout import squash
from spikeloop.core.world import World

Contents = Mapping[str, Json]
Arrays = Mapping[str, np.ndarray]

SIGNATURE_EPISODES, SIGNATURE_STEPS = 4, 8
EARLIER = "begun_by_earlier_release"
"""Marks a checkpoint, or some settings of a sweep, so that they are still known once written again."""


def recipe_fields(stored: Contents) -> dict[str, Json]:
    """Up to release 0.3.0 nothing paid for smooth actions, and a recipe did not say so.

    A run from another controller also listed that one's time constants.
    """
    fields: dict[str, Json] = {"smoothness": 0.0, **stored}
    if fields.pop("neuron_taus", None):
        fields["network"] = FROM_START
    return fields


def checkpoint_contents(contents: Contents) -> dict[str, Json]:
    """With every setting and field of the recipe. One that is newer than the checkpoint has its default."""
    plain = recipe_fields(Recipe().model_dump(mode="json", exclude={"smoothness"}))
    unsaid: dict[str, Json] = {"start": None, "recipe": None, EARLIER: "world" not in contents}
    settings = unsaid | plain | recipe_fields(contents["settings"])
    # Format 1 measured nothing, and so kept no recipe beside its settings.
    recipe = recipe_fields(contents.get("recipe") or {name: settings[name] for name in plain})
    # Release 0.3.0 gave the racer a cost term, which would weigh 1 in a recipe that does not name it.
    if _before_format_3(contents) and settings["world"] == "racer":
        for fields in (settings, recipe):
            fields["weights"] = {"lane": 0.0} | fields["weights"]
    return {**contents, "settings": settings, "recipe": recipe}


def earlier_settings(plan: Contents) -> list[str]:
    """Those of a sweep whose recipes are an earlier release's."""
    return list(plan.get(EARLIER, []) if "identity" in plan else plan["recipes"])


def recipe_then(world: World, stored: Recipe, today: Recipe, name: str | None, changes: Contents) -> Recipe:
    """What a command that gives `today` meant to the earlier release that stored a recipe.

    That release kept no recipe's name, and spikeloop's own named recipes have changed since. So `stored`
    stands for any name that is of its kind.
    """
    if name == "default":
        return stored.changed(**changes)
    ours = type(world).recipes.__module__.startswith("spikeloop.")
    if name and name != "memory" and (ours or name not in world.recipes()):
        then = stored.changed(**changes)
        return then if _kind(then) == _kind(today) else today
    unsaid = "smoothness" not in changes and today.smoothness == Recipe().smoothness
    return today.changed(smoothness=stored.smoothness) if unsaid else today


def checkpoint_arrays(contents: Contents, stored: Arrays, fresh: Arrays) -> Arrays:
    """Formats 1 to 3 numbered the leaves, which had the order that they have now."""
    if "world" in contents:
        return stored
    names, leaves = list(fresh), [stored[str(index)] for index in range(len(stored))]
    if not _before_format_3(contents):
        return dict(zip(names, leaves, strict=True)) if len(names) == len(leaves) else {}
    # Formats 1 and 2 had other draws and another racer's state. What was learned stays, and worlds restart.
    best = [name for name in names if name.startswith("best")]
    learned = [name for name in names if not name.startswith(("best", "state.loops"))]
    return {
        **fresh,
        **dict(zip(learned, leaves, strict=False)),
        **dict(zip(best, leaves[-len(best) :], strict=True)),
    }


def checkpoint_change(contents: Contents, world: World, identity: WorldIdentity) -> str | None:
    """What has changed in a checkpoint's world. With no identity, only its parameters can tell."""
    if "world" in contents:
        return identity.change_since(WorldIdentity.from_text(contents["world"]))
    return _changed_parameter(contents["settings"], world)


def has_same_first_window(contents: Contents, first_window: Callable[[], PyTree]) -> bool:
    """Format 3 also knew its world by the loss and the gradient of the first window."""
    if "since" not in contents:
        return True
    gradient, *_, metrics = first_window()
    norm = float(
        np.linalg.norm(np.concatenate(jax.tree.leaves(jax.device_get(gradient)), axis=None).astype(float))
    )
    now = [float(metrics["loss"]), norm]
    return np.allclose(contents["fingerprint"], now, 1e-3, equal_nan=True)


def sweep_change(plan: Contents, world: World) -> str | None:
    """What has changed in the world of a sweep with no identity."""
    if plan["world"]["world"] != world.name:
        return "name"
    then, now = plan["signature"], _signature(world)
    alike = len(then) == len(now) and np.allclose(then, now, rtol=2e-3, atol=0)
    return _changed_parameter(plan["world"], world) or (None if alike else "behaviour")


def note_change(note: Mapping[str, str], world_file: Path) -> str | None:
    """Of a controller with no identity, release 0.3.0 noted the checksum of its world's file."""
    checksum = hashlib.sha256(world_file.read_bytes()).hexdigest()
    return None if note.get("sha256", checksum) == checksum else "text"


def _kind(recipe: Recipe) -> tuple[object, ...]:
    """What tells tough, non-spiking, published and noisy from the default in every release."""
    return bool(recipe.damage), recipe.spiking, recipe.init, bool(recipe.present())


def _before_format_3(contents: Contents) -> bool:
    return "since" not in contents and "world" not in contents


def _changed_parameter(stored: Contents, world: World) -> str | None:
    now = {f"parameter {name}": str(value) for name, value in world.parameters().items()}
    return next((name for name, value in now.items() if stored.get(name, value) != value), None)


def _signature(world: World) -> list[float]:
    """The size of each reading and cost term in some short episodes, under fixed actions."""
    shape = SIGNATURE_EPISODES, SIGNATURE_STEPS, len(world.actions)
    outputs = np.random.default_rng(Stream.SURVEY).normal(size=shape)
    words: PyTree = np.random.SeedSequence(Stream.SURVEY).generate_state(2)

    def episode(number: Array, actions: Array) -> PyTree:
        def step(state: PyTree, given: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
            state = world.step(state, given[1], world.disturb(numbered_key(words, given[0], number)))
            return state, (dict(world.observe(state)), dict(world.cost(state, given[1])))

        start = world.reset(numbered_key(words, SIGNATURE_STEPS, number))
        given = jnp.arange(SIGNATURE_STEPS), squash(action_map(world.actions), actions)
        return jax.lax.scan(step, start, given)[1]

    seen = jax.tree.leaves(jit_once(jax.vmap(episode))(np.arange(SIGNATURE_EPISODES), outputs))
    return [float(np.abs(np.nan_to_num(np.asarray(each, float), posinf=0, neginf=0)).mean()) for each in seen]
