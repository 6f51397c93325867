"""Finds actions that no gradient reaches, and which therefore cannot be learned."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit, jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.streams import Stream, stream_key
from spikeloop._util.types import PyTree
from spikeloop.checks.differentiability import OR_LEARN
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import RESTING, Survey
from spikeloop.controller.signals import action_map
from spikeloop.core.exploration import policy_output, random_policy
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import read, squash
from spikeloop.core.world import World, total_cost

NUDGE = 0.002
EXPLORED_EPISODES = 512
CAUSES = "rounding, sign, a comparison, a cast to int or stop_gradient"


def action_slopes(world: World, recipe: Recipe, survey: Survey) -> np.ndarray:
    """Whether each of the survey's actions moves the cost, and the state: `[2, episode, step, action]`.

    A term of the action alone, such as its effort, does not count: it says nothing of the machine.
    """

    def rollout(actions: Array, start: PyTree, disturbances: PyTree, running: Array) -> Array:
        def step(state: PyTree, given: tuple[Array, PyTree, Array]) -> tuple[PyTree, Array]:
            action, disturbance, counts = given
            after = world.step(state, action, disturbance)
            cost = total_cost(world.cost(after, jax.lax.stop_gradient(action)), recipe.weights)
            leaves = [
                leaf for leaf in jax.tree.leaves(after) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
            ]
            # Uneven weights, so that an action that moves two values in opposite ways does not cancel out.
            values = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, leaves)])
            moved = values @ jnp.sqrt(2 + jnp.arange(values.size, dtype=float))
            return after, jnp.where(counts, jnp.array([cost, moved]), 0)

        return jax.lax.scan(step, start, (actions, disturbances, running))[1].sum(axis=0)

    given = survey.actions, survey.starts, survey.disturbances, survey.running
    return np.asarray(jit(jax.vmap(jax.jacrev(rollout), out_axes=1), survey.effort)(*given)) != 0


def ignores_a_nudge(survey: Survey) -> bool:
    """Whether small steps of the actions from rest do less than large ones. This needs no gradient."""
    usual = StateValues(survey.states, batch_axes=2).matrix

    def moved_by(push: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        pushed = StateValues(survey.run_from(survey.starts, push).states, batch_axes=2).matrix
        return (pushed != usual)[episodes].any(axis=(0, 1))

    nudged = np.array([moved_by(push, RESTING) for push in NUDGE * np.eye(survey.outputs.shape[-1])])
    if not nudged.any(axis=1).all():
        return True
    # A nudge does move a filter, but not what lies behind the dead band after it.
    changing = (usual != usual[:, :1]).any(axis=(0, 1)) & (usual != usual[:1]).any(axis=(0, 1))
    missed = changing & ~nudged.any(axis=0)
    return bool(missed.any() and (missed & moved_by(-2 * survey.outputs, ~RESTING)).any())


def live_outputs(survey: Survey, slopes: np.ndarray) -> dict[int, np.ndarray]:
    """For each action that has no slope at rest, as in a dead band: the readouts at which it has one."""
    return {
        action: survey.outputs[..., action][live]
        for action, live in enumerate(np.moveaxis(slopes[0], -1, 0))
        if live.any() and not live[RESTING].any()
    }


def unreached_actions(world: World, recipe: Recipe, survey: Survey, slopes: np.ndarray) -> Iterator[Finding]:
    moves_cost, moves_state = (each.any(axis=(0, 1)) for each in slopes)
    if moves_cost.all():
        return
    owner = type(world).__name__
    reached = moves_cost | _judged_against_state(world, recipe, survey)
    flat = moves_state & ~reached
    if recipe.horizon and flat.any() and _exploration_pays(world, recipe, flat):
        reached |= moves_state
    other = "" if recipe.horizon else " Or state a goal, with which training explores."
    for action, learnable, state in zip(world.actions, reached, moves_state, strict=True):
        if learnable:
            continue
        opening = f"No gradient reaches the action {action.name!r}"
        if not state:
            yield Finding(
                f"{opening}: {owner}.step ignores it, or passes it through {CAUSES}. Use a smooth function, "
                f"or spikeloop.spike for a step. {OR_LEARN}"
            )
        else:
            yield Finding(
                f"{opening}: it moves the state, but {owner}.cost is flat in all that it moves, or "
                f"{owner}.step cuts the way there with {CAUSES}. Add a smooth term, such as a distance."
                f"{other} {OR_LEARN}"
            )


def _exploration_pays(world: World, recipe: Recipe, exploring: np.ndarray) -> bool:
    """Whether random policies of these actions ever cost less than rest, as a learned value needs."""
    actions, resting = action_map(world.actions), jnp.array([each.resting for each in world.actions])

    def episode(key: Array) -> Array:
        policy = recipe.exploration * random_policy(world, recipe, key)

        def step(states: PyTree, key: Array) -> tuple[PyTree, Array]:
            action = squash(actions, policy_output(policy, read(world, states[0])))
            action, disturbance = jnp.where(exploring, action, resting), world.disturb(key)
            after = world.step(states[0], action, disturbance), world.step(states[1], resting, disturbance)
            explored, idle = (total_cost(world.cost(each, resting), recipe.weights) for each in after)
            return after, explored < idle

        keys = jax.random.split(key, recipe.episode + 1)
        return jax.lax.scan(step, (world.reset(keys[0]),) * 2, keys[1:])[1].any()

    def any_episode() -> Array:
        return jax.vmap(episode)(jax.random.split(stream_key(Stream.SURVEY, 0), EXPLORED_EPISODES)).any()

    return bool(jit_once(any_episode)())


def _judged_against_state(world: World, recipe: Recipe, survey: Survey) -> np.ndarray:
    """For each action, whether the cost's own slope in it depends on the state, as an estimator's does."""
    slope = jax.grad(lambda state, action: total_cost(world.cost(state, action), recipe.weights), 1)
    slopes = jit_once(jax.vmap(jax.vmap(slope)))
    other_states = jax.tree.map(lambda leaf: np.roll(leaf, (1, 1), (0, 1)), survey.states)
    here, there = (np.asarray(slopes(states, survey.actions)) for states in (survey.states, other_states))
    return (~np.isclose(here, there, atol=0) & np.isfinite(here) & np.isfinite(there)).any(axis=(0, 1))


def poor_starts(world: World, survey: Survey) -> Iterator[Finding]:
    owner, lost = type(world).__name__, 1 - survey.running[:, 1].mean()
    if lost > 0.5:
        yield Finding(
            f"{owner}.lost is true of {lost:.0%} of the starts, which ends those episodes at once. It should "
            "be true only when the machine is past saving: check the direction of its comparison."
        )
    if all((leaf == leaf[0]).all() for leaf in jax.tree.leaves(survey.starts)):
        yield Finding(
            f"{owner}.reset gives the same start for every key, so the controller will know "
            "no other. Draw with jax.random: NumPy's and Python's generators run only once, when JAX traces.",
            fatal=False,
        )
