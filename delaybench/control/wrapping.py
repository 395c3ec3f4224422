"""Angles that are declared to wrap."""

import numpy as np


class Wraps:
    def __init__(self, turns: np.ndarray, pose: np.ndarray) -> None:
        """(joints,) each angle's full turn, and 0 for any other channel; and where the robot starts."""
        self._channels = np.flatnonzero(turns)
        self._turns = turns[self._channels]
        self._lowest = self._highest = pose[self._channels]
        self._cut = self._lowest - self._turns / 2  # the lower end of the turn in which each command is written

    def note_range(self, chunk: np.ndarray) -> None:
        """Write commands in the turn around all that the policy has given, this (H, joints) `chunk` included.

        Values that are over half a turn apart show where the turn is cut: at 0, or at half a turn.
        """
        self._lowest = low = np.minimum(self._lowest, chunk[:, self._channels].min(axis=0))
        self._highest = high = np.maximum(self._highest, chunk[:, self._channels].max(axis=0))
        middle, half = (low + high) / 2, self._turns / 2
        self._cut = np.where(high - low > half, half * np.round(middle / half), middle) - half

    def wrap(self, command: np.ndarray) -> None:
        """In place."""
        command[self._channels] -= self._turns * np.floor((command[self._channels] - self._cut) / self._turns)

    def unwrap(self, rows: np.ndarray) -> None:
        """In place: each of (n, joints) `rows` becomes the equivalent that is nearest to the row before."""
        own, turns = self._channels, self._turns
        rows[1:, own] -= turns * np.round(np.nan_to_num(np.diff(rows[:, own], axis=0)) / turns).cumsum(axis=0)
