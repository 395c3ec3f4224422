"""Whether a policy's chunks refine one plan, or choose between different ones."""

import math

import numpy as np

MATCHED_S = 0.5  # of the old plan, which each new chunk is held against
_MEMORY_S = 6.0
_UNDECIDED_S = 0.3  # chunks that lie as far apart as the robot moves in this time are different choices


class Agreement:
    def __init__(self, dt_s: float) -> None:
        self._dt_s, self._tick = dt_s, 0
        self._gap = self._speed = 0.0  # sums of squares
        self.undecided = False

    def note(self, tick: int, old: np.ndarray, new: np.ndarray) -> None:
        """`old` and `new` are the (n, joints) commands of the same ticks, from `tick` on."""
        kept, self._tick = math.exp((self._tick - tick) * self._dt_s / _MEMORY_S), tick
        gap, travel = (new - old).sum(axis=0) / len(old), new[-1] - new[0]
        self._gap = kept * self._gap + gap @ gap
        self._speed = kept * self._speed + travel @ travel / ((len(old) - 1) * self._dt_s) ** 2
        self.undecided = bool(self._gap > _UNDECIDED_S**2 * self._speed)
