"""Poses near a model's own start, in which nothing has sunk into anything else."""

import mujoco
import numpy as np
from mujoco import MjData, MjModel, mjtConstraint, mjtJoint

POSES = 256
TURN, SHIFT = 0.05, 0.01
"""The most that a joint is moved, in radians and in metres."""
SETTLING_TIME = 0.5
"""The most speed that a joint is given covers that distance in so many seconds."""
SLACK = 1e-4
"""How much further than at the model's own start a constraint may be violated, in metres or radians."""
SHARES = (1, 1 / 2, 1 / 4, 1 / 8)


def start_of(model: MjModel) -> MjData:
    """The first keyframe, or else qpos0 at rest."""
    data = MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    return data


def reach_of(model: MjModel) -> np.ndarray:
    """How far each degree of freedom is moved at most."""
    kinds = model.jnt_type[model.dof_jntid]
    place = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    sliding = (kinds == int(mjtJoint.mjJNT_SLIDE)) | ((kinds == int(mjtJoint.mjJNT_FREE)) & (place < 3))
    return np.where(sliding, SHIFT, TURN)


def nearby_poses(model: MjModel) -> np.ndarray:
    """`[pose, nq]`, the same in every process. They are found once, since each takes collision tests."""
    data = start_of(model)
    home, allowed = data.qpos.copy(), _violation(model, data) + SLACK
    heights = model.jnt_qposadr[model.jnt_type == int(mjtJoint.mjJNT_FREE)] + 2
    limited = model.jnt_limited.astype(bool) & (model.jnt_type != int(mjtJoint.mjJNT_BALL))
    places, (low, high) = model.jnt_qposadr[limited], model.jnt_range[limited].T

    def pose(move: np.ndarray) -> np.ndarray:
        for share in SHARES:
            data.qpos[:] = home
            mujoco.mj_integratePos(model, data.qpos, move, share)
            data.qpos[places] = data.qpos[places].clip(low, high)
            # A free body is lifted out of the floor. Where that does not help, the move is too large.
            data.qpos[heights] += max(0, _violation(model, data) - allowed + SLACK)
            if _violation(model, data) <= allowed:
                return data.qpos.copy()
        return home

    moves = np.random.default_rng(0).uniform(-1, 1, (POSES, model.nv)) * reach_of(model)
    return np.array([pose(each) for each in moves])


def _violation(model: MjModel, data: MjData) -> float:
    """The most that a contact is pressed in, a limit is passed or an equality is pulled apart."""
    mujoco.mj_fwdPosition(model, data)
    errors = np.where(data.efc_type == int(mjtConstraint.mjCNSTR_EQUALITY), abs(data.efc_pos), -data.efc_pos)
    return float(errors.max(initial=0))
