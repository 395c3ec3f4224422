"""Whether something other than the runtime has moved the robot, told from how it has lately followed its commands."""

from collections import deque

import numpy as np

_EVERY_S = 0.03
_KEPT = 30
_WIDER = 1.1  # than its last gap, for a joint that has not been moved
_NOISES = 6  # times the usual change of that gap


class Tracking:
    """Each array is (joints,)."""

    def __init__(self, pose: np.ndarray) -> None:
        self._newest = pose, pose
        self._earlier: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_KEPT)
        self._since_s = 0.0

    def note(self, state: np.ndarray, command: np.ndarray, elapsed_s: float) -> None:
        """Of each step. Neither may change afterwards."""
        self._since_s += elapsed_s
        if self._since_s >= _EVERY_S:
            self._since_s = 0.0
            self._earlier.append(self._newest)
        self._newest = state, command

    def unmoved(self, state: np.ndarray) -> np.ndarray:
        """Those that are about as near to their last command as they were, such as fingers that an object stops."""
        return np.abs(state - self._newest[1]) <= self._usual_gap()

    def follows(self, state: np.ndarray, travel: np.ndarray, arm: np.ndarray) -> bool:
        """Whether the joints of the `arm` mask still follow commands that `travel` that far in a tick."""
        usual = (self._usual_gap() + 2 * np.abs(travel))[arm].max(initial=0)
        return bool((np.abs(state - self._newest[1])[arm] <= 2 * usual).all())

    def _usual_gap(self) -> np.ndarray:
        gaps = np.nan_to_num([state - command for state, command in (*self._earlier, self._newest)])
        noise = np.median(np.abs(np.diff(gaps, axis=0)), axis=0) if len(gaps) > 1 else 0.0
        return _WIDER * np.abs(gaps[-1]) + _NOISES * noise
