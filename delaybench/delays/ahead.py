"""Draws that depend only on an episode and a tick, made many ticks at a time because that is far cheaper."""

from collections.abc import Callable

import numpy as np

_BLOCK = 64


class Ahead:
    def __init__(self, draw: Callable[[np.ndarray, np.ndarray], np.ndarray], shape: tuple[int, ...]) -> None:
        """`draw` takes (rows,) and (rows, n) ticks, and gives (rows, n, ...). `shape` is (size, ...) of one tick's."""
        self._draw, self._values = draw, np.zeros((shape[0], _BLOCK, *shape[1:]))

    def at(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """(rows, ...). Each row must come with every tick in turn, from 0."""
        places = ticks % _BLOCK
        if not places.all():
            due = places == 0
            self._values[rows[due]] = self._draw(rows[due], ticks[due, None] + np.arange(_BLOCK))
        return self._values[rows, places]
