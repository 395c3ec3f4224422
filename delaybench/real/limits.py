"""What stands between a policy's command and the driver, which passes on anything, NaN included."""

from dataclasses import dataclass

import numpy as np

from delaybench.control.outcomes import POLICY_ERROR
from delaybench.real.faults import Stopped
from delaybench.rig import JOINTS


@dataclass(frozen=True)
class Limited:
    command: np.ndarray  # (joints,)
    position_clamped: np.ndarray  # (joints,) bool
    speed_clamped: np.ndarray  # (joints,) bool


@dataclass(frozen=True)
class Limits:
    low: np.ndarray  # (joints,)
    high: np.ndarray  # (joints,)
    max_step: np.ndarray  # (joints,) for one tick

    def nearest(self, pose: np.ndarray) -> np.ndarray:
        return np.clip(pose, self.low, self.high)

    def apply(self, command: np.ndarray, previous: np.ndarray) -> Limited:
        """A command within the limits passes unchanged, to the last bit. `previous` must be within them."""
        if not (finite := np.isfinite(command)).all():
            joint = JOINTS[int(finite.argmin())]
            raise Stopped(POLICY_ERROR, f"the command for {joint} is NaN or infinite, and was not sent")
        placed = self.nearest(command)
        slowed = np.clip(placed, previous - self.max_step, previous + self.max_step)
        return Limited(slowed, placed != command, slowed != placed)
