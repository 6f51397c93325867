"""What Gymnasium and the libraries around it do to an environment: remake it, copy it, pickle it and fork."""

import copy
import os
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from toys import Slider

import spikeloop
from spikeloop import SpikeloopError

# It has what is hardest to move: a neighbour, an array, a random key and a class that JAX must be told of.
PLANT = """
import flax.struct, jax, jax.numpy as jnp
from neighbour import PUSH
from spikeloop import Action, Reading, World

GAIN = 2 * jnp.ones(())

@flax.struct.dataclass
class State:
    x: jax.Array
    key: jax.Array
    unit: str = flax.struct.field(pytree_node=False, default="m")

class Plant(World):
    name, dt = "plant", 0.05
    readings, actions = (Reading("x"),), (Action("speed", "", -1, 1),)

    def reset(self, key):
        return State(jax.random.normal(key), key)

    def observe(self, state):
        return {"x": state.x}

    def step(self, state, action, disturbance):
        key, draw = jax.random.split(state.key)
        return State(state.x + GAIN * action[0] + PUSH * jax.random.normal(draw), key)

    def cost(self, state, action):
        return {"offset": state.x**2}
"""

VECTORS = """
import sys
import gymnasium, numpy as np, spikeloop
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

def rollout(envs):
    seen = [envs.reset(seed=0)[0]]
    envs.action_space.seed(0)
    seen += [each for _ in range(8) for each in envs.step(envs.action_space.sample())[:4]]
    envs.close()
    return np.concatenate(seen, axis=None)

if __name__ == "__main__":
    env = spikeloop.as_gymnasium(Plant(), steps=5, action_delay=0.05)
    env.reset(seed=0), env.step([0.5])
    makers = [
        lambda: spikeloop.as_gymnasium("plant.py", steps=5),
        lambda: spikeloop.as_gymnasium(Plant(), steps=3),
        lambda: env,
    ]
    np.testing.assert_array_equal(rollout(AsyncVectorEnv(makers)), rollout(SyncVectorEnv(makers)))
    for spec in (env.spec, spikeloop.as_gymnasium("drone").spec):
        vectors = (gymnasium.make_vec(spec, 1, mode, relative_noise=0.1) for mode in ("async", "sync"))
        np.testing.assert_array_equal(*map(rollout, vectors))
    broken = AsyncVectorEnv([lambda: env])
    broken.reset()
    try:
        broken.step([[np.nan]])
    except spikeloop.SpikeloopError:
        print("refused")
    from_file = spikeloop.as_gymnasium("plant.py")
    with open("neighbour.py", "w") as file:
        file.write("PUSH = 5.0")
    edited = AsyncVectorEnv([lambda: from_file])
    try:
        edited.reset()
    except spikeloop.SpikeloopError as error:
        print("edited" * ("has changed since" in str(error)))
"""


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour.py").write_text("PUSH = 0.1\n")
    (tmp_path / "plant.py").write_text(PLANT)
    return "plant.py"


def rest_of(env):
    """The readings until the episode is truncated, and after the next reset."""
    readings, truncated = [], False
    while not truncated:
        reading, _, _, truncated, _ = env.step(env.action_space.high)
        readings.append(reading)
    return np.array([*readings, env.reset()[0]])


def episode_of(env):
    env.reset(seed=0)
    return rest_of(env)


def test_make_and_make_vec_honour_overrides_and_keep_the_rest():
    spec = spikeloop.as_gymnasium(Slider(), steps=6, action_lag=0.1).spec
    expected = episode_of(spikeloop.as_gymnasium(Slider(), steps=9, action_lag=0.1, action_delay=0.1))
    made = gymnasium.make(spec, max_episode_steps=9, action_delay=0.1, render_mode=None)
    np.testing.assert_array_equal(episode_of(made), expected)
    np.testing.assert_array_equal(episode_of(gymnasium.make(made.spec)), expected)
    vector = gymnasium.make_vec(spec, 1, max_episode_steps=9, action_delay=0.1)
    np.testing.assert_array_equal(episode_of(vector.envs[0]), expected)
    assert [len(episode_of(gymnasium.make(spec, **given))) - 1 for given in ({}, {"steps": 2})] == [6, 2]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"action_dealy": 0.1}, "action_dealy"),
        ({"render_mode": "human"}, "render_mode"),
        ({"steps": 7}, "max_episode_steps=7"),
        ({"steps": 2.5}, "whole number"),
    ],
)
def test_an_override_that_cannot_be_honoured_is_refused_by_name(given, cause):
    with pytest.raises(SpikeloopError, match=cause):
        gymnasium.make(spikeloop.as_gymnasium(Slider(), steps=6).spec, **given)


def test_the_spec_of_a_file_goes_through_json_and_works_from_another_folder(plant):
    env = spikeloop.as_gymnasium(plant, steps=3)
    os.chdir("..")
    remade = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(episode_of(remade), episode_of(env))


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_from_mid_episode_by_itself(twin_of):
    class Local(Slider):
        pass

    env = gymnasium.make(spikeloop.as_gymnasium(Local(), steps=4, noise={"position": 0.1}).spec)
    env.reset(seed=0), env.step(env.action_space.low)
    twin = twin_of(env)
    np.testing.assert_array_equal(rest_of(twin), rest_of(env))


@pytest.mark.slow
def test_a_fresh_process_carries_on_from_a_pickle(plant, tmp_path):
    worlds = ["racer", plant, spikeloop.worlds.find_world(plant)]
    envs = [spikeloop.as_gymnasium(world, steps=3, action_delay=0.05) for world in worlds]
    for env in envs:
        env.reset(seed=0), env.step(env.action_space.low)
    script = (
        "import pickle, sys\n"
        "envs = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump([env.step(env.action_space.high)[0] for env in envs], sys.stdout.buffer)"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, input=pickle.dumps(envs), cwd=tmp_path.parent, timeout=200)
    for env, theirs in zip(envs, pickle.loads(output), strict=True):
        np.testing.assert_array_equal(env.step(env.action_space.high)[0], theirs)


@pytest.mark.slow
def test_a_pickle_is_refused_once_its_world_has_changed(plant, tmp_path):
    pickled = pickle.dumps(spikeloop.as_gymnasium(plant))
    (tmp_path / "neighbour.py").write_text("PUSH = 5.0  # Stronger.\n")
    with pytest.raises(SpikeloopError, match="has changed since"):
        pickle.loads(pickled)


@pytest.mark.slow
def test_forked_workers_step_as_one_process_does(plant, tmp_path):
    (tmp_path / "vectors.py").write_text(PLANT + VECTORS)
    # The output ends only when every process that holds it has.
    ending = subprocess.run([sys.executable, "vectors.py"], capture_output=True, text=True, timeout=400)
    assert (ending.returncode, ending.stdout) == (0, "refused\nedited\n"), ending.stderr
