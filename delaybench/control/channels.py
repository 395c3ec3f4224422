"""What the channels of a command are. Parts see them all as plain positions that move continuously."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from delaybench.control.names import is_arm_part, is_gripper
from delaybench.control.plan import Plan
from delaybench.control.snapping import SnapWatch
from delaybench.control.wrapping import Wraps
from delaybench.errors import DelaybenchError, choices

Channel = int | str  # an index, or one of the joints' names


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

    def mask(self, key: str, size: int) -> np.ndarray:
        mask = np.zeros(size, bool)
        mask[self.indices(key, size)] = True
        return mask


class Channels:
    """One episode's view: turns chunks into continuous positions, and those back into commands."""

    def __init__(self, layout: Layout, size: int, dt_s: float) -> None:
        self._named, unnamed = layout.mask("grippers", size), np.full(size, layout.grippers is None)
        if layout.grippers is None and layout.joints:
            self._named = np.array([is_gripper(name) for name in layout.joints])
            unnamed = np.array([not is_arm_part(name) for name in layout.joints]) & ~self._named.any()
        self._snap_watch = SnapWatch(self._named, unnamed, dt_s)
        self.grippers = self._named  # (joints,) bool, as far as is known
        self.snapping = self._named  # those of them that step from one level to another
        self.snaps = bool(self.snapping.any())
        self._relative = layout.mask("relative", size) if layout.indices("relative", size) else None
        self._quaternions = [slice(first, first + 4) for first in layout.indices("quaternions", size)]
        if any(four.stop > size for four in self._quaternions):
            raise DelaybenchError(f"quaternions: give the first of each four channels, at most {size - 4}.")
        turns = np.zeros(size)
        given = list(layout.wrapping.values()) if isinstance(layout.wrapping, Mapping) else [2 * math.pi]
        if not all(0 < turn < math.inf for turn in given):
            raise DelaybenchError("wrapping: give each channel's full turn, such as {5: 360}.")
        turns[layout.indices("wrapping", size)] = given
        self._wraps = Wraps(turns, ~self._named & (layout.wrapping is None))
        self._lowest, self._highest = np.full(size, np.inf), np.full(size, -np.inf)  # of all that has been seen
        self.ranges = np.zeros(size)  # between those
        self.plain = not (turns.any() or self._quaternions)  # whether commands and states pass as they are

    def chunk(self, chunk: np.ndarray, asked_at: np.ndarray, plan: Plan, *, watch: bool) -> np.ndarray:
        """(H, joints) as the policy gave it for the state `asked_at` → positions that go on from the plan's.

        With `watch`, it also learns which channels snap.
        """
        if self._relative is not None:
            chunk = chunk + asked_at * self._relative
        if not (watch or self._wraps.watches or not self.plain):
            return chunk
        position, lowest, highest = plan.at(plan.tick)[0], chunk.min(axis=0), chunk.max(axis=0)
        sent = position if self.plain else self.command(position)
        self._lowest = np.minimum(self._lowest, np.minimum(lowest, sent))
        self._highest = np.maximum(self._highest, np.maximum(highest, sent))
        self.ranges = self._highest - self._lowest
        if self._wraps.watches and self.ranges.max() > 5:
            self._watch_wraps(np.vstack([asked_at if self.plain else self.command(asked_at), chunk]), plan, sent)
        if not self.plain:
            self._wraps.note_range(lowest, highest)
            chunk = self._continued(chunk, position)
            lowest, highest = chunk.min(axis=0), chunk.max(axis=0)
        if watch:
            self.snapping = self._snap_watch.snapping(chunk, lowest, highest - lowest, self.ranges)
            self.grippers, self.snaps = self._named | self.snapping, bool(self.snapping.any())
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
        command = position.copy()
        self._wraps.wrap(command)
        for four in self._quaternions:
            command[four] /= max(np.linalg.norm(command[four]), 1e-9)
        return command

    def _watch_wraps(self, rows: np.ndarray, plan: Plan, sent: np.ndarray) -> None:
        """`rows` are the state at the request, and the chunk."""
        wraps, position = self._wraps, plan.at(plan.tick)[0]
        # Every wrap leaves the chunk nearly a turn from the plan, or from itself.
        if not len(wraps.channels) and max(np.abs(np.diff(rows, axis=0)).max(), np.abs(rows[1] - sent).max()) < 4:
            return
        before = wraps.turns > 0
        wraps.watch(
            rows, plan.states(plan.tick - plan.history_ticks + 1, plan.history_ticks), self._lowest, self._highest
        )
        if (mistaken := before & (wraps.turns == 0)).any():  # it goes on from what was sent
            plan.shift((sent - position) * mistaken)
        self.plain = not (len(wraps.channels) or self._quaternions)

    def _continued(self, rows: np.ndarray, start: np.ndarray) -> np.ndarray:
        """(n, joints), each row the equivalent that is nearest to the row before, and the first to `start`."""
        rows = np.vstack([start, rows])
        self._wraps.unwrap(rows)
        for four in self._quaternions:
            rows[1:, four] *= np.where((rows[1:, four] * rows[:-1, four]).sum(axis=1) < 0, -1, 1).cumprod()[:, None]
        return rows[1:]
