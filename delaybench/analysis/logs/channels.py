"""What each channel is, going by how it moves where its name does not say; and angles that wrap."""

from collections.abc import Collection

import numpy as np

from delaybench.analysis.logs.log import Columns, group
from delaybench.analysis.logs.roles import Role, names_a_part_of_an_arm, role_by_name
from delaybench.analysis.logs.tables import UNMATCHED
from delaybench.analysis.logs.timeline import Timed

_TURNS = {2 * np.pi: "2π", 360.0: "360", 4096.0: "4,096"}  # radians, degrees, and a hobby servo's encoder
_OPEN_AND_SHUT = ((0, 1), (-1, 1), (0, 100), (0, 255), (0, 1000))
_MIN_ARM = 6  # channels, its gripper included
_SAMPLE_ROWS = 20_000


def match_states(columns: Columns, notes: list[str]) -> None:
    """Spells each state like its command. A longer vector with no names counts if it begins with those joints."""
    commands = group(columns, "action")
    if extra := [columns.pop(name) for name in list(columns) if name.startswith(f"{UNMATCHED}.")]:
        said = f"The action has {len(commands)} entries and the state {len(extra)}, with no names to match them by"
        agreement = [
            r for pair in zip(commands.values(), extra, strict=False) if (r := _correlation(*pair)) is not None
        ]
        if len(extra) > len(commands) and min(agreement, default=0) > 0.5 and np.median(agreement) > 0.8:
            columns |= {f"state.{name}": values for name, values in zip(commands, extra, strict=False)}
            notes.append(f"{said}. The state's first {len(commands)} follow the commands, and were used.")
        else:
            notes.append(f"{said}, so the state was left out. Keep the matching entries only.")
    spell_like(columns, commands)


def spell_like(columns: Columns, commands: Collection[str]) -> None:
    spelling = {name.lower(): name for name in commands}
    for name in group(columns, "state"):
        columns[f"state.{spelling.get(name.lower(), name)}"] = columns.pop(f"state.{name}")


def assign_roles(timed: Timed, grippers: Collection[str], notes: list[str], *, by_name_only: bool) -> dict[str, Role]:
    """`grippers` are those that the file itself names."""
    commands, states = group(timed.columns, "action"), group(timed.columns, "state")
    roles = {name: "gripper" if name in grippers else role_by_name(name) for name in commands | states}
    if "joint" not in (roles[name] for name in commands or states):
        roles = {name: "joint" if role == "finger" else role for name, role in roles.items()}  # a hand alone
    if by_name_only:
        return roles
    joints = {name: values for name, values in commands.items() if roles[name] == "joint"}
    found = _by_motion(joints, states, timed.columns["timestamp"], has_gripper="gripper" in roles.values())
    if any(name not in found and _moves_freely(values) for name, values in joints.items()):
        notes += [f"{name} moves like a {role}, and was taken for one." for name, role in found.items()]
        roles |= found
    return roles


def _by_motion(joints: Columns, states: Columns, time_s: np.ndarray, *, has_gripper: bool) -> dict[str, Role]:
    found: dict[str, Role] = {}
    doubtful = [name for name in joints if not names_a_part_of_an_arm(name)]
    for name in doubtful:
        values = _known(joints[name])
        if name not in states and _counts(values):
            found[name] = "counter"
        elif _switches(values) or (len(values) and _is_percent(values, joints)):
            found[name] = "gripper"
    found |= dict.fromkeys(_velocities(joints, doubtful, time_s), "velocity")
    # By custom, a gripper's channel comes after those of its arm.
    names = [name for name in joints if found.get(name, "gripper") == "gripper"]
    ends = [names[len(names) // 2 - 1]] if len(names) % 2 == 0 and len(names) >= 2 * _MIN_ARM else []
    ends += names[-1:] if len(names) >= _MIN_ARM and not has_gripper else []
    if not has_gripper and set(ends) <= set(doubtful) and any(_grips(_known(joints[name])) for name in ends):
        found |= dict.fromkeys(ends, "gripper")
    return found


def _counts(values: np.ndarray) -> bool:
    """Whole numbers that go by ones in a single direction, but for starting again."""
    if len(values) < 10 or (values[:100] % 1).any() or (values % 1).any():
        return False
    steps = np.diff(values)
    by_one = max((steps == 1).mean(), (steps == -1).mean())
    return bool(by_one >= 0.75 or (values[0] <= 1 and np.isin(steps, (0, 1)).all() and steps.sum() >= 3))


def _switches(values: np.ndarray) -> bool:
    """Nothing but open and shut, in one of the usual scales."""
    if not len(values) or (levels := (values.min(), values.max())) not in _OPEN_AND_SHUT:
        return False
    return bool(np.isin(values, levels).mean() > 0.9)


def _is_percent(values: np.ndarray, joints: Columns) -> bool:
    """Rests near 0 or near 100 for most of the time, among channels that are mostly in radians or metres."""
    if not -5 < values.min() < 5 < 95 < values.max() < 105 or (np.abs(values - 50) > 40).mean() < 0.5:
        return False
    return bool(np.median([np.nanmax(np.abs(each)) for each in joints.values()]) < 7)


def _grips(values: np.ndarray) -> bool:
    """Rests shut near zero or stands open, and goes between the two quickly and more than once."""
    if len(values) < 30:
        return False
    low, high = np.quantile(values, [0.005, 0.995])
    if not (abs(low) < 0.1 * (high - low) or np.allclose((low, high), (-1, 1), atol=0.1)):
        return False
    height = (values - low) / (high - low)
    is_between = (height > 0.25) & (height < 0.6)
    return bool(is_between.mean() < 0.08 and np.count_nonzero(np.diff(height[~is_between] > 0.5)) >= 2)


def _moves_freely(values: np.ndarray) -> bool:
    return len(np.unique(values[:: max(len(values) // 1000, 1)])) > 10


def _velocities(joints: Columns, doubtful: list[str], time_s: np.ndarray) -> list[str]:
    """Channels that equal the change of another for each second."""
    if len(time_s) < 30 or not 1 < len(joints) <= 100:
        return []
    rows = np.unique(np.linspace(1, len(time_s) - 1, 500).astype(int))
    with np.errstate(all="ignore"):
        slopes = np.array([(v[rows] - v[rows - 1]) / (time_s[rows] - time_s[rows - 1]) for v in joints.values()])
    found = []
    for name in doubtful:
        values = joints[name][rows]
        moving = np.abs(values) > 0.1 * np.abs(_known(values)).max(initial=0)
        if moving.sum() >= 20:
            agrees = (np.abs(slopes[:, moving] / values[moving] - 1) < 0.3).mean(axis=1) > 0.75
            own_slope = slopes[list(joints).index(name)]
            # On a circle, each coordinate is the other's velocity.
            others = [v[rows] for v, same in zip(joints.values(), agrees, strict=True) if same]
            if any((_correlation(own_slope, other) or 0) > -0.97 for other in others):
                found.append(name)
    return found


def unwrap(timed: Timed, notes: list[str]) -> dict[str, float]:
    """Makes an angle continuous where it leaves one end of a turn and comes in at the other. Gives each one's turn."""
    turns: dict[str, float] = {}
    commands, states = group(timed.columns, "action"), group(timed.columns, "state")
    for name in (name for name in commands | states if role_by_name(name) == "joint"):
        pair = [each[name] for each in (commands, states) if name in each]
        turn = next(filter(None, (_turn(values, timed.starts) for values in pair)), None)
        if turn is None:
            continue
        unwrapped = [values.copy() for values in pair]
        for span in timed.spans():
            for values in unwrapped:
                known = span.start + np.flatnonzero(~np.isnan(values[span]))
                values[known] = np.unwrap(values[known], period=turn)
            if len(apart := _known(unwrapped[0][span] - unwrapped[-1][span])):
                unwrapped[-1][span] += turn * np.round(np.median(apart[:100]) / turn)
        before, after = (np.nansum(np.abs(each[0] - each[-1])) for each in (pair, unwrapped))
        if after <= before:  # else the joint really went the long way round
            for values, continuous in zip(pair, unwrapped, strict=True):
                values[:] = continuous
            notes.append(f"{name} wraps around a turn of {_TURNS[turn]}, and was unwrapped.")
            turns |= {name: turn} if name in commands else {}
    return turns


def _turn(values: np.ndarray, starts: np.ndarray) -> float | None:
    """The length of the turn at which the values wrap, if they do."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    for turn in _TURNS:
        slack = 1e-3 * turn
        is_placed = any(edge - slack <= low and high <= edge + turn + slack for edge in (0, -turn / 2))
        if is_placed and high - low > 0.8 * turn:
            known = np.flatnonzero(~np.isnan(values))
            steps = np.abs(np.diff(values[known])) * (np.diff(np.searchsorted(starts, known, "right")) == 0)
            leaps = np.flatnonzero(steps > turn / 2)
            # The short way round is a step like its neighbours. A joint at rest that leaps has really jumped.
            around = steps[np.clip(leaps[:, None] + [-3, -2, -1, 1, 2, 3], 0, len(steps) - 1)]
            fits = turn - steps[leaps] <= 3 * np.minimum(around, turn - around).max(axis=1) + slack
            if len(leaps) and (steps[leaps] > 0.8 * turn).all() and fits.mean() >= 0.5:
                return turn
    return None


def _correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    stride = max(len(first) // _SAMPLE_ROWS, 1)
    pair = np.array([first[::stride], second[::stride]])
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    return float(np.corrcoef(pair)[0, 1]) if pair.shape[1] > 2 and np.ptp(pair, axis=1).all() else None


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
