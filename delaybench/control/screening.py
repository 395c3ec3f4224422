"""What the runtime refuses to follow. Values are looked at here only to refuse, and never to change a command."""

import math

import numpy as np

from delaybench.control.channels import Channels, Layout
from delaybench.control.limits import Limits

_NEAR = 0.15  # radians, by which a first chunk may miss the pose
_LEAST_NEAR = 0.1  # in any units, however near to zero the pose is
_NEAR_SHARE = 0.05  # of a pose in millimetres or encoder ticks, or of a chunk's travel
_MOST_RADIANS = 7.0  # a pose with a larger value is in some smaller unit
_LEAP = 20.0  # times the robot's largest value: no step between two rows is that long
_GRIPPER_SIZE = 250.0  # a gripper may have units of its own, and step by 5,000 of them
_TURNS = {2 * math.pi: "6.28319", 360.0: "360", 4096.0: "4096"}


class Screen:
    """Each test gives the reason to refuse, or nothing. The robot's units are unknown, so each is wide."""

    def __init__(self, layout: Layout, channels: Channels, limits: Limits | None) -> None:
        size = len(channels.grippers)
        self._names = [f"'{name}'" for name in layout.joints or ()] or [f"channel {i}" for i in range(size)]
        self._absolute = ~layout.mask("relative", size)
        self._may_wrap = ~channels.grippers & (layout.wrapping is None)
        self._arm = ~channels.grippers
        if layout.grippers is None and self._arm.all() and size >= 4:  # the last channel of each arm may be one
            self._arm[[size // 2 - 1, -1] if size >= 12 and size % 2 == 0 else -1] = False
        declared = np.abs([channels.turns, *((limits.low, limits.high, limits.max_speed) if limits else ())])
        least = np.where(self._arm, math.pi, _GRIPPER_SIZE)
        self._sizes = np.maximum(least, np.nan_to_num(declared, posinf=0).max(axis=0))  # (joints,) grows with the run

    def tells_positions(self, chunk: np.ndarray, state: np.ndarray) -> bool:
        """Whether a first `chunk` that passes at `state` could not as well be velocities or deltas near zero."""
        return self._largest(state) >= 2 * self._near(chunk, state)

    def far_start(self, chunk: np.ndarray, state: np.ndarray, held: np.ndarray) -> str | None:
        """A first (H, joints) `chunk` must start near the measured (joints,) `state`, or the command `held` there."""
        first = chunk[0]
        gaps = np.minimum(np.abs(first - state), np.abs(first - held)) * self._arm
        if gaps[worst := int(gaps.argmax())] <= self._near(chunk, state):
            return None
        return (
            f"the first chunk does not start where the robot is: {self._names[worst]} is at {state[worst]:.4g}, "
            f"and the chunk starts at {first[worst]:.4g}"
        )

    def leap(self, chunk: np.ndarray, last: np.ndarray) -> str | None:
        """No row of an (H, joints) `chunk` may lie absurdly far from the row before, or from the `last` command."""
        rows = np.vstack([last * self._absolute, chunk])
        sizes = np.maximum(self._sizes, self._largest(last))
        if not (leaps := np.abs(rows[1:] - rows[:-1]) > _LEAP * sizes).any():
            self._sizes = np.maximum(sizes, self._largest(chunk))
            return None
        row, joint = np.argwhere(leaps)[0]
        return (
            f"the policy makes {self._names[joint]} leap from {rows[row, joint]:.4g} to {rows[row + 1, joint]:.4g}. "
            "If the robot really goes that far, give its low and high, or list a gripper in grippers"
        )

    def wrap(self, states: np.ndarray, chunk: np.ndarray) -> str | None:
        """Neither the (n, joints) `states` up to a request, nor its `chunk`, may step across the cut of an angle.

        Such a step goes from one end of a turn to the other, and the short way round it is an ordinary one.
        """
        rows = np.vstack([states, chunk])
        steps = np.abs(rows[1:] - rows[:-1]) * self._may_wrap
        steps[[len(states) - 1, -1]] = 0  # a seam, or the start of a fast move, may be as long by chance
        if not (steps > 5).any():
            return None
        steps, spans = np.nan_to_num(steps), np.fmax.reduce(rows) - np.fmin.reduce(rows)
        for turn, written in _TURNS.items():
            long = steps > turn / 2
            short = np.abs(steps - turn * long)
            ordinary = (steps * ~long).max(axis=0)
            fits = (spans < 1.1 * turn) & (short.max(axis=0) < np.minimum(0.01 * turn + 2 * ordinary, turn / 12))
            for row, joint in np.argwhere(long & fits):
                before, after = rows[row : row + 2, joint]
                if min(abs(before + after), abs(before + after - turn)) < turn / 12:
                    return (
                        f"{self._names[joint]} steps from {before:.4g} to {after:.4g}, as an angle does that wraps. "
                        f"If it is one, give wrapping={{{joint}: {written}}}. If no channel wraps, give wrapping=[]"
                    )
        return None

    def _near(self, chunk: np.ndarray, state: np.ndarray) -> float:
        """The gap that is small beside the pose, or beside the chunk's own travel."""
        size = self._largest(state)
        near = _NEAR if size < _MOST_RADIANS else max(math.degrees(_NEAR), _NEAR_SHARE * size)
        return max(min(near, size / 2), _LEAST_NEAR, _NEAR_SHARE * self._largest(np.ptp(chunk, axis=0)))

    def _largest(self, values: np.ndarray) -> float:
        return float(np.abs(values[..., self._arm]).max(initial=0))
