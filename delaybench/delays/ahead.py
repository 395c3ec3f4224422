"""Draws that depend only on an episode and a tick, made many ticks at a time because that is far cheaper."""

from collections.abc import Callable

import numpy as np

_BLOCK = 64


class Ahead:
    def __init__(self, draw: Callable[[np.ndarray, np.ndarray], np.ndarray], shape: tuple[int, ...]) -> None:
        """`draw` takes (rows,) and (rows, n) ticks, and gives (rows, n, ...). `shape` is (size, ...) of one tick's."""
        self._draw, self._values = draw, np.zeros((shape[0], 2 * _BLOCK, *shape[1:]))  # a ring, by tick
        self._drawn = np.zeros(shape[0], int)  # the first tick that each row lacks

    def reset(self, rows: np.ndarray) -> None:
        self._drawn[rows] = 0

    def at(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """(rows, ...). A row's ticks never go back, unless it is `reset`."""
        if np.count_nonzero(self._drawn[rows] <= ticks):  # rows that will soon run out draw with it
            first = np.maximum(self._drawn[rows], ticks)
            soon = first <= ticks + _BLOCK // 2
            due, coming = rows[soon], first[soon, None] + np.arange(_BLOCK)
            self._values[due[:, None], coming % (2 * _BLOCK)] = self._draw(due, coming)
            self._drawn[due] = coming[:, -1] + 1
        return self._values[rows, ticks % (2 * _BLOCK)]
