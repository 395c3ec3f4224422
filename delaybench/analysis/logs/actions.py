"""Commands that are no plain positions: as `--actions` describes them, or as their values suggest."""

from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.analysis.logs.log import Columns, Reply, group
from delaybench.analysis.logs.roles import role_by_name
from delaybench.analysis.logs.tables import UNMATCHED
from delaybench.analysis.logs.timeline import Timed, usual_step
from delaybench.control import groups
from delaybench.control.channels import Channels, Layout
from delaybench.control.groups import Group
from delaybench.control.space import ActionSpace, sized
from delaybench.errors import DelaybenchError

_BLOCK_S = 0.5  # over which a sum of velocities is compared with the measured travel


def described(text: str, names: list[str]) -> list[Group]:
    """`names` are those of the channels that the log has."""
    found = groups.parse(text, "--actions")
    grippers = [i for i, name in enumerate(names) if role_by_name(name) == "gripper"]
    return sized(found, len(names), grippers) if found[0].size is None else found


def take_states(columns: Columns, names: list[str], rows: int) -> np.ndarray:
    """(rows, n), in the order of the commands' `names` if it has any of them, and then with NaN for the rest."""
    states = {key.lower(): columns.pop(key) for key in list(columns) if key.startswith(("state.", f"{UNMATCHED}."))}
    keys = [f"state.{name.lower()}" for name in names]
    keys = keys if set(keys) & set(states) else list(states)
    return np.array([states.get(key, np.full(rows, np.nan)) for key in keys]).reshape(-1, rows).T


def _space(given: list[Group], states: np.ndarray, dt_s: float = 1.0) -> ActionSpace:
    """A state that is laid out as the commands are holds their positions, whatever the commands' kind."""
    blind = ActionSpace([replace(each, state="none") for each in given], 0, dt_s)
    if states.shape[1] == blind.commands and not any(each.integrated and each.rotation for each in given):
        given = [replace(each, state="same") if each.integrated and each.state == "none" else each for each in given]
    return ActionSpace(given, states.shape[1], dt_s) if states.shape[1] else blind


def as_sent(chunks: list[np.ndarray], states: np.ndarray, given: list[Group]) -> tuple[list[np.ndarray], list[Group]]:
    """Chunks of offsets as the poses that they lead to from the (calls, n) `states`; and what their rows are then."""
    if all(each.kind != "offsets" for each in given):
        return chunks, given
    if any(each.integrated for each in given) or not states.shape[1]:
        raise DelaybenchError(
            "--actions: offsets need the state at each call, and no velocities or deltas beside them."
        )
    space = _space(given, states)
    _require_width(space.actions, chunks[0].shape[1])
    poses = [space.positions_of(chunk, pose) for chunk, pose in zip(chunks, space.position_of(states), strict=True)]
    return poses, [replace(each, rotation=each.rotation and "quaternion-xyzw") for each in _as_commands(given)]


def _as_commands(given: list[Group]) -> list[Group]:
    """Offsets are sent as poses, and what is unused is not sent."""
    poses: dict[str, Any] = {"kind": "positions", "frame": "world"}
    used = (each for each in given if each.kind != "unused")
    return [replace(each, **poses, rotation=each.state_rotation) if each.kind == "offsets" else each for each in used]


def _require_width(wanted: int, width: int) -> None:
    if wanted != width:
        raise DelaybenchError(f"--actions describes {wanted} channels, and the log's commands have {width}.")


def to_positions(timed: Timed, replies: list[Reply], given: list[Group]) -> tuple[list[Reply], Layout]:
    """Replaces the commands and the states with the positions that the runtime would make of them."""
    columns, names = timed.columns, list(group(timed.columns, "action"))
    commands = np.column_stack([columns.pop(f"action.{name}") for name in names])
    states, dt_s = take_states(columns, names, len(timed)), usual_step(np.abs(np.diff(columns["timestamp"])))
    space = _space(given, states[:, :0])
    if space.actions != len(names) or any(each.kind == "offsets" for each in given):
        given = _as_commands(given)
    _require_width(_space(given, states[:, :0]).actions, len(names))
    space = _space(given, states, dt_s)
    is_named = space.commands == len(names) and not names[0].startswith("joint_0")
    own = Layout(joints=names if is_named else None, grippers=[] if space.integrated.any() and is_named else None)
    layout, measured = replace(space.layout_of(own), joints=space.names(own)), space.position_of(states)
    positions = np.full((len(timed), space.size), np.nan)
    for span in timed.spans():
        if len(rows := span.start + np.flatnonzero(~np.isnan(commands[span]).any(axis=1))):
            start, path = np.nan_to_num(measured[rows[0]]), space.positions_of(commands[rows], np.zeros(0))
            channels = Channels(layout, path[0], dt_s)
            positions[rows] = channels.positions_of(path, start, path[0], watch=False)
            measured[span] = channels.positions_of(measured[span], 0 * start, path[0], watch=False)
    for i, name in enumerate(layout.joints or ()):
        columns[f"action.{name}"] = positions[:, i].copy()
        if not np.isnan(measured[:, i]).all():
            columns[f"state.{name}"] = measured[:, i].copy()
    whole = (None if each.commands is None else space.positions_of(each.commands, np.zeros(0)) for each in replies)
    return [replace(each, commands=rows) for each, rows in zip(replies, whole, strict=True)], layout


def find_quaternions(commands: Columns) -> list[int]:
    """The first of each four channels that have a length of 1."""
    values = np.array([each[:: len(each) // 1000 + 1] for each in commands.values()])
    found: list[int] = []
    for first in range(len(values) - 3):
        is_unit = np.nanmax(np.abs(np.square(values[first : first + 4]).sum(axis=0) - 1), initial=0) < 0.01
        if is_unit and first >= max(found, default=-4) + 4 and np.nanmax(np.nanstd(values[first : first + 4], 1)) > 0:
            found.append(first)
    return found


def flipping_rotations(commands: Columns) -> str | None:
    """The actions, if a quaternion changes its sign, or a rotation vector does so at half a turn."""
    columns, quaternions, parts, first = list(commands.values()), find_quaternions(commands), [], 0
    for start in range(len(columns) - 2):
        width, layout, length = (4, "quaternion-xyzw", 1.0) if start in quaternions else (3, "rotvec", np.pi)
        flips = np.flatnonzero(sum(each[1:] * each[:-1] for each in columns[start : start + width]) < -0.9 * length**2)
        before, after = (np.array([each[flips + i] for each in columns[start : start + width]]) for i in (0, 1))
        # An angle that wraps leaps alone. Here the smaller values turn over too.
        small = np.abs(before) < np.abs(before).max(axis=0)
        turns_over = np.abs((before + after) * small).sum() < 0.5 * np.abs(before * small).sum()
        if start >= first and turns_over and (np.abs(np.linalg.norm(before, axis=0) / length - 1) < 0.05).all():
            parts.append(f"positions{f':{start - first}' * (start > first)} rotation={layout}")
            first = start + width
    return ", ".join(parts + [f"positions:{len(columns) - first}"] * (first < len(columns))) if parts else None


def guess_kind(timed: Timed, joints: list[str]) -> str | None:
    """Velocities or deltas, where the measured joints travel by the sum of the commands, and not by their change."""
    time_s, gains = timed.columns["timestamp"], []
    dt_s = usual_step(np.abs(np.diff(time_s)))
    rows = max(round(_BLOCK_S / dt_s), 1)
    starts = np.concatenate([np.arange(span.start, span.stop - rows, rows) for span in timed.spans()])[:5000]
    paired = [name for name in joints if f"state.{name}" in timed.columns and f"action.{name}" in timed.columns]
    for name in paired if len(starts) >= 8 else ():
        command, state = timed.columns[f"action.{name}"], timed.columns[f"state.{name}"]
        sums, travel = command[starts[:, None] + np.arange(rows)].sum(axis=1), state[starts + rows] - state[starts]
        terms = np.nan_to_num([travel, sums, command[starts + rows] - command[starts]])
        with np.errstate(all="ignore"):
            summed, changed = terms[1:] @ terms[0] / np.linalg.norm(terms[1:], axis=1) / np.linalg.norm(terms[0])
        # Positions that swing at one frequency fit their sum too, but span as much as their state.
        if summed > 0.8 and summed > changed + 0.3 and not _spans_alike(command, state):
            gains.append(terms[1] @ terms[0] / (terms[1] @ terms[1]))
    if 2 * len(gains) <= len(paired):
        return None
    return "velocities" if abs(np.log(np.median(gains) / dt_s)) < min(0.2, abs(np.log(np.median(gains)))) else "deltas"


def _spans_alike(command: np.ndarray, state: np.ndarray) -> bool:
    ends = np.nanquantile([command, state], [0.02, 0.98], axis=1)
    return bool(np.abs(np.diff(ends)).max() < 0.05 * np.ptp(ends))
