"""Angles that wrap: which channels they are, and the range that each is given in."""

import math

import numpy as np

_TURNS = (360.0, 2 * math.pi)
_NEARLY = 0.05  # of a turn: by this much a step across the cut may fall short of one
_SLACK = 0.02  # of a turn, by which a policy may overshoot the end of the range


class Wraps:
    def __init__(self, turns: np.ndarray, watched: np.ndarray) -> None:
        """(joints,) each declared angle's full turn, else 0; and the mask of channels that may prove to wrap."""
        self.turns, self._certain, self._watched = turns, turns > 0, watched
        self.channels, self.watches = np.flatnonzero(turns), bool(watched.any())
        self._cut = -turns / 2  # the lower end of each range
        self._from_zero = np.zeros(len(turns), bool)

    def watch(self, chunk: np.ndarray, states: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
        """An angle wraps if its measured `states` step by a turn, which no joint can do. It is taken to while its
        chunks do so, from their first row on, and all that has been seen lies within one turn's range."""
        in_radians = np.median(np.maximum(-lowest, highest)) < 7
        for turn in _TURNS[: 1 + in_radians]:
            low, high = lowest / turn, highest / turn
            within = ((low > -0.5 - _SLACK) & (high < 0.5 + _SLACK)) | ((low > -_SLACK) & (high < 1 + _SLACK))
            measured, commanded = (
                (np.abs(np.abs(np.diff(rows, axis=0)) / turn - 1) < _NEARLY).any(axis=0) for rows in (states, chunk)
            )
            unsure = self._watched & ~self._certain
            self.turns[unsure & (self.turns == turn) & ~within] = 0
            self.turns[unsure & (measured | (commanded & within))] = turn
            self._certain = self._certain | (unsure & measured)
        self.channels = np.flatnonzero(self.turns)

    def note_range(self, lowest: np.ndarray, highest: np.ndarray) -> None:
        """From a chunk's (joints,) extremes: whether each range is from 0 to a turn, or ±half of one."""
        self._from_zero = (self._from_zero | (highest > self.turns * (0.5 + _SLACK))) & (lowest > -_SLACK * self.turns)
        self._cut = np.where(self._from_zero, 0, -self.turns / 2)

    def wrap(self, command: np.ndarray) -> None:
        """In place."""
        own = self.channels
        command[own] = (command[own] - self._cut[own]) % self.turns[own] + self._cut[own]

    def unwrap(self, rows: np.ndarray) -> None:
        """In place: each of (n, joints) `rows` becomes the equivalent that is nearest to the row before."""
        own, turns = self.channels, self.turns[self.channels]
        rows[1:, own] -= turns * np.round(np.nan_to_num(np.diff(rows[:, own], axis=0)) / turns).cumsum(axis=0)
