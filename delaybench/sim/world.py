"""A batch of physical worlds, and what tasks may ask of them."""

import ctypes
from collections.abc import Mapping

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from delaybench.sim.model import SUBSTEPS, joint_addresses, set_joints

_STOPPED_CLOCK = ctypes.CFUNCTYPE(ctypes.c_double)(("PyFloat_GetMin", ctypes.pythonapi))  # C, and needs no GIL


def stop_profiler() -> None:
    """MuJoCo's Python bindings time every stage of every step, which costs a fifteenth of the physics.

    They offer no switch, so this gives them a clock that stands still: `MjData.timer` then reads zero in the whole
    process. A clock that the user has set stays.
    """
    if mujoco.get_mjcb_time() is None:
        mujoco.set_mjcb_time(_STOPPED_CLOCK)


class World:
    def __init__(self, model: mujoco.MjModel, size: int, threads: int = 1) -> None:
        stop_profiler()
        self.model, self.size = model, size
        self.batch = Batch(model, size, threads)
        self.qpos, self.qvel = self.batch.bind("qpos"), self.batch.bind("qvel")
        self.tick = np.zeros(size, int)
        self.joint_addresses = joint_addresses(model)
        sensors = self.batch.bind("sensordata")
        self._sensors = {s.name: sensors[:, s.adr[0] :][:, : s.dim[0]] for s in map(model.sensor, range(model.nsensor))}
        self._pose_address = {model.joint(i).name: model.jnt_qposadr[i] for i in range(model.njnt)}

    def reset(self, row: int, joints: np.ndarray, poses: Mapping[str, np.ndarray]) -> None:
        """Start a row at rest, with the arms at (14,) `joints` and each free object at its (7,) pose."""
        self.batch.reset([row], stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        set_joints(self.model, self.qpos[row], joints)
        for name, pose in poses.items():
            self.qpos[row, self.pose_slice(name)] = pose
        self.tick[row] = 0

    def step(self, rows: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advance a tick under (rows, substeps, 14) controls.

        Returns qpos after each substep, (rows, substeps, nq), and which rows have diverged, (rows,).
        """
        qpos = np.empty((len(rows), SUBSTEPS, self.qpos.shape[1]))
        try:
            self.batch.rollout(SUBSTEPS, controls, ids=rows, out={"qpos": qpos})
        except SimulationError as error:  # the other rows have run, and these stay as they were
            qpos[np.isin(rows, error.ids)] = self.qpos[error.ids, None]
        self.tick[rows] += 1
        if not (np.count_nonzero(self.batch.warning) or np.count_nonzero(self.batch.status)):
            return qpos, np.zeros(len(rows), bool)
        warned = self.batch.warning[rows].reshape(len(rows), -1).any(axis=1)
        return qpos, warned | (self.batch.status[rows] != 0)

    def joints(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 14)."""
        return self.qpos[rows].take(self.joint_addresses, axis=1)

    def pose_slice(self, name: str) -> slice:
        return slice(self._pose_address[name], self._pose_address[name] + 7)

    def pose(self, name: str, rows: np.ndarray) -> np.ndarray:
        """(rows, 7) the true position and w-x-y-z quaternion of the object on the free joint `name`."""
        return self.qpos[rows, self.pose_slice(name)]

    def touching(self, name: str, rows: np.ndarray) -> np.ndarray:
        """(rows,) whether the pair of bodies that the task calls `name` was in contact as the tick ended."""
        return self._sensors[name][rows, 0] > 0.0

    def sensed(self, name: str, rows: np.ndarray) -> np.ndarray:
        """(rows, values) of the scene's sensor `name`, as the tick ended."""
        return self._sensors[name][rows]
