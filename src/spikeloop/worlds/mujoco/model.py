"""A model file as MuJoCo compiled it, and all that a world takes from it."""

import hashlib
import math
from functools import cached_property
from pathlib import Path
from typing import Self
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import mujoco
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Action
from spikeloop.worlds.mujoco import signals, starts
from spikeloop.worlds.mujoco.factors import Factors
from spikeloop.worlds.mujoco.quiet import quietly
from spikeloop.worlds.mujoco.simulator import Simulator


class ModelFile:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise SpikeloopError(f"There is no MuJoCo model at {path}.")
        self.path = path
        try:
            with quietly:
                self.compiled = model = mujoco.MjModel.from_xml_path(str(path.absolute()))
                self.factors = Factors(model)
                self.simulator = Simulator(model, self.factors)
                self.digest = _digest(path.absolute(), model)
            self.joints = signals.joints_of(model)
            self.readings = signals.readings_of(model)
            self._controls = list(signals.controls_of(model))
        except (ValueError, mujoco.FatalError) as error:
            raise SpikeloopError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
        self.bodies = {name: each for each in range(1, model.nbody) if (name := model.body(each).name)}
        self.start = starts.start_of(model)
        self.start_speeds = starts.reach_of(model) / starts.SETTLING_TIME

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        """Threads cannot be pickled, so another process loads the file."""
        return type(self), (self.path,)

    @cached_property
    def start_poses(self) -> np.ndarray:
        with quietly:
            return starts.nearby_poses(self.compiled)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        if problems := self.actuator_problems():
            raise SpikeloopError(problems)
        return signals.actions_of(self.compiled)

    def actuator_problems(self) -> str | None:
        if not self._controls:
            return (
                f"{self.path.name} has no actuators, so there is nothing to control. Add some, as in "
                f'<actuator><motor joint={self._some_joint()} ctrlrange="-1 1"/></actuator>.'
            )
        ranges = zip(self._controls, self.compiled.actuator_ctrlrange, strict=True)
        if unbounded := [name for name, (low, high) in ranges if not -math.inf < low < high < math.inf]:
            return (
                f"In {self.path.name}, these actuators have no range: {', '.join(unbounded)}. Give each the "
                'limits of the real one, as in ctrlrange="-1 1".'
            )
        return None

    def no_sensors(self) -> str:
        """What to tell a user whose model has none."""
        joint = self._some_joint()
        return (
            f"{self.path.name} has no sensors. Add those of the real machine, as in "
            f"<sensor><jointpos joint={joint}/><jointvel joint={joint}/></sensor>."
        )

    @property
    def endless_angles(self) -> np.ndarray:
        """The places in qpos of the hinges that have no limits."""
        model = self.compiled
        return model.jnt_qposadr[(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE) & (model.jnt_limited == 0)]

    def substeps(self, dt: float) -> int:
        timestep = self.compiled.opt.timestep
        whole = max(1, round(dt / timestep))
        if not math.isclose(whole * timestep, dt, rel_tol=1e-5):
            raise SpikeloopError(
                f"A dt of {dt:g} s is not a whole number of the timesteps of {self.path.name}, which are "
                f'{timestep:g} s. Set dt to {whole * timestep:g}, or <option timestep="'
                f'{dt / math.ceil(dt / timestep):.9g}"/>.'
            )
        return whole

    def _some_joint(self) -> str:
        simple = (name for name, place in self.joints.items() if place.kind in ("hinge", "slide"))
        return quoteattr(next((name for name in simple if _is_joint(self.compiled, name)), "NAME"))


def _is_joint(model: mujoco.MjModel, name: str) -> bool:
    return mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name) >= 0


def _digest(path: Path, model: mujoco.MjModel) -> str:
    """Of the file, its includes and its assets. Their folder and the comments in them do not count."""
    files = {path.resolve(), *(Path(each).resolve() for each in mujoco.mju_getXMLDependencies(str(path)))}
    digests = sorted(hashlib.sha256(_content(each)).digest() for each in files if each.is_file())
    # MuJoCo's list has the wrong place for an asset that lies beside an included file.
    shapes = [each.tobytes() for each in (model.mesh_vert, model.mesh_face, model.hfield_data)]
    return hashlib.sha256(b"".join(digests + shapes)).hexdigest()


def _content(path: Path) -> bytes:
    try:
        return ElementTree.canonicalize(from_file=path, strip_text=True).encode()
    except ElementTree.ParseError:
        return path.read_bytes()
