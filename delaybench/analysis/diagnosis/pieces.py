"""Gives a log its chunks, and cuts it wherever rows are missing, so that a hole is never taken for a jerk."""

from dataclasses import dataclass

import numpy as np

from delaybench.analysis.logs.lerobot import is_position
from delaybench.analysis.logs.log import Columns, Log, runs
from delaybench.control.plan import HELD
from delaybench.errors import DelaybenchError
from delaybench.rig import is_arm_joint

LATE_TICKS = 1.5  # a step in time that is longer than this is a gap
_BREAK_S = 2.0  # inside a chunk, a longer gap is a break in the recording


@dataclass(frozen=True, kw_only=True)
class Motion:
    """A log's arm joints. Every array has a row per row of the log."""

    log: Log
    joints: list[str]
    commands: np.ndarray  # (rows, joints)
    states: Columns  # by joint
    chunk: np.ndarray
    cut: np.ndarray  # whether a row does not follow on from the one before
    notes: list[str]

    def pieces(self, rows: slice, known: np.ndarray | None = None) -> list[slice]:
        """The unbroken stretches in `rows`: of commands, or of the rows that `known` marks."""
        if known is None:
            known = ~np.isnan(self.commands[rows].sum(axis=1) + self.chunk[rows])
        return [slice(rows.start + run.start, rows.start + run.stop) for run in runs(known, self.cut[rows])]


def prepare(log: Log, execution_horizon: int | None, first_boundary: int | None) -> Motion:
    actions, notes = log.group("action"), list(log.notes)
    if others := [name for name in actions if not is_position(name)]:
        notes.append(f"Left out, as velocities or efforts: {', '.join(others)}.")
    joints = [name for name in actions if _counts(name)]
    if not joints:
        raise DelaybenchError(
            f"{log.source}: has no commands of arm joints, only {', '.join(actions) or 'empty columns'}. "
            "Map them, such as --column 'action.*=cmd_*'."
        )
    commands = np.column_stack([actions[name] for name in joints])
    ticks = np.diff(log.columns["timestamp"], prepend=0) / log.dt_s
    ticks[log.starts] = 1

    chunk = log.columns.get("chunk")
    if chunk is None and execution_horizon is None:
        raise DelaybenchError(
            f"{log.source}: has no chunk column, so its boundaries are unknown. Pass --execution-horizon with "
            "the number of actions executed from each chunk, or name the column with --column chunk=NAME."
        )
    if chunk is not None and execution_horizon is not None:
        notes.append("Boundaries are those of the chunk column; --execution-horizon was not used.")
    jumps = _jumps_with_time(commands, ticks)
    if chunk is None:
        assert execution_horizon is not None
        skipped = _frames_skipped(log, ticks, jumps)
        tick = np.cumsum(1 + skipped) - 1
        tick -= np.repeat(tick[log.starts], np.diff([*log.starts, len(log)]))
        first = execution_horizon if first_boundary is None else first_boundary
        chunk = np.maximum((tick - first) // execution_horizon + 1, 0).astype(float)

    cut = _lost_rows(log, chunk, ticks, jumps)
    if cut.any():
        notes.append(f"Rows are missing in {cut.sum()} places; nothing is measured across them.")
    if unknown := int(np.isnan(commands.sum(axis=1) + chunk).sum()):
        notes.append(f"{unknown} rows lack a command or their chunk; nothing is measured across them.")
        if unknown == len(log):
            raise DelaybenchError(f"{log.source}: no row has every command. Write all joints in one row a tick.")
    cut[log.starts] = True
    states = {name: values for name, values in log.group("state").items() if _counts(name)}
    return Motion(log=log, joints=joints, commands=commands, states=states, chunk=chunk, cut=cut, notes=notes)


def _counts(name: str) -> bool:
    return is_arm_joint(name) and is_position(name)


def _jumps_with_time(commands: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """(rows,): gaps across which the commands moved on, as when rows are lost and not when a loop is late."""
    at = np.flatnonzero(ticks > LATE_TICKS)
    at = at[(at >= 2) & (at < len(ticks) - 1)]
    before, across, after = (commands[at + i] - commands[at + i - 1] for i in (-1, 0, 1))
    travel = (before + after) / 2
    if_late, if_lost = (np.linalg.norm(across - travel * n, axis=1) for n in (1, ticks[at, None]))
    jumps = np.zeros(len(ticks), bool)
    # After a long gap the pose is anywhere, and neither guess is near.
    jumps[at] = (if_lost < if_late) | (
        if_late > np.linalg.norm(travel, axis=1) + 2 * np.linalg.norm(after - before, axis=1)
    )
    return jumps


def _frames_skipped(log: Log, ticks: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    if log.clock == "measured" and "frame" not in log.columns:
        return np.where(jumps, np.round(ticks) - 1, 0)
    steps = np.diff(log.columns["frame"], prepend=0) if log.clock == "measured" else np.round(ticks)
    steps[log.starts] = 1
    # A regular clock also stands still for a blocking call, and then the commands go on where they were.
    counted = jumps if log.clock == "regular" else True
    return np.where(counted, np.maximum(np.nan_to_num(steps) - 1, 0), 0)


def _lost_rows(log: Log, chunk: np.ndarray, ticks: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    gaps = ticks > LATE_TICKS
    if log.is_trace or log.clock == "synthetic":
        return gaps & (not log.is_trace)
    boundary = (chunk != np.roll(chunk, 1)) & (chunk != HELD)
    boundary[log.starts] = False
    # Gaps that come with the boundaries are the loop waiting for the policy, whatever the commands do then.
    waits = boundary & (gaps[boundary].sum() >= max(0.3 * boundary.sum(), 2))
    lost = gaps & ~waits & (jumps | ((ticks * log.dt_s > _BREAK_S) & ~boundary))
    if "frame" in log.columns:
        lost |= gaps & ~waits & (np.diff(log.columns["frame"], prepend=0) > 1)
    return lost
