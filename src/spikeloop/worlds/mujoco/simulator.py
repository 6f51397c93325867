"""Steps many states of one model in MuJoCo. Nothing that one call leaves behind affects the next."""

import threading
from collections import defaultdict
from contextlib import suppress

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from spikeloop._util.compiling import cores
from spikeloop._util.errors import SpikeloopError
from spikeloop.core.simulated_world import Faults
from spikeloop.worlds.mujoco.factors import Factors
from spikeloop.worlds.mujoco.quiet import quietly
from spikeloop.worlds.mujoco.starts import start_of
from spikeloop.worlds.mujoco.state import Request

STEPS_PER_THREAD = 50
"""With fewer of MuJoCo's steps to take, a thread costs more to wake than it saves."""


class Simulator:
    """A state is a row of MuJoCo's mjSTATE_INTEGRATION, which begins with time, qpos, qvel and act."""

    def __init__(self, model: mujoco.MjModel, factors: Factors) -> None:
        if model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP):
            raise SpikeloopError('Sleep is no part of MuJoCo\'s state, so remove sleep="enable" from <flag>.')
        self._model, self._factors = model, factors
        self.faults, self._counting = Faults(), threading.Lock()
        self._motion = slice(1, 1 + model.nq + model.nv + model.na)
        self._stage = int(model.sensor_needstage.max(initial=0))
        # Trials run on several threads, and each needs a batch to itself.
        self._idle: dict[tuple[int, Request], list[tuple[Batch, np.ndarray]]] = defaultdict(list)
        self.start = np.empty(Batch(model, 1, 1).nstate)
        mujoco.mj_getState(model, start_of(model), self.start, mujoco.mjtState.mjSTATE_INTEGRATION)

    def run(
        self, request: Request, rows: np.ndarray, inputs: np.ndarray, faulted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows afterwards, their outputs, and which have faulted. Those keep the row that they had.

        Args:
            request: What to do.
            rows: The states, in float64.
            inputs: qpos, qvel, act, ctrl, the factors, and six values for each pushed body.
            faulted: Which rows to leave alone.

        Returns:
            The outputs are qpos, qvel, act and the sensors' values, in the precision of the inputs.
        """
        ends = np.cumsum([self._motion.stop - 1, self._model.nu, len(request.factors)])
        motion, ctrl, factors, pushes = np.split(inputs, ends, axis=1)
        batch, applied = self._take(len(rows), request)
        sensors = batch.bind("sensordata") if self._model.nsensor else np.zeros((len(rows), 0))
        with quietly:
            self._apply(request.factors, factors, batch, applied)
            batch.state[:], exact = rows, rows[:, self._motion]
            # A value that the world has not changed gets back the digits that float32 lacks.
            batch.state[:, self._motion] = np.where(exact.astype(motion.dtype) == motion, exact, motion)
            batch.ctrl[:], batch.xfrc_applied[:], batch.warning[:] = ctrl, 0, 0
            batch.xfrc_applied[:, list(request.pushed)] = pushes.reshape(len(rows), len(request.pushed), 6)
            with suppress(SimulationError):
                if request.substeps:
                    # mj_step leaves the sensors as they were before its last substep, so a stage follows.
                    batch.step(~faulted, request.substeps, self._stage)
                else:
                    batch.forward(~faulted)
        outputs = np.concatenate([batch.state[:, self._motion], sensors], axis=1)
        # MuJoCo restarts an unstable simulation and counts a warning, but does not check its last substep.
        failed = (batch.status != 0) | batch.warning.any(axis=(1, 2))
        failed |= ~(abs(outputs) < mujoco.mjMAXVAL).all(axis=1)
        if (failed & ~faulted).any():
            self._count_faults(batch, np.flatnonzero(failed & ~faulted))
        faulted = faulted | failed
        rows = np.where(faulted[:, None], rows, batch.state)
        outputs[faulted], outputs[:, : motion.shape[1]] = 0, rows[:, self._motion]
        self._idle[len(rows), request].append((batch, applied))
        return rows, outputs.astype(inputs.dtype), faulted

    def _take(self, count: int, request: Request) -> tuple[Batch, np.ndarray]:
        """A batch, and the factors that each of its simulations has."""
        try:
            return self._idle[count, request].pop()
        except IndexError:
            threads = int(np.clip(count * request.substeps // STEPS_PER_THREAD, 1, min(count, cores())))
            return Batch(self._model, count, threads), np.ones((count, len(request.factors)))

    def _apply(self, names: tuple[str, ...], factors: np.ndarray, batch: Batch, applied: np.ndarray) -> None:
        changed = (factors != applied).any(axis=1)
        for row in np.flatnonzero(changed):
            for field, value in self._factors.fields(
                dict(zip(names, factors[row].tolist(), strict=True))
            ).items():
                if value.size:
                    batch.expand(field)[row] = value
        if changed.any():
            with suppress(SimulationError):
                batch.set_const(changed)
            applied[:] = factors

    def _count_faults(self, batch: Batch, rows: np.ndarray) -> None:
        kinds = np.flatnonzero(batch.warning[rows[0]].any(axis=1))
        causes = [mujoco.mju_warningText(kind, batch.warning[rows[0], kind, 0]) for kind in kinds]
        cause = batch.error(rows[0]) or next(iter(causes), "A value is huge or not a number.")
        with self._counting:
            self.faults = Faults(self.faults.episodes + len(rows), cause)
