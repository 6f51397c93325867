"""Our worlds against simulators that other people wrote."""

import json
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor
from toys import Slider, constant_controller, proportional_controller

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.worlds import Quadrotor, find_world
from spikeloop.worlds.quadrotor_rotorpy import InRotorPy, as_rotorpy, readings_of

EXAMPLES = Path(__file__).parents[2] / "examples"
TWINS = [
    ("pendulum", "Pendulum-v1", -155, 500),
    ("mountain_car", "MountainCarContinuous-v0", 90, 20),
    ("cartpole", "CartPole-v1", 475, 20),
]


# It advises ranges of ±1, where ours keep their units.
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize(
    ("world", "imperfections"),
    [
        ("drone", {"action_delay": 0.02, "relative_noise": 0.1, "spread": {"mass": 0.2}}),
        ("racer", {}),
        ("quadrotor", {}),
        (EXAMPLES / "cartpole.py", {}),
    ],
)
def test_any_world_passes_gymnasiums_check(world, imperfections):
    check_env(spikeloop.as_gymnasium(world, **imperfections))


def test_an_environment_pays_minus_the_weighted_cost_and_ends_when_lost_or_old():
    class Edged(Slider):
        def reset(self, key):
            return jnp.zeros(())

        def lost(self, state):
            return state > 0.12

    env = spikeloop.as_gymnasium(Edged(), steps=4)
    env.reset(seed=0)
    steps = [env.step([7.0]) for _ in range(4)]
    assert [step[1] for step in steps] == pytest.approx([-((0.05 * n) ** 2) - 0.01 for n in (1, 2, 3, 4)])
    assert [step[2:4] for step in steps] == [(False, False), (False, False), (True, False), (True, True)]
    with pytest.raises(SpikeloopError, match="speed"):
        env.step([np.nan])


@pytest.mark.parametrize(("example", "name"), [twin[:2] for twin in TWINS])
def test_an_example_steps_and_reads_as_gymnasium_does(example, name, float64):
    world, env, random = (
        find_world(EXAMPLES / f"{example}.py"),
        gymnasium.make(name),
        np.random.default_rng(0),
    )
    step = jax.jit(lambda state, action: world.flatten(world.observe(world.step(state, action, None))))
    env.reset(seed=0)
    for _ in range(400):
        state, push = np.array(env.unwrapped.state, float), random.uniform(-1, 1)
        if example == "cartpole":
            ours, theirs = [10.0 * np.sign(push)], int(push > 0)
        else:
            # With the motion, to reach the limits of speed and place.
            ours = theirs = np.copysign([push * world.actions[0].high], state[1]).astype(np.float32)
        observation, _, terminated, *_ = env.step(theirs)
        np.testing.assert_allclose(step(state, jnp.array(ours, float)), observation, atol=1e-6)
        if terminated:
            env.reset()


def test_a_return_is_gymnasiums_own():
    idle = constant_controller(find_world(EXAMPLES / "pendulum.py"), [0])
    env = gymnasium.make("Pendulum-v1")
    returns = [env.reset(seed=n) and sum(env.step(np.zeros(1))[1] for _ in range(200)) for n in range(3)]
    score = spikeloop.transfer(idle, "Pendulum-v1", episodes=3)["Pendulum-v1"]
    assert (score["mean_return"], score["worst_return"]) == pytest.approx((np.mean(returns), min(returns)))


def test_without_air_our_quadrotor_converges_on_rotorpys(float64):
    def gap(substeps):
        world = type("Fine", (Quadrotor,), {"dt": Quadrotor.dt / substeps})(tumbled=1.0, drag=0.0)
        state, step = world.reset(jax.random.key(0)), jax.jit(world.step)
        theirs, vehicle = as_rotorpy(state), Multirotor(quad_params, aero=False)
        for command in np.random.default_rng(0).uniform(1200, 2400, (3, 4)).repeat(10, axis=0):
            theirs = vehicle.step(theirs, {"cmd_motor_speeds": command}, Quadrotor.dt)
            for _ in range(substeps):
                state = step(state, command)
        ours = as_rotorpy(state)
        np.testing.assert_allclose(readings_of(ours), world.flatten(world.observe(state)), atol=1e-9)
        np.testing.assert_allclose(ours["rotor_speeds"], theirs["rotor_speeds"], atol=0.01)
        return np.array([np.linalg.norm(ours[name] - theirs[name]) for name in "xvqw"])

    # A wrong constant or sign would leave a gap that a finer step does not close.
    assert (gap(16) < gap(1) / 14).all()


def test_rotorpy_as_a_world_takes_each_parameter_as_our_model_does():
    others = {
        "mass": 0.04,
        "arm": 0.06,
        "tilt_inertia": 2e-5,
        "yaw_inertia": 5e-5,
        "rotor_lag": 0.04,
        "drag": 0,
    }
    others |= {"thrust_coefficient": 3e-8, "torque_coefficient": 4e-10}
    others |= {"top_speed": 2000.0, "motor_gains": (1.0, 0.9, 1.1, 1.05)}
    start, action = Quadrotor().reset(jax.random.key(0)), np.array([1500, 1900, 2400, 1200], np.float32)

    def later(world):
        return jax.lax.fori_loop(0, 10, lambda _, state: world.step(state, action), start)

    ours, theirs = later(Quadrotor(**others)), later(InRotorPy(**others))
    for name in ("velocity", "rates", "rotors"):
        changes = (getattr(state, name) - getattr(start, name) for state in (ours, theirs))
        np.testing.assert_allclose(*changes, rtol=0.02, atol=2e-3)


@pytest.mark.slow
def test_rotorpy_takes_the_imperfections_of_training_when_asked(command):
    shipped, flaws = spikeloop.load("quadrotor"), {"spread": {"mass": 0.3}, "bias": {"way": 0.1}}
    spikeloop.save(replace(shipped, origin=replace(shipped.origin, recipe=flaws)), "flawed.safetensors")
    line = "eval flawed.safetensors --trial standard --episodes 1 --seed 3 --json"
    home, away = (
        json.loads(command(f"{line} {flags}")[1])["trials"]["standard"]["median_final_distance_m"]
        for flags in ("", "--simulator rotorpy --imperfect")
    )
    assert away == pytest.approx(home, rel=0.1) and away != home and away > 0.05


@pytest.mark.slow
def test_the_shipped_quadrotor_flies_in_rotorpy_much_as_at_home():
    home, away = (
        spikeloop.evaluate("quadrotor", episodes=3),
        spikeloop.transfer("quadrotor", "rotorpy", episodes=3),
    )
    for trial in ("standard", "tumbled"):
        assert away[trial]["arrived"] == 1 and away[trial]["median_final_distance_m"] <= 0.015
        assert away[trial]["median_time_s"] == pytest.approx(home[trial]["median_time_s"], rel=0.15)
        assert away[trial]["chatter"] == pytest.approx(home[trial]["chatter"], rel=0.3)
        assert away[trial] != home[trial]


def test_another_time_step_is_refused_and_dropped_imperfections_are_named():
    idle = constant_controller(find_world(EXAMPLES / "pendulum.py"), [0])
    late = replace(idle, dt=0.1, origin=replace(idle.origin, recipe={"action_delay": 0.1}))
    with pytest.warns(match="without the action_delay"), pytest.raises(SpikeloopError, match=r"dt = 0\.05"):
        spikeloop.transfer(late, "Pendulum-v1")


class Counter(gymnasium.Env):
    """Pays 1 a step, and fits a controller of the slider."""

    observation_space = Box(-1, 1, (1,))

    def __init__(self, actions=None, ends_at=1, **stated):
        self.action_space, self.ends_at = actions or Box(-1, 1, (1,)), ends_at
        vars(self).update(stated)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.zeros(1, np.float32), 1.0, self.age == self.ends_at, False, {}


@pytest.fixture
def score_counter(monkeypatch):
    def score(world=Slider(), limit=None, **keywords):  # noqa: B008 (it is frozen)
        spec = EnvSpec("Counter-v0", Counter, max_episode_steps=limit, kwargs=keywords)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spikeloop.transfer(constant_controller(world, [0]), spec.id, episodes=2)[spec.id]

    return score


def test_chatter_in_gymnasium_is_that_of_the_actions_that_it_was_given(monkeypatch):
    class Swinging(Counter):
        def step(self, action):
            given.append(float(action[0]))
            _, *rest = super().step(action)
            return np.full(1, 0.1 * (-1) ** self.age, np.float32), *rest

    given, spec = [], EnvSpec("Swinging-v0", Swinging, kwargs={"ends_at": 20})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    score = spikeloop.transfer(proportional_controller(Slider(), 5), spec.id, episodes=1)[spec.id]
    assert (
        score["chatter"] == pytest.approx(np.abs(np.diff(given[-4:])).mean() / 2) and score["chatter"] > 0.1
    )


def test_an_endless_environment_is_cut_with_a_note_and_one_that_ends_is_not(score_counter):
    with pytest.warns(match="no time limit.*cut at 1,000"):
        assert score_counter(ends_at=None)["mean_return"] == 1000
    assert score_counter(ends_at=1500)["mean_return"] == 1500
    assert score_counter(ends_at=None, limit=1200)["mean_return"] == 1200


@pytest.mark.parametrize("name", ["dt", "tau"])
@pytest.mark.parametrize("kind", [np.float32, np.array, jnp.asarray, Fraction, lambda dt: np.full(1, dt)])
def test_a_time_step_is_checked_whatever_its_type(name, kind, score_counter):
    assert score_counter(**{"dt": None, name: kind(Slider.dt)})["mean_return"] == 1
    for other in (kind(0.5), 1, np.int64(1)):
        with pytest.raises(SpikeloopError, match="Train it with dt"):
            score_counter(**{name: other})


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_actions_that_would_be_clipped_rounded_or_never_change_sign_are_refused(score_counter):
    def slider(low, high):
        return type("Other", (Slider,), {"actions": (spikeloop.Action("speed", "m/s", low, high),)})()

    for world, space, cause in [
        (Slider(), Box(-0.5, 1, (1,)), "speed runs from -1 to 1, and Counter-v0 takes -0.5 to 1"),
        (Slider(), Box(-np.inf, 0.5, (1,)), "takes -inf to 0.5"),
        (Slider(), Box(-1, 1, (1,), int), "continuous"),
        (slider(0, 1), Discrete(2), "range around 0"),
    ]:
        with pytest.raises(SpikeloopError, match=cause):
            score_counter(world, actions=space)
    assert score_counter(slider(-0.7, 0.7), actions=Box(-0.7, 0.7, (1,)))["mean_return"] == 1
    with pytest.warns(match="takes -2 to 2. It is passed on unscaled"):
        score_counter(actions=Box(-2, 2, (1,)))


def test_rotorpy_refuses_rotor_speeds_that_it_would_clip():
    actions = tuple(replace(each, high=3000) for each in Quadrotor.actions)
    faster = constant_controller(type("Faster", (Quadrotor,), {"actions": actions})(), [0] * 4)
    with pytest.raises(SpikeloopError, match="3000"):
        spikeloop.transfer(faster, "rotorpy", episodes=1)


def test_relative_noise_in_an_environment_is_a_share_of_the_measured_size():
    class Tiny(Slider):
        readings = (spikeloop.Reading("position"),)
        recipes = spikeloop.World.recipes

        def observe(self, state):
            return {"position": jnp.full((), 1e-3)}

    env = spikeloop.as_gymnasium(Tiny(), relative_noise=0.1)
    assert np.std([env.reset(seed=seed)[0] for seed in range(200)]) == pytest.approx(1e-4, rel=0.2)


def test_a_cost_that_is_not_finite_is_never_passed_off_as_a_result():
    class Broken(Slider):
        trials = spikeloop.World.trials

        def cost(self, state, action):
            return {"offset": jnp.log(-1 - state**2)}

    score = spikeloop.evaluate(constant_controller(Broken(), [0]), world=Broken(), episodes=2)["cost"]
    assert (score["survived"], str(score.figures["cost_per_step"])) == (0, "not finite")
    env = spikeloop.as_gymnasium(Broken())
    env.reset(seed=0)
    with pytest.raises(SpikeloopError, match="not finite"):
        env.step([0.0])


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "spikeloop.interop.simulators.gymnasium_env", raising=False)
    with pytest.raises(SpikeloopError, match=r"spikeloop\[gymnasium\]"):
        spikeloop.as_gymnasium("drone")


@pytest.mark.slow
@pytest.mark.parametrize(("example", "name", "target", "episodes"), TWINS)
def test_an_example_trained_with_no_recipe_solves_gymnasiums(example, name, target, episodes):
    run = spikeloop.train(EXAMPLES / f"{example}.py")
    assert spikeloop.transfer(run.controller, name, episodes=episodes)[name]["mean_return"] >= target


@pytest.mark.slow
def test_a_newly_trained_quadrotor_arrives_in_rotorpy():
    scores = spikeloop.transfer(spikeloop.train("quadrotor", seed=1).controller, "rotorpy", episodes=5)
    assert [score["arrived"] for score in scores.values()] == [1, 1]
