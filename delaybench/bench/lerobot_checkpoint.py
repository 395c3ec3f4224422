"""A LeRobot checkpoint in the evaluating process, so that an episode is the same in any batch and on any cores."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from delaybench.control.policy import Request
from delaybench.learning.devices import find_device
from delaybench.learning.threads import one_thread
from delaybench.remote.lerobot_policy import LeRobotPolicy

CPU_GROUP, GPU_GROUP = 8, 64  # rows computed together
FEW_JOINTS = 3  # with no more, a network is usually so small that a call costs far more than a row


class LeRobotCheckpoint(LeRobotPolicy):
    def __init__(self, folder: Path, device: str, *, timed: bool) -> None:
        """A `timed` one answers single requests on the wall clock, as fast as it can."""
        group = CPU_GROUP if find_device(device).type == "cpu" else GPU_GROUP
        super().__init__(str(folder), device=device, group=1 if timed else group)
        if self._group > 1 and self._width <= FEW_JOINTS:
            self._group = GPU_GROUP
        self._timed = timed

    def predict(self, request: Request) -> np.ndarray:
        with nullcontext() if self._timed else one_thread():
            return super().predict(request)
