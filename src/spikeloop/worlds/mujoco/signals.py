"""The names and units of a model's joints, sensors and actuators."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import mujoco
from mujoco import MjModel, mjtJoint, mjtObj, mjtTrn

from spikeloop.controller.signals import Action, Reading

SENSORS_BY_UNIT = {
    "m": "rangefinder tendonpos tendonlimitpos framepos subtreecom geomdist geomfromto",
    "m/s": "velocimeter tendonvel tendonlimitvel framelinvel subtreelinvel",
    "m/s²": "accelerometer framelinacc",
    "rad/s": "gyro ballangvel frameangvel",
    "rad/s²": "frameangacc",
    "N": "touch force tendonactfrc tendonlimitfrc",
    "N m": "torque",
    "kg m²/s": "subtreeangmom",
    "T": "magnetometer",
    "J": "e_potential e_kinetic",
    "s": "clock",
    "px": "camprojection",
}
SENSOR_UNITS = {kind: unit for unit, kinds in SENSORS_BY_UNIT.items() for kind in kinds.split()}

TURNING = {"pos": "rad", "vel": "rad/s", "frc": "N m"}
SLIDING = {"pos": "m", "vel": "m/s", "frc": "N"}
INPUT_UNITS = {"voltage": "V", "pressure": "Pa"}

SIZES = {"free": (7, 6), "ball": (4, 3), "slide": (1, 1), "hinge": (1, 1)}
"""How many values each kind of joint has in qpos and in qvel."""

TARGETS = {
    mjtTrn.mjTRN_JOINT: mjtObj.mjOBJ_JOINT,
    mjtTrn.mjTRN_JOINTINPARENT: mjtObj.mjOBJ_JOINT,
    mjtTrn.mjTRN_TENDON: mjtObj.mjOBJ_TENDON,
    mjtTrn.mjTRN_SITE: mjtObj.mjOBJ_SITE,
    mjtTrn.mjTRN_SLIDERCRANK: mjtObj.mjOBJ_SITE,
    mjtTrn.mjTRN_BODY: mjtObj.mjOBJ_BODY,
}


class JointPlace(NamedTuple):
    kind: str
    qpos: slice
    qvel: slice


def joints_of(model: MjModel) -> dict[str, JointPlace]:
    """A joint with no name takes that of its body."""
    joints = [model.joint(number) for number in range(model.njnt)]
    stand_ins = [model.body(each.bodyid[0]).name or "joint" for each in joints]
    places = {}
    for name, joint in zip(_names([each.name for each in joints], stand_ins), joints, strict=True):
        kind, position, velocity = _word(mjtJoint(joint.type[0])), int(joint.qposadr[0]), int(joint.dofadr[0])
        positions, velocities = SIZES[kind]
        places[name] = JointPlace(
            kind, slice(position, position + positions), slice(velocity, velocity + velocities)
        )
    return places


def readings_of(model: MjModel) -> tuple[Reading, ...]:
    """A sensor with no name is called after its kind and its object, as in gyro_imu."""
    sensors = [model.sensor(number) for number in range(model.nsensor)]
    kinds = [_word(mujoco.mjtSensor(each.type[0])) for each in sensors]
    objects = [_name_of(model, each.objtype[0], each.objid[0]) for each in sensors]
    stand_ins = [f"{kind}_{name}" if name else kind for kind, name in zip(kinds, objects, strict=True)]
    names = _names([each.name for each in sensors], stand_ins)
    return tuple(
        Reading(
            name,
            _sensor_unit(model, kind, sensor.objid[0]),
            count=sensor.dim[0],
            meaning=f"MuJoCo's {kind} sensor" + (f" on {target}" if target else ""),
        )
        for name, sensor, kind, target in zip(names, sensors, kinds, objects, strict=True)
    )


def actuator_names(model: MjModel) -> list[str]:
    """An actuator with no name takes that of what it moves."""
    numbers = range(model.nactuator)
    kinds = [TARGETS.get(mjtTrn(each), mjtObj.mjOBJ_UNKNOWN) for each in model.actuator_trntype]
    stand_ins = [
        _name_of(model, kinds[each], model.actuator_trnid[each, 0]) or "actuator" for each in numbers
    ]
    return _names([_name_of(model, mjtObj.mjOBJ_ACTUATOR, each) for each in numbers], stand_ins)


def controls_of(model: MjModel) -> dict[str, str]:
    """The name and the unit of each value of ctrl. An actuator may have several, such as pos and vel."""
    names, stand_ins, units = [], [], []
    for actuator, name in enumerate(actuator_names(model)):
        for place in range(inputs := model.actuator_ctrlnum[actuator]):
            kind = mujoco.mj_actuatorInputName(model, actuator, place) or ""
            names.append(name if inputs == 1 else "")
            stand_ins.append(f"{name}_{kind or place}")
            units.append(_control_unit(model, actuator, kind))
    return dict(zip(_names(names, stand_ins), units, strict=True))


def actions_of(model: MjModel) -> tuple[Action, ...]:
    ranges = zip(controls_of(model).items(), model.actuator_ctrlrange, strict=True)
    return tuple(Action(name, unit, low, high) for (name, unit), (low, high) in ranges)


def _sensor_unit(model: MjModel, kind: str, target: int) -> str:
    if kind.startswith("joint"):
        return _joint_units(model, target)[kind[-3:]]
    if kind.startswith("actuator"):
        return _actuator_units(model, target).get(kind[-3:], "")
    return SENSOR_UNITS.get(kind, "")


def _control_unit(model: MjModel, actuator: int, kind: str) -> str:
    is_force = (
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE
        and model.actuator_dyntype[actuator] != mujoco.mjtDyn.mjDYN_INTEGRATOR
        and model.actuator_gainprm[actuator, 0] == 1
    )
    quantity = "frc" if kind == "ff" or (is_force and not kind) else kind
    return (_actuator_units(model, actuator) | INPUT_UNITS).get(quantity, "")


def _joint_units(model: MjModel, joint: int) -> dict[str, str]:
    return SLIDING if model.jnt_type[joint] == mjtJoint.mjJNT_SLIDE else TURNING


def _actuator_units(model: MjModel, actuator: int) -> dict[str, str]:
    """Behind a gear other than 1 a value is a multiple of something, and has no unit to name."""
    gear, target = model.actuator_gear[model.actuator_outadr[actuator]], model.actuator_trnid[actuator, 0]
    kind = TARGETS.get(mjtTrn(model.actuator_trntype[actuator]))
    if abs(gear).sum() != 1 or abs(gear).max() != 1 or kind is None:
        return {}
    if kind == mjtObj.mjOBJ_JOINT and model.jnt_type[target] != mjtJoint.mjJNT_FREE:
        return _joint_units(model, target)
    return TURNING if gear[3:].any() else SLIDING


def _names(given: Sequence[str], stand_ins: Sequence[str]) -> list[str]:
    """Those given, and for each empty one its stand-in, with a number if that is taken."""
    names = list(given)
    for place, stand_in in enumerate(stand_ins):
        if not names[place]:
            choices = (f"{stand_in}_{number}" if number > 1 else stand_in for number in count(1))
            names[place] = next(each for each in choices if each not in names)
    return names


def _name_of(model: MjModel, kind: int, number: int) -> str:
    return mujoco.mj_id2name(model, int(kind), int(number)) or ""


def _word(member: mjtJoint | mujoco.mjtSensor) -> str:
    """As gyro for mjSENS_GYRO."""
    return member.name.partition("_")[2].lower()
