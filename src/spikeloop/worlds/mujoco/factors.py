"""The factors on a model's masses, friction, gains and damping, and the fields that they change."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from mujoco import MjData, MjModel, mj_fwdPosition, mjtBias, mjtGain

from spikeloop.worlds.mujoco.signals import actuator_names, joints_of

LINEAR_GAINS = [int(getattr(mjtGain, f"mjGAIN_{kind}")) for kind in ("FIXED", "AFFINE", "PID", "SO3")]
LINEAR_BIASES = [int(mjtBias.mjBIAS_AFFINE), int(mjtBias.mjBIAS_SO3)]

CONTACT_FIELDS = ("geom_friction", "geom_priority", "geom_condim", "geom_solref", "geom_solimp")
TWO_SPHERES = """
<mujoco>
  <worldbody><geom size="1"/><body pos="0 0 1.9"><freejoint/><geom size="1"/></body></worldbody>
</mujoco>
"""


class Factors:
    """`mass` multiplies every body's mass, and `mass.NAME` one body's. So it is with the other three."""

    def __init__(self, model: MjModel) -> None:
        self._model, self._main_contact = model, cache(self._find_main_contact)
        self._muscles = model.actuator_gaintype == int(mjtGain.mjGAIN_MUSCLE)
        self._linear = np.isin(model.actuator_gaintype, LINEAR_GAINS)
        paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
        damped = (model.dof_damping > 0) | model.dof_dampingpoly.any(axis=1)
        # For each kind, the names of its parts, and whether a factor would do anything to each.
        self._parts = {
            "mass": (
                [model.body(each).name for each in range(model.nbody)],
                (model.body_mass > 0) & (model.body_weldid > 0),
            ),
            "friction": (
                [model.geom(each).name for each in range(model.ngeom)],
                paired | np.array([self._partners(each).size > 0 for each in range(model.ngeom)], bool),
            ),
            "gain": (actuator_names(model), self._linear | self._muscles),
            "damping": (list(joints_of(model)), np.isin(np.arange(model.njnt), model.dof_jntid[damped])),
        }
        self.names = [kind for kind, (_, counts) in self._parts.items() if counts.any()]
        for kind, (names, counts) in self._parts.items():
            self.names += [f"{kind}.{name}" for name, it in zip(names, counts, strict=True) if name and it]

    def fields(self, factors: Mapping[str, float]) -> dict[str, np.ndarray]:
        """The model's fields under these factors. Which fields they are depends only on the names."""
        scaled = {
            "mass": self._mass,
            "friction": self._friction,
            "gain": self._gain,
            "damping": self._damping,
        }
        fields: dict[str, np.ndarray] = {}
        for kind in {name.partition(".")[0] for name in factors}:
            parts = np.array([factors.get(f"{kind}.{name}", 1.0) for name in self._parts[kind][0]])
            fields |= scaled[kind](factors.get(kind, 1.0), parts)
        return fields

    def _mass(self, whole: float, bodies: np.ndarray) -> dict[str, np.ndarray]:
        return self._times(whole * bodies, "body_mass", "body_inertia")

    def _damping(self, whole: float, joints: np.ndarray) -> dict[str, np.ndarray]:
        tendons = self._times(np.array([whole]), "tendon_damping", "tendon_dampingpoly")
        return tendons | self._times(whole * joints[self._model.dof_jntid], "dof_damping", "dof_dampingpoly")

    def _gain(self, whole: float, actuators: np.ndarray) -> dict[str, np.ndarray]:
        """A servo's bias holds its gains too, and its setpoint would move if only the gain changed."""
        model, factors = self._model, whole * actuators[:, None]
        gain, bias = model.actuator_gainprm.copy(), model.actuator_biasprm.copy()
        biased = self._linear & np.isin(model.actuator_biastype, LINEAR_BIASES)
        gain[self._linear, :3] *= factors[self._linear]
        bias[biased, :3] *= factors[biased]
        # A muscle's strength is its force or, where that is negative, its scale.
        gain[self._muscles, 2:4] *= factors[self._muscles]
        return {"actuator_gainprm": gain, "actuator_biasprm": bias}

    def _friction(self, whole: float, geoms: np.ndarray) -> dict[str, np.ndarray]:
        """A contact takes the larger friction of its two geoms, so a geom with a factor gets priority."""
        model = self._model
        fields = {name: getattr(model, name).copy() for name in CONTACT_FIELDS}
        for geom in np.flatnonzero(geoms != 1):
            for name, value in self._main_contact(geom).items():
                fields[name][geom] = value
            fields["geom_priority"][geom] = model.geom_priority.max() + 1
        fields["geom_friction"] *= whole * geoms[:, None]
        return fields | self._times(
            whole * geoms[model.pair_geom1] * geoms[model.pair_geom2], "pair_friction"
        )

    def _find_main_contact(self, geom: int) -> dict[str, np.ndarray]:
        """The geom's roughest contact between the ground and the robot, or else its roughest of all."""
        model = self._model
        fixed = model.body_weldid[model.geom_bodyid] == 0
        ranks = {
            each: (fixed[each] != fixed[geom], model.geom_friction[each, 0]) for each in self._partners(geom)
        }
        return _contact_of(model, [geom, max(ranks, key=ranks.__getitem__, default=geom)])

    def _partners(self, geom: int) -> np.ndarray:
        """The geoms of other bodies whose contact type and affinity let them touch this one."""
        kinds, affinities = self._model.geom_contype, self._model.geom_conaffinity
        bodies = self._model.body_weldid[self._model.geom_bodyid]
        matching = (kinds[geom] & affinities) | (affinities[geom] & kinds)
        return np.flatnonzero((matching != 0) & (bodies != bodies[geom]))

    def _times(self, factors: np.ndarray, *names: str) -> dict[str, np.ndarray]:
        """With one factor for each row of the fields."""
        return {name: (getattr(self._model, name).T * factors).T for name in names}


def _contact_of(model: MjModel, geoms: list[int]) -> dict[str, np.ndarray]:
    """What MuJoCo makes of the two geoms' fields, found by giving them to two spheres that touch."""
    spheres = MjModel.from_xml_string(TWO_SPHERES)
    spheres.opt.fricmix, spheres.opt.solmix = model.opt.fricmix, model.opt.solmix
    for name in CONTACT_FIELDS:
        getattr(spheres, name)[:] = getattr(model, name)[geoms]
    mj_fwdPosition(spheres, data := MjData(spheres))
    contact = data.contact
    return {
        "geom_friction": contact.friction[0, [0, 2, 3]],
        "geom_condim": contact.dim[0],
        "geom_solref": contact.solref[0].copy(),
        "geom_solimp": contact.solimp[0].copy(),
    }
