"""Turns each tick's command into the servo setpoints of its physics steps, with the profile's lag."""

from collections.abc import Sequence

import mujoco
import numpy as np

from delaybench.delays.lag import Lag
from delaybench.delays.profile import Mechanical
from delaybench.rig import DT_S, JOINT_HIGH, JOINT_LOW, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim.model import SUBSTEP_S, SUBSTEPS

_OWN_LAG_MS = 33.6  # what the tick log reads with nothing added; the stated floor leaves a little room above it
_STEP_EDGES_S = SUBSTEP_S * np.arange(SUBSTEPS + 1)


class Follower:
    def __init__(self, model: mujoco.MjModel, mechanical: Mechanical, size: int) -> None:
        self._lag = Lag(mechanical, size, len(JOINTS), DT_S, _OWN_LAG_MS)
        # A servo with gains kp and kv trails a ramp by kv/kp, which feeding the slope forward cancels.
        self._servo_lag_s = float(model.actuator_biasprm[0, 2] / model.actuator_biasprm[0, 1])

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], joints: np.ndarray) -> None:
        self._lag.reset(rows, episodes, joints)

    def controls(self, rows: np.ndarray, ticks: np.ndarray, commands: np.ndarray) -> np.ndarray:
        """Take (rows, 14) commands; return the (rows, substeps, 14) controls of this tick."""
        self._lag.command(rows, ticks, np.minimum(np.maximum(commands, JOINT_LOW), JOINT_HIGH))
        done = self._lag.done(rows, ticks[:, None] * DT_S + _STEP_EDGES_S)
        before, after = done[:, :-1], done[:, 1:]
        return self._lag.setpoints(rows, before + (after - before) * (self._servo_lag_s / SUBSTEP_S))
