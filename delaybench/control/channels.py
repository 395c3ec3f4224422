"""What the channels of a command are. Parts see them all as plain positions that move continuously."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from delaybench.control.names import is_gripper
from delaybench.control.plan import Plan
from delaybench.errors import DelaybenchError, choices

Channel = int | str  # an index, or one of the joints' names

_SNAP_S = 0.07  # a gripper that snaps makes most of its travel in this time
_SLACK = 0.02  # of a turn, by which a policy may overshoot the end of a wrapping angle's range


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user says of the channels. Where it is None, they are told by their names and by how they move."""

    joints: Sequence[str] | None = None
    grippers: Sequence[Channel] | None = None
    wrapping: Sequence[Channel] | Mapping[Channel, float] | None = None  # with each one's full turn, else 2π
    quaternions: Sequence[Channel] = ()  # the first channel of each four
    relative: Sequence[Channel] = ()  # chunks give these as offsets from the state at their request

    def indices(self, key: str, size: int) -> list[int]:
        """The channels listed under `key`, among `size`."""
        given, names = getattr(self, key), list(self.joints or ())
        if names and len(names) != size:
            raise DelaybenchError(f"joints: {len(names)} names are given, but the state has {size} numbers.")
        found = []
        for channel in [given] if isinstance(given, int | str) else () if given is None else given:
            if isinstance(channel, str) and channel not in names:
                mend = choices(channel, names) if names else "Give joints=[...] too, or the channel's index."
                raise DelaybenchError(f"{key}: there is no joint '{channel}'. {mend}")
            index = names.index(channel) if isinstance(channel, str) else channel
            if not (isinstance(index, int | np.integer) and -size <= index < size):
                raise DelaybenchError(f"{key}: {channel!r} is not a channel. Give a name, or 0 to {size - 1}.")
            found.append(int(index) % size)
        return found

    def check(self, size: int) -> None:
        Channels(self, size, 1.0)

    def mask(self, key: str, size: int) -> np.ndarray:
        mask = np.zeros(size, bool)
        mask[self.indices(key, size)] = True
        return mask


class Channels:
    """One episode's view: turns chunks into continuous positions, and those back into commands."""

    def __init__(self, layout: Layout, size: int, dt_s: float) -> None:
        self._named = layout.mask("grippers", size)
        if layout.grippers is None and layout.joints:
            self._named = np.array([is_gripper(name) for name in layout.joints])
        self._watched = self._named | (layout.grippers is None and not self._named.any())  # those that may be grippers
        self.grippers = self._named  # (joints,) bool, as far as is known yet
        self.snapping = self._named  # those of them that step from one level to another
        self.snaps = bool(self.snapping.any())
        self._snap_ticks = max(round(_SNAP_S / dt_s), 1)
        self._snap, self._glide = np.zeros((2, size))  # the farthest that each has moved at once, and gradually
        self._relative = layout.mask("relative", size) if layout.indices("relative", size) else None
        self._quaternions = [slice(first, first + 4) for first in layout.indices("quaternions", size)]
        if any(four.stop > size for four in self._quaternions):
            raise DelaybenchError(f"quaternions: give the first of each four channels, at most {size - 4}.")
        self._turn = np.zeros(size)  # of each wrapping angle; 0 for the others
        turns = list(layout.wrapping.values()) if isinstance(layout.wrapping, Mapping) else [2 * math.pi]
        if not all(0 < turn < math.inf for turn in turns):
            raise DelaybenchError("wrapping: give each channel's full turn, such as {5: 360}.")
        self._turn[layout.indices("wrapping", size)] = turns
        self._finds_turns = layout.wrapping is None
        self._lowest, self._highest = np.full(size, np.inf), np.full(size, -np.inf)  # of all that has been seen
        self.ranges = np.zeros(size)  # between those
        self._cut = np.zeros(size)  # the lower end of each wrapping angle's range
        self._wrapping = np.flatnonzero(self._turn)
        self.plain = not (len(self._wrapping) or self._quaternions)  # whether commands and states pass as they are

    def chunk(self, chunk: np.ndarray, asked_at: np.ndarray, plan: Plan, *, watch: bool) -> np.ndarray:
        """(H, joints) as the policy gave it for the state `asked_at` → positions that go on from the plan's.

        With `watch`, it also learns which channels snap.
        """
        if self._relative is not None:
            chunk = chunk + asked_at * self._relative
        if not (watch or self._finds_turns or not self.plain):
            return chunk
        position, lowest, highest = plan.at(plan.tick)[0], chunk.min(axis=0), chunk.max(axis=0)
        sent = position if self.plain else self.command(position)
        self._lowest = np.minimum(self._lowest, np.minimum(lowest, sent))
        self._highest = np.maximum(self._highest, np.maximum(highest, sent))
        self.ranges = seen = self._highest - self._lowest
        if self._finds_turns and seen.max() > 5:
            wrapped = self._turn > 0
            self._find_turns(np.abs(np.diff(chunk, axis=0, prepend=sent[None])).max(axis=0))
            if (mistaken := wrapped & (self._turn == 0)).any():  # it goes on from what was sent
                plan.shift((sent - position) * mistaken)
        if not self.plain:
            self._cut = np.where(self._highest > self._turn * (0.5 + _SLACK), 0, -self._turn / 2)
            chunk = self._continued(chunk, position)
        if watch:
            self._watch(chunk, highest - lowest if self.plain else np.ptp(chunk, axis=0), seen)
        return chunk

    def with_grippers(self, joined: np.ndarray, coming: np.ndarray, last: np.ndarray) -> np.ndarray:
        """(n, joints) `joined`, but a gripper that snaps keeps the chunk's timing, and no other overshoots."""
        if len(grippers := np.flatnonzero(self.grippers)):
            wanted, last = coming[:, grippers], last[grippers]
            low, high = np.minimum(wanted.min(axis=0), last), np.maximum(wanted.max(axis=0), last)
            within = np.minimum(np.maximum(joined[:, grippers], low), high)
            joined[:, grippers] = np.where(self.snapping[grippers], wanted, within)
        return joined

    def state(self, state: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The measured (joints,) `state`, as the position nearest to `near`."""
        return self._continued(state[None], near)[0]

    def command(self, position: np.ndarray) -> np.ndarray:
        """(joints,) in the policy's own convention."""
        command, wrapping = position.copy(), self._wrapping
        command[wrapping] = ((position - self._cut)[wrapping] % self._turn[wrapping]) + self._cut[wrapping]
        for four in self._quaternions:
            command[four] /= max(np.linalg.norm(command[four]), 1e-9)
        return command

    def _watch(self, chunk: np.ndarray, reach: np.ndarray, seen: np.ndarray) -> None:
        """A channel snaps if it steps over most of all the range that it has been `seen` in, and never glides far."""
        ticks = min(self._snap_ticks, len(chunk) // 4 or 1)
        if len(chunk) <= ticks:
            return
        steps = np.abs(chunk[ticks:] - chunk[:-ticks])
        largest = steps.max(axis=0)
        self._glide = np.maximum(self._glide, reach * (largest < 0.6 * reach))
        if (snaps := self._watched & (largest > 0.8 * reach) & (reach > self._snap)).any():
            # Noise makes such steps by chance, but travels many times its reach. A spike ends where it began.
            beyond = np.abs(chunk - chunk[0]) > reach / 2
            snaps &= (steps.sum(axis=0) < 3.5 * ticks * reach) & (beyond[-1] | (beyond.sum(axis=0) > 2 * ticks))
            # Where most channels step together, it is the arm that jumps.
            snaps &= self._named | (2 * snaps.sum() <= len(snaps))
            self._snap = np.maximum(self._snap, reach * snaps)
        self.snapping = np.where(
            self._named, 3 * self._snap >= self._glide, self._snap > np.maximum(3 * self._glide, 0.6 * seen)
        )
        self.grippers, self.snaps = self._named | self.snapping, bool(self.snapping.any())

    def _find_turns(self, largest_step: np.ndarray) -> None:
        """An angle wraps if it steps by nearly a turn, and has never left one turn's range."""
        if not (len(self._wrapping) or largest_step.max() > 5):
            return
        in_radians = np.median(np.maximum(-self._lowest, self._highest)) < 7
        for turn in (360.0, 2 * math.pi):
            low, high = self._lowest / turn, self._highest / turn
            within = ((low > -0.5 - _SLACK) & (high < 0.5 + _SLACK)) | ((low > -_SLACK) & (high < 1 + _SLACK))
            within &= (turn == 360 or in_radians) & ~self._named
            self._turn[(self._turn == turn) & ~within] = 0
            self._turn[within & (largest_step > 0.8 * turn)] = turn
        self._wrapping = np.flatnonzero(self._turn)
        self.plain = not (len(self._wrapping) or self._quaternions)

    def _continued(self, rows: np.ndarray, start: np.ndarray) -> np.ndarray:
        """(n, joints), each row the equivalent that is nearest to the row before, and the first to `start`."""
        rows, wrapping, turn = np.vstack([start, rows]), self._wrapping, self._turn[self._wrapping]
        rows[1:, wrapping] -= turn * np.round(np.diff(rows[:, wrapping], axis=0) / turn).cumsum(axis=0)
        for four in self._quaternions:
            rows[1:, four] *= np.where((rows[1:, four] * rows[:-1, four]).sum(axis=1) < 0, -1, 1).cumprod()[:, None]
        return rows[1:]
