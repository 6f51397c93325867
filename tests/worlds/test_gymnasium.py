"""A Gymnasium environment as a world: finding it, copying it, and stepping it through the pool."""

import os
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from environments import Choosing, Fragile, Grid, Point, Slow, plain_return
from gymnasium import spaces, wrappers
from layer_kinds import untrained

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.core.identity import WorldIdentity
from spikeloop.worlds import find_world
from spikeloop.worlds.gymnasium import pool

TESTS = Path(__file__).parents[1]
SEEDS = []


class Noting(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        SEEDS.append(seed)
        return super().reset(seed=seed)


@pytest.fixture(autouse=True)
def available_cores(monkeypatch):
    """One, unless a test says otherwise, so that the instances are in this process."""
    choose = lambda count: monkeypatch.setattr(pool, "cores", lambda: count)  # noqa: E731
    choose(1)
    return choose


def begin(world, count=4):
    return jax.vmap(world.reset)(jax.random.split(jax.random.key(0), count))


def advance(world, states, steps=1, action=0.5):
    step = jax.vmap(lambda state: world.step(state, jnp.full(len(world.actions), action), None))
    return jax.lax.fori_loop(0, steps, lambda _, states: step(states), states)


def rewards(source):
    world = find_world(source)
    return np.asarray(advance(world, begin(world), 3).reward)


@pytest.mark.parametrize(
    "make", [Choosing, Grid, partial(gymnasium.make, "Pendulum-v1", max_episode_steps=60)]
)
def test_the_trial_gives_the_returns_of_a_plain_loop(make):
    world = find_world(lambda: Noting(make()))
    controller = untrained(world)
    SEEDS.clear()
    score = spikeloop.evaluate(controller, world=world, episodes=19)["return"]
    returns, lengths = np.array([plain_return(make(), controller, seed) for seed in set(SEEDS)]).T
    assert len(returns) == 19 and score["faulted"] == 0
    assert [score[name] for name in ("mean_return", "return_std", "worst_return", "mean_steps")] == (
        pytest.approx([returns.mean(), returns.std(), returns.min(), lengths.mean()], rel=1e-9)
    )
    assert score.penalty == -score["mean_return"]


def test_many_episodes_share_few_instances_and_equal_starts_stay_apart():
    made = []
    world = find_world(lambda: made.append(None) or Point())
    controller = untrained(world)
    spikeloop.operations(controller, world=world)
    sets = [[], *([neuron] for neuron in range(18)), []]
    scores = spikeloop.lesion(controller, sets, world=world, episodes=7)
    assert scores[0].as_json() == scores[-1].as_json() and len({each.penalty for each in scores}) > 5
    assert not any(each["faulted"] for each in scores) and len(made) < 80


def test_abandoned_episodes_are_reclaimed_and_never_mistaken_for_others(monkeypatch):
    # With one core there is room for four batches.
    monkeypatch.setattr(pool, "MOST_LIVE", 1)
    monkeypatch.setattr(pool, "cores", lambda: 1)
    made = []
    world = find_world(lambda: made.append(None) or Point())
    made.clear()
    oldest, *_, newest = [begin(world) for _ in range(5)]
    assert len(made) == 4 * len(oldest.ticket)
    assert advance(world, oldest).faulted.all() and not advance(world, newest).faulted.any()
    large, _ = begin(world, 20), begin(world)
    assert not advance(world, large).faulted.any()


def test_a_state_that_the_pool_does_not_hold_is_truncated_quietly():
    world, other = find_world(Point), find_world(Point)
    start, _ = begin(world), begin(other)
    later = advance(world, start)
    for after in (advance(other, start), advance(world, start), advance(world, begin(world), action=np.nan)):
        assert after.truncated.all() and after.faulted.all() and not after.reward.any()
    assert not advance(world, later).faulted.any() and world.faults() == other.faults() == (0, None)


def test_an_ended_episode_stays_and_one_with_no_limit_gets_one():
    world = find_world(Point)
    ended = advance(world, begin(world), 80)
    assert ended.terminated.all() and not (ended.faulted | jax.vmap(world.lost)(ended)).any()
    assert not ended.reward.any() and not ended.observation[:, 1].any() and (ended.steps < 70).all()
    endless = find_world(gymnasium.make("Pendulum-v1", max_episode_steps=-1))
    cut = advance(endless, begin(endless, 1), 1010)
    assert (cut.steps, cut.truncated, cut.faulted) == (1000, True, False)


def test_a_choice_is_applied_as_one_hot_with_the_slope_of_a_softmax():
    world, logits = find_world(Choosing), jnp.array([0.3, 1.0, -0.5])
    applied = lambda logits: world.as_applied(jax.nn.sigmoid(logits))  # noqa: E731
    assert applied(logits).tolist() == [0, 1, 0] and "gets -1" in world.actions[0].meaning
    assert np.allclose(jax.jacobian(applied)(logits), jax.jacobian(jax.nn.softmax)(logits), atol=1e-5)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raise", r"step fails at environments.py:\d+ \(`raise RuntimeError.*the spring broke"),
        ("nan", r"step fails at environments.py:\d+ .*nan for value 0 of the observation"),
    ],
)
def test_a_fault_ends_only_its_episode_and_is_shown(how, cause):
    world = find_world(lambda: Noting(Fragile(how)))
    controller = untrained(world)
    SEEDS.clear()
    with pytest.warns(UserWarning, match=cause):
        score = spikeloop.evaluate(controller, world=world, episodes=80)["return"]
    returns, lengths = np.array([plain_return(Point(), controller, seed) for seed in set(SEEDS)]).T
    assert 0 < (lengths >= 50).sum() == score["faulted"] == world.faults().episodes
    assert score["mean_return"] == pytest.approx(returns[lengths < 50].mean())
    assert score.penalty > -score["mean_return"]


def test_ctrl_c_inside_a_step_is_a_keyboard_interrupt():
    world = find_world(partial(Fragile, "interrupt"))
    with pytest.raises(KeyboardInterrupt):
        spikeloop.evaluate(untrained(world), world=world)
    assert not advance(world, begin(world)).faulted.any()


def changed(**members):
    return type("Odd", (Point,), members)


def missing_extra():
    raise gymnasium.error.DependencyNotInstalled(
        'Box2D is not installed, run `pip install "gymnasium[box2d]"`'
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (changed(observation_space=spaces.Box(0, 255, (8, 8, 3), np.uint8)), "Odd observes an image"),
        (changed(action_space=spaces.Box(-np.inf, 1, (1,))), "unbounded actions"),
        (changed(action_space=spaces.MultiBinary(2)), "takes MultiBinary"),
        ("FrozenLake-v1", r"observes Discrete\(16\).*FlattenObservation"),
        (gymnasium.make_vec("CartPole-v1", 2), "not a vector"),
        (missing_extra, r"gymnasium\[box2d\]"),
        (changed(push=lambda self, action: 1 / 0), r"step fails at test_gymnasium.py:\d+.*ZeroDivisionError"),
        (changed(observe=lambda self: np.zeros(1)), "reset fails.*has 1 values, and its space has 2"),
        (changed(pay=np.inf), "inf for the reward"),
        (lambda: 3, "Expected a gymnasium.Env, but got the type int"),
        ("cartpole", "Did you mean CartPole-v1"),
        ("Pendulum-v9", "Did you mean Pendulum-v1"),
        ("no_such_module:Pendulum-v1", "Importing no_such_module fails"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(source, message):
    with pytest.raises(SpikeloopError, match=message):
        find_world(source)


def test_without_the_extra_an_id_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(SpikeloopError, match=r"spikeloop\[gymnasium\]"):
        find_world("Hopper-v5")
    with pytest.raises(SpikeloopError, match="Choose from: drone"):
        find_world("dorne")


def test_an_environment_that_ignores_its_seed_gets_a_note():
    draws = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="another episode for the same seed"):
        find_world(changed(push=lambda self, action: draws.normal()))


def test_copies_behave_as_the_users_object_and_leave_it_alone():
    env = Point()
    env.pay, env.lock, env.render_mode = 5.0, threading.Lock(), "human"
    wrapped = wrappers.TransformReward(env, lambda reward: reward + abs(env.position))
    for source in (wrapped, lambda: wrapped):
        assert rewards(source) == pytest.approx(5.0)
    assert not hasattr(env, "position") and env.render_mode == "human"


@pytest.mark.parametrize(
    ("name", "package", "change"),
    [
        ("Hopper-v5", "mujoco", lambda env: env.model.opt.gravity.fill(-1)),
        ("LunarLander-v3", "Box2D", lambda env: setattr(env, "gravity", -1)),
    ],
)
def test_copies_keep_what_gymnasiums_own_pickling_loses(name, package, change):
    pytest.importorskip(package)
    plain = gymnasium.make(name)

    def make():
        change((env := gymnasium.make(name)).unwrapped)
        return env

    assert np.array_equal(rewards(make()), rewards(make)) and not np.array_equal(
        rewards(make), rewards(plain)
    )


def test_nothing_is_drawn():
    shown = changed(render_mode="human", push=lambda self, action: float(self.render_mode is None))
    assert np.array_equal(rewards(shown), rewards(changed(push=lambda self, action: 1.0)))


FILE = "import gymnasium\nfrom environments import Point\n\nclass Own(Point):\n    dt = 0.5\n\n"


@pytest.mark.parametrize(
    ("ending", "name", "limit"),
    [
        ("", "", 1000),
        ("short = gymnasium.wrappers.TimeLimit(Own(), 7)", "", 7),
        ("def make_env():\n    return gymnasium.wrappers.TimeLimit(Own(), 8)", "", 8),
        ("gymnasium.register('Own-v0', 'task:Own', max_episode_steps=9)", "", 9),
        ("class Other(Point): ...", ":Own", 1000),
    ],
)
def test_a_file_may_define_its_environment_in_several_ways(ending, name, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(gymnasium.envs.registration, "registry", registry := dict(gymnasium.registry))
    monkeypatch.setattr(gymnasium, "registry", registry)
    (file := tmp_path / "task.py").write_text(FILE + ending)
    for world in (find_world(f"{file}{name}"), find_world(f"{file}{name}")):
        assert (world.dt, world.time_limit) == (0.5, limit)
    if name:
        with pytest.raises(SpikeloopError, match="several environments: Own, Other"):
            find_world(file)


def test_the_identity_follows_the_environment_and_not_the_way_to_it(tmp_path):
    def identity(source):
        return WorldIdentity.of(find_world(source))

    used, retuned = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    used.reset()
    retuned.unwrapped.x_threshold = 1.0
    others = retuned, gymnasium.make("CartPole-v1", sutton_barto_reward=True)
    usual = identity("CartPole-v1")
    assert identity(used) == usual
    assert [identity(each).change_since(usual) for each in others] == ["environment"] * 2

    code = FILE + "    def push(self, action):\n        return 0 if self.position < 50 else 1\n"
    found = []
    for text in (code, f"# A comment.\n{code}", code.replace("50", "60")):
        (tmp_path / "task.py").write_text(text)
        found.append(identity(tmp_path / "task.py"))
    assert [each.change_since(found[0]) for each in found[1:]] == [None, "environment"]


def test_processes_are_used_where_they_pay():
    assert [pool.processes_for(seconds, 2) for seconds in (60e-6, 1e-3)] == [1, 2]
    assert pool.processes_for(60e-6, 16) >= 8 and pool.processes_for(5e-6, 16) == 1


def test_workers_give_the_same_results_and_one_that_dies_is_replaced(available_cores, tmp_path):
    expected = rewards(Point)
    available_cores(2)
    world = find_world(partial(Slow, tmp_path))
    states = advance(world, begin(world), 3)
    assert np.array_equal(states.reward, expected)
    (worker,) = (each for each in tmp_path.iterdir() if each.name != str(os.getpid()))
    assert worker.read_text() == "False"

    psutil.Process(int(worker.name)).kill()
    assert advance(world, states).faulted.sum() == 2 == world.faults().episodes
    assert "process that ran it ended" in world.faults().latest
    assert np.array_equal(advance(world, begin(world), 3).reward, expected)
    assert len(list(tmp_path.iterdir())) == 3


def test_an_environment_that_cannot_be_pickled_stays_in_this_process(available_cores, tmp_path):
    available_cores(2)
    unpicklable = (each for each in ())
    assert np.array_equal(rewards(lambda: unpicklable and Slow(tmp_path)), rewards(Point))
    assert [each.name for each in tmp_path.iterdir()] == [str(os.getpid())]


SCRIPT = """
import os, sys, jax, environments
from spikeloop.core.identity import WorldIdentity
from spikeloop.worlds import find_world
from spikeloop.worlds.gymnasium import pool

class Own(environments.Slow): ...

print(WorldIdentity.of(find_world("Pendulum-v1")).as_text(), flush=True)
pool.cores = lambda: 2
world = find_world(Own(sys.argv[1]))
keys = jax.random.split(jax.random.key(0))
jax.vmap(lambda key: world.step(world.reset(key), jax.numpy.zeros(1), None))(keys).reward.tolist()
os._exit(0)
"""


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_workers_end_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (notes := tmp_path / "notes").mkdir()
    paths = os.pathsep.join([str(TESTS), *sys.path])
    said = subprocess.check_output([sys.executable, script, notes], env=os.environ | {"PYTHONPATH": paths})
    assert WorldIdentity.from_text(said.decode()) == WorldIdentity.of(find_world("Pendulum-v1"))
    assert sorted(each.read_text() for each in notes.iterdir()) == ["False", "True"]
    time.sleep(0.5)
    left = [psutil.Process(int(each.name)) for each in notes.iterdir() if psutil.pid_exists(int(each.name))]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
