"""The benchmark's metrics for a log, computed by the code that scores evaluations."""

from collections.abc import Sequence

import numpy as np

from delaybench.analysis.diagnosis.pieces import Motion
from delaybench.analysis.discontinuity import seam_masks
from delaybench.analysis.metrics import Row, score_motion
from delaybench.bench.storage import score_file
from delaybench.control.outcomes import SUCCESS, UNMARKED


def episode_rows(motion: Motion, *, as_written: bool) -> list[Row]:
    """A row per episode. With `as_written`, an evaluation's traces also give their outcomes and requests."""
    log = motion.log
    if as_written and log.is_trace and not motion.notes and log.outcomes and "chunk" in log.columns:
        return [row for path in log.files for row in score_file(path, tick_s(motion))]
    rows = [_episode_row(motion, span) for span in log.spans()]
    if log.outcomes:
        for row, span, outcome in zip(rows, log.spans(), log.outcomes, strict=True):
            time_s = (span.stop - span.start) * tick_s(motion) if outcome == SUCCESS else None
            success = None if outcome == UNMARKED else outcome == SUCCESS
            row |= {"success": success, "outcome": outcome, "error": None, "time_to_success_s": time_s}
    return rows


def tick_s(motion: Motion) -> float:
    """Δt of the metrics: an evaluation's own, else the log's usual step."""
    log = motion.log
    return log.intended_dt_s if log.is_trace and log.intended_dt_s else log.dt_s


def _episode_row(motion: Motion, span: slice) -> Row:
    """Pieces are scored alone, and pooled as if the ticks between them had never been."""
    dt_s = tick_s(motion)
    pieces = motion.pieces(span) or [slice(0, 0)]
    commanded = [_score(motion, rows, dt_s, with_states=False) for rows in pieces]
    measured = commanded
    if motion.states:
        known = ~np.isnan(np.sum([values[span] for values in motion.states.values()], axis=0))
        measured = [_score(motion, rows, dt_s, with_states=True) for rows in motion.pieces(span, known)]

    row: Row = {}
    for name in commanded[0]:
        parts = measured if name.startswith("measured_") else commanded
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


def _score(motion: Motion, rows: slice, dt_s: float, *, with_states: bool) -> Row:
    if with_states:
        columns = {f"state.{name}": values[rows] for name, values in motion.states.items()}
    else:
        columns = {f"action.{name}": motion.commands[rows, i] for i, name in enumerate(motion.joints)}
    return score_motion({"chunk": motion.chunk[rows], **columns}, dt_s)


def _pool(values: Sequence[float | None], weights: Sequence[float], power: int = 1) -> float | None:
    pairs = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
    if len(pairs) <= 1:
        return pairs[0][0] if pairs else None
    known, counts = np.array(pairs).T
    return float(np.average(known**power, weights=counts) ** (1 / power))
