"""Whether a policy's chunks refine one plan, or choose between different ones."""

import math

import numpy as np

_MATCHED_S = 0.5  # of the last chunk, which each new one is held against
_MEMORY_S = 6.0
_UNDECIDED_S = 0.22  # paths that lie as far apart as the robot moves in this time are different choices


class Agreement:
    def __init__(self, dt_s: float) -> None:
        self._dt_s, self._width = dt_s, max(round(_MATCHED_S / dt_s), 2)
        self._last, self._origin, self._tick = np.zeros((0, 0)), 0, 0
        self._gap = self._speed = 0.0  # sums of squares
        self.undecided = False

    def note(self, chunk: np.ndarray, origin: int, start: int, arm: np.ndarray) -> None:
        """Entry i of the (H, joints) `chunk` belongs to tick `origin` + i. It is followed from `start` on."""
        new = chunk[start - origin :][: self._width]
        old = self._last[max(start - self._origin, 0) :][: len(new)]
        if len(self._last) and len(new) >= 2:
            # Past its end, the last chunk's plan is to stay there.
            gap = (new.sum(axis=0) - old.sum(axis=0) - (len(new) - len(old)) * self._last[-1]) * arm / len(new)
            velocity = (new[-1] - new[0]) * arm / ((len(new) - 1) * self._dt_s)
            speed, along = float(velocity @ velocity), float(gap @ velocity)
            kept = math.exp((self._tick - start) * self._dt_s / _MEMORY_S)
            # A gap along the path is a matter of timing, and no other choice.
            self._gap = kept * self._gap + float(gap @ gap) - (speed and along**2 / speed)
            self._speed = kept * self._speed + speed
            self.undecided = self._gap > _UNDECIDED_S**2 * self._speed
        self._last, self._origin, self._tick = chunk, origin, start
