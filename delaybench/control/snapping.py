"""Finds the channels that snap between two levels, as many grippers do. They must not be smoothed."""

import numpy as np

_SNAP_S = 0.07  # a gripper that snaps makes most of its travel in this time
_OFF_LEVEL = 0.08  # of the step, by which its entries may miss its levels on average


class SnapWatch:
    def __init__(self, named: np.ndarray, unnamed: np.ndarray, dt_s: float) -> None:
        """Masks: a `named` gripper snaps until it is seen to glide, and an `unnamed` one only once it is seen to."""
        self._named, self._watched, self._ticks = named, named | unnamed, max(round(_SNAP_S / dt_s), 1)
        self._low, self._step, self._glide = np.zeros((3, len(named)))  # its levels; the farthest that it has glided

    def snapping(self, chunk: np.ndarray, lowest: np.ndarray, reach: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """(joints,) for an (H, joints) `chunk` that spans `reach` from `lowest`, of the episode's `ranges`."""
        ticks = min(self._ticks, len(chunk) // 4 or 1)
        if len(chunk) > ticks:
            largest = np.abs(chunk[ticks:] - chunk[:-ticks]).max(axis=0)
            self._glide = np.maximum(self._glide, reach * (largest < 0.6 * reach))
            if (steps := self._watched & (largest > 0.8 * reach) & (reach > self._step)).any():
                beyond = np.abs(chunk - chunk[0]) > reach / 2  # a spike ends where it began
                steps &= _on_levels(chunk, lowest, reach) & (beyond[-1] | (beyond.sum(axis=0) > 2 * ticks))
                steps &= self._named | (2 * steps.sum() <= len(steps))  # where most step together, the arm jumps
                self._low, self._step = np.where(steps, lowest, self._low), np.where(steps, reach, self._step)
        # A guess holds only for a chunk that keeps to the two levels, so no other jump is ever passed on.
        if (guessed := ~self._named & (self._step > np.maximum(3 * self._glide, 0.6 * ranges))).any():
            guessed &= _on_levels(chunk, self._low, self._step)
        return guessed | (self._named & (3 * self._step >= self._glide))


def _on_levels(chunk: np.ndarray, low: np.ndarray, step: np.ndarray) -> np.ndarray:
    return np.abs(np.abs(chunk - low - step / 2) - step / 2).mean(axis=0) < _OFF_LEVEL * step
