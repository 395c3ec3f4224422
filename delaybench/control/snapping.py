"""Whether each gripper snaps between two levels, as many do. Such a one must not be smoothed."""

import numpy as np

_SNAP_S = 0.07  # a gripper that snaps makes most of its travel in this time
_OFF_LEVEL = 0.08  # of the step, by which its entries may miss its levels on average


class SnapWatch:
    """A gripper snaps until it is seen to glide. Either way its commands stay within what its chunks ask for."""

    def __init__(self, grippers: np.ndarray, dt_s: float) -> None:
        self._grippers, self._ticks = grippers, max(round(_SNAP_S / dt_s), 1)
        self._step, self._glide = np.zeros((2, len(grippers)))  # the farthest that each has snapped, and glided

    def snapping(self, chunk: np.ndarray) -> np.ndarray:
        """A (joints,) mask, given the newest (H, joints) `chunk`."""
        ticks = min(self._ticks, len(chunk) // 4 or 1)
        if len(chunk) > ticks and self._grippers.any():
            lowest = chunk.min(axis=0)
            reach = chunk.max(axis=0) - lowest
            largest = np.abs(chunk[ticks:] - chunk[:-ticks]).max(axis=0)
            self._glide = np.maximum(self._glide, reach * (largest < 0.6 * reach))
            if (steps := self._grippers & (largest > 0.8 * reach) & (reach > self._step)).any():
                beyond = np.abs(chunk - chunk[0]) > reach / 2  # a spike ends where it began
                on_levels = np.abs(np.abs(chunk - lowest - reach / 2) - reach / 2).mean(axis=0) < _OFF_LEVEL * reach
                steps &= on_levels & (beyond[-1] | (beyond.sum(axis=0) > 2 * ticks))
                self._step = np.where(steps, reach, self._step)
        return self._grippers & (3 * self._step >= self._glide)
