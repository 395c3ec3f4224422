"""An action space: the one pair of conversions around the core, which knows only positions.

    chunk in      velocities and deltas are summed, offsets are added to the state, and rotations become quaternions
    command out   the reverse

So a plan that rests gives zero velocity, and a rotation is smoothed on a path that has no cut at 180°. The deltas of a
rotation are summed as rotation vectors, which smooths the angular velocity.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from delaybench.control import rotations
from delaybench.control.channels import Layout
from delaybench.control.groups import Group
from delaybench.control.limits import Limits
from delaybench.control.names import is_gripper
from delaybench.errors import DelaybenchError, PolicyError

_QUATERNION_SHARE = 1 / 4  # ω = 2 ‖q′‖, and ‖q′‖ is at most twice its largest component
_ROTVEC_SHARE = 3**-0.5  # for all three axes at once
_MOST_RADIANS = 8 * np.pi  # a larger angle is in other units, and so is over half a turn in one tick


@dataclass(frozen=True)
class _Span:
    """Where a group lies in one vector."""

    plain: slice
    rotation: slice

    @staticmethod
    def at(start: int, size: int | None, rotation: str | None) -> "_Span":
        middle = start + (size or 0)
        return _Span(slice(start, middle), slice(middle, middle + rotations.WIDTHS.get(rotation or "", 0)))

    @property
    def whole(self) -> slice:
        return slice(self.plain.start, self.rotation.stop)


@dataclass(frozen=True)
class _Placed:
    group: Group
    action: _Span
    command: _Span
    position: _Span
    state: _Span | None


class ActionSpace:
    """Four vectors meet here: a row of `actions`, the `commands`, the state, and the core's `size` positions."""

    def __init__(self, groups: Sequence[Group], state_size: int, dt_s: float) -> None:
        """Each group has its size."""
        self.actions = self.commands = self.size = 0
        self._dt_s = dt_s
        self._placed: list[_Placed] = []
        for group in groups:
            action = _Span.at(self.actions, group.size, group.rotation)
            self.actions = action.whole.stop
            if group.kind != "unused":
                self._place(group, action)
        if not self.size:
            raise DelaybenchError("actions: every channel is unused.")
        self._require_state(state_size)
        self.integrated = self._mask([one.position.whole for one in self._placed if one.group.integrated])
        measured = [one.position.plain if one.group.integrated else one.position.whole for one in self._measured]
        self.unmeasured = ~self._mask(measured)
        self._plain = all(group.plain for group in groups)

    def require_rotations(self, state: np.ndarray) -> None:
        for one in self._measured:
            assert one.state
            if _in_degrees(state[one.state.rotation], one.group.state_rotation, _MOST_RADIANS):
                raise DelaybenchError("actions: the state's rotation seems not to be in radians. Convert it.")
            turn = state[one.state.rotation]
            if len(turn) == 4 and np.linalg.norm(turn) > 2:
                raise DelaybenchError(f"actions: the state has {turn} for a quaternion. Check the order of the groups.")

    def position_of(self, state: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """(..., size) from the measured `state`, with NaN for what it lacks. Quaternions get the sign of `near`'s."""
        position = np.full((*state.shape[:-1], self.size), np.nan)
        for one in self._measured:
            assert one.state
            position[..., one.position.plain] = state[..., one.state.plain]
            if one.group.state_rotation and not one.group.integrated:
                turn = rotations.quaternion_of(state[..., one.state.rotation], one.group.state_rotation)
                flipped = near is not None and turn @ near[one.position.rotation] < 0
                position[..., one.position.rotation] = -turn if flipped else turn
        return position

    def positions_of(self, chunk: np.ndarray, asked_at: np.ndarray) -> np.ndarray:
        """(H, size) from the (H, actions) reply to the (size,) position `asked_at`. Sums begin at zero."""
        positions = np.empty((len(chunk), self.size))
        for one in self._placed:
            group = one.group
            actions = chunk[:, one.action.whole]
            actions = np.clip(actions, -group.clip, group.clip) * group.scale if group.integrated else actions
            plain, turns = np.hsplit(actions, [group.size or 0])
            if _in_degrees(turns, group.rotation, np.pi if group.integrated else _MOST_RADIANS):
                raise PolicyError(
                    f"the policy returned an angle of {np.abs(turns).max():.4g}, which seems not to be in radians. "
                    "Convert it, or give deltas in degrees scale=0.017453"
                )
            turns = rotations.quaternion_of(turns, group.rotation) if group.rotation else turns
            if group.integrated:
                steps = np.hstack([plain, rotations.written(turns, "rotvec") if group.rotation else turns])
                plain, turns = np.hsplit(steps.cumsum(axis=0) * self._tick(group), [group.size or 0])
            elif group.kind == "offsets":
                plain, turns = _composed(group, plain, turns, asked_at[one.position.whole])
            positions[:, one.position.plain] = plain
            positions[:, one.position.rotation] = turns
        if np.isnan(positions).any() and not np.isnan(chunk).any():
            raise PolicyError("the policy returned a rotation that is none, such as a quaternion of zeros")
        return positions

    def command_of(self, position: np.ndarray, change: np.ndarray, rate: np.ndarray, state: np.ndarray) -> np.ndarray:
        """(commands,) for the (size,) `position`, which is a `change` from the last one, at that `rate` a tick.

        Of the ways to write a rotation, it takes the nearest to the `state`'s, so that it keeps the robot's convention.
        """
        command = np.empty(self.commands)
        for one in self._placed:
            group = one.group
            layout = group.command_rotation
            values = (change if group.integrated else position)[one.position.whole]
            # A delta on the measured pose moves the arm for as long as it is sent, so it is a velocity too.
            if group.kind == "velocities" or group.anchor == "measured":
                values = rate[one.position.whole] / self._tick(group)
            if layout:
                turn = values[group.size :]
                turn = rotations.quaternion_of(turn, "rotvec") if group.integrated else turn / np.linalg.norm(turn)
                alike = one.state and layout == group.state_rotation and not group.integrated
                near = state[one.state.rotation] if one.state and alike else None
                values = np.concatenate([values[: group.size], rotations.written(turn, layout, near)])
            if group.integrated:
                values = np.minimum(np.maximum(values / group.scale, -group.clip), group.clip)
            command[one.command.whole] = values
        return command

    def layout_of(self, given: Layout) -> Layout:
        """For the core, from what the user has said of the commands' channels."""
        own = [one.position.plain for one in self._placed if one.group.kind == "gripper"]
        grippers = sorted({*np.flatnonzero(self._mask(own)).tolist(), *self._absolute(given, "grippers")})
        names = self.names(given)
        named = [index for index, name in enumerate(names if given.joints else ()) if is_gripper(name)]
        if given.grippers is None and (summed := [names[index] for index in named if self.integrated[index]]):
            raise DelaybenchError(
                f"actions: by its name, '{summed[0]}' is a gripper. If it takes a position, list it in grippers or "
                "give it a group of its own. If it takes velocities or deltas too, give grippers=[]."
            )
        if given.grippers is None and grippers:
            grippers = sorted({*grippers, *named})
        listed = grippers if grippers or given.grippers is not None else None
        if self._plain:
            return replace(given, grippers=listed)
        turns = given.turns(self.commands)[given.indices("wrapping", self.commands)]
        turned = [
            one.position.rotation.start for one in self._placed if one.group.rotation and not one.group.integrated
        ]
        return Layout(
            joints=names,
            grippers=listed,
            wrapping=given.wrapping and dict(zip(self._absolute(given, "wrapping"), turns, strict=True)),
            quaternions=self._absolute(given, "quaternions") + turned,
            relative=self._absolute(given, "relative"),
            integrated=np.flatnonzero(self.integrated).tolist(),
            unmeasured=np.flatnonzero(self.unmeasured).tolist(),
        )

    def limits_of(self, given: Limits) -> Limits:
        """For the core, from those of the commands' channels. A rotation gets the least of its channels'."""
        ends = np.array([[-np.inf], [np.inf]]).repeat(self.size, axis=1)
        rates = np.empty((3, self.size))
        for one in self._placed:
            group = one.group
            bounded = np.isfinite(given.low) | np.isfinite(given.high)
            if bounded[one.command.rotation].any():
                raise DelaybenchError("low and high cannot bound a rotation. Give its channels -inf and inf.")
            if group.integrated and not one.state and bounded[one.command.plain].any():
                raise DelaybenchError(
                    f"low and high bound positions, so they need to know where those {group.kind} have led. Say where "
                    f"the state has that, as in '{group.kind}:{group.size} state=0', or give them -inf and inf."
                )
            ends[:, one.position.plain] = given.low[one.command.plain], given.high[one.command.plain]
            rates[:, one.position.plain] = given.rates[:, one.command.plain]
            least = given.rates[:, one.command.rotation].min(axis=1, keepdims=True, initial=np.inf)
            rates[:, one.position.rotation] = least * (_ROTVEC_SHARE if group.integrated else _QUATERNION_SHARE)
            if group.integrated and given.bounds_acceleration:  # which a command that is clipped would pass
                fastest = group.clip * group.scale * self._tick(group) / self._dt_s
                rates[0, one.position.whole] = np.minimum(rates[0, one.position.whole], fastest)
        return Limits(ends[0], ends[1], rates)

    def names(self, given: Layout) -> list[str]:
        """(size,) the user's for plain channels."""
        given.indices("grippers", self.commands)  # refuses too few names, or too many
        names = given.joints or [f"joint_{channel}" for channel in range(self.commands)]
        numbers = itertools.count()
        found: list[str] = []
        for one in self._placed:
            own = names[one.command.plain]
            found += own if given.joints or one.group.kind != "gripper" else [f"gripper_{name[6:]}" for name in own]
            if one.group.rotation:
                number = next(numbers)
                found += [f"rotation_{number}_{axis}" for axis in ("xyz" if one.group.integrated else "xyzw")]
        return found

    def _place(self, group: Group, action: _Span) -> None:
        command = _Span.at(self.commands, group.size, group.command_rotation)
        position = _Span.at(
            self.size, group.size, group.rotation and ("rotvec" if group.integrated else "quaternion-xyzw")
        )
        start = self.commands if group.state == "same" else group.state
        state = (
            None
            if isinstance(start, str)
            else _Span.at(start, group.size, None if group.integrated else group.state_rotation)
        )
        self._placed.append(_Placed(group, action, command, position, state))
        self.commands = command.whole.stop
        self.size = position.whole.stop

    @property
    def _measured(self) -> list[_Placed]:
        return [one for one in self._placed if one.state]

    def _require_state(self, size: int) -> None:
        for one in self._measured:
            assert one.state
            if one.group.state == "same" and (size != self.commands or one.state != one.command):
                raise DelaybenchError(
                    f"actions: the state's {size} numbers are not laid out as the {self.commands} of a command. Say "
                    f"where it has each group, as in '{one.group.kind}:{one.group.size} state=0', or give state=none."
                )
            if one.state.whole.stop > size:
                raise DelaybenchError(
                    f"actions: the {one.group.kind} at state={one.group.state} need {one.state.whole.stop} numbers "
                    f"of the state, which has {size}."
                )

    def _tick(self, group: Group) -> float:
        """What one row of a scaled action adds up to."""
        return self._dt_s if group.kind == "velocities" else 1.0

    def _mask(self, places: Sequence[slice]) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        for place in places:
            mask[place] = True
        return mask

    def _absolute(self, given: Layout, key: str) -> list[int]:
        """The positions of the commands' channels that are listed under `key`."""
        places = {
            one.command.plain.start + index: one.position.plain.start + index
            for one in self._placed
            for index in range(0 if one.group.integrated else one.group.size or 0)
        }
        listed = given.indices(key, self.commands)
        if others := [channel for channel in listed if channel not in places]:
            raise DelaybenchError(f"{key}: channel {others[0]} is no plain position. Describe it in actions alone.")
        return [places[channel] for channel in listed]


def sized(groups: Sequence[Group], size: int, grippers: Sequence[int]) -> list[Group]:
    """A lone group with no size has `size` channels. Those of the `grippers` among them take positions."""
    (lone,) = groups
    if not size:
        raise DelaybenchError(f"actions: with no state, say how many channels there are, as in '{lone.kind}:3'.")
    apart = set(grippers) if lone.integrated else set()
    found = []
    for is_apart, run in itertools.groupby(range(size), apart.__contains__):
        start, *others = run
        state = lone.state + start if isinstance(lone.state, int) else lone.state
        found.append(replace(Group(kind="gripper") if is_apart else replace(lone, state=state), size=1 + len(others)))
    return found


def _in_degrees(turns: np.ndarray, layout: str | None, most: float) -> bool:
    return rotations.WIDTHS.get(layout or "") == 3 and bool((np.abs(turns) > most).any())


def _composed(group: Group, moves: np.ndarray, turns: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (H, n) positions and (H, 4) rotations to which those offsets lead from the (n + 4,) `pose`."""
    place, turn = np.split(pose, [moves.shape[1]])
    if group.frame == "tool":
        return place + (moves @ rotations.matrix_of(turn).T if len(place) else moves), rotations.product(turn, turns)
    return place + moves, rotations.product(turns, turn) if group.rotation else turns
