"""The commands of the last seconds and those to come, by tick, in constant memory."""

import math

import numpy as np

from delaybench.control.easing import cubic_weights
from delaybench.control.spline import Spline

HELD = -1  # in place of a chunk's number, at a tick for which nothing is planned
_ROOM_TICKS = 200  # made at a time
_SPARE_TICKS = 3  # past the present, which a command between ticks may read


class Plan:
    """Every tick from `history_ticks` ago on has a command. Where nothing is planned, the last one is held."""

    def __init__(self, pose: np.ndarray, history_ticks: int) -> None:
        """Before tick 0 the robot stood at (joints,) `pose`."""
        self.history_ticks = history_ticks
        self.tick = 0  # the present one
        self.end = 0  # the first tick past what is planned
        self._first, size = -history_ticks, history_ticks + _ROOM_TICKS
        self._commands, self._states = tables = np.empty((2, size, len(pose)))
        tables[:] = pose
        self._progress = np.zeros(size)
        self.curve: Spline | None = None  # the path through the commands, where the splice makes one
        self._chunks, self._entries = [HELD] * size, [HELD] * size

    def commands(self, start: int, count: int) -> np.ndarray:
        """(count, joints) from tick `start` on: what was sent, then what will be if no chunk arrives. Read-only."""
        view = self._rows(self._commands, start, count)
        view.setflags(write=False)
        return view

    def states(self, start: int, count: int) -> np.ndarray:
        """(count, joints) measured from tick `start` on, which must not reach past the present."""
        return self._rows(self._states, start, count)

    def remaining(self, tick: int) -> int:
        """The number of ticks from `tick` on until the plan runs out."""
        return max(self.end - tick, 0)

    def progress(self, tick: int) -> float:
        """How many entries of chunks are behind the robot as `tick` begins. Holding adds none, and braking few."""
        return float(self._progress[min(max(tick - self._first, 1), len(self._progress)) - 1])

    def progress_from(self, tick: int, count: int) -> np.ndarray:
        """(count,) a copy of `progress` from `tick` on."""
        return self._rows(self._progress, tick - 1, count).copy()

    def progress_at(self, time: float) -> float:
        tick = math.floor(time)
        return (tick + 1 - time) * self.progress(tick) + (time - tick) * self.progress(tick + 1)

    def at(self, tick: int) -> np.ndarray:
        """The (joints,) command of a tick near the present."""
        return self._commands[tick - self._first]

    def label(self, tick: int) -> tuple[int, int]:
        """The number of that command's chunk, and its row in that chunk."""
        return self._chunks[tick - self._first], self._entries[tick - self._first]

    def between(self, time: float) -> np.ndarray:
        """The (joints,) command at a `time` between the present tick and the next."""
        if self.curve:
            return self.curve.at(np.array([time]))[0]
        row = self.tick - self._first
        return np.array(cubic_weights(time - self.tick)).dot(self._commands[row - 1 : row + 3])

    def travel(self, start: float, end: float) -> np.ndarray:
        """(joints,) the way from one time to another, along straight lines between the commands."""
        first = math.floor(start)
        ticks = np.arange(first, math.ceil(end))
        shares = np.minimum(ticks + 1, end) - np.maximum(ticks, start)
        return shares @ np.diff(self.commands(first, len(ticks) + 1), axis=0)

    def record_state(self, tick: int, state: np.ndarray) -> None:
        """Go on to `tick`, at which the robot is at `state`."""
        self.tick = tick
        if tick - self._first >= len(self._chunks) - _SPARE_TICKS:
            self._make_room(tick)
        self._states[tick - self._first] = state

    def write(self, tick: int, commands: np.ndarray, chunk: int, entry: int) -> None:
        """Replace all from `tick` on by (n, joints) `commands`, which stand for `chunk`'s entries from `entry` on."""
        self._replace(tick, commands, np.arange(1, len(commands) + 1), chunk, list(range(entry, entry + len(commands))))

    def retime(self, tick: int, commands: np.ndarray, progress: np.ndarray) -> None:
        """Replace all from `tick` on by `commands` that lie (n,) `progress` entries along what was planned."""
        chunk, entry = self.label(min(tick, self.end))
        self._replace(tick, commands, progress, chunk, [entry + int(along) for along in progress])

    def _replace(self, tick: int, commands: np.ndarray, progress: np.ndarray, chunk: int, entries: list[int]) -> None:
        self.end = tick + len(commands)
        if self.end - self._first >= len(self._chunks):
            self._make_room(self.end)
        start, stop = tick - self._first, self.end - self._first
        self._commands[start:stop], self._progress[start:stop] = commands, self._progress[start - 1] + progress
        self._commands[stop:], self._progress[stop:] = self._commands[stop - 1], self._progress[stop - 1]
        held = [HELD] * (len(self._chunks) - stop)
        self._chunks[start:], self._entries[start:] = [chunk] * len(entries) + held, entries + held

    def _rows(self, table: np.ndarray, start: int, count: int) -> np.ndarray:
        row = start - self._first
        if row >= 0 and row + count <= len(table):
            return table[row : row + count]
        return table.take(np.arange(row, row + count), axis=0, mode="clip")

    def _make_room(self, until: int) -> None:
        first = self.tick - self.history_ticks
        size = max(until, self.end) - first + _ROOM_TICKS
        self._commands, self._states, self._progress = (
            self._rows(table, first, size).copy() for table in (self._commands, self._states, self._progress)
        )
        self._chunks, self._entries = (
            (labels[first - self._first :] + [HELD] * size)[:size] for labels in (self._chunks, self._entries)
        )
        self._first = first
