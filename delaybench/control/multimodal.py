"""Whether a policy's chunks refine one plan, or choose between different ones."""

import math

import numpy as np

from delaybench.control.channels import Channels

_MATCHED_S = 0.5  # of the last chunk, which each new one is held against
_MEMORY_S = 6.0
# Paths that lie as far apart as the robot moves in this time are different choices. Beyond it, the robot rests.
_MULTIMODAL_S = (0.17, 3.0)
_SLIGHT = 0.02  # of the range that the arm has covered: such a gap is no choice either


class Modes:
    def __init__(self, dt_s: float) -> None:
        self._dt_s, self._width = dt_s, max(round(_MATCHED_S / dt_s), 2)
        self._last, self._origin, self._tick = np.zeros((0, 0)), 0, 0
        self._gap = self._speed = 0.0  # sums of squares
        self.is_multimodal = False

    def update(self, chunk: np.ndarray, origin: int, start: int, channels: Channels) -> None:
        """Entry i of the (H, joints) `chunk` belongs to tick `origin` + i. It is followed from `start` on."""
        new, arm = chunk[start - origin :][: self._width], ~channels.grippers
        old = self._last[max(start - self._origin, 0) :][: len(new)]
        if len(self._last) and len(new) >= 2:
            # Past its end, the last chunk's plan is to stay there.
            gap = (new.sum(axis=0) - old.sum(axis=0) - (len(new) - len(old)) * self._last[-1]) * arm / len(new)
            steps, travel = ((new[1:] - new[:-1]) * arm).ravel(), (new[-1] - new[0]) * arm
            # A gap along the path is a matter of timing, and no other choice.
            across = float(gap @ gap - (gap @ travel) ** 2 / (travel @ travel + 1e-300))
            slight = _SLIGHT**2 * float(np.square(channels.ranges) @ arm)
            kept = math.exp((self._tick - start) * self._dt_s / _MEMORY_S)
            self._gap = kept * self._gap + max(across - slight, 0)
            self._speed = kept * self._speed + float(steps @ steps) / (len(new) - 1) / self._dt_s**2
            self.is_multimodal = _MULTIMODAL_S[0] ** 2 * self._speed < self._gap < _MULTIMODAL_S[1] ** 2 * self._speed
        self._last, self._origin, self._tick = chunk, origin, start
