"""The benchmark's metrics for a log, computed by the code that scores evaluations."""

from collections.abc import Sequence

import numpy as np

from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.discontinuity import seam_masks
from delaybench.analysis.logs.log import runs
from delaybench.analysis.metrics import Row, score_positions, score_trace
from delaybench.analysis.smoothness import SideBySide, joint_speed, rms_jerk, sparc
from delaybench.analysis.trace import read_traces
from delaybench.experiment.outcomes import SUCCESS, UNMARKED


def episode_rows(motion: Motion, *, as_written: bool) -> list[Row]:
    """A row per episode. With `as_written`, an evaluation's traces also give their outcomes and requests."""
    log = motion.log
    if as_written and log.is_trace and log.outcomes and "chunk" in log.columns and motion.rows.is_whole:
        return [score_trace(trace, motion.dt_s) for path in log.files for trace in read_traces(path)]
    rows = [_commanded(motion, span) | row for span, row in zip(log.spans(), _measured(motion), strict=True)]
    for row, span, outcome in zip(rows, log.spans(), log.outcomes or [], strict=False):
        time_s = log.columns["timestamp"][span]
        row |= {
            "success": None if outcome == UNMARKED else outcome == SUCCESS,
            "outcome": outcome,
            "error": None,
            "time_to_success_s": float(time_s[-1] - time_s[0] + motion.dt_s) if outcome == SUCCESS else None,
        }
    return rows


def _commanded(motion: Motion, span: slice) -> Row:
    """Pieces are scored alone, and pooled as if the ticks between them had never been."""
    pieces = motion.pieces(span) or [slice(0, 0)]
    columns, parts = motion.log.joints("action").values(), []
    for rows in pieces:
        commands = SideBySide([column[rows] for column in columns])
        parts.append(score_positions(motion.chunk[rows], commands, np.zeros((0, 0)), motion.dt_s))
    row: Row = {}
    for name in parts[0]:
        values = [part[name] for part in parts]
        if name in ("ticks", "boundaries", "held_time_s"):
            row[name] = sum(values)
        elif name.endswith("_worst"):
            row[name] = max((value for value in values if value is not None), default=None)
        elif name.endswith("_floor"):
            row[name] = _pool(values, [seam_masks(motion.chunk[rows])[1].sum() for rows in pieces])
        elif name.endswith("_rms_jerk"):
            row[name] = _pool(values, [part["ticks"] - 3 for part in parts], power=2)
        else:
            row[name] = _pool(values, [part["ticks" if name.endswith("_sparc") else "boundaries"] for part in parts])
    return row


def _measured(motion: Motion) -> list[Row]:
    """For each episode. States that came in a stream of their own are scored at their own rate."""
    log = motion.log.measured or motion.log
    if not (columns := list(log.joints("state").values())):
        return [{} for _ in motion.log.starts]
    cut, dt_s, known = motion.cut, motion.dt_s, ~np.isnan(sum(columns))
    if log is not motion.log:
        cut, dt_s = np.diff(log.columns["timestamp"], prepend=0) > 2.5 * log.dt_s, log.dt_s
    rows = []
    for span in log.spans():
        jerks, sparcs, lengths = [], [], []
        for run in runs(known[span], cut[span]):
            positions = SideBySide([column[span][run] for column in columns])
            lengths.append(len(positions))
            jerks.append(rms_jerk(positions, dt_s))
            sparcs.append(sparc(joint_speed(positions, dt_s), dt_s))
        jerk = _pool(jerks, [length - 3 for length in lengths], power=2)
        rows.append({"measured_rms_jerk": jerk, "measured_sparc": _pool(sparcs, lengths)})
    return rows


def _pool(values: Sequence[float | None], weights: Sequence[float], power: int = 1) -> float | None:
    pairs = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
    if len(pairs) <= 1:
        return pairs[0][0] if pairs else None
    known, counts = np.array(pairs).T
    return float(np.average(known**power, weights=counts) ** (1 / power))
