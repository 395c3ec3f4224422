"""Angles that are declared to wrap."""

import numpy as np


class Wraps:
    def __init__(self, turns: np.ndarray, pose: np.ndarray, bounds: tuple[np.ndarray, np.ndarray] | None) -> None:
        """Each array is (joints,). `turns` is 0 where a channel does not wrap, and `bounds` are its low and high."""
        self._channels = own = np.flatnonzero(turns)
        self._turns = turns[own]
        self._bounds = (bounds[0][own], bounds[1][own] - self._turns) if bounds else (-np.inf, np.inf)
        self._lowest = self._highest = pose[own]
        self.widen(pose[None])

    def widen(self, chunk: np.ndarray) -> None:
        """Write commands in the turn around all that the policy has given, this (H, joints) `chunk` included.

        Values that nearly fill a turn show where it is cut: at 0, or at half a turn.
        """
        self._lowest = low = np.minimum(self._lowest, chunk[:, self._channels].min(axis=0))
        self._highest = high = np.maximum(self._highest, chunk[:, self._channels].max(axis=0))
        middle, half = (low + high) / 2, self._turns / 2
        middle = np.where(high - low > 0.9 * self._turns, half * np.round(middle / half), middle)
        self._cut = np.clip(middle - half, *self._bounds)  # the lower end of that turn

    def wrap(self, command: np.ndarray) -> None:
        """In place."""
        command[self._channels] -= self._turns * np.floor((command[self._channels] - self._cut) / self._turns)

    def unwrap(self, rows: np.ndarray) -> None:
        """In place: each of (n, joints) `rows` becomes the equivalent that is nearest to the row before."""
        own, turns = self._channels, self._turns
        rows[1:, own] -= turns * np.round(np.nan_to_num(np.diff(rows[:, own], axis=0)) / turns).cumsum(axis=0)
