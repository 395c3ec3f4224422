"""What the runtime refuses to follow. Values may lead to a refusal, but never decide what a channel is."""

import math
from collections.abc import Mapping

import numpy as np

from delaybench.control.channels import Channels, Layout
from delaybench.control.limits import Limits
from delaybench.control.names import is_arm_part, is_velocity
from delaybench.errors import DelaybenchError, PolicyError

_NEAR = 0.2  # radians, by which a first chunk may miss the pose
_NEAR_TURN = 0.4  # radians, by which it may miss a rotation
_LEAST_NEAR = 0.1  # in any units, however near to zero the pose is
_NEAR_SHARE = 0.05  # of a pose in millimetres or encoder ticks, or of a chunk's travel
_SAG_SHARE = 0.25  # of what is near
_MOST_RADIANS = 7.0  # a pose with a larger value is in some smaller unit
_LEAP = 20.0  # times the robot's largest value: no step between two rows is that long
_GRIPPER_SIZE = 250.0  # a gripper may have units of its own, and step by 5,000 of them
_SPEED_SIZE = 250.0  # so may a velocity, and reach 5,000 of them a second
_TURNS = (2 * math.pi, 360, 4096)
_MOST_TURNS = 4  # an angle that is said to wrap at 2π, and starts farther from zero, is in other units


def require_plausible(layout: Layout, channels: Channels, pose: np.ndarray) -> None:
    """Refuse channels whose names, or whose first (joints,) `pose`, belie what is said of them."""
    names = [name for name, summed in zip(layout.joints or (), channels.integrated, strict=False) if not summed]
    if name := next(filter(is_velocity, names), None):
        raise DelaybenchError(
            f"By its name, '{name}' is a velocity or a delta, and would be left moving at a stop. Say so in "
            "actions, as in 'positions:6, velocities:3'. If it is a position, give it another name in joints."
        )
    beyond = np.flatnonzero((channels.turns > 0) & (np.abs(pose) > _MOST_TURNS * channels.turns))
    if len(beyond) and not isinstance(layout.wrapping, Mapping):
        raise DelaybenchError(
            f"wrapping: channel {beyond[0]} is at {pose[beyond[0]]:.4g}, which seems not to be in radians. "
            f"Give its full turn, such as {{{beyond[0]}: 360}}."
        )


class Screen:
    """From one start on. A refusal is a `PolicyError`. The units are unknown, so each test is wide."""

    def __init__(self, layout: Layout, channels: Channels, limits: Limits, pose: np.ndarray, dt_s: float) -> None:
        size = len(pose)
        self._keys = [repr(name) for name in layout.joints or range(size)]
        self.names = self._keys if layout.joints else [f"channel {key}" for key in self._keys]
        self._absolute = ~channels.relative
        self._summed = channels.integrated
        self._quaternions = channels.quaternions
        self._dt_s = dt_s
        self._may_wrap = ~channels.grippers & ~channels.integrated & (layout.wrapping is None)
        self._arm = ~channels.grippers | channels.grippers.all()
        if not channels.grippers_known and size >= 4:  # the last channel of each arm may be one
            for last in (size // 2 - 1, -1) if size >= 12 and size % 2 == 0 else (-1,):
                self._arm[last] = is_arm_part(self._keys[last])
        self._arm &= ~channels.integrated  # a sum grows for as long as a base drives
        for four in self._quaternions:
            self._arm[four] = False
        self._placed = self._arm & channels.tracked  # those that a first chunk must start near
        declared = np.abs([channels.turns, limits.low, limits.high, limits.max_speed])
        least = np.maximum(np.where(self._arm, math.pi, _GRIPPER_SIZE), self._largest(pose))
        self._sizes = np.maximum(least, np.nan_to_num(declared, posinf=0).max(axis=0))  # (joints,)
        self._sum_sizes = np.maximum(np.nan_to_num(limits.max_speed, posinf=0), _SPEED_SIZE) * dt_s

    def tells_positions(self, chunk: np.ndarray, state: np.ndarray) -> bool:
        """Whether a first `chunk` that passes at `state` could not as well be velocities or deltas near zero."""
        return self._largest(state) >= 2 * self._near(chunk, state)

    def far_start(self, chunk: np.ndarray, state: np.ndarray) -> str | None:
        """In words, how a first (H, joints) `chunk` misses the measured (joints,) `state`; None if it starts near."""
        first = chunk[0]
        if (turn := self._turn(first, state)) > _NEAR_TURN:
            return f"the first chunk does not start where the robot is: its rotation is {turn:.3g} rad away"
        gaps = np.abs(first - state) * self._placed
        if gaps[worst := int(gaps.argmax())] <= self._near(chunk, state):
            return None
        return (
            f"the first chunk does not start where the robot is: {self.names[worst]} is at {state[worst]:.4g}, "
            f"and the chunk starts at {first[worst]:.4g}"
        )

    def only_sags(self, state: np.ndarray, command: np.ndarray) -> bool:
        """Whether the arm's (joints,) `state` is near enough to its `command` not to have been blocked on its way."""
        gap = np.abs(state - command)[self._placed].max(initial=0) / self._near(state[None], state)
        return bool(max(gap, self._turn(command, state) / _NEAR_TURN) <= _SAG_SHARE)

    def refuse_leap(self, chunk: np.ndarray, last: np.ndarray) -> None:
        """No row of an (H, joints) `chunk` may lie absurdly far from the row before, or from the `last` command."""
        rows = np.vstack([last * self._absolute, chunk])
        sizes = np.where(self._summed, self._sum_sizes, self._sizes)
        if not (leaps := np.abs(rows[1:] - rows[:-1]) > _LEAP * sizes).any():
            # It grows slowly, or a policy that diverges would take the bound along.
            self._sizes = np.clip(self._largest(chunk), self._sizes, 2 * self._sizes)
            return
        row, joint = np.argwhere(leaps)[0]
        if self._summed[joint]:
            speed = (rows[row + 1, joint] - rows[row, joint]) / self._dt_s
            raise PolicyError(
                f"the policy moves {self.names[joint]} at {speed:.4g} a second. If the robot is that fast, give its "
                "max_speed"
            )
        raise PolicyError(
            f"the policy makes {self.names[joint]} leap from {rows[row, joint]:.4g} to {rows[row + 1, joint]:.4g}. "
            "If the robot really goes that far, give its low and high or its max_speed, or list a gripper in grippers"
        )

    def refuse_wrap(self, states: np.ndarray, chunk: np.ndarray) -> None:
        """Neither the (n, joints) `states` up to a request, nor its `chunk`, may step across the cut of an angle.

        Such a step goes from one end of a turn to the other, and the short way round it is an ordinary one.
        """
        rows = np.vstack([states, chunk])
        steps = np.abs(rows[1:] - rows[:-1]) * self._may_wrap
        steps[[len(states) - 1, -1]] = 0  # a seam, or the start of a fast move, may be as long by chance
        if not (steps > 5).any():
            return
        steps, spans = np.nan_to_num(steps), np.fmax.reduce(rows) - np.fmin.reduce(rows)
        for turn in _TURNS:
            long = steps > turn / 2
            short = np.abs(steps - turn * long)
            ordinary = (steps * ~long).max(axis=0)
            fits = (spans < 1.1 * turn) & (short.max(axis=0) < np.minimum(0.01 * turn + 2 * ordinary, turn / 12))
            for row, joint in np.argwhere(long & fits):
                before, after = rows[row : row + 2, joint]
                if min(abs(before + after), abs(before + after - turn)) < turn / 12:
                    raise PolicyError(
                        f"{self.names[joint]} steps from {before:.4g} to {after:.4g}, as an angle does that wraps. "
                        f"If it is, give wrapping={{{self._keys[joint]}: {turn}}}. If none is, give wrapping={{}}"
                    )

    def _turn(self, one: np.ndarray, other: np.ndarray) -> float:
        """The largest angle between the rotations of two (joints,) poses."""
        pairs = [(one[four], other[four]) for four in self._quaternions]
        cosines = [abs(a @ b) / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9) for a, b in pairs]
        return 2 * math.acos(min([1.0, *cosines]))

    def _near(self, chunk: np.ndarray, state: np.ndarray) -> float:
        """The gap that is small beside the pose, or beside the chunk's own travel."""
        size = self._largest(state * self._placed)
        near = _NEAR if size < _MOST_RADIANS else max(math.degrees(_NEAR), _NEAR_SHARE * size)
        return max(min(near, size / 2), _LEAST_NEAR, _NEAR_SHARE * self._largest(np.ptp(chunk, axis=0) * self._placed))

    def _largest(self, values: np.ndarray) -> float:
        return float(np.abs(values[..., self._arm]).max(initial=0))
