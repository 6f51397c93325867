"""Each slip that users make in a world is named, with its function, its line and a fix."""

import math
import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Log

import spikeloop
from spikeloop import Action, Reading, SpikeloopError, Trial, World


@dataclass(frozen=True)
class Puck(World):
    """Starts at rest, at a random place in a plane."""

    mass: float = 1.0

    name = "puck"
    dt = 0.05
    readings = (Reading("position", "m", 2.0, count=2), Reading("velocity", "m/s", 2.0, count=2))
    actions = (Action("east", "N", -1.0, 1.0), Action("north", "N", -1.0, 1.0))

    def reset(self, key):
        return {"position": jax.random.normal(key, (2,)), "velocity": jnp.zeros(2)}

    def observe(self, state):
        return state

    def force(self, state, action):
        return action

    def step(self, state, action, disturbance):
        velocity = state["velocity"] + self.dt * self.force(state, action) / self.mass
        return {"position": state["position"] + self.dt * velocity, "velocity": velocity}

    def cost(self, state, action):
        return {"offset": jnp.sum(state["position"] ** 2), "effort": jnp.sum((action - 0.1) ** 2)}


def slip(**members):
    return type("Slip", (Puck,), members)()


def with_force(force):
    return slip(force=lambda _, state, action: force(state, action))


def assigned(state, action):
    action[0] = 0.0


def python_if(state, action):
    if state["position"][0] > 0:
        return -action
    return action


def trial_that_measures(measure):
    return slip(trials=lambda _: (Trial("hold", 1, 1.0, measure, None),))


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        (slip(dt=0), "positive dt"),
        (slip(actions=Puck.actions[0]), "actions must be a tuple"),
        (slip(readings=Puck.readings * 2), "same name"),
        (slip(limits={"mass": (2, 3)}), "mass must be from 2 to 3"),
        (slip(limits={"weight": (2, 3)}), "limits of puck: 'weight'"),
        (slip(reset=lambda _, key: None), "Slip.reset must return"),
        (slip(observe=lambda _, state: state["position"]), "Slip.observe must return a dictionary"),
        (slip(observe=lambda _, state: {"place": 1.0}), "Slip.observe gives the sizes {'place': 1}"),
        (slip(observe=lambda _, state: state | {"position": [0, 0]}), "as a list. Use jnp.array"),
        (slip(cost=lambda _, state, action: 1.0), "Slip.cost must return a dictionary"),
        (slip(cost=lambda _, state, action: {"effort": action**2}), r"'effort' has the shape \(2,\)"),
        (slip(cost=lambda _, state, action: state["speed"]), "Slip.cost fails at .*KeyError: 'speed'"),
        (slip(lost=lambda _, state: state["position"] > 1), "Slip.lost must return one boolean"),
        (slip(step=lambda _, state, action, disturbance: (action, action)), "same kind of state"),
        (slip(step=lambda _, state, action: state), r"step must take \(self, state, action, disturbance"),
        (slip(step=lambda _, state, action, gust: action + gust), "None unless disturb returns one"),
        (with_force(lambda _, action: action["east"]), r"use action\[0\]"),
        (with_force(lambda _, action: action ^ 2), r"written \*\*"),
        (with_force(lambda _, action: action + np.random.default_rng().normal()), "Slip.step .*jax.random"),
        (with_force(lambda _, action: action + np.random.default_rng().random(2)), "Slip.step .*one draw"),
        (slip(drag=0.1, recipes=lambda _: {"default": spikeloop.Recipe(spread={"drag": 0.1})}), "@dataclass"),
        (with_force(lambda _, action: action[:, None]), r"Slip.step turns state\['position'\].*\(2, 2\)"),
        (
            slip(reset=lambda _, key: {"position": jnp.array([1, 0]), "velocity": jnp.zeros(2)}),
            "from int32 into float32.*write 0.0",
        ),
        (with_force(python_if), r"Slip.step fails at test_checks.py:\d+ \(`if state.*jnp.where"),
        (with_force(lambda _, action: np.tanh(action)), r"Slip.step fails at .*np.tanh.*Use jax.numpy"),
        (with_force(lambda _, action: math.sin(action[0])), "math module"),
        (with_force(lambda _, action: max(action[0], 0)), "jnp.maximum"),
        (with_force(assigned), r"action\[0\] = 0.0.*\.at\["),
        (with_force(lambda _, action: action[2] * action), r"Slip.step fails at .*index 2.*size 2"),
        (trial_that_measures(lambda state, action: state), "hold trial's measure must return single"),
        (slip(recipes=lambda _: spikeloop.Recipe()), "Slip.recipes must return"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_interface_stops_check_and_train_in_one_line(world, cause, tmp_path, standard_promotion):
    for command in (spikeloop.check, lambda world: spikeloop.train(world, out=tmp_path / "run")):
        with pytest.raises(SpikeloopError, match=cause) as refusal:
            command(world)
        assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_an_if_on_a_parameter_is_found_once_that_parameter_varies():
    world = slip(force=lambda self, state, action: action if self.mass > 0 else -action)
    with pytest.raises(SpikeloopError, match=r"Slip\.step fails.*jnp\.where"):
        spikeloop.check(world, spread={"mass": 0.1})


def quadratic_drag(state, action):
    speed = jnp.linalg.norm(state["velocity"])
    return action - speed * state["velocity"]


def root_in_a_where(state, action):
    return jnp.where(action > 0, jnp.sqrt(action), action)


def logarithm_far_out(self, state, action):
    wall = -jnp.log(12 - state["position"][0])
    return {"offset": jnp.sum(state["position"] ** 2), "wall": wall}


@pytest.mark.parametrize(
    ("world", "finding"),
    [
        (
            with_force(quadratic_drag),
            r"Slip.step has a gradient .* \(`speed = jnp.linalg.norm.*step 1,.*'velocity'\] = \[0 0\].*1e-12",
        ),
        (with_force(root_in_a_where), r"Slip.step has a gradient .*jnp.sqrt\(action\).*both branches"),
        (slip(cost=logarithm_far_out), r"Slip.cost has a value .*\(`wall = .* in step \d\d+,"),
        (
            slip(
                reset=lambda _, key: {
                    "position": jnp.log(jax.random.normal(key, (2,))),
                    "velocity": jnp.zeros(2),
                }
            ),
            r"Slip.reset gives a value that is not finite at test_checks.py",
        ),
        (
            with_force(lambda _, action: action.at[1].set(jnp.sign(action[1]))),
            "action 'north': Slip.step ignores",
        ),
        (
            slip(cost=lambda _, state, action: {"x": state["position"][1] ** 2}),
            "action 'east'.*Slip.cost is flat",
        ),
        (with_force(lambda state, action: action - 5000 * state["position"]), "millionfold.*smaller dt"),
        (slip(lost=lambda _, state: state["position"][0] < 2), r"Slip.lost is true of \d+% of the starts"),
    ],
    ids=["norm at zero", "where", "late in a rollout", "reset", "sign", "flat cost", "stiff", "lost at once"],
)
def test_what_only_rollouts_show_is_found_and_located(world, finding):
    checkup = spikeloop.check(world)
    assert not checkup.passed
    (fault,) = (each.message for each in checkup.findings if each.fatal)
    assert re.search(finding, fault), fault


@pytest.mark.parametrize(
    ("force", "cause"),
    [
        (quadratic_drag, "speed = jnp.linalg.norm"),
        (lambda _, action: jnp.round(action), "No gradient reaches"),
    ],
)
def test_training_refuses_a_world_that_could_learn_nothing(force, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(with_force(force), out=tmp_path, optimiser="adam", watcher=Log())
    assert [file.name for file in tmp_path.iterdir()] in ([], [".lock"])


def test_an_action_that_the_cost_compares_with_the_state_needs_to_move_nothing():
    estimator = slip(
        force=lambda _, state, action: jnp.zeros(2),
        observe=lambda _, state: state | {"velocity": 300 + state["position"]},
        cost=lambda _, state, action: {"error": (action[0] - state["position"][0]) ** 2 + action[1] ** 2},
    )
    unreached, offset = (
        finding.message for finding in spikeloop.check(estimator, recipe=spikeloop.Recipe()).findings
    )
    assert "action 'north'" in unreached and re.search(r"'velocity' within [\d.]+ of 300", offset)


def test_a_size_that_is_declared_with_its_offset_is_only_a_note():
    warm = slip(
        readings=(Puck.readings[0], Reading("velocity", "K", 330.0, count=2)),
        observe=lambda _, state: state | {"velocity": 330 + state["velocity"]},
        force=lambda _, state, action: action.at[1].set(0),
    )
    _, size = spikeloop.check(warm).findings
    assert "of 330" in size.message and "unit" not in size.message and not size.fatal


@pytest.mark.slow
def test_a_wrong_unit_and_a_frozen_start_are_named_and_the_gradient_grows_at_the_machines_own_rate():
    class Balanced(Puck):
        """Falls away from the middle by a factor of e each second, and is too heavy to be pushed back."""

        def reset(self, key):
            return {"position": jnp.array(np.random.default_rng(0).normal(size=2)), "velocity": jnp.zeros(2)}

        def observe(self, state):
            return state | {"position": 1e-6 * state["position"]}

        def force(self, state, action):
            return 1e-3 * action + state["position"]

    # A horizon discounts the gradient, which would hide part of the machine's own rate.
    checkup = spikeloop.check(Balanced(), hidden=(8,), weights={"effort": 0}, rate_weight=0)
    (fault,) = (each.message for each in checkup.findings if each.fatal)
    assert "Balanced.observe gives 'position'" in fault and "far from its typical size of 2" in fault
    assert "the same start for every key" in checkup.findings[0].message
    norms = {row.window: row.norm for row in checkup.growth}
    # 64 more steps multiply the squared offset by exp(2 × 3.2), and the mean is over twice the steps.
    assert norms[128] / norms[64] == pytest.approx(math.exp(6.4) / 2, rel=0.5)
