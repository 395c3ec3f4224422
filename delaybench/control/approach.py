"""The way to a first chunk that starts far from the robot."""

import numpy as np

from delaybench.control.easing import minimum_jerk

_LEAST_S = 0.5
_PEAK = 1.875  # of a minimum-jerk move's speed, over its mean


class Approach:
    """A straight line, from rest to rest, on which no joint passes its `max_speed`. Each array is (joints,)."""

    def __init__(self, start: np.ndarray, goal: np.ndarray, max_speed: np.ndarray) -> None:
        self._start, self._travel = start, goal - start
        self._duration_s = max(_PEAK * float((np.abs(self._travel) / max_speed).max()), _LEAST_S)
        self._time_s = 0.0

    @property
    def ended(self) -> bool:
        return self._time_s >= self._duration_s

    def advance(self, elapsed_s: float) -> np.ndarray:
        self._time_s += elapsed_s
        return self._start + self._travel * minimum_jerk(np.array([self._time_s / self._duration_s]))
