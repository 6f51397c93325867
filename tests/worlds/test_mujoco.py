"""A MuJoCo world against MuJoCo itself."""

import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from spikeloop import MujocoWorld, Reading, SpikeloopError
from spikeloop.checks.contract import check_contract
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import Imperfections
from spikeloop.core.trial import Episodes
from spikeloop.worlds import find_world

EXAMPLES = Path(__file__).parents[2] / "examples"

SLED = """
<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="{floor} 0 0" solref="0.01 1"/>
    <body name="sled" pos="0 0 0.05">
      <freejoint/><site name="imu"/>
      <geom name="runner" type="box" size="0.2 0.1 0.05" mass="{sled}" friction="0.1 0 0" condim="1"/>
      <body name="arm" pos="0 0 0.2">
        <joint name="elbow" axis="0 1 0" range="0 90" damping="{damping}"/>
        <geom size="0.03" pos="0.1 0 0" mass="{arm}" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="servo" joint="elbow" kp="{kp}" kv="{kv}" timeconst="0.03" ctrlrange="0 1"/>
    <motor site="imu" gear="{thrust} 0 0 0 0 0" ctrlrange="-30 30"/>
  </actuator>
  <sensor><accelerometer site="imu"/><jointpos name="bend" joint="elbow"/><clock/><clock/></sensor>
</mujoco>
"""
NOMINAL = {"floor": 0.5, "sled": 2, "arm": 0.5, "damping": 0.25, "kp": 4, "kv": 0.5, "thrust": 1}
CONTROLS = np.random.default_rng(0).uniform([0, -30], [1, 30], (300, 2)).astype(np.float32)


class Plain(MujocoWorld):
    name, model, dt = "balancer", "../../examples/balancer.xml", 0.01

    def cost(self, state, action):
        return {"lean": state.qpos[1] ** 2}


@pytest.fixture
def make(tmp_path):
    def world(xml=None, **members):
        (tmp_path / "robot.xml").write_text(xml or SLED.format(**NOMINAL))
        return type("Robot", (Plain,), {"model": tmp_path / "robot.xml", **members})()

    return world


def run(world, state, controls):
    return jax.lax.scan(lambda each, action: (world.step(each, action, None), None), state, controls)[0]


def plain_loop(controls, state=None, **changes):
    model = mujoco.MjModel.from_xml_string(SLED.format(**NOMINAL | changes))
    data = mujoco.MjData(model)
    if state:
        data.qpos, data.qvel = state.qpos, state.qvel
    for data.ctrl in controls:
        mujoco.mj_step(model, data, 5)
    mujoco.mj_forward(model, data)
    return data


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_long_run_with_contacts_is_that_of_a_plain_loop_to_the_last_bit(make, precision):
    world = make()
    with jax.enable_x64(precision is np.float64):
        starts = jax.jit(jax.vmap(world.reset))(jax.random.split(jax.random.key(0), 24))
        ends = jax.device_get(jax.jit(jax.vmap(lambda each: run(world, each, CONTROLS)))(starts))
    for row in (0, 23):
        start, end = (
            jax.tree.map(lambda leaf, row=row: np.asarray(leaf)[row], each) for each in (starts, ends)
        )
        for state, data in ((start, plain_loop([], start)), (end, plain_loop(CONTROLS, start))):
            sensors = np.hstack([state.sensors[each.name] for each in world.readings])
            ours = np.hstack([state.qpos, state.qvel, state.act, sensors])
            theirs = np.hstack([data.qpos, data.qvel, data.act, data.sensordata])
            np.testing.assert_array_equal(ours, theirs.astype(precision), strict=True)
        assert data.ncon


def test_any_state_can_be_stepped_again_and_edits_to_it_count(make):
    world = make()
    go = jax.jit(lambda state: run(world, state, CONTROLS[:20]))
    middle = go(world.state_at())
    first, moved, again = go(middle), go(middle._replace(qpos=middle.qpos.at[0].add(3))), go(middle)
    jax.tree.map(np.testing.assert_array_equal, first, again)
    assert moved.qpos[0] - first.qpos[0] == pytest.approx(3, abs=1e-4)
    reals = [each for each in jax.tree.leaves(world.lasting(first)) if each.dtype.kind == "f"]
    np.testing.assert_array_equal(np.hstack(reals), np.hstack([first.qpos, first.qvel, first.act, [0] * 6]))


def test_sensors_and_actuators_have_names_and_units(make):
    world = make()
    assert [(each.name, each.unit, each.count) for each in world.readings] == [
        ("accelerometer_imu", "m/s²", 3),
        ("bend", "rad", 1),
        ("clock", "s", 1),
        ("clock_2", "s", 1),
    ]
    actions = [(each.name, each.unit, each.low, each.high) for each in world.actions]
    assert actions == [("servo", "rad", 0, 1), ("imu", "N", -30, 30)]
    assert make(SLED.format(**NOMINAL | {"thrust": 2})).actions[1].unit == ""


def test_starts_vary_about_the_keyframe_within_limits_and_above_the_floor(make):
    keyframe = '<keyframe><key qpos="5 0 0.05 1 0 0 0 0" act="0.5"/></keyframe></mujoco>'
    world = make(SLED.format(**NOMINAL).replace("</mujoco>", keyframe))
    starts = jax.device_get(jax.jit(jax.vmap(world.reset))(jax.random.split(jax.random.key(0), 40)))
    assert (starts.qpos[:, [0, 2, 4, 5, 6, 7]].std(axis=0) > 1e-3).all() and (starts.act == 0.5).all()
    assert np.abs(starts.qpos - np.asarray(world.start_qpos)).max() <= 0.05 and world.start_qpos[0] == 5
    assert (starts.qpos[:, 7] >= 0).all()
    np.testing.assert_allclose(np.linalg.norm(starts.qpos[:, 3:7], axis=1), 1, atol=1e-6)
    model = mujoco.MjModel.from_xml_path(str(world.model))
    data = mujoco.MjData(model)
    for data.qpos in starts.qpos:
        mujoco.mj_forward(model, data)
        assert data.contact.dist.min(initial=0) > -2e-4


@pytest.mark.parametrize(
    ("factors", "changes"),
    [
        ({"mass": 1.5, "mass.arm": 2.0}, {"sled": 3, "arm": 1.5}),
        ({"friction": 0.5}, {"floor": 0.25}),
        ({"friction.runner": 0.5}, {"floor": 0.25}),
        ({"gain": 0.5, "gain.servo": 4.0}, {"kp": 8, "kv": 1, "thrust": 0.5}),
        ({"damping": 2.0, "damping.elbow": 2.0}, {"damping": 1}),
    ],
    ids=str,
)
def test_a_factor_does_what_an_edit_of_the_file_would(make, factors, changes):
    world, controls = make(), CONTROLS[:40]
    batch = {name: np.array([1, each], np.float32) for name, each in factors.items()}
    go = jax.jit(jax.vmap(lambda each: run(world.under(each), world.state_at(), controls).qpos))
    expected = np.array([plain_loop(controls).qpos, plain_loop(controls, **changes).qpos])
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    np.testing.assert_allclose(go(batch), expected, atol=1e-6)
    np.testing.assert_allclose(
        go({name: each[::-1] for name, each in batch.items()}), expected[::-1], atol=1e-6
    )


def test_factors_and_fields_are_spread_by_name(make):
    @dataclass(frozen=True)
    class Windy(type(make())):
        wind: float = 3.0

        def step(self, state, action, disturbance):
            return self.simulate(state, action, pushes={"sled": jnp.array([self.wind, 0, 0])})

    plain = Windy().under({"friction": 0.0})
    world = with_imperfections(plain, Imperfections(spread={"mass": 0.5, "wind": 0.5}), plain.readings)

    def blown(key):
        state = world.reset(key, lambda _: plain.state_at(plain.start_qpos.at[2].set(9)))
        return world.step(state, jnp.zeros(2), world.disturb(key))

    ends = jax.jit(jax.vmap(blown))(jax.random.split(jax.random.key(0), 4))
    expected = 0.01 * 3 * ends.factors["wind"] / (2.5 * ends.factors["mass"])
    # The arm, which is a fifth of the mass, lags a little.
    np.testing.assert_allclose(ends.inner.qvel[:, 0], expected, rtol=0.2)
    assert np.ptp(expected) > 0.4 * expected.mean()


def test_an_unstable_step_is_faulted_and_lost_and_leaves_no_log(make, monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    world = make(lost=lambda self, state: state.qpos[2] < -1)
    start = world.state_at()

    def twice(speed, action):
        state = world.step(start._replace(qvel=start.qvel.at[3:6].set(speed)), action, None)
        return world.step(state, jnp.zeros(2), None)

    actions = jnp.array([[0, 0], [0, 0], [0, 0], [0, jnp.nan]])
    ends = jax.jit(jax.vmap(twice))(jnp.array([1, 1e9, jnp.nan, 1]), actions)
    assert ends.faulted.tolist() == jax.vmap(world.lost)(ends).tolist() == [False, True, True, True]
    assert all(np.isfinite(each).all() for each in jax.tree.leaves(ends))
    assert world.faults().episodes == 3 and "unstable" in world.faults().latest
    assert capfd.readouterr() == ("", "") and [each.name for each in tmp_path.iterdir()] == ["robot.xml"]
    assert mujoco.MjLogConfig.get().logto_file


def test_a_world_adds_state_and_readings_and_hides_sensors(make):
    class Counting(type(make())):
        hidden_sensors, own_readings = ("clock", "clock_2", "bend"), (Reading("count"),)

        def reset(self, key):
            return super().reset(key).with_own(count=0.0)

        def step(self, state, action, disturbance):
            return self.simulate(state, action).with_own(count=state.own["count"] + 1)

    world = Counting()
    check_contract(world)
    end = jax.jit(lambda: run(world, world.reset(jax.random.key(0)), CONTROLS[:7]))()
    assert world.flatten(world.observe(end)).tolist() == [*end.sensors["accelerometer_imu"].tolist(), 7]
    assert world.joint(end, "elbow").qpos == end.sensors["bend"] and world.joint(end, "sled").qvel.shape == (
        6,
    )


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (
            {"dt": 0.005},
            r'not a whole number of the timesteps.*0.002 s. Set dt to 0.004, or <option timestep="',
        ),
        ({"model": "absent.xml"}, "no MuJoCo model at .*absent.xml"),
        ({"hidden_sensors": ("bent",)}, "Unknown sensor 'bent'. Choose from: accelerometer_imu, bend"),
        ({"own_readings": Reading("command")}, "must be a tuple of Reading"),
        ({"cost": lambda self, state, action: {"a": self.joint(state, "knee").qpos}}, "Unknown joint 'knee'"),
        (
            {"reset": lambda self, key: self.state_at(jnp.zeros(3))},
            "qpos has 3 values, and the model takes 8",
        ),
        ({"step": lambda self, state, action, _: self.simulate(state, action, {"leg": 1})}, "Unknown body"),
    ],
)
def test_a_mistake_is_named(make, members, cause):
    with pytest.raises(SpikeloopError, match=cause):
        check_contract(make(**members))


def test_a_factor_cannot_be_negative_or_share_its_name_with_a_field(make):
    with pytest.raises(SpikeloopError, match=r"mass\.arm must be from"):
        make().within_limits({"mass.arm": -1.0})
    with pytest.raises(SpikeloopError, match="has a field 'mass'"):
        dataclass(frozen=True)(type(make(__annotations__={"mass": float}, mass=2.0)))().parameters()


def test_the_identity_follows_includes_and_meshes_but_not_comments_or_the_folder(tmp_path):
    files = {
        "robot.py": "import spikeloop\nclass Robot(spikeloop.MujocoWorld):\n"
        "    name, model, dt = 'robot', 'robot.xml', 0.01\n"
        "    def cost(self, state, action): return {'angle': state.qpos[0] ** 2}",
        "robot.xml": '<mujoco><include file="parts/arm.xml"/><sensor><jointpos joint="j"/></sensor>'
        '<actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>',
        "parts/arm.xml": '<mujoco><asset><mesh file="arm.obj"/></asset><worldbody><body>'
        '<joint name="j" damping="1"/><geom type="mesh" mesh="arm"/></body></worldbody></mujoco>',
        "parts/arm.obj": "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    }

    def world(folder, old="", new=""):
        (tmp_path / folder / "parts").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / folder / name).write_text(text.replace(old, new))
        return find_world(tmp_path / folder / "robot.py")

    first = WorldIdentity.of(original := world("a"))
    assert WorldIdentity.of(world("b", "<body>", "\n<!-- An arm. -->\n<body>")).change_since(first) is None
    for old, new in (('damping="1"', 'damping="2"'), ("v 1 0 0", "v 2 0 0")):
        assert WorldIdentity.of(world("a", old, new)).change_since(first) == "model"
    assert WorldIdentity.of(original.under({})).change_since(first) is None


def test_a_world_can_be_pickled():
    world = Plain().under({"mass": 2.0})
    assert (copy := pickle.loads(pickle.dumps(world))) == world and copy.readings == world.readings


def test_mujoco_is_imported_only_for_a_model_and_its_absence_is_named():
    script = (
        "import sys, spikeloop; spikeloop.MujocoWorld, spikeloop.new; assert 'mujoco' not in sys.modules\n"
        "sys.modules['mujoco'] = None\n"
        "from spikeloop.cli.main import main; sys.exit(main(['check', 'balancer.py']))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=EXAMPLES, capture_output=True, text=True)
    assert done.returncode == 2 and "spikeloop[mujoco]" in done.stderr and done.stderr.count("\n") == 1


def test_the_balancer_measures_its_speed_along_its_heading_and_fails_a_fall():
    world = find_world(EXAMPLES / "balancer.py")
    assert [each.name for each in world.readings][-1] == "command" and len(check_contract(world)) > 1
    attitude = np.zeros(4)
    mujoco.mju_euler2Quat(attitude, np.array([2.0, 0.3, 0]), "zyx")
    forward, sideways = np.array([[np.cos(2), np.sin(2)], [-np.sin(2), np.cos(2)]])
    qvel = np.hstack([0.4 * forward + 0.1 * sideways, np.zeros(6)])
    state = world.state_at(np.hstack([0, 0, 1, attitude, 0, 0]), qvel)
    assert world.speed(state) == pytest.approx(0.4, abs=1e-6) and not world.lost(state)

    errors, fallen = np.zeros((3, 1200)), np.zeros((3, 1200), bool)
    errors[:, :1000], errors[1, 1000:], fallen[2, -1] = 1, 0.02, True
    episodes = Episodes(0.01, {"error": errors, "fallen": fallen}, {}, errors, np.ones_like(fallen))
    score = world.trials()[0].score
    assert score(episodes).success == 1 / 3 and score(episodes)["upright"] == 2
    assert score(episodes.only(slice(2)))["worst_speed_error_m_s"] == pytest.approx(0.02)


def test_new_writes_a_world_in_which_names_stay_text(command):
    name = "a&quot;&#10;raise SystemExit #{{ b }}\\"
    Path("my.xml").write_text(SLED.format(**NOMINAL).replace("bend", name).replace("elbow", name))
    assert command("new worlds/robot.py --from my.xml")[0] == 0
    text, world = Path("worlds/robot.py").read_text(encoding="utf-8"), find_world("worlds/robot.py")
    assert check_contract(world) and world.readings[1].name == 'a"\nraise SystemExit #{{ b }}\\'
    assert all(each in text for each in ('"../my.xml"', 'action[1]: "imu" (N), from -30', "qpos[7], qvel[6]"))
    status, _, err = command("new worlds/robot.py --from my.xml")
    assert status == 2 and "already exists" in err


@pytest.mark.parametrize(
    ("old", "new", "status", "advice"),
    [
        ("sensor>", "nothing>", 0, '<sensor><jointpos joint="elbow"/>'),
        ("actuator>", "nothing>", 2, '<actuator><motor joint="elbow" ctrlrange="-1 1"/></actuator>'),
        (
            ' ctrlrange="0 1"',
            "",
            2,
            'no range: servo. Give each the limits of the real one, as in ctrlrange="',
        ),
        ("<worldbody>", '<option><flag sleep="enable"/></option><worldbody>', 2, 'remove sleep="enable"'),
        ("<freejoint/>", "<freejoint typo='1'/>", 2, "'typo'"),
    ],
)
def test_new_says_what_a_model_lacks(command, old, new, status, advice):
    xml = SLED.format(**NOMINAL).replace(old, new).replace("<nothing>", "<!--").replace("</nothing>", "-->")
    Path("robot.xml").write_text(xml)
    result, _, err = command("new robot.py --from robot.xml")
    assert result == status and advice in err and err.count("\n") <= 2
    assert Path("robot.py").exists() == (status == 0)
    assert status or check_contract(find_world("robot.py"))


PENDULUM = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body><joint name="pin" axis="0 1 0"/><geom size="0.05" pos="0 0 0.5" mass="1"/></body>
  </worldbody>
  <actuator><motor joint="pin" ctrlrange="-10 10"/></actuator>
  <sensor><jointpos joint="pin"/><jointvel joint="pin"/></sensor>
</mujoco>
"""


@pytest.mark.slow
@pytest.mark.long_run
def test_a_new_world_beats_doing_nothing_and_eval_finds_its_model_again(command, monkeypatch, tmp_path):
    Path("pendulum.xml").write_text(PENDULUM)
    command("new robot.py --from pendulum.xml")
    status, out, _ = command(
        "train robot.py --updates 800 --hidden 32 --validations 3 --spread mass=0.1 --json"
    )
    scores = json.loads(out)["trials"]
    # Doing nothing costs about 21.
    assert status == 0 and scores["cost"]["cost_per_step"] < 0.05

    monkeypatch.chdir("runs")
    _, out, err = command("eval robot-0 --json")
    assert json.loads(out)["trials"] == scores and "has changed" not in err
    (tmp_path / "pendulum.xml").write_text(PENDULUM.replace('mass="1"', 'mass="2"'))
    assert "in its model" in command("eval robot-0 --episodes 1")[2]
