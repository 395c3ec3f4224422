"""What the channels of a command are. Parts see them all as plain positions that move continuously."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from delaybench.control.names import is_gripper
from delaybench.control.snapping import SnapWatch
from delaybench.control.wrapping import Wraps
from delaybench.errors import DelaybenchError, choices

Channel = int | str  # an index, or one of the joints' names


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user says of the channels. Nothing is told from their values."""

    joints: Sequence[str] | None = None
    grippers: Sequence[Channel] | None = None  # by default, those that are named as one
    wrapping: Sequence[Channel] | Mapping[Channel, float] | None = None  # with each one's full turn, else 2π
    quaternions: Sequence[Channel] = ()  # the first channel of each four
    relative: Sequence[Channel] = ()  # chunks give these as offsets from the state at their request
    integrated: Sequence[int] = ()  # sums of velocities or deltas, which chunks give from the plan at their request
    unmeasured: Sequence[int] = ()  # the state is NaN
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # (joints,) low and high, for those that wrap or are sums

    def indices(self, key: str, size: int) -> list[int]:
        """The channels listed under `key`, among `size`."""
        given, names = getattr(self, key), list(self.joints or ())
        if names and len(names) != size:
            raise DelaybenchError(f"joints: {len(names)} names are given, but the state has {size} numbers.")
        found = []
        for channel in () if given is None else given if np.iterable(given) and not isinstance(given, str) else [given]:
            if isinstance(channel, str) and channel not in names:
                mend = choices(channel, names) if names else "Give joints=[...] too, or the channel's index."
                raise DelaybenchError(f"{key}: there is no joint '{channel}'. {mend}")
            index = names.index(channel) if isinstance(channel, str) else channel
            if isinstance(index, bool) or not (isinstance(index, int | np.integer) and -size <= index < size):
                raise DelaybenchError(f"{key}: {channel!r} is not a channel. Give a name, or 0 to {size - 1}.")
            found.append(int(index) % size)
        return found

    def mask(self, key: str, size: int) -> np.ndarray:
        mask = np.zeros(size, bool)
        mask[self.indices(key, size)] = True
        return mask

    def turns(self, size: int) -> np.ndarray:
        """(size,) the full turn of each angle that wraps, and 0 for the others."""
        given = list(self.wrapping.values()) if isinstance(self.wrapping, Mapping) else [2 * math.pi]
        if not all(isinstance(turn, Real) and 0 < float(turn) < math.inf for turn in given):
            raise DelaybenchError("wrapping: give each channel's full turn, such as {5: 360}.")
        turns = np.zeros(size)
        turns[self.indices("wrapping", size)] = given
        return turns


class Channels:
    """One episode's view: turns chunks into continuous positions, and those back into commands."""

    def __init__(self, layout: Layout, pose: np.ndarray, dt_s: float) -> None:
        """The robot starts at (joints,) `pose`."""
        size = len(pose)
        self.grippers = layout.mask("grippers", size)  # (joints,) bool
        if layout.grippers is None and layout.joints:
            self.grippers = np.array([is_gripper(name) for name in layout.joints])
        self.grippers_known = layout.grippers is not None or bool(self.grippers.any())
        self._snap_watch = SnapWatch(self.grippers, dt_s)
        self.snapping = self.grippers  # those of them that step from one level to another
        self.snaps = bool(self.snapping.any())
        self.integrated = layout.mask("integrated", size)
        self.integrates = bool(self.integrated.any())
        self.tracked = ~(self.integrated | layout.mask("unmeasured", size))  # those whose state follows their commands
        self.relative = layout.mask("relative", size) | self.integrated
        self.quaternions = [slice(first, first + 4) for first in layout.indices("quaternions", size)]
        if any(four.stop > size for four in self.quaternions):
            raise DelaybenchError(f"quaternions: give the first of each four channels, at most {size - 4}.")
        self.turns = layout.turns(size)
        self.plain = not (self.turns.any() or self.quaternions)  # whether commands and states pass as they are
        self._lowest, self._highest = pose.copy(), pose.copy()  # of all that has been seen
        self.ranges = np.zeros(size)  # between those
        self._wraps = Wraps(self.turns, pose, layout.bounds)

    def positions_of(self, chunk: np.ndarray, asked_at: np.ndarray, position: np.ndarray, *, watch: bool) -> np.ndarray:
        """(H, joints) as the policy gave it for the state `asked_at` → positions that go on from `position`.

        With `watch`, it also learns the ranges, and which grippers snap.
        """
        chunk = chunk + asked_at * self.relative
        if not self.plain:
            self._wraps.widen(chunk)
            chunk = self._continued(chunk, position)
        if watch:
            self._lowest = np.minimum(self._lowest, np.minimum(chunk.min(axis=0), position))
            self._highest = np.maximum(self._highest, np.maximum(chunk.max(axis=0), position))
            self.ranges = self._highest - self._lowest
            self.snapping = self._snap_watch.snapping(chunk)
            self.snaps = bool(self.snapping.any())
        return chunk

    def position_of(self, state: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The measured (joints,) `state`, as the position nearest to `near`."""
        return self._continued(state[None], near)[0]

    def command_of(self, position: np.ndarray) -> np.ndarray:
        """(joints,) in the policy's own convention."""
        command = position.copy()
        self._wraps.wrap(command)
        for four in self.quaternions:
            command[four] /= max(np.linalg.norm(command[four]), 1e-9)
        return command

    def _continued(self, rows: np.ndarray, start: np.ndarray) -> np.ndarray:
        """(n, joints), each row the equivalent that is nearest to the row before, and the first to `start`."""
        rows = np.vstack([start, rows])
        self._wraps.unwrap(rows)
        for four in self.quaternions:
            rows[1:, four] *= np.where((rows[1:, four] * rows[:-1, four]).sum(axis=1) < 0, -1, 1).cumprod()[:, None]
        return rows[1:]
