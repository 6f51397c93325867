"""A mirror is held to the physics: an untrue one is named, and a true one passes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from carts import Cart, cart

import spikeloop
from spikeloop import Action, Reading, SpikeloopError, Watcher
from spikeloop.worlds import Drone, Racer


class Accepted(Exception):
    pass


class UntilAccepted(Watcher):
    """Ends a run before its first update."""

    def started(self, done, total):
        raise Accepted


def flipping(*names, action_sign=-1):
    return lambda readings, action: (
        readings | {name: -readings[name] for name in names},
        action_sign * action,
    )


def quantised(state):
    return {name: state[name] + jax.lax.stop_gradient(state[name].round(1) - state[name]) for name in "xv"}


def reading_its_goal(goal):
    return {
        "readings": (*Cart.readings, Reading("goal")),
        "observe": lambda state: {"x": state["x"], "v": state["v"], "goal": goal(state)},
        "goal": goal,
    }


def with_load(mean):
    return {
        "extras": lambda key: {"load": mean + 0.3 * jax.random.normal(jax.random.fold_in(key, 1))},
        "force": lambda state, push: push + state["load"],
    }


BOTH, ALL = flipping("x", "v"), flipping("x", "v", "goal")
NOISY = {"disturb": lambda key: 3 * jax.random.normal(key)}
LATE_GOAL = reading_its_goal(lambda state: jnp.where(state["time"] > 6, 0.5, 0))
MOVING_GOAL = reading_its_goal(lambda state: jnp.sin(state["time"]) + 0.5 * jnp.sin(2.3 * state["time"] + 1))
WHOLE_GOAL = reading_its_goal(lambda state: state["side"]) | {
    "extras": lambda key: {"side": jax.random.rademacher(jax.random.fold_in(key, 1), ())}
}
PENDULUM = {
    "readings": (Reading("sin"), Reading("cos"), Reading("v")),
    "extras": lambda key: {"x": jax.random.uniform(key, maxval=2 * np.pi)},
    "observe": lambda state: {"sin": jnp.sin(state["x"]), "cos": jnp.cos(state["x"]), "v": state["v"]},
    "force": lambda state, push: push + 10 * jnp.sin(state["x"]),
    "cost": lambda state, action: {"lean": 1 - jnp.cos(state["x"])},
}
LARGE_STATE = {"extras": lambda key: {"map": jnp.zeros(50)}}

UNTRUE = {
    "position": cart(mirror=flipping("v")),
    "speed": cart(mirror=flipping("x")),
    "action": cart(mirror=flipping("x", "v", action_sign=1)),
    "gravity": cart(mirror=BOTH, force=lambda state, push: push - 0.2),
    "gravity in noise": cart(mirror=BOTH, force=lambda state, push: push - 2, **NOISY),
    "hidden load": cart(mirror=BOTH, **with_load(2)),
    "uneven range": cart(mirror=BOTH, actions=(Action("force", "N", -2.0, 5.0),)),
    "goal off the middle": cart(mirror=BOTH, goal=lambda state: 0.3),
    "late goal": cart(mirror=BOTH, **LATE_GOAL),
    "moving goal": cart(mirror=BOTH, **MOVING_GOAL),
    "cosine": cart(mirror=flipping("sin", "cos", "v"), **PENDULUM),
    "large state": cart(mirror=flipping("x"), **LARGE_STATE),
}
TRUE = {
    "noise and a hidden load": cart(mirror=BOTH, **NOISY, **with_load(0)),
    "quantised, with one-sided starts": cart(
        mirror=BOTH, observe=quantised, extras=lambda key: {"x": jax.random.uniform(key, minval=0.5)}
    ),
    "angle": cart(mirror=flipping("sin", "v"), **PENDULUM),
    "integer": cart(mirror=ALL, **WHOLE_GOAL),
    "late goal": cart(mirror=ALL, **LATE_GOAL),
    "moving goal": cart(mirror=ALL, **MOVING_GOAL),
}


def assert_refused(world, **changes):
    with pytest.raises(SpikeloopError, match=r"mirror does not agree with the physics.*--symmetry none"):
        spikeloop.train(world, watcher=UntilAccepted(), **changes)


def assert_accepted(world, **changes):
    with pytest.raises(Accepted):
        spikeloop.train(
            world, watcher=UntilAccepted(), hidden=(4,), batch=2, window=2, optimiser="adam", **changes
        )


def test_check_names_a_forgotten_sign_and_train_leaves_nothing(tmp_path):
    (finding,) = spikeloop.check(UNTRUE["speed"]).findings
    assert finding.fatal and "Variant.mirror" in finding.message and "reading 'v'" in finding.message
    assert_refused(UNTRUE["speed"], out=tmp_path)
    assert {file.name for file in tmp_path.iterdir()} <= {".lock"}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNTRUE)
def test_an_untrue_mirror_is_never_trained_with(name):
    assert_refused(UNTRUE[name])


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*mirror")
@pytest.mark.parametrize("name", TRUE)
def test_a_true_mirror_passes(name):
    assert_accepted(TRUE[name])


@pytest.mark.slow
def test_a_drones_mirror_holds_in_gusts_unless_a_rotor_is_weak():
    class Even(Drone):
        def mirror(self, readings, action):
            return Drone().mirror(readings, action)

    class Weak(Even):
        def step(self, state, action, disturbance):
            return super().step(state, action * jnp.array([0.9, 1]), disturbance)

    assert_accepted(Even())
    assert_refused(Weak())


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*mirror")
def test_a_racers_mirror_must_turn_the_steering_with_the_picture():
    class Even(Racer):
        def mirror(self, readings, action):
            return Racer(resolution=self.resolution).mirror(readings, action)

    class Forgetful(Racer):
        def mirror(self, readings, action):
            return Racer(resolution=self.resolution).mirror(readings, action)[0], action

    assert_accepted(Even(resolution=(8, 4)))
    assert_refused(Forgetful(resolution=(8, 4)))
